package replay

import (
	"github.com/printherd/printherd/internal/detection/chart"
	"github.com/printherd/printherd/internal/detection/detector"
)

// sample is one row of telemetry.
type sample struct {
	timestampS  float64
	nozzle, bed detector.HeaterReading
	// filePosition is the byte offset being printed, or negative while no file is printing.
	filePosition int64
	// dutyCycle is negative, and layerNumber is 0, if the recording lacks the value.
	dutyCycle   float64
	layerNumber int
}

// minPositionChanges is the number of file position changes after which a recording counts as printing, since a
// recording does not mark the end of the start G-code. Homing, leveling and a heat soak change the position only a few
// times, whereas printing changes it at every reading.
const minPositionChanges = 60

// replayer converts samples to the readings that the watch service would have received.
type replayer struct {
	result        Result
	includeCharts bool
	nozzleChart   chart.Chart
	bedChart      chart.Chart

	machine             detector.Machine
	findings            detector.Findings
	power               detector.HeaterPower
	filePosition        int64
	positionChangeCount int
	layerNumber         int
}

func newReplayer(options Options) *replayer {
	return &replayer{
		result: Result{Alarms: []Alarm{}}, includeCharts: options.IncludeCharts,
		nozzleChart: chart.Chart{Title: "Nozzle and its target", XLabel: "minutes", YLabel: "°C"},
		bedChart:    chart.Chart{Title: "Bed and its target", XLabel: "minutes", YLabel: "°C"},
	}
}

func (r *replayer) resetForNewPrint() {
	r.machine.ResetForNewPrint()
	r.findings = detector.Findings{}
	r.power = detector.HeaterPower{}
	r.filePosition = 0
	r.positionChangeCount = 0
}

func (r *replayer) processSample(s sample) {
	r.result.ReadingCount++
	if s.filePosition >= 0 && s.filePosition != r.filePosition {
		r.filePosition = s.filePosition
		r.positionChangeCount++
	}
	phase := detector.Idle
	if r.positionChangeCount >= minPositionChanges {
		phase = detector.Printing
		if s.filePosition < 0 {
			phase = detector.Paused
		}
	}
	previous := r.findings
	r.findings = r.machine.Observe(detector.Reading{
		TimestampS: s.timestampS,
		Phase:      phase,
		Nozzle:     s.nozzle,
		Bed:        s.bed,
		Progress:   r.filePosition,
	}, detector.DefaultStallTimeoutS)
	raiseAlarm := func(finding detector.Finding, previousLevel detector.Level, formatEvidence func() string, targetChart *chart.Chart) {
		if finding.Level > previousLevel {
			alarm := newAlarm(finding, formatEvidence())
			alarm.TimestampS = new(s.timestampS)
			r.result.Alarms, targetChart.Marks = append(
				r.result.Alarms,
				alarm,
			), append(
				targetChart.Marks,
				newChartMark(finding, s.timestampS/60),
			)
		}
	}
	raiseAlarm(r.findings.Nozzle, previous.Nozzle.Level, r.machine.Nozzle.FormatEvidence, &r.nozzleChart)
	raiseAlarm(r.findings.Bed, previous.Bed.Level, r.machine.Bed.FormatEvidence, &r.bedChart)
	raiseAlarm(r.findings.Progress, previous.Progress.Level, r.machine.Stall.FormatEvidence, &r.nozzleChart)

	if phase == detector.Printing && s.layerNumber > 0 && s.dutyCycle >= 0 {
		if previousLevel := r.power.Drift.Level; s.layerNumber != r.layerNumber {
			r.layerNumber = s.layerNumber
			r.power.EndLayer()
			raiseAlarm(detector.Finding{
				Level: r.power.Drift.Level,
				Code:  detector.PowerTrend,
			}, previousLevel, r.power.Drift.FormatEvidence, &r.nozzleChart)
		}
		r.power.Observe(&r.machine.Nozzle, s.dutyCycle, 0)
	}
	if r.includeCharts {
		plotReading(&r.nozzleChart, s.timestampS/60, s.nozzle)
		plotReading(&r.bedChart, s.timestampS/60, s.bed)
	}
}

func plotReading(c *chart.Chart, x float64, reading detector.HeaterReading) {
	c.Values = append(c.Values, chart.Point{X: x, Y: reading.C})
	c.Target = append(c.Target, chart.Point{X: x, Y: reading.TargetC})
}

func (r *replayer) buildResult() Result {
	r.result.Charts = []chart.Chart{r.nozzleChart, r.bedChart}
	return r.result
}
