package printer

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"unicode"
)

// Preflight returns an error if plate of file is incompatible with printer, regardless of the loaded filament. The
// queue calls it for every pair of a distinct file and a distinct printer, on submit and again before each start. A
// property that the printer does not report is not checked.
func Preflight(file File, plate SlicedPlate, printer Status) error {
	switch {
	case file.UnprintableReason != "":
		return fmt.Errorf("%s cannot be printed: %s", describeFile(file), file.UnprintableReason)
	case plate.CorruptionReason != "":
		return fmt.Errorf(
			"plate %d cannot be printed: %s; export %s from the slicer again",
			plate.Number,
			plate.CorruptionReason,
			describeFile(file),
		)
	case file.SimulatorOnly && !printer.IsSimulated:
		return fmt.Errorf("%s is a sample, which requires a simulated printer", describeFile(file))
	case printer.NoFileTransfer:
		return errors.New(
			"printherd cannot upload files to this printer; start the print from the printer's control panel",
		)
	case printer.Formats != 0 && !printer.Formats.Has(file.Format):
		return fmt.Errorf("file format %s is not supported by this printer; expected %s", file.Format, printer.Formats)
	case plate.IsForBambu && printer.GCodeFlavor != "" && printer.GCodeFlavor != FlavorBambu:
		return fmt.Errorf(
			"%s was sliced for Bambu Lab firmware, but this printer runs %s; slice the model for this printer",
			describeFile(file),
			printer.GCodeFlavor,
		)
	case printer.GCodeFlavor == FlavorKlipper && plate.TextFault != "":
		return fmt.Errorf(
			"%s cannot be printed: %s; export it from the slicer again",
			describeFile(file),
			plate.TextFault,
		)
	case printer.GCodeFlavor == FlavorBambu && plate.PrinterModel == "" && !printer.IsSimulated:
		// Bambu start G-code moves beyond the bed, to a chute and a wiper whose positions differ between models.
		return fmt.Errorf(
			"%s does not specify which Bambu Lab model it was sliced for; slice it with Bambu Studio or OrcaSlicer",
			describeFile(file),
		)
	case plate.PrinterModel != "" && printer.Model != "" && !IsCompatibleModel(plate.PrinterModel, printer.Model):
		return fmt.Errorf(
			"%s was sliced for the model %q, but the printer model is %q; slice it for this printer, or correct "+
				"the printer's model in the configuration",
			describeFile(file),
			plate.PrinterModel,
			printer.Model,
		)
	case plate.NozzleMM > 0 && printer.NozzleMM > 0 && math.Abs(plate.NozzleMM-printer.NozzleMM) > 0.005:
		return fmt.Errorf(
			"%s was sliced for a %g mm nozzle, but this printer has a %g mm nozzle; slice the model for the "+
				"installed nozzle",
			describeFile(file),
			plate.NozzleMM,
			printer.NozzleMM,
		)
	}
	// A plate.Number of 0 represents settings that the slicer checks, and is exempt: an operator can still slice a file
	// for such a model, and start the print at the printer.
	if err := CheckStartSupported(printer.Model); err != nil && plate.Number > 0 {
		return err
	}
	return checkLimits(file, plate, printer.Limits)
}

// describeFile returns the name of file for an error message. A file that the slicer has not generated yet has no name.
func describeFile(file File) string {
	if file.Name == "" {
		return "the sliced file"
	}
	return fmt.Sprintf("file %.64q", file.Name)
}

// CheckStartSupported returns an error for a model on which the farm cannot start a print safely. Without a mapping of
// filaments to rack positions, an H2C can level with one hotend and print with another.
func CheckStartSupported(model string) error {
	// Unlike NormalizeModel, the suffix comparison does not allocate.
	if strings.EqualFold(model[max(0, len(model)-len("H2C")):], "H2C") {
		return fmt.Errorf(
			"hotend selection from the nozzle rack of an H2C is not supported, and a mismatched hotend prints "+
				"above the plate; start this print from Bambu Studio (printer model %.64q)",
			model,
		)
	}
	return nil
}

func checkLimits(file File, plate SlicedPlate, limits Limits) error {
	const toleranceMM = 0.01
	for axis, name := range [...]string{"X", "Y", "Z"} {
		minMM, maxMM := limits.MinMM[axis], limits.MaxMM[axis]
		hasBounds := maxMM > minMM && plate.MaxMM != [3]float64{}
		if hasBounds && (plate.MinMM[axis] < minMM-toleranceMM || plate.MaxMM[axis] > maxMM+toleranceMM) {
			return fmt.Errorf(
				"%s: the print range %s %.1f to %.1f mm exceeds this printer's build volume of %g to %g mm",
				describeFile(file),
				name,
				plate.MinMM[axis],
				plate.MaxMM[axis],
				minMM,
				maxMM,
			)
		}
	}
	for _, heater := range [...]struct {
		name            string
		targetC, limitC float64
	}{
		{"nozzle", plate.MaxNozzleC, limits.NozzleMaxC},
		{"bed", plate.MaxBedC, limits.BedMaxC},
		{"chamber", plate.MaxChamberC, limits.ChamberMaxC},
	} {
		if heater.limitC > 0 && heater.targetC > heater.limitC {
			return fmt.Errorf(
				"%s: the %s temperature of %g °C exceeds this printer's limit of %g °C",
				describeFile(file),
				heater.name,
				heater.targetC,
				heater.limitC,
			)
		}
	}
	return nil
}

// IsCompatibleModel reports whether G-code sliced for model a runs on model b. The Bambu Lab X1 and P1 series share
// their G-code; any other model must match.
func IsCompatibleModel(a, b string) bool {
	return a == b || getGCodeFamily(NormalizeModel(a)) == getGCodeFamily(NormalizeModel(b))
}

func getGCodeFamily(key string) string {
	switch key {
	case "x1", "x1e", "p1p", "p1s":
		return "x1c"
	}
	return key
}

// NormalizeModel returns a key for model that is the same for its variants, such as "Bambu Lab X1 Carbon" and "X1C". A
// plus sign and a decimal point remain significant.
func NormalizeModel(model string) string {
	key := strings.Map(func(r rune) rune {
		if r == ' ' || r == '-' || r == '_' {
			return -1
		}
		return unicode.ToLower(r)
	}, model)
	key = strings.TrimPrefix(key, "bambulab")
	if key == "x1carbon" {
		return "x1c"
	}
	return key
}
