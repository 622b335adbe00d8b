// Package slicersettings is the catalog of slicer settings that a caller may change, under OrcaSlicer's names and
// mapped to PrusaSlicer's.
//
// It is an allowlist. Every value that Parse returns is a number within its bounds or one of a fixed set of strings, so
// no script, G-code, path or address can pass through it.
package slicersettings

import (
	"cmp"
	"embed"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/printherd/printherd/internal/textformat"
)

//go:embed *.yaml
var embeddedFiles embed.FS

// Section is the kind of profile that holds a setting.
type Section string

// The values of Section.
const (
	Machine  Section = "machine"
	Process  Section = "process"
	Filament Section = "filament"
)

// The values of Setting.Rule.
const (
	// RuleEdit allows any value within the bounds.
	RuleEdit = "edit"
	// RuleGuarded requires operator approval for a value outside the usual range.
	RuleGuarded = "guarded"
	// RuleRead allows no change.
	RuleRead = "read"
)

// Setting is one entry of the catalog.
type Setting struct {
	Key     string   `yaml:"key" json:"key"`
	Section Section  `yaml:"-" json:"section"`
	Type    string   `yaml:"type" json:"type" enum:"number,integer,percent,switch,choice"`
	Unit    string   `yaml:"unit" json:"unit,omitempty"`
	Default string   `yaml:"default" json:"default"`
	Min     *float64 `yaml:"min" json:"min,omitempty"`
	Max     *float64 `yaml:"max" json:"max,omitempty"`
	Choices []Choice `yaml:"choices" json:"choices,omitempty"`
	Rule    string   `yaml:"rule" json:"rule" enum:"edit,guarded,read"`
	// UsualBounds is the range of a guarded setting that does not depend on the material.
	UsualBounds []float64 `yaml:"usual" json:"usual,omitempty"`
	Help        string    `yaml:"help" json:"help"`
	Effect      string    `yaml:"effect" json:"effect"`
	PrusaKey    string    `yaml:"prusa" json:"prusaslicer_key,omitempty" doc:"Absent if PrusaSlicer has no such setting."`
	// Alias is an alternative key by which a caller may set the setting.
	Alias string `yaml:"also" json:"-"`
}

// Choice is one value of a setting.
type Choice struct {
	Name       string `yaml:"name" json:"name"`
	PrusaValue string `yaml:"prusa" json:"prusaslicer,omitempty"`
}

// Material is a kind of filament.
type Material struct {
	Name    string   `yaml:"name"`
	Aliases []string `yaml:"aliases,flow"`
	// NozzleC and BedC hold the minimum, default and maximum typical value.
	NozzleC     [3]float64 `yaml:"nozzle_c,flow"`
	BedC        [3]float64 `yaml:"bed_c,flow"`
	MaxChamberC float64    `yaml:"max_chamber_c"`
	// FanPercent holds the fan speeds for long and for short layer times.
	FanPercent [2]float64 `yaml:"fan_percent,flow"`
	// FlowMM3S holds the default and the maximum typical volumetric speed.
	FlowMM3S       [2]float64 `yaml:"flow_mm3_s,flow"`
	Density        float64    `yaml:"density"`
	PricePerKG     float64    `yaml:"price_per_kg"`
	IsAbrasive     bool       `yaml:"abrasive"`
	IsFlexible     bool       `yaml:"flexible"`
	NeedsEnclosure bool       `yaml:"enclosure"`
}

// Catalog is read-only once loaded, and safe for concurrent use.
type Catalog struct {
	Settings  []Setting
	Materials []Material
	goals     map[string][]goalStep
	byName    map[string]*Setting // indexed by catalog key, and by each engine's alternative keys
}

// Load returns the embedded catalog. It panics if the catalog is malformed, which the tests prevent.
func Load() *Catalog {
	c := &Catalog{byName: map[string]*Setting{}}
	var sections map[Section][]Setting
	for name, target := range map[string]any{
		"catalog.yaml":   &sections,
		"materials.yaml": &c.Materials,
		"goals.yaml":     &c.goals,
	} {
		data, err := embeddedFiles.ReadFile(name)
		if err == nil {
			err = yaml.Load(data, target, yaml.WithKnownFields())
		}
		if err != nil {
			panic(fmt.Sprintf("settings: %s: %v", name, err))
		}
	}
	for _, section := range []Section{Process, Filament, Machine} {
		for _, s := range sections[section] {
			s.Section, s.Rule = section, cmp.Or(s.Rule, RuleEdit)
			c.Settings = append(c.Settings, s)
		}
	}
	for i := range c.Settings {
		s := &c.Settings[i]
		c.byName[s.Key], c.byName[s.Alias] = s, s
		// PrusaSlicer's key is accepted only if its values have the same meaning.
		if !slices.ContainsFunc(s.Choices, func(choice Choice) bool { return choice.PrusaValue == "1" }) {
			c.byName[s.PrusaKey] = s
		}
	}
	delete(c.byName, "")
	return c
}

// Lookup returns the setting whose key in either slicer is name, in any letter case.
func (c *Catalog) Lookup(name string) (Setting, error) {
	key := strings.ReplaceAll(strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "-", "_"), " ", "_")
	if s := c.byName[key]; s != nil {
		return *s, nil
	}
	if IsForbiddenKey(key) || strings.Contains(key, "gcode") {
		return Setting{}, fmt.Errorf(
			"%.60q cannot be set by a caller: scripts, G-code, paths and addresses are read only from the owner's "+
				"profile files",
			name,
		)
	}
	hint := "search with settings_find"
	suggestions := c.Find(key, "")
	if i := slices.IndexFunc(c.Settings, func(s Setting) bool { return textformat.IsLikelyTypo(key, s.Key) }); i >= 0 {
		suggestions = c.Settings[i:]
	}
	if len(suggestions) > 0 {
		hint = "the closest match is " + suggestions[0].Key + ", or " + hint
	}
	return Setting{}, fmt.Errorf("%.60q is not in the settings catalog; %s", name, hint)
}

// IsForbiddenKey reports whether a slicer's key runs a program, names a path or holds an address or credential. Such
// keys are removed even from the owner's profiles.
func IsForbiddenKey(key string) bool {
	switch key {
	case "post_process", "output_filename_format", "filename_format", "host_type", "bbl_use_printhost",
		"bed_custom_model", "bed_custom_texture", "physical_printer_settings_id":
		return true
	}
	return strings.HasPrefix(key, "print_host") || strings.HasPrefix(key, "printhost_") ||
		strings.HasPrefix(key, "octoprint_")
}

// Find returns the settings of section ("" for all), ranked by how well they match the words of query.
func (c *Catalog) Find(query string, section Section) []Setting {
	words := strings.FieldsFunc(strings.ToLower(query), func(r rune) bool { return r < 'a' || r > 'z' })
	scores := map[string]int{}
	var matches []Setting
	for _, s := range c.Settings {
		names := s.Key + " " + s.PrusaKey
		description := strings.ToLower(s.Help + " " + s.Effect)
		for _, word := range words {
			if stem := strings.TrimSuffix(strings.TrimSuffix(word, "s"), "ing"); len(stem) > 2 {
				word = stem
			}
			if strings.Contains(names, word) {
				scores[s.Key] += 3
			}
			if len(word) > 2 && strings.Contains(description, word) {
				scores[s.Key] += 2
			}
		}
		if s.Key == query || s.PrusaKey == query {
			scores[s.Key] += 100
		}
		if (section == "" || section == s.Section) && (scores[s.Key] > 0 || query == "") {
			matches = append(matches, s)
		}
	}
	if query != "" {
		slices.SortStableFunc(matches, func(a, b Setting) int { return scores[b.Key] - scores[a.Key] })
	}
	return matches
}

// FindMaterial returns the material that has name as its name or an alias, in any letter case, with or without
// "Generic".
func (c *Catalog) FindMaterial(name string) (Material, bool) {
	name = strings.TrimPrefix(strings.ReplaceAll(strings.ToUpper(strings.TrimSpace(name)), " ", "-"), "GENERIC-")
	for _, m := range c.Materials {
		if m.Name == name || slices.Contains(m.Aliases, name) {
			return m, true
		}
	}
	return Material{}, false
}

// FormatMaterialNames returns a comma-separated list of the materials, for use in messages.
func (c *Catalog) FormatMaterialNames() string {
	names := make([]string, len(c.Materials))
	for i, m := range c.Materials {
		names[i] = m.Name
	}
	return strings.Join(names, ", ")
}
