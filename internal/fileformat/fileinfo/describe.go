package fileinfo

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode"

	"github.com/printherd/printherd/internal/fileformat/gcode"
	"github.com/printherd/printherd/internal/fileformat/threemf"
	"github.com/printherd/printherd/internal/geometry/mesh"
)

// maxListedItems bounds the items and slots that a report lists, so that it fits in one message.
const maxListedItems = 200

func (r *Report) describeModel(model *threemf.Model) {
	r.Kind = KindMesh
	type meshMeasurement struct {
		edges  mesh.EdgeCounts
		volume float64
	}
	measurementCache := map[*mesh.Mesh]meshMeasurement{}
	var edges mesh.EdgeCounts
	var volume float64
	var printedParts, helperParts []threemf.Part
	for _, item := range model.Items {
		for _, part := range item.Parts {
			m, isCached := measurementCache[part.Mesh]
			if !isCached {
				m = meshMeasurement{part.Mesh.CountEdges(), part.Mesh.Volume()}
				measurementCache[part.Mesh] = m
			}
			edges = edges.Add(m.edges)
			volume += math.Abs(m.volume * part.Transform.Determinant())
		}
		printedParts = append(printedParts, item.Parts...)
		helperParts = append(append(helperParts, item.Cutouts...), item.Helpers...)
		if r.Format == Format3MF && len(r.Items) < maxListedItems {
			r.Items = append(r.Items, Item{
				Name:        SanitizeText(item.Name),
				PlateNumber: item.PlateNumber,
				Extent:      computeExtent(item.Parts),
			})
		}
	}
	totalExtent := computeExtent(printedParts)
	r.TriangleCount = &totalExtent.TriangleCount
	r.SizeMM = totalExtent.SizeMM
	r.IsWatertight = new(edges.IsWatertight())
	r.OpenEdgeCount = &edges.OpenCount
	r.NonManifoldEdgeCount = &edges.NonManifoldCount
	volume = roundTo4Decimals(volume)
	if edges.IsSolid() {
		r.VolumeMM3 = &volume
	} else {
		r.VolumeSignedSumMM3 = &volume
	}
	if !edges.IsWatertight() {
		r.addNote(
			"The mesh is not closed: %d edges lack a neighbor. Slicers mend small gaps, so check the result.",
			edges.UnpairedCount,
		)
	} else if edges.FlippedCount > 0 {
		r.addNote("Some triangles face inward (at %d edges), so the volume is unknown.", edges.FlippedCount)
	}
	if len(model.IgnoredFeatures) > 0 {
		r.addNote("Slicing here uses the geometry alone, without %s.", strings.Join(model.IgnoredFeatures, "; "))
	}
	if len(helperParts) > 0 {
		r.ExtentWithNonPrinting = new(computeExtent(append(printedParts, helperParts...)))
	}
	if model.Thumbnail != nil {
		r.ThumbnailCount = 1
	}
	if r.Format != Format3MF {
		if size := totalExtent.SizeMM; IsLikelyInchScale(mesh.Vec{X: size[0], Y: size[1], Z: size[2]}, volume) {
			r.addNote(
				"The model is tiny. If it was drawn in inches, it is %.1f x %.1f x %.1f mm.",
				size[0]*25.4,
				size[1]*25.4,
				size[2]*25.4,
			)
		}
		return
	}
	r.Application = nilIfZero(SanitizeText(model.Application))
	r.Unit = &model.Unit
	r.BuildItemCount = new(len(model.Items))
	if p := model.Project; p != nil {
		r.Kind, r.PlateCount = KindProject, &p.PlateCount
		r.PrinterModel, r.NozzleMM = nilIfZero(SanitizeText(p.PrinterModel)), nilIfZero(p.NozzleMM)
		r.ConfiguredMaterials, r.ConfiguredColors = mapColumn(
			p.Materials,
			SanitizeText,
		), mapColumn(
			p.Colors,
			SanitizeText,
		)
	}
}

// IsLikelyInchScale reports whether a model of size and volume, without a declared unit, is too small to be in mm. Few
// printed parts have a volume under 30 mm³, a cube of about 3 mm, whereas a 3-inch cube is a large part; and a part
// over 16 inches would fit no printer.
func IsLikelyInchScale(size mesh.Vec, volume float64) bool {
	return volume < 30 && max(size.X, size.Y, size.Z) < 16
}

func computeExtent(parts []threemf.Part) Extent {
	triangleCount := 0
	for _, part := range parts {
		triangleCount += len(part.Mesh.Triangles)
	}
	size := threemf.ComputeBounds(parts).Size()
	return Extent{
		SizeMM:        []float64{roundTo4Decimals(size.X), roundTo4Decimals(size.Y), roundTo4Decimals(size.Z)},
		TriangleCount: triangleCount,
	}
}

func (r *Report) describePrint(plates []threemf.Plate) {
	firstPlate := plates[0]
	r.Kind, r.IsSliced, r.PlateCount, r.Print = KindSliced, true, new(len(plates)), buildPrint(firstPlate.Metadata)
	r.Slicer, r.SlicerVersion = nilIfZero(
		SanitizeText(firstPlate.Slicer),
	), nilIfZero(
		SanitizeText(firstPlate.SlicerVersion),
	)
	r.PrinterModel, r.PrinterModelID = nilIfZero(
		SanitizeText(firstPlate.PrinterModel),
	), nilIfZero(
		SanitizeText(firstPlate.PrinterModelID),
	)
	r.NozzleMM, r.FilamentGDerived = nilIfZero(firstPlate.NozzleMM), nilIfZero(firstPlate.DerivedFilamentG)
	if r.Format == FormatBinaryGCode {
		r.addNote(
			"This is binary G-code, which Bambu and Klipper printers cannot run. Turn binary G-code off in the " +
				"slicer and export it again.",
		)
	}
	for _, plate := range plates {
		r.ThumbnailCount += plate.ThumbnailCount
		r.IsSimulatorOnly = r.IsSimulatorOnly || plate.IsSimulatorOnly
		if corruption := DescribeCorruption(plate); corruption != "" {
			r.addNote("Plate %d cannot be printed: %s.", plate.Number, corruption)
		}
		if r.Format == FormatSliced3MF {
			r.PlateDetails = append(r.PlateDetails, PlateDetail{
				Index: plate.Number,
				GCode: plate.Entry,
				MD5:   string(plate.MD5),
				Print: buildPrint(plate.Metadata),
				TrayInfo: mapColumn(
					plate.Filaments,
					func(f gcode.Filament) string { return SanitizeText(plate.TrayInfo[f.Slot]) },
				),
			})
		}
	}
}

// DescribeCorruption returns the reason why plate must not be sent to any printer, or "" if it is intact.
func DescribeCorruption(plate threemf.Plate) string {
	switch {
	case plate.TruncationReason != "":
		return "the G-code is truncated: " + plate.TruncationReason
	case plate.MD5 == threemf.ChecksumMismatch:
		return "the G-code does not match its stored MD5, so it was modified or corrupted after slicing"
	}
	return ""
}

// DescribeTextFault returns the reason why Klipper cannot execute all of the G-code that metadata describes, or "" if
// it can.
func DescribeTextFault(metadata *gcode.Metadata) string {
	switch {
	case metadata.InvalidTextLine > 0:
		return fmt.Sprintf("line %d is not plain UTF-8 text, which Klipper requires", metadata.InvalidTextLine)
	case metadata.HasUnterminatedCommand:
		return "the last command has no line ending, so Klipper would not execute it"
	}
	return ""
}

func buildPrint(metadata *gcode.Metadata) Print {
	p := Print{
		LayerCount:       nilIfZero(metadata.LayerCount),
		LayerHeightMM:    nilIfZero(metadata.LayerHeightMM),
		EstimatedSeconds: nilIfZero(metadata.EstimatedSeconds),
		FilamentG:        nilIfZero(metadata.FilamentG),
		FilamentMM:       nilIfZero(metadata.FilamentMM),
		MaxNozzleC:       nilIfZero(metadata.MaxNozzleC),
		MaxBedC:          nilIfZero(metadata.MaxBedC),
		MaxChamberC:      nilIfZero(metadata.MaxChamberC),
		Slots:            mapColumn(metadata.Filaments, func(f gcode.Filament) int { return f.Slot }),
		Materials: mapColumn(
			metadata.Filaments,
			func(f gcode.Filament) string { return SanitizeText(f.Material) },
		),
		Colors:          mapColumn(metadata.Filaments, func(f gcode.Filament) string { return f.Color }),
		ExtruderColors:  mapColumn(metadata.Filaments, func(f gcode.Filament) string { return f.ExtruderColor }),
		FilamentGBySlot: mapColumn(metadata.Filaments, func(f gcode.Filament) float64 { return f.Grams }),
	}
	if b := metadata.Bounds; b != nil {
		p.BoundsMM = &Bounds{}
		for axis := range b.Min {
			p.BoundsMM.Min, p.BoundsMM.Max = append(
				p.BoundsMM.Min,
				roundTo4Decimals(b.Min[axis]),
			), append(
				p.BoundsMM.Max,
				roundTo4Decimals(b.Max[axis]),
			)
		}
	}
	for _, command := range metadata.SensitiveCommands {
		p.SensitiveCommands = append(p.SensitiveCommands, Command(command))
	}
	p.Pauses = ListPauses(metadata)
	return p
}

// ListPauses returns the scheduled pauses in a plate's metadata, with their estimated times.
func ListPauses(metadata *gcode.Metadata) (pauses []Pause) {
	for _, scanned := range metadata.Pauses {
		pause := Pause{
			LayerNumber:  scanned.LayerNumber,
			Command:      scanned.Command,
			AfterSeconds: metadata.ProgressToSeconds(scanned.Progress),
		}
		if scanned.Count > 1 {
			pause.OmittedCount, pause.LastAfterSeconds = scanned.Count-1, metadata.ProgressToSeconds(
				scanned.LastProgress,
			)
		}
		pauses = append(pauses, pause)
	}
	return pauses
}

func (r *Report) addNote(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// nilIfZero returns a pointer to v, or nil if v is the zero value, which the parsers use for a value that the file does
// not specify.
func nilIfZero[T comparable](v T) *T {
	var zero T
	if v == zero {
		return nil
	}
	return &v
}

// mapColumn applies getValue to the first maxListedItems rows. It returns nil if every value is zero.
func mapColumn[R any, T comparable](rows []R, getValue func(R) T) []T {
	var values []T
	for _, row := range rows[:min(len(rows), maxListedItems)] {
		values = append(values, getValue(row))
	}
	if !slices.ContainsFunc(values, func(v T) bool { return nilIfZero(v) != nil }) {
		return nil
	}
	return values
}

// SanitizeText returns untrusted text from a file in a form that is safe to display on one line: printable, and at most
// 80 characters.
func SanitizeText(text string) string { return SanitizeLine(text, 80) }

// SanitizeLine is like SanitizeText, but limits text to maxLength characters.
func SanitizeLine(text string, maxLength int) string {
	printable := []rune(strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text))
	return strings.TrimSpace(string(printable[:min(len(printable), maxLength)]))
}

func roundTo4Decimals(v float64) float64 { return math.Round(v*1e4) / 1e4 }
