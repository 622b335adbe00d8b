package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"

	"github.com/printherd/printherd/internal/filament"
)

// Printer is one entry of the printer list. Copies share their Connection.
type Printer struct {
	ID     string   `yaml:"id"`
	Kind   string   `yaml:"kind"`
	Groups []string `yaml:"groups,omitempty,flow"`
	// Simulated marks a simulator. Only a simulator accepts the sample files.
	Simulated bool `yaml:"simulated,omitempty"`

	// Settings are the keys that are not common to all kinds. They exist only during decoding:
	// the kind's DecodeConfig converts them to Connection, whose secrets Load then reads.
	Settings   map[string]yaml.Node `yaml:",inline"`
	Connection Connection           `yaml:"-"`

	// Model and NozzleMM override what the printer reports.
	Model    string  `yaml:"model,omitempty"`
	NozzleMM float64 `yaml:"nozzle_mm,omitempty"`
	// Filaments apply if the printer reports none.
	Filaments []Filament `yaml:"filaments,omitempty,flow"`
}

// Filament is a spool that the configuration declares as loaded.
type Filament struct {
	Material string `yaml:"material"`
	Color    string `yaml:"color,omitempty"`
}

func (p *Printer) normalizeCommon(idPattern *regexp.Regexp) error {
	p.ID, p.Kind, p.Model = CollapseSpaces(p.ID), CollapseSpaces(p.Kind), CollapseSpaces(p.Model)
	if strings.ContainsAny(p.Model, "“”‘’") || strings.ContainsFunc(p.Model, unicode.IsControl) {
		return fmt.Errorf(
			"model: %q contains a curly quote or a control character; remove that character",
			p.Model,
		)
	}
	if !idPattern.MatchString(p.ID) {
		return fmt.Errorf("id: %q must be 1 to 64 letters, digits, hyphens or underscores, such as bay-1", p.ID)
	}
	if p.NozzleMM != 0 && !(p.NozzleMM >= 0.1 && p.NozzleMM <= 3) {
		return fmt.Errorf("nozzle_mm: %g is not a valid nozzle diameter; expected 0.1 to 3, such as 0.4", p.NozzleMM)
	}
	for _, group := range p.Groups {
		if group == "" || len(group) > 64 || strings.ContainsFunc(group, unicode.IsControl) {
			return fmt.Errorf("groups: %q must be 1 to 64 characters on one line", group)
		}
	}
	for i := range p.Filaments {
		if err := p.Filaments[i].normalize(); err != nil {
			return fmt.Errorf("filaments: %w", err)
		}
	}
	return nil
}

func (f *Filament) normalize() (err error) {
	if f.Material == "" {
		return errors.New("material is missing; expected a value such as PLA")
	}
	if f.Color == "" {
		return nil
	}
	f.Color, err = filament.ParseColor(f.Color)
	return err
}

// Address returns the printer's host or URL.
func (p Printer) Address() string { return p.Connection.Address() }

// VerifiedSerial returns the serial number that the driver verifies on each connection, or "".
func (p Printer) VerifiedSerial() string { return p.Connection.VerifiedSerial() }

// UniqueIndex detects duplicate printers. Two entries for one machine would have separate plate states, so one entry
// could start a print on a plate that still holds the other entry's part.
type UniqueIndex map[string]string

// Add records p, which must be normalized. If p duplicates an earlier printer, Add returns an error that begins with
// the duplicate key.
func (index UniqueIndex) Add(p Printer) error {
	uniqueKey, uniqueValue := p.Connection.GetUniqueSetting()
	keys := [][2]string{{"id", strings.ToLower(p.ID)}, {uniqueKey, uniqueValue}}
	for _, pair := range keys {
		if existingID, isDuplicate := index[pair[0]+" "+pair[1]]; isDuplicate && pair[1] != "" {
			return fmt.Errorf(
				"%s: printer %s already uses the value %s; list each printer once",
				pair[0],
				existingID,
				pair[1],
			)
		}
	}
	for _, pair := range keys {
		index[pair[0]+" "+pair[1]] = p.ID
	}
	return nil
}
