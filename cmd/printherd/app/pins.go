package app

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/storage/datadir"
)

func getPinPath(dataDir string, entry config.Printer) string {
	return filepath.Join(dataDir, "pins", entry.VerifiedSerial())
}

// NewPinExportingDrivers returns drivers that copy each certificate pin to a file in dataDir,
// where ApplyExportedPin finds it even while the farm and its store are down.
func NewPinExportingDrivers(dataDir string) connectors.Drivers {
	drivers := NewDrivers()
	for i, driver := range drivers {
		drivers[i].New = func(entry config.Printer, dependencies connectors.Dependencies) (connectors.Printer, error) {
			if pinner, isPinner := entry.Connection.(connectors.CertificatePinner); isPinner {
				dependencies = exportPins(dependencies, pinner.PinKey(), getPinPath(dataDir, entry))
			}
			return driver.New(entry, dependencies)
		}
	}
	return drivers
}

// exportPins returns dependencies with a SaveState that also writes the value of pinKey to path.
func exportPins(dependencies connectors.Dependencies, pinKey, path string) connectors.Dependencies {
	log := dependencies.Log
	saveState := dependencies.SaveState
	writePin := func(pin string) {
		if exportedPin, _ := os.ReadFile(path); pin == "" || pin == string(exportedPin) {
			return
		}
		if err := errors.Join(
			os.MkdirAll(filepath.Dir(path), 0o700),
			datadir.WriteFile(path, []byte(pin)),
		); err != nil {
			log.Warn("cannot export the certificate pin for printer check", "error", err)
		}
	}
	writePin(dependencies.LoadState(pinKey)) // a restored farm has pins in its store, but no files
	dependencies.SaveState = func(ctx context.Context, key, value string) error {
		if key == pinKey {
			writePin(value)
		}
		return saveState(ctx, key, value)
	}
	return dependencies
}

// ApplyExportedPin returns entry restricted to the certificate that the farm of dataDir has pinned, if there is one.
func ApplyExportedPin(dataDir string, entry config.Printer) config.Printer {
	pinner, isPinner := entry.Connection.(connectors.CertificatePinner)
	if !isPinner {
		return entry
	}
	if pin, err := os.ReadFile(getPinPath(dataDir, entry)); err == nil {
		entry.Connection = pinner.WithPin(string(pin))
	}
	return entry
}
