package queue

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/services/queue/internal/forecast"
)

// forecastMetricsTTL is how long the metrics that read the entire queue are cached.
const forecastMetricsTTL = 30 * time.Second

// waitLabel is a value of the label "reason" of printherd_queue_waiting_jobs.
type waitLabel string

const (
	labelHeld     waitLabel = "held"
	labelPrinter  waitLabel = "no_printer"
	labelRelease  waitLabel = "release"
	labelFilament waitLabel = "filament"
	labelStaff    waitLabel = "staffed_hours"
	labelQueued   waitLabel = "turn"
)

func getWaitLabel(code waitCode) waitLabel {
	switch code {
	case waitHeld:
		return labelHeld
	case waitAttemptAbsent, waitPrintersRemoved, waitSlicingOffline, waitIncompatible:
		return labelPrinter
	case waitStartsDisabled, waitUnreleased:
		return labelRelease
	case waitFilamentMissing, waitFilamentInsufficient:
		return labelFilament
	case waitPauseUnstaffed:
		return labelStaff
	case waitAttemptPending, waitSlicing, waitClearPlate:
	}
	return labelQueued
}

// forecastMetrics contains the metrics that require a forecast.
type forecastMetrics struct {
	computedAt       time.Time
	waitingJobCounts map[waitLabel]int
	lateJobCount     int
}

type metrics struct {
	attemptCounter, partCounter, gramCounter *prometheus.CounterVec
	plateWaitHistogram                       prometheus.Histogram

	jobsDesc, waitingJobsDesc, platesDesc, oldestAgeDesc, lateJobsDesc, outOfServiceDesc *prometheus.Desc

	// forecastMetricsMu guards forecastMetrics, and is acquired before the queue's lock.
	forecastMetricsMu sync.Mutex
	forecastMetrics   forecastMetrics
}

func (q *queue) registerMetrics() {
	newCounter := func(name, help, label string, values ...string) *prometheus.CounterVec {
		vector := prometheus.NewCounterVec(
			prometheus.CounterOpts{Name: "printherd_" + name, Help: help},
			[]string{label},
		)
		for _, value := range values {
			vector.WithLabelValues(value)
		}
		return vector
	}
	newGaugeDesc := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("printherd_"+name, help, labels, nil)
	}
	q.metrics = metrics{
		attemptCounter: newCounter(
			"attempts_total",
			"Closed attempts, by outcome.",
			"outcome",
			"finished",
			"failed",
			"cancelled",
			"ended_unseen",
			"not_started",
		),
		partCounter: newCounter("parts_total", "Counted parts.", "result", "good", "scrap"),
		gramCounter: newCounter(
			"filament_used_grams_total",
			"Filament used by closed attempts.",
			"result",
			"good",
			"scrap",
		),
		plateWaitHistogram: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name:    "printherd_plate_wait_seconds",
			Help:    "The time from a print's end until its plate was cleared.",
			Buckets: prometheus.ExponentialBuckets(60, 3, 8),
		}),
		jobsDesc: newGaugeDesc("queue_jobs", "Open jobs in each state.", "state"),
		waitingJobsDesc: newGaugeDesc(
			"queue_waiting_jobs",
			"Jobs with unstarted copies, by wait reason.",
			"reason",
		),
		platesDesc:    newGaugeDesc("plates", "Plates in each state.", "state"),
		oldestAgeDesc: newGaugeDesc("queue_oldest_age_seconds", "The age of the oldest job with unstarted copies."),
		lateJobsDesc:  newGaugeDesc("queue_late_jobs", "Open jobs that are forecast to miss their due date."),
		outOfServiceDesc: newGaugeDesc(
			"printers_out_of_service",
			"Printers that are out of service.",
		),
	}
	m := &q.metrics
	q.conn.Metrics.MustRegister(m.attemptCounter, m.partCounter, m.gramCounter, m.plateWaitHistogram, (*collector)(q))
}

func (m *metrics) recordClosedAttempt(a queueapi.Attempt) {
	m.attemptCounter.WithLabelValues(string(a.State)).Inc()
	if a.GoodPartCount == nil {
		return
	}
	filamentG := 0.0
	if a.FilamentG != nil {
		filamentG = *a.FilamentG
	}
	for result, partCount := range map[string]int{"good": *a.GoodPartCount, "scrap": a.PartCount - *a.GoodPartCount} {
		m.partCounter.WithLabelValues(result).Add(float64(partCount))
		m.gramCounter.WithLabelValues(result).Add(filamentG * float64(partCount) / float64(a.PartCount))
	}
	if !a.EndedAt.IsZero() {
		m.plateWaitHistogram.Observe(a.ClosedAt.Sub(a.EndedAt).Seconds())
	}
}

// collector reads the queue at each scrape.
type collector queue

func (*collector) Describe(chan<- *prometheus.Desc) {}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	q, m, now := (*queue)(c), &c.metrics, time.Now()
	forecastValues := q.getForecastMetrics(now)
	emitGauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	q.mu.Lock()
	jobCounts := map[queueapi.JobState]int{
		queueapi.JobWaiting:  0,
		queueapi.JobHeld:     0,
		queueapi.JobPrinting: 0,
		queueapi.JobPrinted:  0,
	}
	oldestAgeSeconds := 0.0
	for _, jobEntry := range q.openJobs {
		jobCounts[jobEntry.computeState()]++
		if jobEntry.countUnstartedParts() > 0 {
			oldestAgeSeconds = max(oldestAgeSeconds, now.Sub(jobEntry.SubmittedAt).Seconds())
		}
	}
	plateCounts := map[queueapi.PlateState]int{
		queueapi.PlateUnknown:  0,
		queueapi.PlateClear:    0,
		queueapi.PlateOccupied: 0,
	}
	outOfServiceCount := 0
	for _, p := range q.rankedPrinters {
		plateCounts[p.record.Plate]++
		if p.record.OutOfServiceReason != "" {
			outOfServiceCount++
		}
	}
	q.mu.Unlock()
	for state, count := range jobCounts {
		emitGauge(m.jobsDesc, float64(count), string(state))
	}
	for reason, count := range forecastValues.waitingJobCounts {
		emitGauge(m.waitingJobsDesc, float64(count), string(reason))
	}
	for state, count := range plateCounts {
		emitGauge(m.platesDesc, float64(count), string(state))
	}
	emitGauge(m.oldestAgeDesc, oldestAgeSeconds)
	emitGauge(m.lateJobsDesc, float64(forecastValues.lateJobCount))
	emitGauge(m.outOfServiceDesc, float64(outOfServiceCount))
}

// getForecastMetrics returns current values or, on a large farm, values that are at most forecastMetricsTTL old. The
// queue's lock must not be held.
func (q *queue) getForecastMetrics(now time.Time) forecastMetrics {
	// minCachedPairCount is the number of (job, printer) pairs below which every scrape computes a new forecast.
	const minCachedPairCount = 10_000
	m := &q.metrics
	m.forecastMetricsMu.Lock()
	defer m.forecastMetricsMu.Unlock()
	q.mu.Lock()
	if len(q.openJobs)*len(q.rankedPrinters) >= minCachedPairCount &&
		now.Sub(m.forecastMetrics.computedAt) <= forecastMetricsTTL {
		q.mu.Unlock()
		return m.forecastMetrics
	}
	snapshot := q.takeSnapshot(now)
	q.mu.Unlock()
	m.forecastMetrics = q.computeForecastMetrics(snapshot)
	return m.forecastMetrics
}

func (q *queue) computeForecastMetrics(snapshot forecast.Snapshot) forecastMetrics {
	counts := map[waitLabel]int{
		labelHeld:     0,
		labelPrinter:  0,
		labelRelease:  0,
		labelFilament: 0,
		labelStaff:    0,
		labelQueued:   0,
	}
	result := forecastMetrics{computedAt: snapshot.Now, waitingJobCounts: counts}
	labelsByKind := map[int]waitLabel{}
	for _, j := range forecast.Compute(snapshot).Jobs {
		if j.IsLate() {
			result.lateJobCount++
		}
		switch {
		case j.UnstartedPlateCount == 0:
		case !j.IsPending:
			counts[labelHeld]++
		default:
			if labelsByKind[j.Kind] == "" {
				labelsByKind[j.Kind] = getWaitLabel(q.findCurrentWaitReason(j.ID).Code)
			}
			counts[labelsByKind[j.Kind]]++
		}
	}
	return result
}
