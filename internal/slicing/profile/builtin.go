package profile

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/printherd/printherd/internal/slicing/slicersettings"
)

// DefaultMachine is the name of the default machine profile. It has the smallest common bed size, so that its output
// fits most printers.
const DefaultMachine = "klipper-220"

// genericMachine is a built-in Klipper machine. Its start code needs no macro: it heats, homes and prints a purge line.
type genericMachine struct {
	name, model  string
	nozzleMM     float64
	minMM, maxMM [3]float64
}

func listGenericMachines() []genericMachine {
	var machines []genericMachine
	for _, nozzleMM := range []float64{0.4, 0.25, 0.6, 0.8} {
		for _, size := range [][2]float64{
			{120, 120},
			{180, 180},
			{220, 250},
			{235, 250},
			{250, 250},
			{300, 300},
			{350, 330},
		} {
			name := fmt.Sprintf("klipper-%g", size[0])
			if nozzleMM != 0.4 {
				name += fmt.Sprintf("-%g", nozzleMM)
			}
			machines = append(machines, genericMachine{
				name:     name,
				nozzleMM: nozzleMM,
				maxMM:    [3]float64{size[0], size[0], size[1]},
			})
		}
	}
	return machines
}

// newGenericMachine returns a built-in machine sized to the axis limits that printer reports.
func newGenericMachine(printer Printer) genericMachine {
	g := genericMachine{
		name:     DefaultMachine,
		model:    printer.Model,
		nozzleMM: cmp.Or(printer.NozzleMM, 0.4),
		maxMM:    [3]float64{220, 220, 250},
	}
	if printer.MaxMM[0] <= 0 || printer.MaxMM[1] <= 0 || printer.MaxMM[2] <= 0 {
		return g
	}
	g.name, g.maxMM = "klipper-fitted", printer.MaxMM
	for axis := range 2 {
		// Travel slightly below zero is for homing and is outside the bed. Travel that is symmetric about zero
		// indicates a round bed centered on the origin, whose inscribed square is used.
		if printer.MinMM[axis] < -printer.MaxMM[axis]/2 {
			g.maxMM[axis] = math.Floor(min(printer.MaxMM[axis], -printer.MinMM[axis]) / math.Sqrt2)
			g.minMM[axis] = -g.maxMM[axis]
		} else {
			g.minMM[axis] = max(0, printer.MinMM[axis])
		}
	}
	return g
}

func (g genericMachine) buildPreset(dialect Dialect) *preset {
	x := g.minMM[0]
	y := g.minMM[1]
	formatNumber := slicersettings.FormatNumber
	formatRectangle := func(x0, y0, x1, y1 float64) []string {
		return []string{
			formatNumber(x0) + "x" + formatNumber(y0),
			formatNumber(x1) + "x" + formatNumber(y0),
			formatNumber(x1) + "x" + formatNumber(y1),
			formatNumber(x0) + "x" + formatNumber(y1),
		}
	}
	const purgeMM, filamentMM2 = 60, 2.405
	formatStartCode := func(bed, nozzle string) string {
		return strings.Join([]string{
			"SET_PRINT_STATS_INFO TOTAL_LAYER=[total_layer_count]",
			"M140 S" + bed,
			"M104 S150",
			"M190 S" + bed,
			"G28",
			"G90",
			"M83",
			"G1 Z5 F600",
			fmt.Sprintf("G1 X%s Y%s F6000", formatNumber(x+10), formatNumber(y+2)),
			"M109 S" + nozzle,
			"G1 Z0.3 F600",
			fmt.Sprintf("G1 X%s E%.2f F1000", formatNumber(x+10+purgeMM), purgeMM*0.3*2.5*g.nozzleMM/filamentMM2),
			"G1 Z2 F600",
			"G92 E0",
		}, "\n")
	}
	endCode := strings.Join([]string{
		"M400",
		"G1 E-2 F1800",
		fmt.Sprintf("G1 Z{min(max_layer_z + 10, %s)} F600", formatNumber(g.maxMM[2])),
		fmt.Sprintf("G1 X%s Y%s F6000", formatNumber(x+5), formatNumber(g.maxMM[1]-5)),
		"M104 S0",
		"M140 S0",
		"M107",
		"M84",
	}, "\n")
	const layerChangeCode = "SET_PRINT_STATS_INFO CURRENT_LAYER={layer_num + 1}\nG92 E0"
	settings := settingMap{
		"printer_model":            newScalarValue(sanitizeValue(g.model)),
		"use_relative_e_distances": newScalarValue("1"),
		"printer_technology":       newScalarValue("FFF"),
		"silent_mode":              newScalarValue("0"),
		"bed_exclude_area":         {isList: true, items: formatRectangle(x+8, y, x+12+purgeMM, y+4)},
	}
	setValues := func(pairs ...string) {
		for i := 0; i < len(pairs); i += 2 {
			settings[pairs[i]] = newScalarValue(pairs[i+1])
		}
	}
	// These limits affect only the time estimate: the printer keeps its configured limits.
	for _, limit := range [][2]string{
		{"x", "3000"},
		{"y", "3000"},
		{"z", "200"},
		{"extruding", "3000"},
		{"retracting", "3000"},
		{"travel", "3000"},
	} {
		settings["machine_max_acceleration_"+limit[0]] = settingValue{isList: true, items: []string{limit[1], limit[1]}}
	}
	bed := formatRectangle(x, y, g.maxMM[0], g.maxMM[1])
	settings["nozzle_diameter"] = settingValue{isList: true, items: []string{formatNumber(g.nozzleMM)}}
	if dialect == Orca {
		settings["printable_area"] = settingValue{isList: true, items: bed}
		setValues(
			"printable_height",
			formatNumber(g.maxMM[2]),
			"gcode_flavor",
			"klipper",
			"emit_machine_limits_to_gcode",
			"0",
			"layer_change_gcode",
			layerChangeCode,
			"machine_start_gcode",
			formatStartCode("[bed_temperature_initial_layer_single]", "[nozzle_temperature_initial_layer]"),
			"machine_end_gcode",
			endCode,
		)
	} else {
		// PrusaSlicer before 2.6 has no Klipper flavor, and Klipper accepts the Marlin flavor.
		escape := strings.NewReplacer("\n", `\n`).Replace
		setValues(
			"bed_shape",
			strings.Join(bed, ","),
			"max_print_height",
			formatNumber(g.maxMM[2]),
			"gcode_flavor",
			"marlin",
			"remaining_times",
			"1",
			"machine_limits_usage",
			"time_estimate_only",
			"layer_gcode",
			escape(layerChangeCode),
			"end_gcode",
			escape(endCode),
			"start_gcode",
			escape(formatStartCode("[first_layer_bed_temperature]", "[first_layer_temperature]")),
		)
	}
	return withoutParents(&preset{
		name:        g.name,
		section:     slicersettings.Machine,
		dialect:     dialect,
		ownSettings: settings,
	})
}

func withoutParents(p *preset) *preset {
	p.inheritanceChain = []*preset{p}
	return p
}

// sanitizeValue returns s without the characters with which untrusted text could end a line or form a macro in a
// slicer's configuration.
func sanitizeValue(s string) string {
	return strings.Map(func(r rune) rune {
		if r < ' ' || strings.ContainsRune(`\"[]{}`, r) {
			return -1
		}
		return r
	}, s)
}

// qualityLevel is a built-in process: a goal applied to the machine's standard process.
type qualityLevel struct{ name, goal string }

func listQualityLevels() []qualityLevel {
	return []qualityLevel{{"standard", ""}, {"draft", "speed"}, {"fine", "quality"}, {"strong", "strength"}}
}
