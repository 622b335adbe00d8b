package replay

import (
	"compress/gzip"
	"encoding/csv"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/printherd/printherd/internal/detection/detector"
	"github.com/printherd/printherd/internal/testenv"
)

type recordedRun struct {
	file, outcome string
	failureS      float64
	result        Result
}

func replayCorpus(t *testing.T) (runs []recordedRun) {
	labels, err := os.ReadFile(testenv.RequireCorpusPath(t, "telemetry", "labels.csv"))
	if err != nil {
		t.Fatal(err)
	}
	rows, err := csv.NewReader(strings.NewReader(string(labels))).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range rows[1:] {
		r := recordedRun{file: row[0], outcome: row[2]}
		r.failureS, _ = strconv.ParseFloat(row[3], 64)
		r.result, err = ReadFile(testenv.RequireCorpusPath(t, "telemetry", r.file), Options{IncludeCharts: true})
		if err != nil {
			t.Fatal(err)
		}
		runs = append(runs, r)
	}
	return runs
}

func TestRecordedRunCorpus(t *testing.T) {
	runs := replayCorpus(t)
	finishedRuns := slices.DeleteFunc(slices.Clone(runs), func(r recordedRun) bool { return r.outcome != "finished" })

	t.Run("finished prints raise no STOP", func(t *testing.T) {
		watchCount := 0
		for _, r := range runs {
			for _, a := range r.result.Alarms {
				t.Logf("%s (%s): %s %s at %.0f s: %s", r.file, r.outcome, a.Level, a.Code, *a.TimestampS, a.Evidence)
				if a.Level == "STOP" && r.outcome == "finished" {
					t.Errorf("%s finished, and was stopped", r.file)
				}
			}
		}
		for _, r := range finishedRuns {
			watchCount += min(len(r.result.Alarms), 1)
		}
		t.Logf("WATCH on %d of %d", watchCount, len(finishedRuns))
		if watchCount*100 > 3*len(finishedRuns) {
			t.Error("expected at most 3%")
		}
	})

	t.Run("finished prints raise no STOP at Bambu Lab resolution", func(t *testing.T) {
		watchCount := 0
		for _, r := range finishedRuns {
			p := newReplayer(Options{})
			nozzleChart := r.result.Charts[0]
			bedChart := r.result.Charts[1]
			for i := 0; i < len(nozzleChart.Values); i += 2 {
				p.processSample(sample{timestampS: nozzleChart.Values[i].X * 60, filePosition: int64(i),
					nozzle: detector.HeaterReading{
						C:       math.Round(nozzleChart.Values[i].Y),
						TargetC: nozzleChart.Target[i].Y,
					},
					bed: detector.HeaterReading{C: math.Round(bedChart.Values[i].Y), TargetC: bedChart.Target[i].Y}})
			}
			watchCount += min(len(p.result.Alarms), 1)
			if slices.ContainsFunc(p.result.Alarms, func(a Alarm) bool { return a.Level == "STOP" }) {
				t.Errorf("%s was stopped", r.file)
			}
		}
		t.Logf("WATCH on %d of %d", watchCount, len(finishedRuns))
		if watchCount*100 > 3*len(finishedRuns) {
			t.Error("expected at most 3%")
		}
	})

	t.Run("heater faults are flagged before the shutdown", func(t *testing.T) {
		var leadTimes []float64
		faultCount := 0
		for _, r := range runs {
			heater, isHeater := strings.CutSuffix(strings.TrimPrefix(r.outcome, "fault_"), "_heater")
			if !isHeater {
				continue
			}
			faultCount++
			if i := slices.IndexFunc(
				r.result.Alarms,
				func(a Alarm) bool { return strings.HasPrefix(string(a.Code), heater) && *a.TimestampS < r.failureS },
			); i >= 0 {
				leadTimes = append(leadTimes, math.Round(r.failureS-*r.result.Alarms[i].TimestampS))
			}
		}
		slices.Sort(leadTimes)
		t.Logf("%d of %d, ahead by %v s", len(leadTimes), faultCount, leadTimes)
		if faultCount == 0 || len(leadTimes)*9 < faultCount*8 {
			t.Error("expected at least 8 in 9")
		}
	})

	t.Run("heater power rarely drifts in a finished print", func(t *testing.T) {
		driftCount := 0
		for _, r := range finishedRuns {
			result, err := Read(addLayerColumn(t, r.result.File), Options{})
			if err != nil {
				t.Fatal(err)
			}
			if slices.ContainsFunc(result.Alarms, func(a Alarm) bool { return a.Code == detector.PowerTrend }) {
				driftCount++
			}
		}
		t.Logf("WATCH on %d of %d", driftCount, len(finishedRuns))
		if driftCount*100 > 3*len(finishedRuns) {
			t.Error("expected at most 3%")
		}
	})

	t.Run("an added sag is flagged before the firmware's check", func(t *testing.T) {
		for _, sagCPerMinute := range []float64{0.2, 1, 10} {
			var watchLeadsS, stopLeadsS []float64
			for _, r := range finishedRuns {
				if watchLeadS, stopLeadS, hasTripped := replayWithSag(r.result, sagCPerMinute); hasTripped {
					watchLeadsS = append(watchLeadsS, watchLeadS)
					stopLeadsS = append(stopLeadsS, stopLeadS)
				}
			}
			slices.Sort(watchLeadsS)
			slices.Sort(stopLeadsS)
			n := len(stopLeadsS)
			t.Logf(
				"%g °C a minute, %d runs: WATCH %.0f s and STOP %.0f s ahead at the median; STOP at least %.0f s",
				sagCPerMinute,
				n,
				watchLeadsS[n/2],
				stopLeadsS[n/2],
				stopLeadsS[0],
			)
			if stopLeadsS[0] <= 0 || (sagCPerMinute == 1 && (watchLeadsS[n/2] < 180 || stopLeadsS[n/2] < 60)) {
				t.Error("expected STOP first in every run, and at 1 °C a minute medians of 180 s and 60 s")
			}
		}
	})
}

// replayWithSag lowers the nozzle readings of recorded by sagCPerMinute after its first third, and returns the lead
// times of WATCH and STOP over a replica of Klipper's verify_heater.
func replayWithSag(recorded Result, sagCPerMinute float64) (watchLeadS, stopLeadS float64, hasTripped bool) {
	nozzleChart, p := recorded.Charts[0], newReplayer(Options{})
	onsetIndex := len(nozzleChart.Values) / 3
	deficitCS := 0.0
	steadyTargetC := nozzleChart.Target[onsetIndex].Y
	if math.Abs(nozzleChart.Values[onsetIndex].Y-steadyTargetC) > 2 || steadyTargetC == 0 {
		return 0, 0, false
	}
	for i, point := range nozzleChart.Values {
		reading := detector.HeaterReading{
			C:       point.Y - sagCPerMinute*max(0, point.X-nozzleChart.Values[onsetIndex].X),
			TargetC: nozzleChart.Target[i].Y,
		}
		p.processSample(sample{timestampS: point.X * 60, nozzle: reading, filePosition: int64(i)})
		switch deficitC := reading.TargetC - detector.FirmwareBandC - reading.C; {
		case i < onsetIndex:
			p.result.Alarms = nil
		case reading.TargetC != steadyTargetC:
			return 0, 0, false
		case deficitC <= 0:
			deficitCS = 0
		default:
			deficitCS += deficitC
		}
		if deficitCS >= 120 {
			for _, a := range p.result.Alarms {
				watchLeadS = max(watchLeadS, point.X*60-*a.TimestampS)
				if a.Level == "STOP" {
					stopLeadS = max(stopLeadS, point.X*60-*a.TimestampS)
				}
			}
			return watchLeadS, stopLeadS, true
		}
	}
	return 0, 0, false
}

// addLayerColumn returns a reader of the gzipped recording at path with an added layer column, at 30 rows per layer.
func addLayerColumn(t *testing.T, path string) io.Reader {
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	gzipReader, err := gzip.NewReader(file)
	if err != nil {
		t.Fatal(err)
	}
	text, err := io.ReadAll(gzipReader)
	if err != nil {
		t.Fatal(err)
	}
	lines := strings.Fields(string(text))
	lines[0] += ",layer"
	for i := 1; i < len(lines); i++ {
		lines[i] += fmt.Sprint(",", 1+i/30)
	}
	return strings.NewReader(strings.Join(lines, "\n"))
}
