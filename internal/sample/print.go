package sample

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/printherd/printherd/internal/fileformat/gcode"
)

// Print describes a sample print: a square tube, 30 mm wide, that fits any bed of 120 mm or more.
// Every field has a default.
type Print struct {
	// Name distinguishes otherwise equal prints, so that they get different file ids.
	Name string
	// PrinterModel is the model name used in sliced files. It defaults to "Bambu Lab P1S" for EncodeBambu, and to
	// empty, which matches any printer, for EncodeKlipper.
	PrinterModel string
	NozzleMM     float64 // 0.4 by default
	// Material and Color describe slot 1, and default to PLA and #00AE42.
	Material, Color string
	// Filaments replaces Material and Color for a print that uses other or several slots.
	Filaments  []Filament
	LayerCount int           // 20 by default
	Duration   time.Duration // 10 minutes by default, divided evenly among the layers
	Grams      float64       // 0.1 for each layer by default
	// NozzleC and BedC default to typical temperatures for the first material.
	NozzleC, BedC int
	// EndCode is added before the heaters are turned off.
	EndCode string
}

// Filament is one slot, counting from 1.
type Filament struct {
	Slot            int
	Material, Color string
}

const (
	layerHeightMM = 0.2
	mmPerGram     = 335.3 // length of 1 g of 1.75 mm filament with a density of 1.24 g/cm³
	sideMM        = 30
	cornerMM      = 75
	movesPerSide  = 3
	movesPerLayer = 4 * movesPerSide
)

func (p Print) withDefaults() Print {
	p.NozzleMM = cmp.Or(p.NozzleMM, 0.4)
	p.LayerCount = cmp.Or(p.LayerCount, 20)
	p.Duration = cmp.Or(p.Duration, 10*time.Minute)
	p.Grams = cmp.Or(p.Grams, 0.1*float64(p.LayerCount))
	if len(p.Filaments) == 0 {
		p.Filaments = []Filament{{1, cmp.Or(p.Material, "PLA"), cmp.Or(p.Color, "#00AE42")}}
	}
	p.Filaments = slices.SortedFunc(slices.Values(p.Filaments), func(a, b Filament) int { return a.Slot - b.Slot })
	temperatures, isKnownMaterial := map[string][2]int{
		"PETG": {245, 75},
		"ABS":  {250, 100},
		"ASA":  {255, 100},
		"TPU":  {225, 40},
	}[p.Filaments[0].Material]
	if !isKnownMaterial {
		temperatures = [2]int{215, 60}
	}
	p.NozzleC = cmp.Or(p.NozzleC, temperatures[0])
	p.BedC = cmp.Or(p.BedC, temperatures[1])
	return p
}

func (p Print) getDurationSeconds() int { return int(math.Ceil(p.Duration.Seconds())) }

func (p Print) getGramsPerFilament() float64 { return p.Grams / float64(len(p.Filaments)) }

// joinSlotValues returns one value for every slot up to the highest used, joined by separator, as slicers list them. A
// used slot has formatValue of its filament, and any other has unusedValue.
func (p Print) joinSlotValues(separator, unusedValue string, formatValue func(Filament) string) string {
	items := slices.Repeat([]string{unusedValue}, p.Filaments[len(p.Filaments)-1].Slot)
	for _, f := range p.Filaments {
		items[f.Slot-1] = formatValue(f)
	}
	return strings.Join(items, separator)
}

// lineWriter accumulates lines of G-code or XML.
type lineWriter struct{ bytes.Buffer }

func (w *lineWriter) writeLine(format string, args ...any) { fmt.Fprintf(w, format+"\n", args...) }

// EncodeKlipper returns the print as plain G-code in PrusaSlicer's dialect, with a thumbnail.
// It does not set print_stats' layer fields, as most real files do not.
func (p Print) EncodeKlipper() []byte {
	p = p.withDefaults()
	var g lineWriter
	p.writeBanner(&g)
	encodedThumbnail := base64.StdEncoding.EncodeToString(renderThumbnail(p.Filaments[0].Color))
	g.writeLine("; thumbnail begin %dx%[1]d %d", thumbnailPixels, len(encodedThumbnail))
	for row := range slices.Chunk([]byte(encodedThumbnail), 78) {
		g.writeLine("; %s", row)
	}
	g.writeLine("; thumbnail end")
	p.writeMoves(&g, "T%d", func(layer int, z float64) { g.writeLine(";LAYER_CHANGE\n;Z:%.2f", z) })
	g.writeLine(
		"; filament used [mm] = %s",
		p.joinSlotValues(
			", ",
			"0",
			func(Filament) string { return fmt.Sprintf("%.2f", p.getGramsPerFilament()*mmPerGram) },
		),
	)
	g.writeLine(
		"; filament used [g] = %s",
		p.joinSlotValues(", ", "0", func(Filament) string { return fmt.Sprintf("%.2f", p.getGramsPerFilament()) }),
	)
	g.writeLine("; total filament used [g] = %.2f", p.Grams)
	g.writeLine("; estimated printing time (normal mode) = %s", p.formatDuration())
	p.writeSettings(&g)
	return g.Bytes()
}

func (p Print) generateBambuGCode() []byte {
	var g lineWriter
	g.writeLine("; HEADER_BLOCK_START")
	p.writeBanner(&g)
	g.writeLine("; model printing time: %s; total estimated time: %[1]s", p.formatDuration())
	g.writeLine("; total layer number: %d", p.LayerCount)
	var slots, lengths, weights []string
	for _, f := range p.Filaments {
		slots = append(slots, fmt.Sprint(f.Slot))
		lengths = append(lengths, fmt.Sprintf("%.2f", p.getGramsPerFilament()*mmPerGram))
		weights = append(weights, fmt.Sprintf("%.2f", p.getGramsPerFilament()))
	}
	g.writeLine("; total filament length [mm] : %s", strings.Join(lengths, ","))
	g.writeLine("; total filament weight [g] : %s", strings.Join(weights, ","))
	g.writeLine("; filament: %s\n; HEADER_BLOCK_END", strings.Join(slots, ","))
	p.writeSettings(&g)
	g.writeLine("; EXECUTABLE_BLOCK_START\nM1002 gcode_claim_action : 2")
	p.writeMoves(&g, "M620 S%[1]dA\nT%[1]d\nM621 S%[1]dA", func(layer int, z float64) {
		g.writeLine("; CHANGE_LAYER\n; Z_HEIGHT: %.2f\nM73 L%d\nM991 S0 P%d", z, layer, layer-1)
	})
	g.writeLine("; EXECUTABLE_BLOCK_END")
	return g.Bytes()
}

func (p Print) writeBanner(g *lineWriter) {
	g.writeLine("; generated by printherd-sample 1.0\n%s\n; sample name: %q", gcode.SimulatorMarker, p.Name)
}

func (p Print) formatDuration() string {
	s := p.getDurationSeconds()
	return fmt.Sprintf("%dh %dm %ds", s/3600, s/60%60, s%60)
}

func (p Print) writeSettings(g *lineWriter) {
	g.writeLine("; CONFIG_BLOCK_START")
	g.writeLine("; filament_colour = %s", p.joinSlotValues(";", "#FFFFFF", func(f Filament) string { return f.Color }))
	g.writeLine("; filament_type = %s", p.joinSlotValues(";", "PLA", func(f Filament) string { return f.Material }))
	g.writeLine(
		"; layer_height = %g\n; nozzle_diameter = %g\n; printer_model = %s",
		layerHeightMM,
		p.NozzleMM,
		p.PrinterModel,
	)
	g.writeLine("; CONFIG_BLOCK_END")
}

// writeMoves writes the start code, the layers and the end code to g. Each layer begins with a call to
// writeLayerMarker. Each slot prints an equal range of consecutive layers, and is selected with toolChangeFormat.
func (p Print) writeMoves(g *lineWriter, toolChangeFormat string, writeLayerMarker func(layer int, z float64)) {
	g.writeLine("M140 S%d\nM104 S%d\nG28\nM190 S%[1]d\nM109 S%[2]d\nG21\nG90\nM83", p.BedC, p.NozzleC)
	g.writeLine("G1 X%d Y%[1]d F600000", cornerMM)
	feedRate := 4 * sideMM * 60 * float64(p.LayerCount) / float64(p.getDurationSeconds())
	extrusionPerMoveMM := p.Grams * mmPerGram / float64(p.LayerCount*movesPerLayer)
	tool := -1
	for layerIndex := range p.LayerCount {
		z := layerHeightMM * float64(layerIndex+1)
		writeLayerMarker(layerIndex+1, z)
		if nextTool := p.Filaments[layerIndex*len(p.Filaments)/p.LayerCount].Slot - 1; nextTool != tool {
			tool = nextTool
			g.writeLine(toolChangeFormat, tool)
		}
		if 100*layerIndex%p.LayerCount == 0 { // a rounded percentage would make the layers' times uneven
			g.writeLine(
				"M73 P%d R%d",
				100*layerIndex/p.LayerCount,
				p.getDurationSeconds()*(p.LayerCount-layerIndex)/p.LayerCount/60,
			)
		}
		g.writeLine("G1 Z%.2f F%.3f", z, feedRate)
		x, y := cornerMM, cornerMM
		for move := range movesPerLayer {
			direction := [4][2]int{{1, 0}, {0, 1}, {-1, 0}, {0, -1}}[move/movesPerSide]
			x += direction[0] * sideMM / movesPerSide
			y += direction[1] * sideMM / movesPerSide
			g.writeLine("G1 X%d Y%d E%.5f", x, y, extrusionPerMoveMM)
		}
	}
	if p.EndCode != "" {
		g.writeLine("%s", p.EndCode)
	}
	g.writeLine("M73 P100 R0\nM104 S0\nM140 S0\nM84")
}
