package csvtable

import (
	"bytes"
	"encoding/csv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	textunicode "golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

func readTable(text string) (Table, error) {
	return Read(strings.NewReader(text), Column{Name: "part"}, Column{Name: "weight_g", Aliases: []string{"mass"}})
}

func TestReadAcceptsFormatVariants(t *testing.T) {
	utf16, _ := textunicode.UTF16(textunicode.LittleEndian, textunicode.UseBOM).
		NewEncoder().
		String("part\tweight_g\r\nWürfel\t1,5\r\n007\t20\r\n")
	for name, text := range map[string]string{
		"plain":        "part,weight_g\nWürfel,1.5\n007,20\n",
		"German Excel": "\uFEFFsep=;\r\nPart;Weight (g);\r\nWürfel;1,5;\r\n=\"007\";20,0;\r\n;;\r\n",
		"Unicode text": utf16,
		"old Mac":      "PART,MASS\rWürfel,1.5 g\r'007,20",
		"titled": "Part\nSaved on Monday, by us\n\n,part,note,weight g\n\n,Würfel ,\"a\nb\", \"1,5\"\n# " +
			"a remark\n,007,caf\xe9,2e1\n",
		"units and a total": "part,mass\n,(g)\nWürfel,1.5\n007,20\nTotal:,21.5\n",
		"header each page":  "part|mass\nWürfel|1.5\npart|mass\n\u00a0007|20\n",
	} {
		table, err := readTable(text)
		var actual []any
		for _, row := range table.Rows {
			weight, _ := row.ParseNumber("weight_g", "g")
			actual = append(actual, row.GetText("part"), weight)
		}
		if expected := []any{"Würfel", 1.5, "007", 20.0}; err != nil || !cmp.Equal(actual, expected) {
			t.Errorf("%s: actual %v, %v", name, actual, err)
		}
	}
}

func TestReadRejectsInvalidInput(t *testing.T) {
	for text, expected := range map[string]string{
		"a,b\n1,2\n":                          "no header",
		"part,mass,weight_g\n":                "line 1: the columns",
		"part,mass\n\ncube,1,5\n":             "line 3: the row has more cells",
		"part,mass\n\"cube,1\nball,2\n":       "line 2: a quote",
		"part,mass\nW\xfcrfel,1\n":            "line 2: part is not in UTF-8",
		"PK\x03\x04":                          "workbook",
		strings.Repeat("x", MaxBytes+1):       "size exceeds",
		"part\n" + strings.Repeat("a\n", 1e6): "limit of 100000 rows",
	} {
		if _, err := readTable(text); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%.30q: actual %v, expected %q", text, err, expected)
		}
	}
}

func TestParseNumber(t *testing.T) {
	newRow := func(cell string) Row { return Row{LineNumber: 7, cells: map[string]string{"n": cell}} }
	for cell, expected := range map[string]float64{
		"":          0,
		"0,400":     0.4,
		".4":        0.4,
		"1 234":     1234,
		"1'234.5":   1234.5,
		"1,234.5":   1234.5,
		"1.234,5":   1234.5,
		"1.234.567": 1234567,
		"−2":        -2,
	} {
		if actual, err := newRow(cell).ParseNumber("n"); actual != expected || err != nil {
			t.Errorf("%q is %v, %v; expected %v", cell, actual, err, expected)
		}
	}
	for _, cell := range []string{"1,234", "1.234", "1,2,3", "NaN", "inf", "0x10", "1_0", "five"} {
		if actual, err := newRow(cell).ParseNumber("n"); err == nil || !strings.HasPrefix(err.Error(), "line 7: n: ") {
			t.Errorf("%q is %v, %v; expected an error", cell, actual, err)
		}
	}
	if n, err := newRow("3.0").ParseInteger("n"); n != 3 || err != nil {
		t.Errorf("3.0 is %v, %v", n, err)
	}
	if _, err := newRow("2,5").ParseInteger("n"); err == nil {
		t.Error("expected an error for 2,5 as an integer")
	}
}

func TestCellsRoundTripWithAnySeparator(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cell := rapid.StringMatching(`[a-zé][a-z0-9,;|"\t ]{0,12}[0-9]`)
		rows := rapid.SliceOfN(rapid.SliceOfN(cell, 2, 2), 1, 8).Draw(t, "rows")
		var file bytes.Buffer
		w := csv.NewWriter(&file)
		w.Comma, w.UseCRLF = rapid.SampledFrom([]rune(",;\t|")).Draw(t, "separator"), rapid.Bool().Draw(t, "crlf")
		_ = w.WriteAll(append([][]string{{"part", "mass"}}, rows...))
		table, err := readTable(file.String())
		var actual [][]string
		for _, row := range table.Rows {
			actual = append(actual, []string{row.GetText("part"), row.GetText("weight_g")})
		}
		if err != nil || !cmp.Equal(actual, rows) {
			t.Fatalf("actual %q, %v", actual, err)
		}
	})
}
