package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/printherd/printherd/internal/textformat"
)

// Warning describes a setting that loads but will not have the intended effect.
type Warning struct {
	// Text begins with the affected key.
	Text string
	// IsCertain is false if the setting may be intentional, or may refer to a printer that this process has no record
	// of.
	IsCertain bool
}

// IsStandalone reports whether no other machine can add printers to the farm, so that the configuration file lists
// every printer.
func (b Bus) IsStandalone() bool { return b.Listen+b.SiteListen+b.Site == "" && len(b.Servers) == 0 }

// CheckPrinterReferences returns warnings for the settings that name printers, checked against printers and kinds. It
// uses each printer's id, kind, groups and model. Load does not call it, because a site's printers are in another file.
// isCompleteList means that the farm has no other printers.
func (c Config) CheckPrinterReferences(
	printers []Printer,
	kinds PrinterKinds,
	isCompleteList bool,
) (warnings []Warning) {
	printersByName := map[string][]Printer{}
	isKnownModel := map[string]bool{}
	for _, p := range printers {
		for _, name := range append([]string{p.ID}, p.Groups...) {
			printersByName[name] = append(printersByName[name], p)
		}
		isKnownModel[p.Model] = true
	}
	addUnknownName := func(key, name, category string, isCertain bool) {
		text := fmt.Sprintf("%s: unknown %s %q", key, category, name)
		if !isCompleteList {
			text += " (checked against this process's printer list)"
		}
		warnings = append(warnings, Warning{text + "; " + formatSuggestion(name, printersByName), isCertain})
	}
	for _, circuit := range c.Queue.Circuits {
		for _, name := range circuit.Printers {
			if printersByName[name] == nil {
				addUnknownName(
					fmt.Sprintf("queue.circuits: %q", circuit.Name),
					name,
					"printer or group",
					isCompleteList,
				)
			}
		}
	}
	for _, eject := range c.Queue.Eject {
		for _, name := range eject.Printers {
			if printersByName[name] == nil {
				addUnknownName("queue.eject", name, "printer or group", isCompleteList)
			} else if ids, familyName := findNonEjectingPrinters(printersByName[name], kinds); len(ids) > 0 {
				text := fmt.Sprintf("queue.eject: %q includes %s, and a %s printer cannot eject; list %s printers only",
					name, textformat.JoinTruncated(ids), familyName, formatEjectingKinds(kinds))
				warnings = append(warnings, Warning{
					text,
					len(ids) == len(printersByName[name]) && (isCompleteList || ids[0] == name),
				})
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Slicer.Machines)) {
		if printersByName[name] == nil && !isKnownModel[name] {
			// A printer reports its model only after it connects.
			addUnknownName(
				"slicer.machines",
				name,
				"printer, group or reported model",
				isCompleteList && !isKnownModel[""],
			)
		}
	}
	return warnings
}

// findNonEjectingPrinters returns the IDs of the printers whose kind in kinds cannot eject, and the display name of the
// first one's kind.
func findNonEjectingPrinters(printers []Printer, kinds PrinterKinds) (ids []string, displayName string) {
	for _, p := range printers {
		if kind, isSupported := kinds.Find(p.Kind); isSupported && !kind.CanEject {
			ids = append(ids, p.ID)
			displayName = cmp.Or(displayName, kind.DisplayName)
		}
	}
	return ids, displayName
}

func formatEjectingKinds(kinds PrinterKinds) string {
	var names []string
	for _, kind := range kinds {
		if kind.CanEject {
			names = append(names, kind.DisplayName)
		}
	}
	return strings.Join(names, " or ")
}

func formatSuggestion(name string, printersByName map[string][]Printer) string {
	similarNames := slices.DeleteFunc(slices.Sorted(maps.Keys(printersByName)), func(other string) bool {
		return !textformat.IsLikelyTypo(strings.ToLower(name), strings.ToLower(other))
	})
	if len(similarNames) == 0 {
		return "correct or remove the name"
	}
	return "correct or remove the name (similar: " + textformat.JoinTruncated(similarNames) + ")"
}
