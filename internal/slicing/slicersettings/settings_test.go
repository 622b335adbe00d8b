package slicersettings

import (
	"encoding/json/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/printherd/printherd/internal/fileformat/gcode"
	"github.com/printherd/printherd/internal/testenv"
)

func decodeSettings(t *testing.T, text string) (settings map[string]any) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &settings); err != nil {
		t.Fatal(err)
	}
	return settings
}

func TestDefaultsPlansAndMaterialsAreValid(t *testing.T) {
	c := Load()
	defaults := c.GetDefaults(Process).With(c.GetDefaults(Filament), c.GetDefaults(Machine))
	assertValid := func(name string, base, changes Values, nozzleMM float64, material string) {
		for key, value := range changes {
			if parsed, err := c.byName[key].parseValue(value); err != nil || parsed != value {
				t.Errorf("%s: %s = %s is read as %q (%v)", name, key, value, parsed, err)
			}
		}
		findings := c.Check(base, changes, nozzleMM, material)
		if findings.Err() != nil || len(findings.ListMessages(SeverityNeedsApproval)) > 0 {
			t.Errorf("%s: %v", name, findings)
		}
	}
	assertValid("defaults", nil, defaults, 0.4, "PLA")
	for _, m := range c.Materials {
		assertValid(m.Name, defaults, CollectValues(PlanForMaterial(m)), 0.4, m.Name)
	}
	for _, nozzleMM := range []float64{0.2, 0.4, 0.6, 1} {
		base := defaults.With(CollectValues(c.PlanForNozzle(nozzleMM)))
		for _, goal := range c.ListGoals() {
			changes, err := c.PlanForGoal(goal, base, nozzleMM)
			if err != nil || len(CompactChanges(base, changes)) == 0 {
				t.Errorf("%s changes nothing (%v)", goal, err)
			}
			assertValid(goal, base, CollectValues(changes), nozzleMM, "PLA")
		}
	}
}

func TestKeysMatchOrcaSlicerOutput(t *testing.T) {
	file, err := os.Open(testenv.RequireCorpusPath(t, "files", "gcode", "orcaslicer-2.2-two-filament.gcode"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	metadata, err := gcode.Scan(file)
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range Load().Settings {
		value, exists := metadata.Settings[s.Key]
		if !exists || (s.Type == "percent" && !strings.HasSuffix(value, "%")) ||
			(s.Type == "choice" && !slices.ContainsFunc(s.Choices, func(c Choice) bool { return c.Name == value })) {
			t.Errorf("%s: OrcaSlicer wrote %q", s.Key, value)
		}
	}
}

func TestParseAcceptsAliasesAndUnits(t *testing.T) {
	c := Load()
	for text, expected := range map[string]string{
		`{"sparse_infill_density": 40}`:     "sparse_infill_density=40%",
		`{"fill_density": " 40 % "}`:        "sparse_infill_density=40%",
		`{"Layer Height": "0,28mm"}`:        "layer_height=0.28",
		`{"perimeters": 4.0}`:               "wall_loops=4",
		`{"enable_support": true}`:          "enable_support=1",
		`{"support_type": "Tree"}`:          "support_type=tree(auto)",
		`{"fill_pattern": "rectilinear"}`:   "sparse_infill_pattern=zig-zag",
		`{"textured_plate_temp": "65 °C"}`:  "hot_plate_temp=65",
		`{"fan_max_speed": "50%"}`:          "fan_max_speed=50",
		`{"xy_contour_compensation": "-0"}`: "xy_contour_compensation=0",
	} {
		values, findings := c.Parse(decodeSettings(t, text))
		if key, value, _ := strings.Cut(expected, "="); len(findings) > 0 || values[key] != value {
			t.Errorf("%s: actual %v %v, expected %s", text, values, findings, expected)
		}
	}
}

func TestParseRejectsInvalidSettings(t *testing.T) {
	c := Load()
	for text, expected := range map[string]string{
		`{"post_process": "x"}`:                       "cannot be set by a caller",
		`{"machine_start_gcode": "G28"}`:              "cannot be set by a caller",
		`{"printhost_apikey": "x"}`:                   "cannot be set by a caller",
		`{"bed_shape": "0x0"}`:                        "not in the settings catalog",
		`{"wall_loop": 3}`:                            "the closest match is wall_loops",
		`{"nozzle_diameter": 0.6}`:                    "describes the hardware",
		`{"nozzle_temperature": 900}`:                 "from 150 to 350",
		`{"layer_height": "NaN"}`:                     "from 0.04 to 0.8",
		`{"layer_height": "0.2\npost_process = x"}`:   "must be a number",
		`{"seam_position": "back\npost_process = x"}`: "must be one of",
		`{"wall_loops": 2.5}`:                         "must be an integer",
		`{"wall_loops": true}`:                        "must be a number",
		`{"default_acceleration": "5,000"}`:           "must be a number",
		`{"sparse_infill_density": 0.2}`:              "written as 20",
		`{"wall_loops": 2, "perimeters": 3}`:          "set twice",
	} {
		if _, findings := c.Parse(
			decodeSettings(t, text),
		); findings.Err() == nil ||
			!strings.Contains(findings.Err().Error(), expected) {
			t.Errorf("%s: actual %v, expected %q", text, findings, expected)
		}
	}
}

func TestCheck(t *testing.T) {
	c := Load()
	base := c.GetDefaults(Process).With(c.GetDefaults(Filament))
	for _, tc := range []struct{ settings, material, expected string }{
		{`{"wall_loops": 5, "nozzle_temperature": 220}`, "PLA", ""},
		{`{"nozzle_temperature": 260}`, "PETG", ""},
		{`{"nozzle_temperature": 260}`, "PLA", "needs_approval nozzle_temperature"},
		{`{"hot_plate_temp": 60}`, "PEEK", "needs_approval hot_plate_temp"},
		{`{"layer_height": 0.5}`, "PLA", "error layer_height"},
		{`{"layer_height": 0.32}`, "PLA", "warning layer_height"},
		{`{"line_width": 0.15}`, "PLA", "error line_width"},
		{`{"spiral_mode": 1, "wall_loops": 3}`, "PLA", "error wall_loops"},
		{`{"sparse_infill_density": 100, "sparse_infill_pattern": "gyroid"}`, "PLA", "error sparse_infill_pattern"},
		{`{"fan_min_speed": 80, "fan_max_speed": 50}`, "PLA", "error fan_min_speed"},
		{`{"support_speed": 50}`, "PLA", "warning support_speed"},
		{`{"sparse_infill_speed": 400}`, "PLA", "warning sparse_infill_speed"},
		{`{"retraction_length": 5}`, "TPU", "warning retraction_length"},
	} {
		changes, _ := c.Parse(decodeSettings(t, tc.settings))
		var actual []string
		for _, finding := range c.Check(base, changes, 0.4, tc.material) {
			actual = append(actual, string(finding.Severity)+" "+finding.Key)
		}
		if strings.Join(actual, ", ") != tc.expected {
			t.Errorf("%s for %s: actual %q, expected %q", tc.settings, tc.material, actual, tc.expected)
		}
	}
}

func TestFindByNameOrSymptom(t *testing.T) {
	c := Load()
	for query, expected := range map[string]string{
		"infill density":  "sparse_infill_density",
		"perimeters":      "wall_loops",
		"elephant foot":   "elefant_foot_compensation",
		"stringing":       "retraction_length",
		"bed temperature": "hot_plate_temp",
		"vase":            "spiral_mode",
	} {
		found := c.Find(query, "")
		if !slices.ContainsFunc(found[:min(len(found), 5)], func(s Setting) bool { return s.Key == expected }) {
			t.Errorf("%q does not find %s among its first five", query, expected)
		}
	}
}
