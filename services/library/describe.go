package library

import (
	"fmt"
	"slices"
	"time"

	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/internal/fileformat/fileinfo"
	"github.com/printherd/printherd/internal/fileformat/threemf"
)

// describeFile returns the summary that other services use for the file name, added at now, from its inspection result
// info.
func describeFile(info *fileinfo.File, name string, now time.Time) printer.File {
	report := info.Report
	file := printer.File{
		ID:            report.SHA256,
		Name:          name,
		SizeBytes:     report.SizeBytes,
		AddedAt:       now,
		Format:        report.Format,
		SimulatorOnly: report.IsSimulatorOnly,
	}
	copy(file.SizeMM[:], report.SizeMM)
	for _, plate := range info.Plates {
		file.Plates = append(file.Plates, describePlate(plate))
	}
	switch {
	case report.Kind != fileinfo.KindSliced:
		file.UnprintableReason = "the file is an unsliced model; call slice, and submit the returned file_id"
	case report.Format == fileinfo.FormatBinaryGCode:
		file.UnprintableReason = "the file is binary G-code, which Bambu and Klipper printers do not support; " +
			"disable binary G-code in the slicer and export the file again"
	case !slices.ContainsFunc(file.Plates, func(p printer.SlicedPlate) bool { return p.CorruptionReason == "" }):
		file.UnprintableReason = file.Plates[0].CorruptionReason + "; export the file from the slicer again"
	}
	return file
}

func describePlate(plate threemf.Plate) printer.SlicedPlate {
	slicedPlate := printer.SlicedPlate{
		Number:           plate.Number,
		PrinterModel:     fileinfo.SanitizeText(plate.PrinterModel),
		NozzleMM:         plate.NozzleMM,
		LayerCount:       plate.LayerCount,
		EstimatedSeconds: float64(plate.EstimatedSeconds),
		MaxNozzleC:       plate.MaxNozzleC,
		MaxBedC:          plate.MaxBedC,
		MaxChamberC:      plate.MaxChamberC,
		IsForBambu:       plate.IsBambu,
		CorruptionReason: fileinfo.DescribeCorruption(plate),
		TextFault:        fileinfo.DescribeTextFault(plate.Metadata),
	}
	if plate.Bounds != nil {
		slicedPlate.MinMM = plate.Bounds.Min
		slicedPlate.MaxMM = plate.Bounds.Max
	}
	for _, f := range plate.Filaments {
		slicedPlate.Filaments = append(slicedPlate.Filaments,
			printer.FilamentUsage{
				FilamentNumber: f.Slot,
				Material:       fileinfo.SanitizeText(f.Material),
				Color:          f.Color,
				Grams:          f.Grams,
				ExtruderIndex:  f.Extruder,
			})
	}
	for _, command := range plate.SensitiveCommands {
		slicedPlate.PrivilegedCommands = append(
			slicedPlate.PrivilegedCommands,
			fmt.Sprintf("%s (line %d: %s)", command.Name, command.Line, command.Effect),
		)
	}
	for _, pause := range fileinfo.ListPauses(plate.Metadata) {
		slicedPlate.Pauses = append(slicedPlate.Pauses, printer.ScheduledPause(pause))
	}
	return slicedPlate
}
