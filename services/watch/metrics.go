package watch

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/printherd/printherd/bus/api/watchapi"
)

type metrics struct {
	raisedAlarmCounter         *prometheus.CounterVec
	acknowledgeLatency         *prometheus.HistogramVec
	rejectedMeasurementCounter prometheus.Counter
	failedFrameCounter         prometheus.Counter
}

func newMetrics(registry prometheus.Registerer, s *service) *metrics {
	factory := promauto.With(registry)
	registerGauge := func(name, help string, labels prometheus.Labels, getValue func() int) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}, func() float64 {
			s.mu.Lock()
			defer s.mu.Unlock()
			return float64(getValue())
		})
	}
	m := &metrics{
		raisedAlarmCounter: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "printherd_alarms_raised_total", Help: "Alarms that reached a level."}, []string{"level", "code"}),
		acknowledgeLatency: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "printherd_alarm_acknowledge_seconds",
			Help:    "Time from an alarm reaching its level to its acknowledgement.",
			Buckets: []float64{30, 60, 300, 600, 1800, 3600, 4 * 3600, 12 * 3600},
		}, []string{"level"}),
		rejectedMeasurementCounter: factory.NewCounter(prometheus.CounterOpts{
			Name: "printherd_watch_measurements_refused_total",
			Help: "Measurements from the bus that were malformed, out of order or for no known printer.",
		}),
		failedFrameCounter: factory.NewCounter(prometheus.CounterOpts{
			Name: "printherd_watch_blind_frames_total", Help: "Camera frames that failed capture or scoring."}),
	}
	for _, level := range []watchapi.AlarmLevel{watchapi.LevelWatch, watchapi.LevelStop} {
		m.acknowledgeLatency.WithLabelValues(string(level))
		countAlarms := func(includeAcknowledged bool) (alarmCount int) {
			for _, a := range s.iterateAlarms {
				if a.IsActive() && a.Level == level && (includeAcknowledged || a.AckedAt.IsZero()) {
					alarmCount++
				}
			}
			return alarmCount
		}
		labels := prometheus.Labels{"level": string(level)}
		registerGauge("printherd_alarms_active", "Active alarms.", labels, func() int { return countAlarms(true) })
		registerGauge(
			"printherd_alarms_unacknowledged",
			"Active, unacknowledged alarms.",
			labels,
			func() int { return countAlarms(false) },
		)
	}
	registerGauge(
		"printherd_watch_healthy",
		"1 while the watch receives telemetry and can store its alarms.",
		nil,
		func() int {
			if s.checkHealth(time.Now()).Problem != "" {
				return 0
			}
			return 1
		},
	)
	return m
}
