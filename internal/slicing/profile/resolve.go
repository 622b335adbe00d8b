package profile

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/printherd/printherd/internal/slicing/slicersettings"
)

// ErrNoBambuProfile means that the request is for a Bambu Lab printer, and its vendor profile was not found.
var ErrNoBambuProfile = errors.New(
	"slicing for a Bambu Lab printer requires OrcaSlicer or Bambu Studio and the vendor profile of the printer model",
)

// SavedProfile is a user-defined profile: a base profile and changes to catalog settings.
type SavedProfile struct {
	Name     string                 `json:"name"`
	Section  slicersettings.Section `json:"type"`
	BaseName string                 `json:"base"`
	Changes  slicersettings.Values  `json:"settings"`
}

// Printer describes the target printer. A zero value means unknown.
type Printer struct {
	IsBambu      bool
	Model        string
	NozzleMM     float64
	MinMM, MaxMM [3]float64
	// Material and Color are those of the loaded filament.
	Material, Color string
	// IsModel reports whether a profile's printer_model matches this printer.
	IsModel func(string) bool
}

// Request selects the profiles and overrides of a slice. Every field is optional.
type Request struct {
	Machine, Process, Filament string
	// Overrides must come from Catalog.Parse.
	Overrides slicersettings.Values
	Printer   *Printer
	// PreferredDialect is used if the profiles do not determine the dialect.
	PreferredDialect Dialect
	// Color is #RRGGBB.
	Color string
	// BedType is the plate in a Bambu Lab printer, by the slicer's name for it.
	BedType string
}

// ProfileSet holds every profile that a request can name.
type ProfileSet struct {
	Catalog *slicersettings.Catalog
	// LoadLibrary is called only if no built-in profile matches, because reading the slicers' directories is slow.
	LoadLibrary func() *Library
	Saved       []SavedProfile
}

// selection is a built-in or on-disk profile, with changes applied on top.
type selection struct {
	name   string
	preset *preset
	// isBuiltin is set if preset is built in; its values are then in defaults.
	isBuiltin bool
	// defaults are built in, and are omitted if an engine does not support them; an unsupported entry in changes is an
	// error.
	defaults, changes slicersettings.Values
}

// Resolve returns the flattened recipe for request, and the findings for it. The recipe must not be sliced if any
// finding has SeverityError.
func (s ProfileSet) Resolve(request Request) (*Recipe, slicersettings.Findings, error) {
	request.PreferredDialect = cmp.Or(request.PreferredDialect, Prusa)
	machine, err := s.selectWithSaved(
		slicersettings.Machine,
		request.Machine,
		func(name string) (selection, error) { return s.selectMachine(name, request) },
	)
	if err != nil {
		return nil, nil, err
	}
	process, err := s.selectWithSaved(
		slicersettings.Process,
		request.Process,
		func(name string) (selection, error) { return s.selectProcess(name, machine) },
	)
	if err != nil {
		return nil, nil, err
	}
	filament, err := s.selectWithSaved(slicersettings.Filament, request.Filament, func(name string) (selection, error) {
		if name == "" && request.Printer != nil && request.Printer.Material != "" {
			name = request.Printer.Material
		}
		return s.selectFilament(name, machine)
	})
	if err != nil {
		return nil, nil, err
	}
	return s.buildRecipe(request, machine, process, filament)
}

func (s ProfileSet) findSaved(section slicersettings.Section, name string) (SavedProfile, bool) {
	// The name of a saved profile already has its white space collapsed.
	name = normalizeName(name)
	i := slices.IndexFunc(
		s.Saved,
		func(p SavedProfile) bool { return p.Section == section && strings.EqualFold(p.Name, name) },
	)
	if i < 0 {
		return SavedProfile{}, false
	}
	return s.Saved[i], true
}

func (s ProfileSet) selectWithSaved(
	section slicersettings.Section,
	name string,
	selectBase func(string) (selection, error),
) (selection, error) {
	saved, found := s.findSaved(section, name)
	if !found {
		return selectBase(name)
	}
	selected, err := selectBase(saved.BaseName)
	selected.name = saved.Name
	selected.changes = saved.Changes
	return selected, err
}

func (s ProfileSet) selectMachine(name string, request Request) (selection, error) {
	printer := cmp.Or(request.Printer, &Printer{})
	i := slices.IndexFunc(listGenericMachines(), func(g genericMachine) bool { return g.name == normalizeName(name) })
	var found *preset
	if name == "" && (printer.Model != "" || printer.IsBambu) {
		found = s.LoadLibrary().findVendorMachine(*printer, request.PreferredDialect)
	} else if name != "" && i < 0 {
		var err error
		found, err = s.LoadLibrary().
			findPreset(
				slicersettings.Machine,
				name,
				func(p *preset) bool { return p.dialect == request.PreferredDialect },
			)
		if err != nil {
			return selection{}, err
		}
	}
	switch {
	case printer.IsBambu && (found == nil || !found.isBambu()):
		return selection{}, fmt.Errorf(
			"%w (%s, %g mm nozzle)",
			ErrNoBambuProfile,
			cmp.Or(printer.Model, "model not reported yet"),
			cmp.Or(printer.NozzleMM, 0.4),
		)
	case found != nil && found.getScalar("printer_technology") == "SLA":
		return selection{}, fmt.Errorf("the machine %q is a resin printer; choose a filament printer", found.name)
	case found != nil && found.isBambu() && found.dialect != Orca:
		return selection{}, fmt.Errorf("%w, and %q is a PrusaSlicer profile", ErrNoBambuProfile, found.name)
	case found != nil:
		return selection{name: found.name, preset: found}, nil
	}
	g := newGenericMachine(*printer)
	if i >= 0 {
		g = listGenericMachines()[i]
		g.model = printer.Model
	}
	return selection{
		name:      g.name,
		preset:    g.buildPreset(s.selectDialect(request)),
		isBuiltin: true,
		defaults:  s.Catalog.GetDefaults(slicersettings.Machine),
	}, nil
}

// selectDialect returns the dialect of a built-in machine, which a process or filament named in request determines.
func (s ProfileSet) selectDialect(request Request) Dialect {
	for _, candidate := range []SavedProfile{
		{Section: slicersettings.Process, BaseName: request.Process},
		{Section: slicersettings.Filament, BaseName: request.Filament},
	} {
		if saved, found := s.findSaved(candidate.Section, candidate.BaseName); found {
			candidate = saved
		}
		if candidate.BaseName == "" || s.isBuiltin(candidate.Section, candidate.BaseName) {
			continue
		}
		if p, err := s.LoadLibrary().
			findPreset(
				candidate.Section,
				candidate.BaseName,
				func(p *preset) bool { return p.dialect == request.PreferredDialect },
			); err == nil {
			return p.dialect
		}
	}
	return request.PreferredDialect
}

func (s ProfileSet) isBuiltin(section slicersettings.Section, name string) bool {
	switch section {
	case slicersettings.Machine:
		return slices.ContainsFunc(
			listGenericMachines(),
			func(g genericMachine) bool { return g.name == normalizeName(name) },
		)
	case slicersettings.Process:
		return slices.ContainsFunc(
			listQualityLevels(),
			func(q qualityLevel) bool { return q.name == normalizeName(name) },
		)
	}
	_, isKnownMaterial := s.Catalog.FindMaterial(name)
	return isKnownMaterial
}

func (p *preset) isBambu() bool {
	return strings.HasPrefix(p.getValue("printer_model").getFirst(), "Bambu Lab")
}

func (p *preset) getNumber(key string) float64 {
	number, _ := strconv.ParseFloat(p.getScalar(key), 64) // number is 0 if key is absent
	return number
}

// findVendorMachine returns the vendor's profile for the model and nozzle of printer, or nil. The profile is in
// preferredDialect, except that a Bambu printer requires Orca.
func (l *Library) findVendorMachine(printer Printer, preferredDialect Dialect) *preset {
	matchingPresets := slices.DeleteFunc(l.listUsablePresets(slicersettings.Machine), func(p *preset) bool {
		return !p.isSystem || printer.Model == "" || !printer.IsModel(p.getValue("printer_model").getFirst()) ||
			math.Abs(p.getNumber("nozzle_diameter")-cmp.Or(printer.NozzleMM, 0.4)) > 0.005 ||
			(printer.IsBambu && p.dialect != Orca) || (!printer.IsBambu && p.dialect != preferredDialect)
	})
	return findBestPreset(matchingPresets, func(*preset) float64 { return 0 }, func(*preset) bool { return true })
}

// findBestPreset returns the element of presets with the lowest computeCost that satisfies isAcceptable, or nil. Ties
// go to the shortest name, which is the base variant.
func findBestPreset(presets []*preset, computeCost func(*preset) float64, isAcceptable func(*preset) bool) *preset {
	costs := make(map[*preset]float64, len(presets))
	for _, p := range presets {
		costs[p] = computeCost(p)
	}
	slices.SortStableFunc(
		presets,
		func(a, b *preset) int { return cmp.Or(cmp.Compare(costs[a], costs[b]), len(a.name)-len(b.name)) },
	)
	if i := slices.IndexFunc(presets, isAcceptable); i >= 0 {
		return presets[i]
	}
	return nil
}

// findVendorPreset returns the vendor's preset in section for machine: the default that machine declares under
// defaultKey if isCandidate accepts that, or else the accepted preset with the lowest computeCost.
func (s ProfileSet) findVendorPreset(
	machine selection,
	section slicersettings.Section,
	defaultKey string,
	isCandidate func(*preset) bool,
	computeCost func(*preset) float64,
) *preset {
	if machine.isBuiltin {
		return nil
	}
	defaultName := normalizeName(machine.preset.getValue(defaultKey).getFirst())
	candidates := slices.DeleteFunc(s.LoadLibrary().listUsablePresets(section), func(p *preset) bool {
		isSameVendor := slices.ContainsFunc(
			machine.preset.inheritanceChain,
			func(m *preset) bool { return m.vendor == p.vendor },
		)
		isVendorPreset := (isSameVendor && p.isSystem) || strings.EqualFold(p.name, defaultName)
		return !isVendorPreset || !isCandidate(p)
	})
	return findBestPreset(candidates, func(p *preset) float64 {
		if defaultName != "" && strings.HasPrefix(normalizeName(p.name), defaultName) {
			return -1
		}
		return computeCost(p)
	}, machine.newCompatibilityFilter())
}

func (s ProfileSet) selectByName(section slicersettings.Section, name string, machine selection) (selection, error) {
	p, err := s.LoadLibrary().findPreset(section, name, machine.newCompatibilityFilter())
	switch {
	case err != nil:
		return selection{}, err
	case p.dialect != machine.preset.dialect:
		return selection{}, fmt.Errorf(
			"the %s %q is for %s and the machine %q is for %s; expected profiles of the same slicer",
			section,
			p.name,
			p.dialect.FormatSlicerNames(),
			machine.name,
			machine.preset.dialect.FormatSlicerNames(),
		)
	}
	return selection{name: p.name, preset: p}, nil
}

func (s ProfileSet) selectProcess(name string, machine selection) (selection, error) {
	i := slices.IndexFunc(
		listQualityLevels(),
		func(q qualityLevel) bool { return q.name == normalizeName(cmp.Or(name, "standard")) },
	)
	if i < 0 {
		return s.selectByName(slicersettings.Process, name, machine)
	}
	nozzleMM := machine.preset.getNumber("nozzle_diameter")
	selected := selection{
		name:   listQualityLevels()[i].name,
		preset: withoutParents(&preset{dialect: machine.preset.dialect}),
	}
	if machine.preset.isFullConfig {
		selected.name = machine.name
	} else if p := s.findVendorPreset(
		machine,
		slicersettings.Process,
		"default_print_profile",
		func(*preset) bool { return true },
		func(p *preset) float64 { return math.Abs(p.getNumber("layer_height") - nozzleMM/2) },
	); p != nil {
		selected.name, selected.preset = p.name, p
	} else {
		selected.isBuiltin, selected.defaults = true, s.Catalog.GetDefaults(slicersettings.Process).
			With(slicersettings.CollectValues(s.Catalog.PlanForNozzle(nozzleMM)))
	}
	if q := listQualityLevels()[i]; q.goal != "" {
		changes, err := s.Catalog.PlanForGoal(
			q.goal,
			s.extractValues(selected.preset.dialect, selected.preset.flatten()).With(selected.defaults),
			nozzleMM,
		)
		selected.defaults = selected.defaults.With(slicersettings.CollectValues(changes))
		if !selected.isBuiltin {
			selected.name += " (" + q.name + ")"
		}
		return selected, err
	}
	return selected, nil
}

func (s ProfileSet) selectFilament(name string, machine selection) (selection, error) {
	if name == "" && machine.preset.isFullConfig {
		return selection{name: machine.name, preset: withoutParents(&preset{})}, nil
	}
	material, isKnownMaterial := s.Catalog.FindMaterial(cmp.Or(name, "PLA"))
	// "Generic PLA" is also the name of vendor profiles, which take precedence on a vendor's machine.
	if !isKnownMaterial || (!machine.isBuiltin && strings.HasPrefix(normalizeName(name), "generic")) {
		selected, err := s.selectByName(slicersettings.Filament, name, machine)
		if errors.Is(err, ErrUnknown) {
			err = fmt.Errorf("%w, or specify a material: %s", err, s.Catalog.FormatMaterialNames())
		}
		if !isKnownMaterial || (err == nil && machine.newCompatibilityFilter()(selected.preset)) {
			return selected, err
		}
	}
	matchesMaterial := func(p *preset) bool {
		m, _ := s.Catalog.FindMaterial(p.getScalar("filament_type"))
		return m.Name == material.Name && p.getScalar("filament_is_support") != "1"
	}
	computeBrandCost := func(p *preset) float64 {
		if strings.Contains(p.name, "Generic") || strings.Contains(p.name, "Basic") {
			return 0
		}
		return 1
	}
	if p := s.findVendorPreset(
		machine,
		slicersettings.Filament,
		"default_filament_profile",
		matchesMaterial,
		computeBrandCost,
	); p != nil {
		return selection{name: p.name, preset: p}, nil
	}
	settings := settingMap{
		"filament_type":     {isList: true, items: []string{material.Name}},
		"filament_diameter": {isList: true, items: []string{"1.75"}},
	}
	defaults := s.Catalog.GetDefaults(slicersettings.Filament).
		With(slicersettings.CollectValues(slicersettings.PlanForMaterial(material)))
	defaults["filament_cost"] = slicersettings.FormatNumber(material.PricePerKG)
	return selection{
		name:      material.Name,
		preset:    withoutParents(&preset{dialect: machine.preset.dialect, ownSettings: settings}),
		isBuiltin: true,
		defaults:  defaults,
	}, nil
}
