package config

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v4"
)

var printerIDPattern = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// printerDecoder converts Printer.Settings to Printer.Connection for each entry of a list.
type printerDecoder struct {
	kinds PrinterKinds
	// settings holds the settings of all kinds.
	settings []Setting
}

func newPrinterDecoder(kinds PrinterKinds) printerDecoder {
	return printerDecoder{kinds: kinds, settings: kinds.ListSettings()}
}

// isForeignKey reports whether key belongs only to kinds other than kind.
func (d printerDecoder) isForeignKey(kind PrinterKind, key string) bool {
	return !kind.HasSetting(key) &&
		slices.ContainsFunc(d.settings, func(setting Setting) bool { return setting.Key == key })
}

// decodeConnection sets p.Connection, unless the kind is unsupported. It returns the YAML library's errors for unknown
// keys and mistyped values. entry is the mapping that p was decoded from, which has the positions of its keys.
func (d printerDecoder) decodeConnection(p *Printer, entry *yaml.Node) (err error) {
	defer recoverDriverPanic(&err)
	kind, isSupported := d.kinds.Find(p.Kind)
	mapping := &yaml.Node{Kind: yaml.MappingNode}
	for _, key := range slices.Sorted(maps.Keys(p.Settings)) {
		if !d.isForeignKey(kind, key) {
			value := p.Settings[key]
			mapping.Content = append(mapping.Content, newKeyNode(key, &value, entry), &value)
		}
	}
	if !isSupported {
		return mapping.Load(&struct{}{}, yaml.WithKnownFields())
	}
	p.Connection, err = kind.DecodeConfig(mapping)
	return err
}

// newKeyNode returns the key's node in entry, or for a merged key a new node at the position of value.
func newKeyNode(key string, value, entry *yaml.Node) *yaml.Node {
	for i := 0; i < len(entry.Content); i += 2 {
		if entry.Content[i].Value == key {
			return entry.Content[i]
		}
	}
	node := newStringNode(key)
	node.Line, node.Column = value.Line, value.Column
	return node
}

// normalize validates p after decodeConnection, and releases p.Settings. Its error begins with the invalid key.
func (d printerDecoder) normalize(p *Printer) (err error) {
	defer recoverDriverPanic(&err)
	settings := p.Settings
	p.Settings = nil
	if err := p.normalizeCommon(printerIDPattern); err != nil {
		return err
	}
	kind, isSupported := d.kinds.Find(p.Kind)
	if !isSupported {
		return d.kinds.newUnsupportedError(p.Kind)
	}
	p.Kind = kind.Kind
	for _, setting := range d.settings {
		value, isPresent := settings[setting.Key]
		if isPresent && !kind.HasSetting(setting.Key) && !isZeroValue(value, setting.Type) {
			return fmt.Errorf("%s: unsupported setting for a %s printer; remove the key, or check kind%s",
				setting.Key, p.Kind, kind.ForeignKeyHint)
		}
	}
	return p.Connection.Normalize()
}

// isZeroValue reports whether node is empty, or is the false or 0 of settingType. A template may list the keys of every
// kind, with such values for those that do not apply.
func isZeroValue(node yaml.Node, settingType SettingType) bool {
	value := cmp.Or(node.Alias, &node)
	switch {
	case value.Kind != yaml.ScalarNode:
		return false
	case value.Value == "" || value.ShortTag() == "!!null":
		return true
	case settingType == TypeBoolean:
		var isTrue bool
		return value.Load(&isTrue) == nil && !isTrue
	}
	return settingType == TypeInteger && value.Value == "0"
}

func resolveConnection(connection Connection, directory string) (err error) {
	defer recoverDriverPanic(&err)
	return connection.Resolve(directory)
}

// recoverDriverPanic recovers from a panic in a driver and stores it in *err, so that reloading the configuration file
// cannot terminate the process. It must be deferred directly.
func recoverDriverPanic(err *error) {
	if value := recover(); value != nil {
		*err = fmt.Errorf("kind: the driver panicked while reading the entry: %v", value)
	}
}

// NewPrinter returns common with the Connection that values describe, normalized. If common.Kind is empty, it is
// inferred from among kinds. NewPrinter modifies values. Its error begins with the invalid key.
func NewPrinter(common Printer, values SettingValues, kinds PrinterKinds) (Printer, error) {
	return newPrinterDecoder(kinds).newPrinter(common, values)
}

func (d printerDecoder) newPrinter(p Printer, values SettingValues) (Printer, error) {
	p.Kind = cmp.Or(p.Kind, d.kinds.InferKind(values))
	if kind, _ := d.kinds.Find(p.Kind); kind.Complete != nil {
		kind.Complete(values)
	}
	p.Settings = map[string]yaml.Node{}
	for _, setting := range d.settings {
		value := values[setting.Key]
		if value == "" {
			continue
		}
		node := newStringNode(value)
		switch setting.Type {
		case TypeInteger:
			if _, err := strconv.Atoi(value); err != nil {
				return p, fmt.Errorf("%s: %q is not an integer", setting.Key, value)
			}
			node.Tag = "!!int"
		case TypeBoolean:
			node.Tag = "!!bool"
		case TypeText, TypePath, TypeSecret:
		}
		p.Settings[setting.Key] = *node
	}
	if err := d.decodeConnection(&p, &yaml.Node{}); err != nil {
		return p, err
	}
	err := d.normalize(&p)
	return p, err
}
