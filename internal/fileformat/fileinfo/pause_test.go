package fileinfo

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func readFixturePauses(t *testing.T, name string) []Pause {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	file, err := readBytes(t, data)
	if err != nil {
		t.Fatal(err)
	}
	return file.Report.Pauses
}

func TestReportListsScheduledPauseWithLayerAndTime(t *testing.T) {
	for name, command := range map[string]string{
		"scheduled-pause.gcode":     "M600",
		"scheduled-pause.gcode.3mf": "M400 U1",
	} {
		actual := readFixturePauses(t, name)
		// The file takes 10 hours, and its first move is long.
		if len(actual) != 1 || actual[0].LayerNumber != 3 || actual[0].Command != command ||
			math.Abs(actual[0].AfterSeconds/3600-7.35) > 0.1 {
			t.Errorf("%s: expected %s at layer 3 after 7.35 hours, actual %+v", name, command, actual)
		}
	}
}

func TestReportListsEachManualFilamentChange(t *testing.T) {
	var actual []int
	for _, pause := range readFixturePauses(t, "manual-filament-change.gcode") {
		actual = append(actual, pause.LayerNumber)
	}
	if expected := []int{1, 2, 2, 3, 3, 4, 4}; !slices.Equal(actual, expected) {
		t.Errorf("expected pauses at layers %v, actual %v", expected, actual)
	}
}
