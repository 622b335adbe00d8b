package watch

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/internal/detection/detector"
	"github.com/printherd/printherd/internal/detection/recovery"
)

const (
	maxSeriesPerSource = 16
	// defaultProjectionLayers is the length of a projection if the print's last layer is unknown in the series' layer
	// numbering.
	defaultProjectionLayers = 60
)

// measurementSource identifies a reporter. Each has separate series, so none can alter another's.
type measurementSource struct {
	Name    string `json:"name"`
	IsAgent bool   `json:"agent,omitempty"`
}

func newMeasurementSource(caller access.Caller) measurementSource {
	return measurementSource{Name: string(caller.Role) + ":" + caller.Name, IsAgent: caller.Role != access.RoleOperator}
}

// series is one measured signal of one print, from one source.
type series struct {
	Source   measurementSource `json:"source"`
	Signal   string            `json:"signal"`
	Detector detector.Series   `json:"detector"`
	Track    track             `json:"track"`
	// LastLayer is the print's last layer, or 0 if the series' layer numbering differs from the printer's.
	LastLayer int `json:"last_layer"`
}

func (s *series) formatAlarmKey() string { return "series " + s.Source.Name + " " + s.Signal }

func (s *series) getAgentName() string {
	if _, name, _ := strings.Cut(s.Source.Name, ":"); s.Source.IsAgent {
		return name
	}
	return ""
}

// resolveSeries validates m and returns its series from source, which may be new and not yet added to p.
func (p *watchedPrinter) resolveSeries(source measurementSource, m watchapi.Measurement) (*series, error) {
	signal := strings.ToLower(strings.TrimSpace(m.Signal))
	switch {
	case signal == "" || utf8.RuneCountInString(signal) > 64 ||
		strings.ContainsFunc(signal, func(r rune) bool { return !unicode.IsPrint(r) }):
		return nil, errcode.Errorf(
			errcode.InvalidInput,
			"Invalid input: signal must be a name of 1 to 64 printable characters, such as warp; actual %.64q",
			m.Signal,
		)
	case m.LayerNumber < 0 || m.LayerNumber > 100_000 || math.Abs(m.ValueMM) > 50 || m.ToleranceMM < 0.01 ||
		m.ToleranceMM > 50:
		return nil, errcode.Errorf(
			errcode.InvalidInput,
			"Invalid input: layer must be 0 to 100000, value_mm at most 50, and tolerance_mm 0.01 to 50; actual "+
				"%d, %g and %g",
			m.LayerNumber,
			m.ValueMM,
			m.ToleranceMM,
		)
	}
	seriesCount := 0
	for _, s := range p.Print.Series {
		if s.Source != source {
			continue
		}
		seriesCount++
		if s.Signal != signal {
			continue
		}
		if recentPoints := s.Detector.RecentPoints; len(recentPoints) > 0 &&
			m.LayerNumber < recentPoints[len(recentPoints)-1].LayerNumber {
			return nil, errcode.Errorf(
				errcode.InvalidInput,
				"Invalid input: layer %d is below layer %d, the latest layer of the signal; report layers in "+
					"ascending order, or use a new signal name",
				m.LayerNumber,
				recentPoints[len(recentPoints)-1].LayerNumber,
			)
		}
		return s, nil
	}
	if seriesCount >= maxSeriesPerSource {
		return nil, errcode.Errorf(
			errcode.TooLarge,
			"signal: cannot add %.64q: a reporter is limited to %d signals per print; use an existing signal from "+
				"watch_status",
			signal,
			maxSeriesPerSource,
		)
	}
	return &series{Source: source, Signal: signal}, nil
}

// addMeasurement adds m to its series from source, evaluates the printer's alarms and returns the report's result.
func (s *service) addMeasurement(source measurementSource, m watchapi.Measurement) (watchapi.ReportResult, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p, err := s.findPrinter(m.PrinterID)
	if err != nil {
		return watchapi.ReportResult{}, err
	}
	// A watch service that started while the printer was offline has not observed the print, but a STOP alarm must
	// still pause that print.
	if print := p.liveState.Print; print.IsRunning() && print.ID != p.Print.ID {
		p.beginPrint(print)
	}
	series, err := p.resolveSeries(source, m)
	if err != nil {
		return watchapi.ReportResult{}, err
	}
	if !slices.Contains(p.Print.Series, series) {
		p.Print.Series = append(p.Print.Series, series)
	}
	remainingLayers, sample := -1, p.liveState.Sample
	series.LastLayer = 0
	if layerLag := sample.LayerNumber - m.LayerNumber; layerLag >= -1 && layerLag <= 3 &&
		sample.TotalLayerCount >= max(1, m.LayerNumber) {
		remainingLayers = sample.TotalLayerCount - m.LayerNumber
		series.LastLayer = sample.TotalLayerCount
	}
	if len(series.Detector.RecentPoints) == 0 {
		series.Track = track{}
	}
	series.Detector.Tolerance = m.ToleranceMM
	level, err := series.Detector.Add(detector.Point{LayerNumber: m.LayerNumber, Value: m.ValueMM}, remainingLayers)
	if err != nil {
		return watchapi.ReportResult{}, fmt.Errorf("add measurement to signal %s: %w", series.Signal, err)
	}
	series.Track.addPointWithLimit(maxSeriesPoints, m.LayerNumber, math.Abs(m.ValueMM))
	p.isDirty = true
	s.evaluateAlarms(p, time.Now())
	if a := p.findActiveAlarm(series.formatAlarmKey()); a != nil {
		return watchapi.ReportResult{Level: a.Level, AlarmID: a.ID}, nil
	}
	return watchapi.ReportResult{Level: toAlarmLevel(level)}, nil
}

// computeProjection returns the linear fit of early_stop_trend_alarm for the series in a print of totalLayers layers,
// or nil if it has too few points.
func (s *series) computeProjection(totalLayers int) *watchapi.Projection {
	deviations := recovery.Deviations{
		ToleranceMM:     s.Detector.Tolerance,
		WatchFraction:   0.5,
		TotalLayerCount: totalLayers,
	}
	for _, point := range s.Track.toLayerValues() {
		deviations.LayerNumbers = append(deviations.LayerNumbers, int(point[0]))
		deviations.DeviationsMM = append(deviations.DeviationsMM, point[1])
	}
	if n := len(deviations.LayerNumbers); n > 0 && s.LastLayer == 0 && totalLayers <= deviations.LayerNumbers[n-1] {
		deviations.TotalLayerCount = deviations.LayerNumbers[n-1] + defaultProjectionLayers
	}
	trend, err := deviations.ComputeTrend()
	if err != nil {
		return nil
	}
	return &watchapi.Projection{
		SlopeMMPerLayer: trend.SlopeMMPerLayer, RSquared: trend.RSquared,
		FinalLayer: deviations.TotalLayerCount, FinalMM: trend.ProjectedFinalMM, ExceedanceLayer: trend.ExceedanceLayer,
	}
}

// getDisplayName returns Name without the role prefix that makes it unique.
func (s measurementSource) getDisplayName() string { return s.Name[strings.IndexByte(s.Name, ':')+1:] }
