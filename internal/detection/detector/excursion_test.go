package detector

import (
	"cmp"
	"math"
	"testing"
)

// newConstantTrace returns a trace at temperatureC with sensor noise, and with the target targetC.
func newConstantTrace(temperatureC, targetC float64) trace {
	return func(t float64) HeaterReading { return HeaterReading{temperatureC + 0.3*math.Sin(t/2), targetC} }
}

// newExponentialTrace returns a trace from fromC toward toC by Newton's law of cooling, with the time constant tauS and
// the target targetC.
func newExponentialTrace(fromC, toC, tauS, targetC float64) trace {
	return func(t float64) HeaterReading {
		return newConstantTrace(toC+(fromC-toC)*math.Exp(-t/tauS), targetC)(t)
	}
}

// newAlternatingTrace returns a trace that switches between a and b every spanS.
func newAlternatingTrace(spanS float64, a, b trace) trace {
	return func(t float64) HeaterReading { return []trace{a, b}[int(t/spanS)%2](t) }
}

// scenario describes two hours of a printer, starting at its first reading.
type scenario struct {
	nozzle, bed         trace // a nil trace selects a steady temperature
	chamberC, intervalS float64
	isIdle, isPaused    bool
	isWaiting           bool // the print does not advance
}

// findFirstStop returns the first STOP and its time. If isRounded is set, readings are rounded to integer degrees.
func (s scenario) findFirstStop(isRounded bool) (code Code, timestampS float64) {
	var m Machine
	readHeater := func(heater trace, defaultTargetC, t float64) HeaterReading {
		if heater == nil {
			heater = newSteadyTrace(defaultTargetC)
		}
		reading := heater(t)
		if isRounded {
			reading.C = math.Round(reading.C)
		}
		return reading
	}
	for t := 0.0; t < 7200; t += cmp.Or(s.intervalS, 1) {
		r := Reading{
			TimestampS: 1e9 + t,
			Phase:      Printing,
			Nozzle:     readHeater(s.nozzle, 220, t),
			Bed:        readHeater(s.bed, 60, t),
			ChamberC:   s.chamberC,
		}
		if s.isIdle {
			r.Phase = Idle
		} else if s.isPaused {
			r.Phase = Paused
		}
		if !s.isWaiting {
			r.Progress = int64(t)
		}
		findings := m.Observe(r, DefaultStallTimeoutS)
		for _, f := range []Finding{findings.Nozzle, findings.Bed} {
			if f.Level == Stop {
				return f.Code, t
			}
		}
	}
	return "", 0
}

func TestPersistentExcursionRaisesStop(t *testing.T) {
	for name, c := range map[string]struct {
		scenario
		expected  Code
		deadlineS float64
	}{
		"hot at the first reading": {scenario{nozzle: newConstantTrace(260, 220)}, NozzleOverheat, 65},
		"hot, and paused": {
			scenario{nozzle: newConstantTrace(260, 220), isPaused: true},
			NozzleOverheat,
			65,
		},
		"hot, with infrequent readings": {
			scenario{nozzle: newConstantTrace(260, 220), intervalS: 30},
			NozzleOverheat,
			150,
		},
		"hot, with a varying target": {
			scenario{nozzle: newAlternatingTrace(10, newConstantTrace(260, 220), newConstantTrace(260, 215))},
			NozzleOverheat,
			65,
		},
		"hot, with a broken chamber": {
			scenario{nozzle: newConstantTrace(260, 220), chamberC: 400},
			NozzleOverheat,
			65,
		},
		"unresponsive to a lowered target": {
			scenario{nozzle: newAlternatingTrace(600, newSteadyTrace(250), newConstantTrace(250, 220))},
			NozzleOverheat,
			665,
		},
		"cooling only part way": {
			scenario{nozzle: newExponentialTrace(280, 245, 60, 220)},
			NozzleOverheat,
			240,
		},
		"switched off, and still hot": {
			scenario{nozzle: newExponentialTrace(220, 400, 200, 0), isIdle: true},
			NozzleOverheat,
			90,
		},
		"a hot bed":                 {scenario{bed: newConstantTrace(120, 60)}, BedOverheat, 360},
		"a warm bed in cool air":    {scenario{bed: newConstantTrace(75, 55), chamberC: 30}, BedOverheat, 540},
		"cold at the first reading": {scenario{nozzle: newConstantTrace(180, 220)}, NozzleSag, 65},
		"cold, with infrequent readings": {
			scenario{nozzle: newConstantTrace(180, 220), intervalS: 30},
			NozzleSag,
			150,
		},
		"cold, with a varying target": {
			scenario{nozzle: newAlternatingTrace(10, newConstantTrace(180, 220), newConstantTrace(180, 215))},
			NozzleSag,
			65,
		},
		"unresponsive to a raised target": {
			scenario{nozzle: newAlternatingTrace(600, newSteadyTrace(200), newConstantTrace(200, 240))},
			NozzleSag,
			665,
		},
		"a cold bed": {scenario{bed: newExponentialTrace(70, 25, 600, 100)}, BedSag, 410},
	} {
		for _, isRounded := range []bool{false, true} {
			if code, timestampS := c.findFirstStop(isRounded); code != c.expected || timestampS > c.deadlineS {
				t.Errorf(
					"%s (integer degrees: %v): %q at %g s, expected %q by %g s",
					name,
					isRounded,
					code,
					timestampS,
					c.expected,
					c.deadlineS,
				)
			}
		}
	}
}

func TestBenignExcursionRaisesNoStop(t *testing.T) {
	clampToTarget := func(heater trace, clampValue func(a, b float64) float64) trace {
		return func(t float64) HeaterReading {
			h := heater(t)
			return HeaterReading{clampValue(h.C, h.TargetC), h.TargetC}
		}
	}
	for name, s := range map[string]scenario{
		"a heavy nozzle cools in a hot chamber": {nozzle: clampToTarget(newExponentialTrace(300, 70, 600, 120), math.Max)},
		"a nozzle cut off at full power": {nozzle: clampToTarget(func(t float64) HeaterReading {
			return HeaterReading{25 + 135*math.Exp(-t/300) - 15*math.Exp(-t/8), 100}
		}, math.Max)},
		"a nozzle parked over a hot bed": {
			nozzle:   newConstantTrace(85, 40),
			bed:      newSteadyTrace(110),
			chamberC: 45,
		},
		"a thick bed cools in an enclosure":  {bed: clampToTarget(newExponentialTrace(120, 60, 3000, 70), math.Max)},
		"a bed that the enclosure keeps hot": {bed: newExponentialTrace(100, 72, 1500, 45)},
		"a bed in a 90 °C chamber":           {bed: newConstantTrace(92, 60), chamberC: 90},
		"a bed that its chamber warms":       {bed: newExponentialTrace(35, 60, 900, 35), chamberC: 60},
		"targets below the room's":           {nozzle: newConstantTrace(35, 10), bed: newConstantTrace(35, 10)},
		"both switched off": {
			nozzle:   newExponentialTrace(260, 25, 300, 0),
			bed:      newExponentialTrace(110, 25, 3000, 0),
			chamberC: 25,
			isIdle:   true,
		},
		"the last readings of a disconnected board": {
			nozzle: func(float64) HeaterReading { return HeaterReading{220, 0} },
			isIdle: true,
		},
		"alternating idle tools": {nozzle: newAlternatingTrace(
			45,
			newExponentialTrace(150, 25, 400, 0),
			newExponentialTrace(260, 25, 400, 0),
		)},
		"each tool is fetched cold": {nozzle: func(t float64) HeaterReading {
			return HeaterReading{min(150+1.5*math.Mod(t, 40), 220), 220 + 10*float64(int(t/40)%2)}
		}},
		"a large bed heats under a print": {bed: clampToTarget(newExponentialTrace(60, 125, 2400, 110), math.Min)},
		"a heat soak that falls short":    {bed: newExponentialTrace(25, 95, 600, 110), isIdle: true},
		"a print that waits for heat":     {nozzle: newConstantTrace(180, 220), isWaiting: true},
		"cold during a pause":             {nozzle: newConstantTrace(180, 220), isPaused: true},
	} {
		for _, s.intervalS = range []float64{1, 5, 30} {
			for _, isRounded := range []bool{false, true} {
				if code, timestampS := s.findFirstStop(isRounded); code != "" {
					t.Errorf(
						"%s (every %g s, integer degrees: %v): %s at %g s",
						name,
						s.intervalS,
						isRounded,
						code,
						timestampS,
					)
				}
			}
		}
	}
}

func TestOverheatLatchesUntilHeaterIsOffAndCool(t *testing.T) {
	var m Machine
	for timestampS := 0.0; timestampS < 600; timestampS++ {
		reading := newConstantTrace(260, 220)(timestampS)
		if timestampS >= 100 {
			reading = newExponentialTrace(260, 25, 120, 0)(timestampS - 100)
		}
		findings := m.Observe(Reading{TimestampS: timestampS, Nozzle: reading}, DefaultStallTimeoutS)
		if expected := reading.C > 110; timestampS >= 65 && (findings.Nozzle.Level == Stop) != expected {
			t.Fatalf("%v at %s", findings.Nozzle.Level, m.Nozzle.FormatEvidence())
		}
	}
}

func BenchmarkObserve(b *testing.B) {
	var m Machine
	r := Reading{Phase: Printing, Nozzle: HeaterReading{220.2, 220}, Bed: HeaterReading{59.9, 60}}
	for b.Loop() {
		r.TimestampS++
		r.Progress++
		m.Observe(r, DefaultStallTimeoutS)
	}
}

func TestColdToolMustHeatAfterToolChange(t *testing.T) {
	for gainCPerS, expected := range map[float64]Finding{1: {}, 0: {Stop, NozzleSag}} {
		var m Machine
		var mostSevere Finding
		for second := range 900 {
			r := Reading{
				TimestampS: float64(second),
				Phase:      Printing,
				Nozzle:     HeaterReading{220, 220},
				Progress:   int64(second),
			}
			if elapsedS := float64(second - 600); elapsedS >= 0 {
				r.ToolIndex, r.Nozzle.C = 1, min(220, 170+gainCPerS*elapsedS)
			}
			if finding := m.Observe(r, DefaultStallTimeoutS).Nozzle; finding.Level > mostSevere.Level {
				mostSevere = finding
			}
		}
		if mostSevere != expected {
			t.Errorf("gaining %g °C a second: %v, expected %v", gainCPerS, mostSevere, expected)
		}
	}
}
