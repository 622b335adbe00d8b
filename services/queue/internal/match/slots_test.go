package match

import (
	"slices"
	"testing"

	"github.com/printherd/printherd/bus/printer"
)

func TestAssignSlots(t *testing.T) {
	const black, nearBlack, red, orange = "#000000", "#161616", "#FF0000", "#FF8000"
	newPLASpool := func(slot, color string) printer.Filament {
		return printer.Filament{Slot: slot, Material: "PLA", Color: color}
	}
	newFilamentUsages := func(colors ...string) (filamentUsages []printer.FilamentUsage) {
		for i, color := range colors {
			filamentUsages = append(filamentUsages, printer.FilamentUsage{
				FilamentNumber: i + 1,
				Material:       "PLA",
				Color:          color,
				Grams:          100,
			})
		}
		return filamentUsages
	}
	for name, test := range map[string]struct {
		format         string
		spools         []printer.Filament
		filamentUsages []printer.FilamentUsage
		expected       []int
	}{
		"nearest color": {
			"",
			[]printer.Filament{newPLASpool("a", nearBlack), newPLASpool("b", black)},
			newFilamentUsages(black),
			[]int{1},
		},
		"other vendor's black": {
			"",
			[]printer.Filament{newPLASpool("a", nearBlack)},
			newFilamentUsages(black),
			[]int{0},
		},
		"orange is not red": {"", []printer.Filament{newPLASpool("a", orange)}, newFilamentUsages(red), nil},
		"unknown color":     {"", []printer.Filament{newPLASpool("a", "")}, newFilamentUsages(red), nil},
		"any color":         {"", []printer.Filament{newPLASpool("a", "")}, newFilamentUsages(""), []int{0}},
		"no spools":         {"", nil, newFilamentUsages(""), nil},
		"filled material differs": {
			"",
			[]printer.Filament{{Material: "PLA-CF", Color: red}},
			newFilamentUsages(red),
			nil,
		},
		"material name is normalized": {
			"",
			[]printer.Filament{{Material: "pla+", Color: red}},
			newFilamentUsages(red),
			[]int{0},
		},
		"any color is reassigned": {
			"",
			[]printer.Filament{newPLASpool("a", red), newPLASpool("b", black)},
			newFilamentUsages("", red),
			[]int{1, 0},
		},
		"two colors, one spool": {
			"",
			[]printer.Filament{newPLASpool("a", black)},
			newFilamentUsages(black, nearBlack),
			nil,
		},
		"duplicates share a spool": {
			"",
			[]printer.Filament{newPLASpool("a", black)},
			newFilamentUsages(black, black),
			[]int{0, 0},
		},
		"insufficient for duplicates": {
			"",
			[]printer.Filament{{Material: "PLA", Color: red, RemainingG: new(150.0)}},
			newFilamentUsages(red, red),
			nil,
		},
		"spool with enough grams": {
			"",
			[]printer.Filament{{Material: "PLA", Color: red, RemainingG: new(101.0)}, newPLASpool("b", red)},
			newFilamentUsages(red),
			[]int{1},
		},
		"different extruder": {
			"",
			[]printer.Filament{{Material: "PLA", ExtruderIndex: new(1)}},
			[]printer.FilamentUsage{{Material: "PLA", ExtruderIndex: new(0)}},
			nil,
		},
		"inactive external holder": {
			"",
			[]printer.Filament{newPLASpool("a", black), {Material: "PLA", Color: red, IsExternal: true}},
			newFilamentUsages(red),
			nil,
		},
		"G-code tools are not remapped": {
			printer.FormatGCode,
			[]printer.Filament{newPLASpool("1", black), newPLASpool("2", red)},
			newFilamentUsages(red),
			nil,
		},
	} {
		status := printer.Status{RemapsSlots: test.format != printer.FormatGCode, Filaments: test.spools}
		if actual, _ := new(
			Matcher,
		).AssignSlots(&status, test.filamentUsages, true); !slices.Equal(
			actual,
			test.expected,
		) {
			t.Errorf("%s: actual %v, expected %v", name, actual, test.expected)
		}
	}
}
