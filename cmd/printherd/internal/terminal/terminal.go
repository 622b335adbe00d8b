// Package terminal renders tables, colors and progress bars. It sanitizes text, which therefore cannot inject escape
// sequences or lines. It writes no escape sequences to a stream that is not a terminal.
package terminal

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	"golang.org/x/term"
	"golang.org/x/text/width"

	"github.com/printherd/printherd/internal/textformat"
)

// Sanitize returns the untrusted text with its control and bidirectional control characters, except newline and tab,
// replaced by U+FFFD.
func Sanitize(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// SanitizeLine is like Sanitize, and also replaces newlines and tabs with spaces so that text cannot inject a line or a
// column.
func SanitizeLine(text string) string {
	return Sanitize(strings.ReplaceAll(strings.ReplaceAll(text, "\n", " "), "\t", " "))
}

// GetSize returns the dimensions of stream, or 0, 0 if it is not a terminal.
func GetSize(stream any) (columnCount, rowCount int) {
	file, isFile := stream.(*os.File)
	if !isFile || !term.IsTerminal(int(file.Fd())) {
		return 0, 0
	}
	columnCount, rowCount, _ = term.GetSize(int(file.Fd()))
	if columnCount == 0 {
		return 80, 24
	}
	return columnCount, rowCount
}

// IsTerminal reports whether stream is a terminal.
func IsTerminal(stream any) bool {
	columnCount, _ := GetSize(stream)
	return columnCount > 0
}

// Color is an ANSI SGR parameter string.
type Color string

// The values of Color.
const (
	Plain  Color = ""
	Faint  Color = "2"
	Red    Color = "1;31"
	Green  Color = "32"
	Yellow Color = "33"
)

// Apply returns text, wrapped in the color's escape sequences if out is a terminal, NO_COLOR is unset and TERM is not
// "dumb".
func (c Color) Apply(out io.Writer, text string) string {
	if c == Plain || !IsTerminal(out) || os.Getenv("NO_COLOR") != "" || os.Getenv("TERM") == "dumb" {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}

// Table aligns columns by display width and sanitizes its cells.
type Table struct {
	rows      [][]string
	rowColors []Color
}

// NewTable returns a table with the given header row.
func NewTable(header ...string) *Table { return &Table{[][]string{header}, []Color{Faint}} }

// AddRow sanitizes cells and appends them as a row in color.
func (t *Table) AddRow(color Color, cells ...string) {
	for i := range cells {
		cells[i] = SanitizeLine(cells[i])
	}
	t.rows = append(t.rows, cells)
	t.rowColors = append(t.rowColors, color)
}

// RenderLines returns the header and the rows, colored for out and truncated to columnCount.
func (t *Table) RenderLines(out io.Writer, columnCount int) (lines []string) {
	widths := make([]int, len(t.rows[0]))
	for _, row := range t.rows {
		for i, cell := range row {
			widths[i] = max(widths[i], measureWidth(cell))
		}
	}
	for rowIndex, row := range t.rows {
		var line strings.Builder
		for i, cell := range row {
			line.WriteString(cell + strings.Repeat(" ", widths[i]-measureWidth(cell)+2))
		}
		lines = append(
			lines,
			t.rowColors[rowIndex].Apply(out, Truncate(strings.TrimRight(line.String(), " "), columnCount)),
		)
	}
	return lines
}

// Print writes the table to out without truncation.
func (t *Table) Print(out io.Writer) { fmt.Fprintln(out, strings.Join(t.RenderLines(out, 0), "\n")) }

// measureWidth returns the display width of text in terminal cells.
func measureWidth(text string) (cellCount int) {
	for _, r := range text {
		if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			cellCount += 2
		} else if !unicode.In(r, unicode.Mn, unicode.Cf) {
			cellCount++
		}
	}
	return cellCount
}

// Truncate returns line shortened to a display width of columnCount. If columnCount is 0, there is no limit.
func Truncate(line string, columnCount int) string {
	if columnCount == 0 || measureWidth(line) <= columnCount {
		return line
	}
	cellCount := 0
	for i, r := range line {
		cellCount += measureWidth(string(r))
		if cellCount >= columnCount {
			return line[:i] + "…"
		}
	}
	return line
}

// RenderProgressBar returns a bar of cellCount cells filled to fraction, followed by the percentage.
func RenderProgressBar(fraction float64, cellCount int) string {
	filledCount := textformat.ToPercent(fraction) * cellCount / 100
	return fmt.Sprintf(
		"%s%s %3d%%",
		strings.Repeat("█", filledCount),
		strings.Repeat("░", cellCount-filledCount),
		textformat.ToPercent(fraction),
	)
}

// ShowProgress redraws the progress line with fraction and label if out is a terminal, and otherwise writes nothing. An
// empty label clears the line.
func ShowProgress(out io.Writer, fraction float64, label string) {
	if columnCount, _ := GetSize(out); columnCount > 0 && label == "" {
		fmt.Fprint(out, "\r\x1b[K")
	} else if columnCount > 0 {
		fmt.Fprint(
			out,
			"\r",
			Truncate(RenderProgressBar(fraction, 24)+"  "+SanitizeLine(label), columnCount-1),
			"\x1b[K",
		)
	}
}
