package fileinfo

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/printherd/printherd/internal/geometry/mesh"
	"github.com/printherd/printherd/internal/testenv"
)

func TestCorpusMatchesExpectedValues(t *testing.T) {
	manifest, err := os.ReadFile(testenv.RequireCorpusPath(t, "files", "expected.json"))
	if err != nil {
		t.Fatal(err)
	}
	var expected struct{ Files map[string]map[string]any }
	if err := json.Unmarshal(manifest, &expected); err != nil || len(expected.Files) == 0 {
		t.Fatalf("expected.json lists %d files: %v", len(expected.Files), err)
	}
	for name, expected := range expected.Files {
		t.Run(name, func(t *testing.T) {
			data, err := os.ReadFile(testenv.RequireCorpusPath(t, "files", name))
			if err != nil {
				t.Fatal(err)
			}
			file, err := readBytes(t, data)
			if expected["must_reject"] == true {
				if !errors.Is(err, mesh.ErrEmpty) {
					t.Fatalf("actual %v, expected %v", err, mesh.ErrEmpty)
				}
				return
			}
			if err != nil {
				t.Fatal(err)
			}
			var actual any
			if encoded, err := json.Marshal(file.Report); err != nil || json.Unmarshal(encoded, &actual) != nil {
				t.Fatalf("the report is not JSON: %v", err)
			}
			delete(expected, "note")
			delete(expected, "confirmed_by")
			assertJSONSubset(t, "", actual, expected)
			for _, plate := range file.Plates {
				if fault := DescribeCorruption(
					plate,
				) + DescribeTextFault(
					plate.Metadata,
				); fault != "" ||
					len(plate.SensitiveCommands) > 0 {
					t.Errorf("a stock file was flagged: %q %v", fault, plate.SensitiveCommands)
				}
				if len(plate.Pauses) > 0 {
					t.Errorf("expected no pause in a stock file, actual %+v", plate.Pauses)
				}
				if plate.LayerCount > 0 && len(plate.Index) != plate.LayerCount {
					t.Errorf("%d layers indexed, of %d", len(plate.Index), plate.LayerCount)
				}
			}
			if file.Report.Format == FormatGCode {
				truncated, err := readBytes(t, data[:len(data)/2])
				if err != nil || DescribeCorruption(truncated.Plates[0]) == "" {
					t.Errorf("expected the first half to be reported as truncated (error: %v)", err)
				}
			}
		})
	}
}

// assertJSONSubset checks that actual contains every value in expected, within the corpus's documented tolerances. path
// is the location of both in the JSON document.
func assertJSONSubset(t *testing.T, path string, actual, expected any) {
	t.Helper()
	isEqual := false
	switch expected := expected.(type) {
	case map[string]any:
		var fields map[string]any
		fields, isEqual = actual.(map[string]any)
		for key, value := range expected {
			if _, isPresent := fields[key]; !isPresent {
				t.Errorf("%s.%s is missing", path, key)
			}
			assertJSONSubset(t, path+"."+key, fields[key], value)
		}
	case []any:
		items, _ := actual.([]any)
		isEqual = len(items) == len(expected)
		for i := 0; isEqual && i < len(expected); i++ {
			assertJSONSubset(t, fmt.Sprintf("%s[%d]", path, i), items[i], expected[i])
		}
	case float64:
		tolerance := 0.01
		if strings.Contains(path, "volume") {
			tolerance = expected * 0.005
		}
		number, ok := actual.(float64)
		isEqual = ok && math.Abs(number-expected) <= tolerance
	default:
		isEqual = actual == expected
	}
	if !isEqual {
		t.Errorf("%s = %v, expected %v", path, actual, expected)
	}
}
