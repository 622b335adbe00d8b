package config

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// Connection holds the settings of a printer entry that belong to its kind. An implementation is a pointer to a struct
// with yaml tags. Each error begins with the invalid key and contains no secret.
type Connection interface {
	// Normalize converts the settings to their canonical form and validates them.
	Normalize() error
	// Resolve makes file paths relative to directory, and reads the secrets that are configured as files or environment
	// variables.
	Resolve(directory string) error
	// Address returns the printer's host or URL.
	Address() string
	// VerifiedSerial returns the serial number that the driver verifies on each connection, or "".
	VerifiedSerial() string
	// GetUniqueSetting returns the key and value that no two entries may share.
	GetUniqueSetting() (key, value string)
	ListSecrets() []SecretSetting
}

// SecretSetting is a credential of a Connection. File is the value of KEY_file.
type SecretSetting struct {
	Key   string
	Value Secret
	File  string
}

// SettingType is the type of a Setting's value.
type SettingType int

// The values of SettingType.
const (
	TypeText SettingType = iota
	TypePath
	TypeSecret
	TypeInteger
	TypeBoolean
)

// Setting describes one key of a Connection. Each key that is not boolean is also a column of `printer import`.
type Setting struct {
	Key  string
	Type SettingType
	// ColumnAliases are other CSV headers for the key.
	ColumnAliases []string
	// FlagHelp, if set, adds the flag --KEY to `printer add`. A secret is never an argument: its flag is --ask-KEY.
	FlagHelp        string
	FlagPlaceholder string
	// Prompt names a secret when `printer add` prompts for it, which it also does if Normalize requires the key.
	Prompt string
}

// AddressKey is the key under which `printer add` and `printer import` pass a printer's address, for every kind.
const AddressKey = "host"

// SettingValues are the settings of a CSV row or a command line, by key. An empty value is unset.
type SettingValues map[string]string

// HasSecret reports whether key, key_file or key_env is set.
func (v SettingValues) HasSecret(key string) bool { return v[key]+v[key+"_file"]+v[key+"_env"] != "" }

// Confidence is how strongly SettingValues indicate a kind.
type Confidence int

// The values of Confidence, in ascending order.
const (
	NoMatch Confidence = iota
	PossibleMatch
	LikelyMatch
	CertainMatch
)

// PrinterKind is the part of a driver that reads its printers' entries.
type PrinterKind struct {
	// Kind is the value of the key "kind", and Aliases are its other accepted values, in lower case.
	Kind    string
	Aliases []string
	// DisplayName names the family in messages.
	DisplayName string
	// KindHint, if set, follows Kind where a message lists the kinds.
	KindHint string
	// ForeignKeyHint, if set, follows the error for a key that belongs to another kind.
	ForeignKeyHint string
	// IsDefault selects the kind for a `printer add` that indicates none.
	IsDefault bool
	// CanEject is whether queue.eject may include such a printer. connectors.Drivers.ListKinds sets it.
	CanEject bool

	ConfigSchema []Setting
	// DecodeConfig decodes a mapping of the entry's keys that are not common to all kinds. See DecodeStrict.
	DecodeConfig func(mapping *yaml.Node) (Connection, error)
	// Match, if set, returns the Confidence that values without a kind key belong to this kind.
	Match func(values SettingValues) Confidence
	// Complete, if set, converts values[AddressKey] to the kind's own keys, and deletes values that it ignores.
	Complete func(values SettingValues)
}

// DecodeStrict is a PrinterKind.DecodeConfig that decodes mapping into the struct T, and rejects any key that T lacks.
func DecodeStrict[T any, Pointer interface {
	*T
	Connection
}](mapping *yaml.Node) (Connection, error) {
	connection := Pointer(new(T))
	return connection, mapping.Load(connection, yaml.WithKnownFields())
}

// HasSetting reports whether key is in the kind's schema.
func (k PrinterKind) HasSetting(key string) bool {
	return slices.ContainsFunc(k.ConfigSchema, func(setting Setting) bool { return setting.Key == key })
}

// PrinterKinds are the supported kinds. If two match equally well, the earlier one is selected.
type PrinterKinds []PrinterKind

// Find returns the kind with this name or alias, in any letter case.
func (kinds PrinterKinds) Find(name string) (kind PrinterKind, isFound bool) {
	name = strings.ToLower(CollapseSpaces(name))
	for _, kind := range kinds {
		if kind.Kind == name || slices.Contains(kind.Aliases, name) {
			return kind, true
		}
	}
	return PrinterKind{}, false
}

// ListSettings returns the settings of all kinds. If several settings share a key, only the first is returned.
func (kinds PrinterKinds) ListSettings() (settings []Setting) {
	isListed := map[string]bool{}
	for _, kind := range kinds {
		for _, setting := range kind.ConfigSchema {
			if !isListed[setting.Key] {
				isListed[setting.Key] = true
				settings = append(settings, setting)
			}
		}
	}
	return settings
}

// InferKind returns the kind that matches values best, or "" if none does.
func (kinds PrinterKinds) InferKind(values SettingValues) (name string) {
	bestConfidence := NoMatch
	for _, kind := range kinds {
		if kind.Match == nil {
			continue
		}
		if confidence := kind.Match(values); confidence > bestConfidence {
			name, bestConfidence = kind.Kind, confidence
		}
	}
	return name
}

func (kinds PrinterKinds) newUnsupportedError(name string) error {
	var choices []string
	for _, kind := range kinds {
		choices = append(choices, strings.TrimSpace(kind.Kind+" "+kind.KindHint))
	}
	hint := "expected " + strings.Join(choices, ", or ")
	if name == "" {
		return fmt.Errorf("kind: value is missing; %s", hint)
	}
	return fmt.Errorf("kind: %q is not supported; %s", name, hint)
}

// CollapseSpaces returns text trimmed, with each run of white space replaced by one space.
func CollapseSpaces(text string) string { return strings.Join(strings.Fields(text), " ") }
