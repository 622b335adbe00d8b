package recovery

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func encodeResult(t *testing.T, result any, err error) string {
	t.Helper()
	if err != nil {
		return err.Error()
	}
	data, err := json.Marshal(result)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestCalculationResults(t *testing.T) {
	encodeCapacity := func(c Container) string { r, err := c.ComputeCapacity(); return encodeResult(t, r, err) }
	encodeStrength := func(s Shift) string { r, err := s.ComputeStrength(); return encodeResult(t, r, err) }
	encodeTrend := func(toleranceMM float64, totalLayerCount int, layers []int, deviationsMM ...float64) string {
		r, err := Deviations{layers, deviationsMM, toleranceMM, totalLayerCount, 0.5, new(8.0), nil}.ComputeTrend()
		return encodeResult(t, r, err)
	}
	threeLayers := []int{10, 20, 30}
	fiveLayers := []int{10, 20, 30, 40, 50}
	for name, c := range map[string][]string{
		"a cup": {
			encodeCapacity(Container{20, 2, 50, 2, 45}),
			`:48.858,"margin_mL":3.858,"meets_requirement":true`,
		},
		"a margin that rounds up": {
			encodeCapacity(Container{20, 2, 50, 2, 48.8581}),
			`"margin_mL":0,"meets_requirement":false`,
		},
		"a solid cup": {
			encodeCapacity(Container{20, 20, 50, 2, 45}),
			"wall_thickness_mm",
			"outer_radius_mm",
		},
		"a cup that is all base": {
			encodeCapacity(Container{20, 2, 50, 50, 45}),
			"base_thickness_mm",
			"height_mm",
		},
		"an exact division": {
			encodeResult(t, Correction{2.1, 0.3, 7, 0.2}.ComputeFeasibility(), nil),
			`:7,"transition_height_mm":1.4,"spare_layers":0,"feasible":true`,
		},
		"a recovery slower than a restart": {
			encodeResult(t, Attempt{1, 2, 1, 100, 50, 1}.ComputeSavings(), nil),
			`savings_h":-2,`,
			`"breakeven_probability_time":3`,
		},
		"a warp": {encodeTrend(0.5, 200, fiveLayers, 0.05, 0.10, 0.16, 0.21, 0.25),
			`"STOP"`, `:0.0051,`, `:0.996,`, `:1.021,`, `:98,`, `:48,`, `now_h":6,`, `now_g":null`},
		"a constant series": {
			encodeTrend(0.5, 200, threeLayers, 0.05, 0.05, 0.05),
			`"OK"`,
			`"trend_r_squared":1,`,
		},
		"a tie at the last layer": {
			encodeTrend(0.08, 50, threeLayers, 0.04, 0.05, 0.06),
			`"STOP"`,
			`exceedance_layer":50`,
		},
		"a flat line above": {
			encodeTrend(0.5, 50, threeLayers, 0.4, 1, 0.4),
			`"STOP"`,
			`exceedance_layer":30,"layers_until_exceedance":0`,
		},
		"a subnormal slope": {
			encodeTrend(0.5, 50, threeLayers, 0, 1e-310, 2e-310),
			`"OK"`,
			`"trend_r_squared":1,`,
			`exceedance_layer":null`,
		},
		"layers out of order": {encodeTrend(0.5, 50, []int{1, 3, 3}, 0, 0, 0), "layer_numbers[2]"},
		"lists of unequal length": {
			encodeTrend(0.5, 50, fiveLayers, 0, 0, 0),
			"layer_numbers",
			"deviations_mm",
		},
		"a layer past the end": {
			encodeTrend(0.5, 29, threeLayers, 0, 0, 0),
			"layer_numbers",
			"total_layers",
		},
		"a shifted bracket": {
			encodeStrength(Shift{20, 10, 4, 500, 0, 50, 0.5, 2}),
			`:160,`,
			`:5.469,`,
			`:4.571,`,
			`:0.4571,`,
			`true,"note":null`,
		},
		"a separated bracket": {
			encodeStrength(Shift{20, 10, 20, 500, 0, 50, 0.5, 2}),
			`"peak_stress_MPa":null`,
			"separated",
		},
		"a subnormal load counts as zero": {
			encodeStrength(Shift{20, 10, 4, 1e-310, 0, 50, 0.5, 2}),
			"axial_force_N",
			"bending_moment_Nmm",
		},
	} {
		for _, expected := range c[1:] {
			if !strings.Contains(c[0], expected) {
				t.Errorf("%s: actual %s, expected to contain %s", name, c[0], expected)
			}
		}
	}
}

func TestInRangeInputsYieldFiniteResults(t *testing.T) {
	negativeZero := regexp.MustCompile(`:-0[,}]`)
	rapid.Check(t, func(r *rapid.T) {
		drawFloat := func(low, high float64) float64 { return rapid.Float64Range(low, high).Draw(r, "") }
		trend, err := Deviations{
			[]int{0, 7, 9},
			[]float64{drawFloat(0, 50), drawFloat(0, 50), drawFloat(0, 50)},
			drawFloat(0.01, 50),
			rapid.IntRange(9, 1e5).Draw(r, ""),
			0.5,
			nil,
			nil,
		}.ComputeTrend()
		if err != nil || (trend.AlertLevel == "STOP") != (trend.ExceedanceLayer != nil) {
			r.Fatalf("%+v, %v", trend, err)
		}
		strength, err := Shift{
			drawFloat(1, 500),
			drawFloat(1, 500),
			drawFloat(0, 500),
			drawFloat(0, 1e5),
			drawFloat(0, 1e8),
			drawFloat(1, 200),
			drawFloat(0.05, 1),
			2,
		}.ComputeStrength()
		if text := encodeResult(t, trend, nil) + encodeResult(t, strength, err); negativeZero.MatchString(text) {
			r.Fatal(text)
		}
	})
}
