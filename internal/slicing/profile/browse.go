package profile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/printherd/printherd/internal/slicing/slicersettings"
)

// Entry is one line of the list of profiles.
type Entry struct {
	Name    string                 `json:"name"`
	Section slicersettings.Section `json:"type"`
	Source  string                 `json:"source" enum:"builtin,saved,prusa,orca"`
	Vendor  string                 `json:"vendor,omitempty"`
	// Summary is a machine's model and nozzle, a process's layer height, or a filament's material.
	Summary string `json:"summary,omitempty"`
}

// ListEntries returns the saved and built-in profiles, and then those on disk. If machineName is set, it returns only
// the processes and filaments that are compatible with that machine.
func (s ProfileSet) ListEntries(machineName string) ([]Entry, error) {
	var machine selection
	if machineName != "" {
		var err error
		machine, err = s.selectWithSaved(
			slicersettings.Machine,
			machineName,
			func(name string) (selection, error) { return s.selectMachine(name, Request{PreferredDialect: Prusa}) },
		)
		if err != nil {
			return nil, err
		}
	}
	var entries []Entry
	for _, p := range s.Saved {
		entries = append(entries, Entry{
			Name:    p.Name,
			Section: p.Section,
			Source:  "saved",
			Summary: "based on " + p.BaseName,
		})
	}
	for _, g := range listGenericMachines() {
		entries = append(entries, Entry{
			Name:    g.name,
			Section: slicersettings.Machine,
			Source:  "builtin",
			Summary: fmt.Sprintf(
				"any Klipper printer of %g x %g x %g mm, %g mm nozzle",
				g.maxMM[0],
				g.maxMM[1],
				g.maxMM[2],
				g.nozzleMM,
			),
		})
	}
	for _, q := range listQualityLevels() {
		entries = append(entries, Entry{
			Name:    q.name,
			Section: slicersettings.Process,
			Source:  "builtin",
			Summary: "for " + cmp.Or(q.goal, "everyday parts"),
		})
	}
	for _, m := range s.Catalog.Materials {
		entries = append(entries, Entry{
			Name:    m.Name,
			Section: slicersettings.Filament,
			Source:  "builtin",
			Summary: m.Name,
		})
	}
	seen := map[Entry]bool{}
	isCompatible := machine.newCompatibilityFilter()
	for _, section := range []slicersettings.Section{
		slicersettings.Machine,
		slicersettings.Process,
		slicersettings.Filament,
	} {
		for _, p := range s.LoadLibrary().listUsablePresets(section) {
			entry := Entry{
				Name:    p.name,
				Section: section,
				Source:  string(p.dialect),
				Vendor:  p.vendor,
				Summary: p.formatSummary(),
			}
			if !seen[entry] && p.getScalar("printer_technology") != "SLA" &&
				(machineName == "" || (section != slicersettings.Machine && isCompatible(p))) {
				entries, seen[entry] = append(entries, entry), true
			}
		}
	}
	return slices.DeleteFunc(
		entries,
		func(e Entry) bool { return machineName != "" && e.Section == slicersettings.Machine },
	), nil
}

func (p *preset) formatSummary() string {
	switch p.section {
	case slicersettings.Machine:
		return strings.TrimSpace(
			fmt.Sprintf("%s %g mm nozzle", p.getValue("printer_model").getFirst(), p.getNumber("nozzle_diameter")),
		)
	case slicersettings.Process:
		return fmt.Sprintf("%g mm layers", p.getNumber("layer_height"))
	}
	return p.getScalar("filament_type")
}

// Detail describes one profile, including its inherited values.
type Detail struct {
	Entry
	// Inherits lists its ancestors, lowest priority first.
	Inherits []string              `json:"inherits,omitempty"`
	Settings slicersettings.Values `json:"settings" doc:"The catalog's settings, where the profile sets them."`
	// Raw holds every key of the profile, under the slicer's key names.
	Raw map[string]string `json:"raw,omitempty"`
}

// GetDetail returns the profile called name in section, flattened. If section is empty, name must exist in exactly one
// section.
func (s ProfileSet) GetDetail(section slicersettings.Section, name string) (Detail, error) {
	if section == "" {
		return s.getDetailFromAnySection(name)
	}
	defaultMachine, err := s.selectMachine("", Request{PreferredDialect: Prusa})
	if err != nil {
		return Detail{}, err
	}
	selected, err := s.selectWithSaved(section, name, func(name string) (selection, error) {
		switch {
		case !s.isBuiltin(section, name):
			p, err := s.LoadLibrary().findPreset(section, name, func(*preset) bool { return true })
			if err != nil {
				return selection{}, err
			}
			return selection{name: p.name, preset: p}, nil
		case section == slicersettings.Machine:
			return s.selectMachine(name, Request{PreferredDialect: Prusa})
		case section == slicersettings.Process:
			return s.selectProcess(name, defaultMachine)
		}
		return s.selectFilament(name, defaultMachine)
	})
	if err != nil {
		return Detail{}, err
	}
	p := selected.preset
	builder := recipeBuilder{
		catalog:  s.Catalog,
		dialect:  p.dialect,
		sections: map[slicersettings.Section]settingMap{section: p.flatten()},
	}
	builder.applyValues(selected.defaults.With(selected.changes))
	detail := Detail{
		Name:     selected.name,
		Section:  section,
		Source:   string(p.dialect),
		Vendor:   p.vendor,
		Settings: s.extractValues(p.dialect, builder.sections[section]).With(selected.defaults, selected.changes),
		Raw:      map[string]string{},
	}
	for key, v := range builder.sections[section] {
		detail.Raw[key] = strings.Join(v.items, ",")
	}
	for _, ancestor := range p.inheritanceChain[:len(p.inheritanceChain)-1] {
		detail.Inherits = append(detail.Inherits, ancestor.name)
	}
	if saved, found := s.findSaved(section, name); found {
		detail.Source = "saved"
		detail.Inherits = append(detail.Inherits, saved.BaseName)
	} else if selected.isBuiltin {
		detail.Source = "builtin"
	}
	return detail, nil
}

func (s ProfileSet) getDetailFromAnySection(name string) (Detail, error) {
	var matchingSections []slicersettings.Section
	for _, section := range []slicersettings.Section{
		slicersettings.Machine,
		slicersettings.Process,
		slicersettings.Filament,
	} {
		if _, isSaved := s.findSaved(section, name); isSaved || s.hasProfile(section, name) {
			matchingSections = append(matchingSections, section)
		}
	}
	switch len(matchingSections) {
	case 0:
		return Detail{}, fmt.Errorf("%w: no profile is named %.80q; see profile_list", ErrUnknown, name)
	case 1:
		return s.GetDetail(matchingSections[0], name)
	}
	return Detail{}, fmt.Errorf(
		"%q matches both a %s and a %s; set type to select one profile",
		name,
		matchingSections[0],
		matchingSections[1],
	)
}

func (s ProfileSet) hasProfile(section slicersettings.Section, name string) bool {
	return s.isBuiltin(section, name) ||
		slices.ContainsFunc(
			s.LoadLibrary().byName[normalizeName(name)],
			func(p *preset) bool { return p.section == section && !p.isAbstract },
		)
}

// Derive returns a profile to save as name, built from the profile base in section and changes, and the findings for
// it. changes must come from Catalog.Parse.
func (s ProfileSet) Derive(
	section slicersettings.Section,
	name, base string,
	changes slicersettings.Values,
) (SavedProfile, slicersettings.Findings, error) {
	detail, err := s.GetDetail(section, base)
	if err != nil {
		return SavedProfile{}, nil, err
	}
	name = strings.Join(strings.Fields(name), " ")
	if name == "" || s.hasProfile(detail.Section, name) {
		return SavedProfile{}, nil, fmt.Errorf(
			"the name %q is invalid; expected a non-empty name that no built-in or slicer profile uses",
			name,
		)
	}
	derived := SavedProfile{Name: name, Section: detail.Section, BaseName: detail.Name, Changes: changes}
	if parent, found := s.findSaved(detail.Section, base); found {
		derived.BaseName, derived.Changes = parent.BaseName, parent.Changes.With(changes)
	}
	for _, setting := range s.Catalog.Settings {
		if changes[setting.Key] != "" && setting.Section != detail.Section {
			return SavedProfile{}, nil, fmt.Errorf(
				"%s is a %s setting, and %q is a %s; save the setting in a %[2]s profile",
				setting.Key,
				setting.Section,
				detail.Name,
				detail.Section,
			)
		}
	}
	// A process does not specify its nozzle, so nozzle compatibility is checked when the profile is used.
	const anyNozzleMM = 0.8
	material := cmp.Or(getFirstItem(detail.Raw["filament_type"]), "any filament")
	findings := s.Catalog.Check(
		detail.Settings,
		slicersettings.ComputeImpliedValues(changes).With(changes),
		anyNozzleMM,
		material,
	)
	return derived, slices.DeleteFunc(
		findings,
		func(f slicersettings.Finding) bool { return f.Severity == slicersettings.SeverityWarning },
	), nil
}

// Key returns a store key that ignores the case and spacing of the profile's name.
func (p SavedProfile) Key() string { return fmt.Sprintf("%s.%x", p.Section, normalizeName(p.Name)) }
