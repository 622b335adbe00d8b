package bambu

import (
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/internal/config"
)

// Kind is the value of "kind" for a Bambu Lab printer.
const Kind = "bambu"

// NewDriver returns the driver for one farm, whose printers share its buffers.
func NewDriver() connectors.Driver {
	capabilities := newBaseCapabilities()
	capabilities.Commands = append(capabilities.Commands, printer.CommandLoadFilament, printer.CommandUnloadFilament)
	capabilities.DetectableFaults = append(
		capabilities.DetectableFaults,
		printer.FaultJam,
		printer.FaultSpaghetti,
		printer.FaultFirstLayer,
	)
	buffers := &connectors.Pool[messageBuffer]{}
	return connectors.Driver{
		Kind: Kind, Aliases: []string{"bambu lab", "bambulab"}, DisplayName: "Bambu Lab",
		ConfigSchema: newConfigSchema(), DecodeConfig: config.DecodeStrict[Config],
		Match: matchValues, Complete: completeValues,
		Capabilities: capabilities,
		Discover:     Discover,
		New: func(entry config.Printer, deps connectors.Dependencies) (connectors.Printer, error) {
			return newPrinter(entry, deps, buffers)
		},
	}
}

// newBaseCapabilities returns the capabilities of every Bambu Lab printer. CanStage is
// unset because a file left on the card can start printing at power-on.
func newBaseCapabilities() printer.Capabilities {
	return printer.Capabilities{
		Formats: printer.NewFormatSet(printer.FormatSliced3MF), GCodeFlavor: printer.FlavorBambu,
		ReportsFilament: true, RemapsSlots: true,
		Commands: []printer.CommandKind{
			printer.CommandEmergencyStop,
			printer.CommandSkipObject,
			printer.CommandSpeed,
			printer.CommandTemperature,
			printer.CommandGCode,
		},
		DetectableFaults: []printer.FaultKind{printer.FaultRunout, printer.FaultThermal},
	}
}
