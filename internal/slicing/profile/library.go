// Package profile finds slicer profiles and flattens them into a slicer's input files.
//
// Slicer command lines ignore inheritance, and silently use defaults for the keys that a profile omits. A Recipe is
// therefore self-contained, and a profile whose parent is missing is an error. Keys that run programs or hold
// credentials are removed when a profile is read.
package profile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/printherd/printherd/internal/slicing/slicersettings"
)

// Dialect is a family of slicers that share a profile format.
type Dialect string

// The values of Dialect. A built-in profile has none, and is compatible with both.
const (
	Prusa Dialect = "prusa"
	Orca  Dialect = "orca"
)

// FormatSlicerNames returns the program names of a dialect, for use in messages.
func (d Dialect) FormatSlicerNames() string {
	if d == Orca {
		return "OrcaSlicer or Bambu Studio"
	}
	return "PrusaSlicer"
}

// ErrUnknown means that no profile has the requested name.
var ErrUnknown = errors.New("unknown profile")

const maxInheritanceDepth = 32

// settingValue is a profile's value for one key. OrcaSlicer has lists, with an item for each extruder.
type settingValue struct {
	items  []string
	isList bool
}

func newScalarValue(s string) settingValue { return settingValue{items: []string{s}} }

type settingMap map[string]settingValue

// getFirst returns a key's value for the first extruder.
func (m settingMap) getFirst(key string) string { return m[key].getFirst() }

func (v settingValue) getFirst() string {
	if len(v.items) == 0 {
		return ""
	}
	return strings.Trim(v.items[0], `"`)
}

// preset is one profile as stored in its file, without inherited values.
type preset struct {
	name, vendor string
	section      slicersettings.Section
	dialect      Dialect
	ownSettings  settingMap
	aliases      []string
	parentNames  []string
	// isAbstract is set if the preset exists only to be inherited from.
	isAbstract bool
	// isSelfContained is set if the preset defines every key itself, so that a missing parent is not an error.
	isSelfContained bool
	// isFullConfig is set for an exported configuration: a machine that also contains a process and a filament.
	isFullConfig bool
	// isSystem is set for a vendor's preset, as opposed to a user's.
	isSystem bool

	// inheritanceChain lists the preset's ancestors and then the preset itself, lowest priority first.
	inheritanceChain []*preset
	inheritanceErr   error
}

// getValue returns the value of key, which may be inherited, without flattening the preset.
func (p *preset) getValue(key string) settingValue {
	for _, ancestor := range slices.Backward(p.inheritanceChain) {
		if v, found := ancestor.ownSettings[key]; found {
			return v
		}
	}
	// Vendor profiles omit values that equal PrusaSlicer's defaults, and this package requires the three keys below.
	if p.dialect == Prusa && p.isSystem {
		switch key {
		case "bed_shape":
			return newScalarValue("0x0,200x0,200x200,0x200")
		case "max_print_height":
			return newScalarValue("200")
		case "nozzle_diameter":
			return newScalarValue("0.4")
		}
	}
	return settingValue{}
}

// getScalar returns the value of key for the first extruder, in the list format of either dialect.
func (p *preset) getScalar(key string) string { return getFirstItem(p.getValue(key).getFirst()) }

func getFirstItem(listText string) string {
	if i := strings.IndexAny(listText, ",;"); i >= 0 {
		listText = listText[:i]
	}
	return strings.Trim(listText, `" `)
}

func (p *preset) flatten() settingMap {
	flattened := settingMap{}
	for _, ancestor := range p.inheritanceChain {
		maps.Copy(flattened, ancestor.ownSettings)
	}
	// PrusaSlicer's GUI converts this older form to mm, but its command line would read 150% as 150 mm.
	if percentText, isRelative := strings.CutSuffix(flattened.getFirst("first_layer_height"), "%"); isRelative {
		percent, _ := strconv.ParseFloat(percentText, 64) // an invalid value parses as 0, which the slicer rejects
		flattened["first_layer_height"] = newScalarValue(
			slicersettings.FormatNumber(percent / 100 * p.getNumber("layer_height")),
		)
	}
	return flattened
}

// Library is a snapshot of the profiles on disk. It is read-only, and safe for concurrent use.
type Library struct {
	// ReadErrors lists the files that could not be read, with their errors.
	ReadErrors []string
	presets    []*preset
	byName     map[string][]*preset // keyed by normalized name, in directory order
}

func normalizeName(name string) string {
	return strings.ToLower(strings.Join(strings.Fields(name), " "))
}

func (l *Library) linkPresets() {
	l.byName = map[string][]*preset{}
	for _, p := range l.presets {
		l.byName[normalizeName(p.name)] = append(l.byName[normalizeName(p.name)], p)
	}
	for _, p := range l.presets {
		for _, alias := range p.aliases {
			l.byName[normalizeName(alias)] = append(l.byName[normalizeName(alias)], p)
		}
	}
	for _, p := range l.presets {
		l.resolveInheritance(p, 0)
	}
}

func (l *Library) resolveInheritance(p *preset, depth int) {
	if p.inheritanceChain != nil || p.inheritanceErr != nil {
		return
	}
	var inheritanceChain []*preset
	for _, name := range p.parentNames {
		parent := l.findParent(p, name)
		if parent == nil && p.isSelfContained {
			continue
		}
		if parent == nil {
			p.inheritanceErr = fmt.Errorf(
				"parent profile %q was not found; add the slicer's own profile directory to slicer.profile_dirs",
				name,
			)
			return
		}
		if depth < maxInheritanceDepth {
			l.resolveInheritance(parent, depth+1)
		}
		inheritanceChain = append(inheritanceChain, parent.inheritanceChain...)
		if parent.inheritanceChain == nil || len(inheritanceChain) > maxInheritanceDepth*maxInheritanceDepth {
			p.inheritanceErr = cmp.Or(
				parent.inheritanceErr,
				fmt.Errorf(
					"inheritance chain has a cycle or exceeds the limit of %d levels or %d profiles",
					maxInheritanceDepth,
					maxInheritanceDepth*maxInheritanceDepth,
				),
			)
			return
		}
	}
	inheritanceChain = append(inheritanceChain, p)
	p.inheritanceChain = inheritanceChain
}

// findParent returns the parent preset of child called name, or nil. It prefers the vendor of child, because every
// vendor has a profile with a name such as "*common*".
func (l *Library) findParent(child *preset, name string) *preset {
	var fallback *preset
	for _, p := range l.byName[normalizeName(name)] {
		if p == child || p.dialect != child.dialect || (p.section != child.section && p.section != "") {
			continue
		}
		if p.vendor == child.vendor {
			return p
		}
		// Another vendor's abstract profile of the same name is unrelated, except in OrcaSlicer's shared library.
		if fallback == nil && (!p.isAbstract || p.vendor == "OrcaFilamentLibrary") {
			fallback = p
		}
	}
	return fallback
}

// findPreset returns the profile called name in section, preferring one for which isPreferred returns true.
func (l *Library) findPreset(
	section slicersettings.Section,
	name string,
	isPreferred func(*preset) bool,
) (*preset, error) {
	var found *preset
	for _, p := range l.byName[normalizeName(name)] {
		if p.section == section && !p.isAbstract && (found == nil || (isPreferred(p) && !isPreferred(found))) {
			found = p
		}
	}
	if found == nil {
		return nil, fmt.Errorf(
			"%w: no %s is named %.80q; %ssee profile_list",
			ErrUnknown,
			section,
			name,
			l.formatSuggestions(section, name),
		)
	}
	if found.inheritanceErr != nil {
		return nil, fmt.Errorf("the %s %q cannot be used: %w", section, found.name, found.inheritanceErr)
	}
	return found, nil
}

func (l *Library) formatSuggestions(section slicersettings.Section, name string) string {
	var suggestions []string
	for _, p := range l.listUsablePresets(section) {
		if Matches(p.name, name) && len(suggestions) < 4 {
			suggestions = append(suggestions, fmt.Sprintf("%q", p.name))
		}
	}
	if len(suggestions) == 0 {
		return ""
	}
	return "try " + strings.Join(suggestions, ", ") + ", or "
}

// Matches reports whether text contains every word of query, ignoring case.
func Matches(text, query string) bool {
	text = strings.ToLower(text)
	return !slices.ContainsFunc(
		strings.Fields(strings.ToLower(query)),
		func(word string) bool { return !strings.Contains(text, word) },
	)
}

func (l *Library) listUsablePresets(section slicersettings.Section) []*preset {
	var presets []*preset
	for _, p := range l.presets {
		if p.section == section && !p.isAbstract && p.inheritanceErr == nil {
			presets = append(presets, p)
		}
	}
	return presets
}

// newCompatibilityFilter returns a predicate that evaluates a process's or filament's compatible_printers or condition
// against machine. Thousands of profiles share a few conditions, so the predicate caches each result.
func (machine selection) newCompatibilityFilter() func(*preset) bool {
	conditionResults := map[string]bool{}
	return func(p *preset) bool {
		if p.dialect != machine.preset.dialect {
			return false
		}
		names := p.getValue("compatible_printers").items
		if p.dialect == Prusa {
			names = splitNames(strings.Join(names, ""))
		}
		if len(names) > 0 {
			// A user's copy of a machine is compatible with the same profiles as its parent.
			return slices.ContainsFunc(
				machine.preset.inheritanceChain,
				func(m *preset) bool { return slices.Contains(names, m.name) },
			)
		}
		condition := strings.Join(p.getValue("compatible_printers_condition").items, "")
		if _, isCached := conditionResults[condition]; !isCached {
			conditionResults[condition] = evaluateCondition(condition, machine.preset)
		}
		return conditionResults[condition]
	}
}

// splitNames returns the unquoted names in listText, a PrusaSlicer list such as `a; "b c"`.
func splitNames(listText string) []string {
	var names []string
	for name := range strings.SplitSeq(listText, ";") {
		name = strings.Trim(name, `" `)
		if name != "" {
			names = append(names, name)
		}
	}
	return names
}
