package printer_test

import (
	"testing"

	"github.com/printherd/printherd/bus/printer"
)

func TestIsNamedMatchesIDOrGroupCaseInsensitively(t *testing.T) {
	groups := []string{"PETG", "Back room"}
	for name, expected := range map[string]bool{
		"bay-1":     true,
		"Back room": true,
		"Bay-1":     true,
		"back room": true,
		"bay":       false,
		"":          false,
	} {
		if actual := printer.IsNamed("bay-1", groups, "other", name); actual != expected {
			t.Errorf("name %q: expected %v, actual %v", name, expected, actual)
		}
	}
}
