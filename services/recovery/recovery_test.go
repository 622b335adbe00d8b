package recovery

import (
	"encoding/json"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/testenv"
)

type callCase struct {
	Tool       string         `json:"tool"`
	Arguments  wire.RawJSON   `json:"arguments"`
	Result     map[string]any `json:"result"`
	ErrorField string         `json:"error_field"`
}

func checkCalls(t *testing.T, casesJSON []byte) {
	var calls []callCase
	if err := json.Unmarshal(casesJSON, &calls); err != nil || len(calls) == 0 {
		t.Fatal(len(calls), err)
	}
	farm := bustest.Start(t, bustest.Options{})
	farm.Run(bus.UserRecovery, Run)
	for i, c := range calls {
		if c.ErrorField != "" {
			if message := farm.Viewer.ExpectError(
				errcode.InvalidInput,
				c.Tool,
				c.Arguments,
			); !strings.Contains(
				message,
				c.ErrorField,
			) {
				t.Errorf("call %d: %q does not name %s", i, message, c.ErrorField)
			}
			continue
		}
		actual := farm.Viewer.MustCall[map[string]any](c.Tool, c.Arguments)
		for field, expected := range c.Result {
			if value, isPresent := actual[field]; !isPresent || !isApproximatelyEqual(field, value, expected) {
				t.Errorf("call %d: %s is %v, expected %v", i, field, value, expected)
			}
		}
	}
	t.Logf("%d calls", len(calls))
}

// isApproximatelyEqual reports whether actual equals expected. It tolerates a difference of one unit in the last digit
// of field, since a tie can round either way.
func isApproximatelyEqual(field string, actual, expected any) bool {
	a, isActualNumber := actual.(float64)
	b, isExpectedNumber := expected.(float64)
	if !isActualNumber || !isExpectedNumber {
		return actual == expected
	}
	lastDigitUnit := 1e-3
	switch {
	case field == "trend_slope_mm_per_layer":
		lastDigitUnit = 1e-6
	case strings.Contains(field, "deviation_mm") || strings.Contains(field, "fraction"):
		lastDigitUnit = 1e-4
	}
	return math.Abs(a-b) <= 1.01*lastDigitUnit+1e-9*math.Abs(b)
}

func TestCorpus(t *testing.T) {
	casesJSON, err := os.ReadFile(testenv.RequireCorpusPath(t, "recovery-cases.json"))
	if err != nil {
		t.Fatal(err)
	}
	checkCalls(t, casesJSON)
}

func TestArguments(t *testing.T) {
	const (
		feasibilityPrefix = `{"tool":"check_recovery_feasibility","arguments":{"correction_mm":2,"max_correction_per_layer_mm":0.25,"layer_height_mm":0.2,`
		trendPrefix       = `{"tool":"early_stop_trend_alarm","arguments":{"layer_numbers":[1,2.0,3],"tolerance_mm":0.5,"total_layers":6,`
	)
	checkCalls(t, []byte(`[`+
		feasibilityPrefix+`"remaining_layers":15.0},"result":{"spare_layers":7}},`+
		feasibilityPrefix+`"remaining_layers":7.5},"error_field":"remaining_layers"},`+
		feasibilityPrefix+`"remaining_layers":"15"},"error_field":"remaining_layers"},`+
		feasibilityPrefix+`"remaining_layers":true},"error_field":"remaining_layers"},`+
		trendPrefix+`"deviations_mm":[0.25,0.25,0.25],"total_print_time_h":null},"result":{"alert_level":"WATCH","time_saved_if_stopped_now_h":null}},`+
		trendPrefix+`"deviations_mm":[0,0,0],"watch_fracton":0.9},"error_field":"watch_fracton"},`+
		trendPrefix+`"deviations_mm":[0,51,0]},"error_field":"deviations_mm[1]"},`+
		trendPrefix+`"deviations_mm":[0,0,0,0]},"error_field":"Invalid input: layer_numbers"}]`))
}
