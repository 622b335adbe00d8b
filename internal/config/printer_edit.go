package config

import (
	"errors"
	"io/fs"
	"path/filepath"
	"reflect"
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/printherd/printherd/internal/storage/datadir"
)

// ListPrinters returns the printers of the file at path, decoded with kinds, without reading their secrets. A missing
// file has none.
func ListPrinters(path string, kinds PrinterKinds) ([]Printer, error) {
	_, config, err := openForEdit(path, kinds)
	return config.Printers, err
}

func openForEdit(path string, kinds PrinterKinds) (*yaml.Node, Config, error) {
	document, err := readDocument(path)
	if errors.Is(err, fs.ErrNotExist) {
		return newEmptyDocument(), Config{}, nil
	} else if err != nil {
		return nil, Config{}, err
	}
	config, err := decodeConfig(path, document, kinds, false)
	return document, config, err
}

// AddPrinters adds normalized printers to the file at path, preserving its comments, or creates it. kinds decodes the
// existing entries. The file is replaced atomically, so a running farm never reads a partial write.
func AddPrinters(path string, printers []Printer, kinds PrinterKinds) error {
	defer datadir.LockDirectory(filepath.Dir(path))()
	document, config, err := openForEdit(path, kinds)
	if err != nil {
		return err
	}
	uniqueIndex := UniqueIndex{}
	for _, p := range append(config.Printers, printers...) {
		if err := uniqueIndex.Add(p); err != nil {
			return err
		}
	}
	data, err := encodeWithPrinters(document, printers)
	if err != nil {
		return err
	}
	return datadir.Rewrite(path, data)
}

// EncodePrinters returns a configuration that contains only printers, including their secrets.
func EncodePrinters(printers []Printer) ([]byte, error) {
	return encodeWithPrinters(newEmptyDocument(), printers)
}

func encodeWithPrinters(document *yaml.Node, printers []Printer) ([]byte, error) {
	root := document.Content[0]
	listNode := findChild(root, "printers")
	if listNode == nil {
		listNode = &yaml.Node{}
		root.Content = append(root.Content, newStringNode("printers"), listNode)
	}
	listNode.Kind = yaml.SequenceNode
	listNode.Tag = "!!seq"
	listNode.Style = 0
	listNode.Value = ""
	for _, p := range printers {
		entry, err := encodePrinter(p)
		if err != nil {
			return nil, err
		}
		listNode.Content = append(listNode.Content, entry)
	}
	return yaml.Dump(document, yaml.WithIndent(2), yaml.WithCompactSeqIndent(false), yaml.WithLineWidth(-1))
}

// encodePrinter returns the entry of p, with its secrets revealed.
func encodePrinter(p Printer) (*yaml.Node, error) {
	var entry, connection yaml.Node
	if err := errors.Join(entry.Encode(p), connection.Encode(p.Connection)); err != nil {
		return nil, err
	}
	for _, secret := range p.Connection.ListSecrets() {
		if maskedNode := findChild(&connection, secret.Key); maskedNode != nil {
			maskedNode.Value = secret.Value.Reveal()
			maskedNode.Tag = "!!str"
			maskedNode.Style = yaml.DoubleQuotedStyle
		}
	}
	// The connection's keys follow those that identify the printer.
	index := 0
	for index < len(entry.Content) &&
		slices.Contains([]string{"id", "kind", "groups", "simulated"}, entry.Content[index].Value) {
		index += 2
	}
	entry.Content = slices.Insert(entry.Content, index, connection.Content...)
	return &entry, nil
}

// FilterNewPrinters returns the printers that are not in existing, so that an extended spreadsheet can be imported
// again. It returns an error for a printer that conflicts with an existing one.
func FilterNewPrinters(existing, printers []Printer) (newPrinters []Printer, err error) {
	uniqueIndex, byID := UniqueIndex{}, map[string]Printer{}
	var errs []error
	for _, p := range existing {
		byID[p.ID], errs = p, append(errs, uniqueIndex.Add(p))
	}
	for _, p := range printers {
		if reflect.DeepEqual(byID[p.ID], p) {
			continue
		}
		newPrinters, errs = append(newPrinters, p), append(errs, uniqueIndex.Add(p))
	}
	return newPrinters, JoinErrors(slices.DeleteFunc(errs, func(err error) bool { return err == nil }))
}
