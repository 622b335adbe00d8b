package detector

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// trace returns a heater's reading at each second.
type trace func(t float64) HeaterReading

func newSteadyTrace(targetC float64) trace {
	return func(t float64) HeaterReading { return HeaterReading{targetC + 0.3*math.Sin(t/2), targetC} }
}

// newFaultTrace returns a steady trace at targetC that, after ten minutes, adds computeErrorC of the time elapsed since
// then.
func newFaultTrace(targetC float64, computeErrorC func(elapsedS float64) float64) trace {
	return func(t float64) HeaterReading {
		reading := newSteadyTrace(targetC)(t)
		if t >= 600 {
			reading.C += computeErrorC(t - 600)
		}
		return reading
	}
}

// newOnOffTrace returns the trace of a bed under a thermostat: a rounded sawtooth of periodS and amplitudeC, centered
// offsetC above its target.
func newOnOffTrace(periodS, amplitudeC, offsetC float64) trace {
	return func(t float64) HeaterReading {
		phase := 2 * math.Pi * t / periodS
		return HeaterReading{60 + offsetC + amplitudeC*(math.Sin(phase)+0.2*math.Sin(2*phase)), 60}
	}
}

// simulatePrint feeds m 30 minutes of the traces nozzle and bed, sampled every intervalS, and returns each change of
// finding as "LEVEL code".
func simulatePrint(m *Machine, nozzle, bed trace, intervalS float64) (transitions []string) {
	var previous Findings
	for t := 1.0; t < 1800; t += intervalS {
		findings := m.Observe(Reading{
			TimestampS: t,
			Phase:      Printing,
			Nozzle:     nozzle(t),
			Bed:        bed(t),
			Progress:   int64(t),
		}, DefaultStallTimeoutS)
		for i, f := range []Finding{findings.Nozzle, findings.Bed} {
			if f != []Finding{previous.Nozzle, previous.Bed}[i] {
				transitions = append(transitions, f.Level.String()+" "+string(f.Code))
			}
		}
		previous = findings
	}
	return transitions
}

func TestNozzleRules(t *testing.T) {
	noise := rand.New(rand.NewPCG(1, 1))
	newDipTrace := func(depthC, seconds float64) trace {
		return newFaultTrace(220, func(s float64) float64 { return -depthC * s / seconds * math.Exp(1-s/seconds) })
	}
	for name, c := range map[string]struct {
		nozzle   trace
		expected []string
	}{
		"steady": {newSteadyTrace(220), nil},
		"integer degrees": {
			func(t float64) HeaterReading { return HeaterReading{math.Round(220 + 0.6*noise.NormFloat64()), 220} },
			nil,
		},
		"a dip as the fan starts": {newDipTrace(5, 12), nil},
		"one outlier":             {newFaultTrace(220, func(s float64) float64 { return -40 * max(0, 1-s) }), nil},
		"a heat-up that overshoots": {
			func(t float64) HeaterReading { return HeaterReading{min(25+3*t, 220+14*math.Exp(-(t-69)/20)), 220} },
			nil,
		},
		"a lowered target": {func(t float64) HeaterReading {
			return HeaterReading{170 + 50*math.Exp(-max(0, t-600)/90), 220 - 50*min(1, math.Floor(t/600))}
		}, nil},
		"a sag": {
			newFaultTrace(220, func(s float64) float64 { return -s / 60 }),
			[]string{"WATCH nozzle_sag", "STOP nozzle_sag"},
		},
		"a sag that recovers": {newDipTrace(4.8, 60), []string{"WATCH nozzle_sag", "OK "}},
		"a heater stuck on": {
			newFaultTrace(220, func(s float64) float64 { return min(s/2, 80) }),
			[]string{"STOP nozzle_overheat"},
		},
		"stuck on at a low target": {
			func(t float64) HeaterReading { return HeaterReading{200 + min(t/2, 90), 150} },
			[]string{"STOP nozzle_overheat"},
		},
		"a breaking wire": {
			newFaultTrace(220, func(float64) float64 { return 2 * noise.NormFloat64() }),
			[]string{"WATCH nozzle_erratic"},
		},
		"an oscillating controller": {
			newFaultTrace(220, func(s float64) float64 { return 3.5 * math.Sin(s/5) }),
			[]string{"WATCH nozzle_erratic"},
		},
		"an unplugged heater": {
			func(float64) HeaterReading { return HeaterReading{22, 220} },
			[]string{"WATCH nozzle_slow_heatup", "STOP nozzle_sag"},
		},
		"an open thermistor": {
			newFaultTrace(220, func(float64) float64 { return -300 }),
			[]string{"STOP nozzle_sensor"},
		},
		"off, with no thermistor": {func(float64) HeaterReading { return HeaterReading{-90, 0} }, nil},
	} {
		if actual := simulatePrint(&Machine{}, c.nozzle, newSteadyTrace(60), 1); !slices.Equal(actual, c.expected) {
			t.Errorf("%s: %q, expected %q", name, actual, c.expected)
		}
	}
}

func TestHealthyOnOffBedRaisesNoFinding(t *testing.T) {
	for _, periodS := range []float64{25, 45, 90, 180, 400} {
		for _, offsetC := range []float64{-0.5, 0, 1.5} {
			for _, intervalS := range []float64{1, 2, 5} {
				if actual := simulatePrint(
					&Machine{},
					newSteadyTrace(220),
					newOnOffTrace(periodS, 3, offsetC),
					intervalS,
				); actual != nil {
					t.Errorf("period %g s, offset %g °C, read every %g s: %q", periodS, offsetC, intervalS, actual)
				}
			}
		}
	}
}

func TestOnOffBedSagIsDetected(t *testing.T) {
	var m Machine
	simulatePrint(&m, newSteadyTrace(220), newOnOffTrace(60, 3, 0), 1)
	m.ResetForNewPrint()
	if stdDevC := m.Bed.Baseline.ComputeStdDevC(); stdDevC < 1.5 || stdDevC > 3 {
		t.Errorf("after a print the baseline standard deviation is %.1f °C, expected 1.5 to 3", stdDevC)
	}
	readFailingBed := func(t float64) HeaterReading {
		return HeaterReading{newOnOffTrace(60, 3, 0)(t).C - max(0, t-600)/30, 60}
	}
	if actual := simulatePrint(&m, newSteadyTrace(220), readFailingBed, 1); !slices.Contains(actual, "STOP bed_sag") {
		t.Errorf("failing bed: actual %q, expected STOP bed_sag", actual)
	}
}

func TestStall(t *testing.T) {
	for name, c := range map[string]struct {
		phase     Phase
		nozzle    trace
		intervalS float64
		expected  Level
	}{
		"printing":  {Printing, newSteadyTrace(220), 1, Watch},
		"paused":    {Paused, newSteadyTrace(220), 1, OK},
		"preparing": {Idle, newSteadyTrace(220), 1, OK},
		"waiting for heat": {
			Printing,
			func(t float64) HeaterReading { return HeaterReading{25 + t/5, 300} },
			1,
			OK,
		},
		"waiting to cool": {
			Printing,
			func(t float64) HeaterReading { return HeaterReading{290 - t/10, 150} },
			1,
			OK,
		},
		"kept above its target": {Printing, func(float64) HeaterReading { return HeaterReading{45, 30} }, 1, Watch},
		"infrequent readings":   {Printing, newSteadyTrace(220), 200, OK},
	} {
		var m Machine
		var findings Findings
		for timestampS := 1.0; timestampS < 1300; timestampS += c.intervalS {
			findings = m.Observe(Reading{
				TimestampS: timestampS,
				Phase:      c.phase,
				Nozzle:     c.nozzle(timestampS),
				Progress:   7,
			}, DefaultStallTimeoutS)
		}
		if findings.Progress.Level != c.expected {
			t.Errorf("%s: %v, expected %v", name, findings.Progress.Level, c.expected)
		}
	}
}

func TestMachineJSONRoundTripPreservesState(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var original, restored Machine
		r := Reading{Phase: Printing, Nozzle: HeaterReading{220, 220}}
		for range 60 {
			r.TimestampS += rapid.Float64Range(-1, 20).Draw(t, "dt")
			r.Nozzle.C += rapid.Float64Range(-6, 6).Draw(t, "step")
			r.Bed = HeaterReading{rapid.SampledFrom([]float64{60, 20, -80, 1e300, math.NaN()}).Draw(t, "bed"), 60}
			original.Observe(r, 60)
			restored.Observe(r, 60)
			data, err := json.Marshal(restored)
			restored = (Machine{})
			if err != nil || json.Unmarshal(data, &restored) != nil || restored != original {
				t.Fatalf("%v: restored %+v, expected %+v", err, restored, original)
			}
		}
	})
}

func TestCamera(t *testing.T) {
	countFramesUntil := func(baseline, score float64, expected Level) int {
		c := Camera{Baseline: baseline, LifetimeFrameCount: 7200}
		for range 400 {
			c.Add(baseline)
		}
		for frame := 1; frame <= 100; frame++ {
			if c.Add(score) >= expected {
				return frame
			}
		}
		return 0
	}
	actual := []int{
		countFramesUntil(0, 1, Watch),
		countFramesUntil(0, 1, Stop),
		countFramesUntil(0, 0.5, Stop),
		countFramesUntil(1, 1, Watch),
	}
	if expected := []int{3, 7, 0, 0}; !slices.Equal(actual, expected) {
		t.Errorf(
			"frames to WATCH, to STOP, to STOP on a weak score, and to WATCH on the baseline score: %v, expected %v",
			actual,
			expected,
		)
	}
}

func TestDrifts(t *testing.T) {
	simulatePower := func(dutyCycle, fanSpeed float64) Level {
		var m Machine
		var p HeaterPower
		for timestampS := 1; timestampS < 2400; timestampS++ {
			m.Observe(Reading{
				TimestampS: float64(timestampS),
				Nozzle:     newSteadyTrace(220)(float64(timestampS)),
			}, DefaultStallTimeoutS)
			if timestampS < 1200 {
				p.Observe(&m.Nozzle, 0.4, 0.3)
			} else {
				p.Observe(&m.Nozzle, dutyCycle, fanSpeed)
			}
			if timestampS%30 == 0 {
				p.EndLayer()
			}
		}
		return p.Drift.Level
	}
	simulateLayerTimes := func(earlyEstimateS, actualS, estimatedS float64) Level {
		var p LayerTime
		for range 40 {
			p.EndLayer(30, earlyEstimateS)
		}
		for range 40 {
			p.EndLayer(actualS, estimatedS)
		}
		return p.Drift.Level
	}
	actual := []Level{
		simulatePower(0.7, 0.3),
		simulatePower(0.7, 1),
		simulatePower(0.5, 0.3),
		simulateLayerTimes(30, 60, 30),
		simulateLayerTimes(30, 36, 30),
		simulateLayerTimes(50, 30, 10),
	}
	if expected := []Level{Watch, OK, OK, Watch, OK, OK}; !slices.Equal(actual, expected) {
		t.Errorf(
			"more power, with more fan, a little more; slow layers, a little slow, on time overall: %v, expected %v",
			actual,
			expected,
		)
	}
}
