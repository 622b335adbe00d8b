package moonraker

import (
	"time"

	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/internal/config"
)

// Kind is the value of "kind" for a Klipper printer.
const Kind = "moonraker"

// NewDriver returns the driver for one farm, whose printers share its buffers and download limit.
func NewDriver() connectors.Driver {
	capabilities := newBaseCapabilities()
	capabilities.Commands = append(
		capabilities.Commands,
		printer.CommandSkipObject,
		printer.CommandLoadFilament,
		printer.CommandUnloadFilament,
	)
	capabilities.DetectableFaults = append(capabilities.DetectableFaults, printer.FaultRunout, printer.FaultJam)
	shared := &sharedResources{downloadSemaphore: make(chan struct{}, 4), nextUploadAt: map[string]time.Time{}}
	return connectors.Driver{
		Kind: Kind, Aliases: []string{"klipper"}, DisplayName: "Klipper", IsDefault: true,
		KindHint: "for any Klipper printer", ForeignKeyHint: " (its address goes in url)",
		ConfigSchema: newConfigSchema(), DecodeConfig: config.DecodeStrict[Config],
		Match: matchValues, Complete: completeValues,
		Capabilities: capabilities,
		Discover:     Discover,
		New: func(entry config.Printer, deps connectors.Dependencies) (connectors.Printer, error) {
			return newPrinter(entry, deps, shared)
		},
	}
}

// newBaseCapabilities returns the capabilities of every Klipper printer.
func newBaseCapabilities() printer.Capabilities {
	return printer.Capabilities{
		Formats: printer.NewFormatSet(printer.FormatGCode), GCodeFlavor: printer.FlavorKlipper, CanStage: true,
		Commands: []printer.CommandKind{
			printer.CommandEmergencyStop, printer.CommandRestart, printer.CommandSpeed,
			printer.CommandTemperature, printer.CommandGCode, printer.CommandEject,
		},
		DetectableFaults: []printer.FaultKind{printer.FaultThermal, printer.FaultShutdown},
	}
}
