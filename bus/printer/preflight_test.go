package printer_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/printherd/printherd/bus/printer"
)

func TestPreflight(t *testing.T) {
	type preflightInput struct {
		file    printer.File
		plate   printer.SlicedPlate
		printer printer.Status
	}
	useBambuModels := func(slicedModel, printerModel string) func(*preflightInput) {
		return func(p *preflightInput) {
			p.file.Format, p.printer.Capabilities = printer.FormatSliced3MF, printer.Capabilities{
				Formats:         printer.NewFormatSet(printer.FormatSliced3MF),
				GCodeFlavor:     printer.FlavorBambu,
				ReportsFilament: true,
				RemapsSlots:     true,
			}
			p.plate.IsForBambu = true
			p.plate.PrinterModel = slicedModel
			p.printer.Model = printerModel
		}
	}
	for name, test := range map[string]struct {
		mutate   func(*preflightInput)
		expected string
	}{
		"a match":            {func(*preflightInput) {}, "<nil>"},
		"model name variant": {func(p *preflightInput) { p.printer.Model = "voron v2-300" }, "<nil>"},
		"empty printer status": {
			func(p *preflightInput) { p.printer = printer.Status{}; p.plate.MaxNozzleC = 500 },
			"<nil>",
		},
		"empty plate metadata": {func(p *preflightInput) { p.plate = printer.SlicedPlate{} }, "<nil>"},
		"another model": {
			func(p *preflightInput) { p.printer.Model = "Voron_v2_300+" },
			"sliced for the model",
		},
		"another nozzle":  {func(p *preflightInput) { p.printer.NozzleMM = 0.6 }, "0.4 mm nozzle"},
		"above maximum Z": {func(p *preflightInput) { p.plate.MaxMM[2] = 280.1 }, "Z 0.2 to 280.1"},
		"below minimum X": {func(p *preflightInput) { p.plate.MinMM[0] = -1 }, "X -1.0"},
		"nozzle above limit": {
			func(p *preflightInput) { p.plate.MaxNozzleC = 286 },
			"nozzle temperature of 286",
		},
		"bed above limit": {func(p *preflightInput) { p.plate.MaxBedC = 121 }, "limit of 120"},
		"corrupt plate": {
			func(p *preflightInput) { p.plate.CorruptionReason = "truncated" },
			"truncated",
		},
		"invalid text": {func(p *preflightInput) { p.plate.TextFault = "line 7" }, "line 7"},
		"a sample":     {func(p *preflightInput) { p.file.SimulatorOnly = true }, "requires a simulated printer"},
		"a sample on a simulator": {
			func(p *preflightInput) { p.file.SimulatorOnly, p.printer.IsSimulated = true, true },
			"<nil>",
		},
		"an archive on Klipper": {
			func(p *preflightInput) { p.file.Format = printer.FormatSliced3MF },
			"not supported by this printer; expected gcode",
		},
		"Bambu's G-code on Klipper": {
			func(p *preflightInput) { p.plate.IsForBambu, p.printer.Model = true, "" },
			"Bambu Lab firmware",
		},
		"within the X1 and P1 series":   {useBambuModels("Bambu Lab X1 Carbon", "P1S"), "<nil>"},
		"an A1 file on an A1 mini":      {useBambuModels("Bambu Lab A1", "A1 mini"), "sliced for the model"},
		"an archive for no known model": {useBambuModels("", "P1S"), "does not specify which"},
	} {
		p := preflightInput{
			printer.File{Format: printer.FormatGCode},
			printer.SlicedPlate{
				PrinterModel: "Voron_v2_300",
				NozzleMM:     0.4,
				MinMM:        [3]float64{0, 5, 0.2},
				MaxMM:        [3]float64{300, 90, 280},
				MaxNozzleC:   285,
				MaxBedC:      110,
				MaxChamberC:  60,
			},
			printer.Status{
				Formats:     printer.NewFormatSet(printer.FormatGCode),
				GCodeFlavor: printer.FlavorKlipper,
				Model:       "Voron_v2_300",
				NozzleMM:    0.4,
				Limits: printer.Limits{
					MinMM:      [3]float64{0, 1, -5},
					MaxMM:      [3]float64{300, 300, 280},
					NozzleMaxC: 285,
					BedMaxC:    120,
				},
			},
		}
		test.mutate(&p)
		if actual := fmt.Sprint(
			printer.Preflight(p.file, p.plate, p.printer),
		); !strings.Contains(
			actual,
			test.expected,
		) {
			t.Errorf("%s: actual %s, expected %q", name, actual, test.expected)
		}
	}
}
