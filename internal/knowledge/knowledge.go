// Package knowledge holds reference data on filaments, printers, failures and calibration. It duplicates no data that
// the farm uses: a filament's ranges are those that settings are validated against, and an alarm's text is the text
// that the watch service sends.
package knowledge

import (
	"embed"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode"

	"go.yaml.in/yaml/v4"

	"github.com/printherd/printherd/internal/slicing/profile"
	"github.com/printherd/printherd/internal/slicing/slicersettings"
)

//go:embed *.yaml
var embeddedFiles embed.FS

// Filament is a material with its reference information for operators.
type Filament struct {
	slicersettings.Material `yaml:",inline"`
	Summary                 string  `yaml:"summary"`
	Applications            string  `yaml:"uses"`
	Care                    string  `yaml:"care"`
	SofteningC              float64 `yaml:"softens_c,omitempty"`
	TensileMPa              float64 `yaml:"tensile_mpa,omitempty"`
	// IsHygroscopic is true if the filament absorbs moisture from the air.
	IsHygroscopic bool     `yaml:"thirsty"`
	Sources       []string `yaml:"sources"`
}

// Printer is a printer model or a family of models.
type Printer struct {
	Name    string   `yaml:"name"`
	Aliases []string `yaml:"aliases,omitempty"`
	Kind    string   `yaml:"kind"`
	Summary string   `yaml:"summary"`
	// Frame is "open", "enclosed", or empty if it varies or is unknown.
	Frame    string    `yaml:"frame,omitempty"`
	VolumeMM []float64 `yaml:"volume_mm,omitempty,flow"`
	// ExcludedMM is the width and depth of the front left corner that must stay free.
	ExcludedMM []float64 `yaml:"excluded_mm,omitempty,flow"`
	Sources    []string  `yaml:"sources"`
}

// ToBed returns the build volume, which has no outline if VolumeMM is unknown.
func (p Printer) ToBed() (bed profile.Bed) {
	newRectangle := func(size []float64) [][2]float64 {
		return [][2]float64{{0, 0}, {size[0], 0}, {size[0], size[1]}, {0, size[1]}}
	}
	if p.VolumeMM != nil {
		bed.Outline = newRectangle(p.VolumeMM)
		bed.HeightMM = p.VolumeMM[2]
	}
	if p.ExcludedMM != nil {
		bed.Excluded = newRectangle(p.ExcludedMM)
	}
	return bed
}

// Failure is one failure mode of a print.
type Failure struct {
	ID      string   `yaml:"id" json:"id"`
	Name    string   `yaml:"name" json:"name"`
	Aliases []string `yaml:"aliases" json:"-"`
	// AlarmCodes lists the alarm codes that can indicate the failure.
	AlarmCodes []string `yaml:"alarms,omitempty" json:"-"`
	// Stop is the advice on stopping an affected print, and StopReason is its justification.
	Stop       StopAdvice `yaml:"stop,omitempty" json:"-"`
	StopReason string     `yaml:"because,omitempty" json:"-"`
	Causes     []Cause    `yaml:"causes" json:"causes" doc:"Most likely first."`
	Sources    []string   `yaml:"sources" json:"-"`
}

// StopAdvice specifies whether a running print should be stopped.
type StopAdvice string

// The values of StopAdvice.
const (
	StopYes       StopAdvice = "yes"
	StopLookFirst StopAdvice = "look_first"
	StopNo        StopAdvice = "no"
)

// Cause is one reason for a failure.
type Cause struct {
	Cause      string      `yaml:"cause" json:"cause"`
	Check      string      `yaml:"check" json:"check"`
	Fix        string      `yaml:"fix" json:"fix"`
	Settings   []string    `yaml:"settings,omitempty,flow" json:"settings,omitempty"`
	Indicators []Indicator `yaml:"signs,omitempty,flow" json:"-"`
	// Evidence is filled in by Diagnose.
	Evidence []string `yaml:"-" json:"evidence,omitempty" doc:"Indicators on this printer."`
}

// Guide is a step-by-step procedure in the knowledge base.
type Guide struct {
	ID      string   `yaml:"id"`
	Name    string   `yaml:"name"`
	Steps   []string `yaml:"steps"`
	Sources []string `yaml:"sources"`
}

// Base is the knowledge base. It is read-only once loaded and safe for concurrent use.
type Base struct {
	Catalog         *slicersettings.Catalog
	Filaments       []Filament
	Printers        []Printer
	Failures        []Failure
	Guides          []Guide
	getSymptomIndex func() *Index
}

// Load returns the knowledge base in the embedded YAML files. It panics if one is malformed, which the tests prevent.
func Load() *Base {
	b := &Base{Catalog: slicersettings.Load()}
	sources := map[string]string{}
	for name, target := range map[string]any{
		"filaments": &b.Filaments,
		"printers":  &b.Printers,
		"failures":  &b.Failures,
		"guides":    &b.Guides,
		"sources":   &sources,
	} {
		data, err := embeddedFiles.ReadFile(name + ".yaml")
		if err == nil {
			err = yaml.Load(data, target, yaml.WithKnownFields())
		}
		if err != nil {
			panic(fmt.Sprintf("knowledge: %s: %v", name, err))
		}
	}
	b.getSymptomIndex = sync.OnceValue(b.indexFailures)
	resolveSources := func(keys []string) {
		for i, key := range keys {
			keys[i] = sources[key]
			if keys[i] == "" {
				panic("knowledge: sources.yaml lacks the key " + key)
			}
		}
	}
	for i, f := range b.Filaments {
		b.Filaments[i].Material, _ = b.Catalog.FindMaterial(f.Name)
		resolveSources(f.Sources)
	}
	for _, p := range b.Printers {
		resolveSources(p.Sources)
	}
	for _, f := range b.Failures {
		resolveSources(f.Sources)
	}
	for _, g := range b.Guides {
		resolveSources(g.Sources)
	}
	return b
}

// FindFilament returns the filament whose material has name as its name or an alias, and reports whether there is one.
func (b *Base) FindFilament(name string) (Filament, bool) {
	material, _ := b.Catalog.FindMaterial(name)
	return findFirst(b.Filaments, func(f Filament) bool { return f.Name == material.Name })
}

// FindPrinter returns the printer that has model as its name or an alias, and reports whether there is one.
func (b *Base) FindPrinter(model string) (Printer, bool) {
	return findFirst(b.Printers, func(p Printer) bool { return matchesName(model, p.Name, p.Aliases) })
}

func findFirst[T any](items []T, matches func(T) bool) (item T, ok bool) {
	if i := slices.IndexFunc(items, matches); i >= 0 {
		return items[i], true
	}
	return item, false
}

func splitWords(text string) []string {
	return strings.FieldsFunc(
		strings.ToLower(text),
		func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) },
	)
}

// matchesName reports whether query equals name or one of aliases, ignoring case, spacing and the manufacturer prefix.
func matchesName(query, name string, aliases []string) bool {
	normalizeName := func(text string) string {
		return strings.TrimPrefix(strings.TrimPrefix(strings.Join(splitWords(text), ""), "bambu"), "lab")
	}
	return normalizeName(query) == normalizeName(name) ||
		slices.ContainsFunc(aliases, func(alias string) bool { return normalizeName(query) == normalizeName(alias) })
}
