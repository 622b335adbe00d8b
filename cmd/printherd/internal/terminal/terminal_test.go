package terminal

import (
	"strings"
	"testing"
)

func TestTableAlignsWideCharacters(t *testing.T) {
	table := NewTable("NAME", "N")
	table.AddRow(Red, "歯車箱", "1")
	table.AddRow(Plain, "a\tb", "2")
	var out strings.Builder
	table.Print(&out)
	if out.String() != "NAME    N\n歯車箱  1\na b     2\n" {
		t.Errorf("expected aligned columns, actual %q", out.String())
	}
}

func TestTruncateUsesDisplayWidth(t *testing.T) {
	for line, expected := range map[string]string{"bracket": "brac…", "hook5": "hook5", "歯車箱": "歯車…"} {
		if actual := Truncate(line, 5); actual != expected {
			t.Errorf("%q in 5 cells is %q, expected %q", line, actual, expected)
		}
	}
}
