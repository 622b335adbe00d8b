package connectors

import (
	"context"

	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/internal/config"
)

// Driver describes one printer family.
type Driver struct {
	// PrinterKind provides the fields Kind, ConfigSchema and DecodeConfig.
	config.PrinterKind
	// Capabilities are those of the family's most capable printer. A printer may report fewer commands and detectable
	// faults.
	Capabilities printer.Capabilities
	// New creates the Printer for one entry, without connecting. entry.Connection is a result of DecodeConfig.
	New func(entry config.Printer, deps Dependencies) (Printer, error)
	// Discover, if set, calls onFound for each printer that it finds on the network, until ctx is done.
	Discover func(ctx context.Context, onFound func(DiscoveredPrinter)) error
}

// Drivers are the supported families.
type Drivers []Driver

// Find returns the driver of kind, or nil.
func (drivers Drivers) Find(kind string) *Driver {
	for i := range drivers {
		if drivers[i].Kind == kind {
			return &drivers[i]
		}
	}
	return nil
}

// ListKinds returns the driver descriptions that package config requires.
func (drivers Drivers) ListKinds() config.PrinterKinds {
	kinds := make(config.PrinterKinds, len(drivers))
	for i, driver := range drivers {
		kinds[i] = driver.PrinterKind
		kinds[i].CanEject = driver.Capabilities.Supports(printer.CommandEject)
	}
	return kinds
}

// CertificatePinner is a config.Connection with a VerifiedSerial, whose driver pins the first certificate that it
// receives.
type CertificatePinner interface {
	// PinKey is the key under which the driver passes the pin to Dependencies.SaveState.
	PinKey() string
	// WithPin returns a copy that accepts only the certificate with the given SHA-256 fingerprint, unless the entry
	// configures its own fingerprint or certificate authority.
	WithPin(fingerprint string) config.Connection
}
