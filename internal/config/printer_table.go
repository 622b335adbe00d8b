package config

import (
	"cmp"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/printherd/printherd/internal/fileformat/csvtable"
)

var idSeparatorPattern = regexp.MustCompile(`[\s.#/()]+`)

func buildPrinterColumns(settings []Setting) []csvtable.Column {
	newColumn := func(name string, aliases ...string) csvtable.Column {
		return csvtable.Column{Name: name, Aliases: aliases}
	}
	columns := []csvtable.Column{
		newColumn("id", "printer id"),
		newColumn("name", "printer", "printer name"),
		newColumn("kind", "type", "printer type", "protocol", "connector"),
		newColumn(AddressKey, "ip", "ip address", "address", "hostname"),
		newColumn("model", "printer model"),
		newColumn("nozzle_mm", "nozzle", "nozzle diameter", "nozzle size", "nozzle diameter mm", "nozzle size mm"),
		newColumn("groups", "group", "tags"),
		newColumn("material", "filament"),
		newColumn("color", "colour"),
	}
	for _, setting := range settings {
		if setting.Type != TypeBoolean && setting.Key != AddressKey {
			columns = append(columns, newColumn(setting.Key, setting.ColumnAliases...))
		}
	}
	return columns
}

// ReadPrinters returns the printers in the CSV table that it reads from r, and the table's unrecognized headers. kinds
// defines the connection columns. If any row is invalid it returns no printers, and an error for each invalid row.
func ReadPrinters(r io.Reader, kinds PrinterKinds) (printers []Printer, ignoredColumns []string, err error) {
	decoder := newPrinterDecoder(kinds)
	table, err := csvtable.Read(r, buildPrinterColumns(decoder.settings)...)
	if err != nil {
		return nil, nil, err
	}
	uniqueIndex := UniqueIndex{}
	var errs []error
	for _, row := range table.Rows {
		p, values, err := readPrinterRow(row, decoder.settings)
		if err != nil {
			errs = append(errs, err)
			continue
		}
		p.ID = strings.Trim(idSeparatorPattern.ReplaceAllString(p.ID, "-"), "-") // for example, "Bay 1" becomes "Bay-1"
		p, err = decoder.newPrinter(p, values)
		if err == nil {
			err = uniqueIndex.Add(p)
		}
		if err != nil {
			errs = append(errs, row.Errorf("%w", err))
		}
		printers = append(printers, p)
	}
	if len(table.Rows) == 0 {
		errs = append(errs, errors.New("the table has a header and no printer rows; add one row per printer"))
	}
	if len(errs) > 0 {
		return nil, table.IgnoredHeaders, JoinErrors(errs)
	}
	return printers, table.IgnoredHeaders, nil
}

// readPrinterRow returns the common fields of row, and the values of settings.
func readPrinterRow(row csvtable.Row, settings []Setting) (Printer, SettingValues, error) {
	readCell := func(column string) string {
		switch text := row.GetText(column); strings.ToLower(text) {
		case "-", "–", "—", "n/a", "#n/a", "na", "null", "none", "nan":
			return "" // common placeholders for an empty cell
		default:
			return text
		}
	}
	p := Printer{
		ID:     cmp.Or(readCell("id"), readCell("name")),
		Kind:   readCell("kind"),
		Groups: SplitList(readCell("groups")),
		Model:  readCell("model"),
	}
	if material, color := readCell("material"), readCell("color"); material+color != "" {
		p.Filaments = []Filament{{material, color}}
	}
	var err error
	if readCell("nozzle_mm") != "" {
		p.NozzleMM, err = row.ParseNumber("nozzle_mm", "mm")
	}
	values := SettingValues{AddressKey: readCell(AddressKey)}
	for _, setting := range settings {
		values[setting.Key] = readCell(setting.Key)
		if err == nil && setting.Type == TypeInteger && values[setting.Key] != "" {
			var number int
			number, err = row.ParseInteger(setting.Key)
			values[setting.Key] = strconv.Itoa(number)
		}
	}
	return p, values, err
}
