// Package csvtable reads a CSV file exported by a spreadsheet or written manually: separated by commas, semicolons,
// tabs or vertical bars, in UTF-8 or UTF-16 with a BOM, with title rows above the header, empty rows, and headers in
// any case. Ambiguous input is an error that includes the line number. Errors quote no data cell except a malformed
// number, because a cell may contain a secret.
package csvtable

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxBytes and MaxRows limit the size and the row count of a table.
const (
	MaxBytes = 8 << 20
	MaxRows  = 100_000
	// maxHeaderLine is the last line at which the header is searched for.
	maxHeaderLine = 50
)

// Column is a column that the caller requests. A header matches Name or an alias, ignoring case, spaces and
// punctuation.
type Column struct {
	Name    string
	Aliases []string
}

// Table holds the rows below the header.
type Table struct {
	Rows []Row
	// IgnoredHeaders lists the headers that matched no column, for the caller to display.
	IgnoredHeaders []string
}

// Row is a row with at least one non-empty cell in a requested column.
type Row struct {
	LineNumber int
	cells      map[string]string
}

// GetText returns the trimmed cell of column, or "" if the table has no such column.
func (r Row) GetText(column string) string { return r.cells[column] }

// Errorf returns the error of format and args, prefixed with the row's line number.
func (r Row) Errorf(format string, args ...any) error {
	return fmt.Errorf("line %d: %w", r.LineNumber, fmt.Errorf(format, args...))
}

type record struct {
	lineNumber int
	cells      []string
}

// Read returns the table that it reads from r. The header is the row that matches the most columns.
func Read(r io.Reader, columns ...Column) (Table, error) {
	limitedReader := &io.LimitedReader{R: r, N: MaxBytes + 1}
	data, err := io.ReadAll(transform.NewReader(limitedReader, textunicode.BOMOverride(transform.Nop)))
	switch {
	case err != nil:
		return Table{}, err
	case limitedReader.N == 0:
		return Table{}, fmt.Errorf("table size exceeds %d MB; split the file", MaxBytes>>20)
	case bytes.HasPrefix(data, []byte("PK\x03\x04")) || bytes.IndexByte(data, 0) >= 0:
		return Table{}, errors.New("the file is a workbook or another binary file; save it as CSV UTF-8")
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	columnsByHeader := map[string]string{}
	for _, c := range columns {
		for _, alias := range append([]string{c.Name}, c.Aliases...) {
			columnsByHeader[normalizeHeader(alias)] = c.Name
		}
	}
	separator, header := findHeader(text, columnsByHeader)
	if header.lineNumber == 0 {
		var expectedNames []string
		for _, c := range columns {
			expectedNames = append(expectedNames, c.Name)
		}
		return Table{}, fmt.Errorf(
			"no header was found; expected a row of column names from: %s",
			strings.Join(expectedNames, ", "),
		)
	}
	return readRows(text, separator, header, columnsByHeader)
}

// normalizeHeader returns the letters and digits of header, in lower case, so that "Nozzle (mm)" matches nozzle_mm.
func normalizeHeader(header string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, header)
}

// forEachRecord calls visit for each record of text, with fields split at separator, until visit returns false. An
// unmatched quote is treated as text.
func forEachRecord(text string, separator rune, visit func(record) bool) {
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma = separator
	reader.FieldsPerRecord = -1
	reader.LazyQuotes = true
	reader.TrimLeadingSpace = separator != '\t'
	for {
		cells, err := reader.Read()
		if err != nil { // with this reader configuration, the only possible error is io.EOF
			return
		}
		for i, cell := range cells {
			cells[i] = normalizeCell(cell)
		}
		if line, _ := reader.FieldPos(0); !visit(record{line, cells}) {
			return
		}
	}
}

// normalizeCell returns cell trimmed of whitespace and invisible format characters, and without the two spreadsheet
// escapes for numeric text: '0123 and ="0123".
func normalizeCell(cell string) string {
	cell = strings.TrimFunc(cell, func(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) })
	if inner, ok := strings.CutPrefix(cell, `="`); ok && strings.HasSuffix(inner, `"`) {
		return strings.TrimSuffix(inner, `"`)
	}
	if len(cell) > 1 && cell[0] == '\'' && strings.Count(cell, "'") == 1 {
		return cell[1:]
	}
	return cell
}

func findHeader(text string, columnsByHeader map[string]string) (separator rune, header record) {
	bestMatchCount := 0
	for _, candidate := range ",;\t|" {
		forEachRecord(text, candidate, func(r record) bool {
			matched := map[string]bool{}
			for _, cell := range r.cells {
				if name, ok := columnsByHeader[normalizeHeader(cell)]; ok {
					matched[name] = true
				}
			}
			if len(matched) > bestMatchCount {
				bestMatchCount = len(matched)
				separator = candidate
				header = r
			}
			return r.lineNumber < maxHeaderLine
		})
	}
	return separator, header
}

func readRows(text string, separator rune, header record, columnsByHeader map[string]string) (t Table, err error) {
	columnNames := make([]string, len(header.cells))
	for i, cell := range header.cells {
		name := columnsByHeader[normalizeHeader(cell)]
		if duplicateIndex := slices.Index(columnNames, name); name != "" && duplicateIndex >= 0 {
			return Table{}, fmt.Errorf(
				"line %d: the columns %q and %q both map to %s; rename or remove one",
				header.lineNumber,
				header.cells[duplicateIndex],
				cell,
				name,
			)
		}
		columnNames[i] = name
		if name == "" && cell != "" {
			t.IgnoredHeaders = append(t.IgnoredHeaders, cell)
		}
	}
	forEachRecord(text, separator, func(r record) bool {
		if r.lineNumber <= header.lineNumber || slices.Equal(r.cells, header.cells) || isCommentRow(r.cells) ||
			(r.lineNumber == header.lineNumber+1 && isUnitsRow(r.cells)) ||
			(len(t.Rows) > 0 && isTotalRow(r.cells)) {
			return true
		}
		row := Row{LineNumber: r.lineNumber, cells: map[string]string{}}
		for i, cell := range r.cells {
			switch {
			case cell == "":
			case i >= len(columnNames):
				err = row.Errorf(
					"the row has more cells than the header (%d); quote any cell that contains %q",
					len(columnNames),
					separator,
				)
			case strings.Contains(cell, "\n") && strings.Count(cell, string(separator)) >= max(len(columnNames)-1, 1):
				err = row.Errorf("a quote is not closed in column %d, so the cell includes the following rows", i+1)
			case columnNames[i] == "":
			case !utf8.ValidString(cell):
				err = row.Errorf("%s is not in UTF-8; save the file as CSV UTF-8", columnNames[i])
			default:
				row.cells[columnNames[i]] = cell
			}
		}
		if len(row.cells) > 0 {
			t.Rows = append(t.Rows, row)
		}
		if len(t.Rows) > MaxRows {
			err = fmt.Errorf("the table exceeds the limit of %d rows; split the file", MaxRows)
		}
		return err == nil
	})
	if err != nil {
		return Table{}, err
	}
	return t, nil
}

// isCommentRow reports whether cells form a comment. "#12" could be an order number, so a space must follow the "#".
func isCommentRow(cells []string) bool {
	return strings.HasPrefix(cells[0], "# ") || cells[0] == "#"
}

// isUnitsRow reports whether cells contain only unit names.
func isUnitsRow(cells []string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool {
		return !slices.Contains([]string{"", "mm", "g", "kg", "min", "pcs"}, normalizeHeader(cell))
	})
}

// isTotalRow reports whether cells contain the word "Total" and otherwise only numbers.
func isTotalRow(cells []string) bool {
	textCells := slices.DeleteFunc(
		slices.Clone(cells),
		func(cell string) bool { return !strings.ContainsFunc(cell, unicode.IsLetter) },
	)
	return len(textCells) == 1 &&
		slices.Contains([]string{"total", "totals", "subtotal", "grandtotal"}, normalizeHeader(textCells[0]))
}
