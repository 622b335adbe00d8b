package watch

import (
	"math"
	"time"
)

// The measured values of an active alarm are updated from the printer's telemetry. Updating them does not set
// needsPublish: they trigger no notification, and are stored only with the next write.

const maxEvidenceRunes = 500

// refreshEvidence updates a's evidence, savings and projection. f is the alarm's finding, or nil if it is no longer
// present.
func (p *watchedPrinter) refreshEvidence(a *alarm, f *finding) {
	if a.Key == alarmKeyFailure {
		// A printer can report the reason for a failure after the failure itself.
		if f != nil && a.PreFailureKey == "" && p.liveState.Print.Message != "" {
			a.InitialEvidence = truncateEvidence(f.evidence)
		}
		a.Evidence = a.InitialEvidence
		return
	}
	evidence := "no longer seen"
	heater := p.findHeater(a.Key)
	switch {
	case f != nil:
		evidence = truncateEvidence(f.evidence)
	case heater != nil:
		evidence = heater.FormatEvidence()
	}
	if evidence != a.InitialEvidence {
		evidence += " (at first: " + a.InitialEvidence + ")"
	}
	if sample := &p.liveState.Sample; p.Print.IsActive {
		a.TimeSavedH = math.Round(sample.RemainingS/3.6) / 1000
		a.FilamentSavedG = math.Round(10*p.file.sumGrams()*(1-sample.Progress)) / 10
	}
	if f != nil && f.series != nil && (evidence != a.Evidence || a.needsPublish) {
		a.Projection = f.series.computeProjection(p.liveState.Sample.TotalLayerCount)
	}
	a.Evidence = evidence
}

// clear ends an alarm and restores Evidence to InitialEvidence.
func (a *alarm) clear(now time.Time) {
	a.Evidence = a.InitialEvidence
	a.ClearedAt = now
	a.ResumeBy = time.Time{}
	a.needsPublish = true
	a.Outages = nil // maxClearedAlarms outages of a large farm would exceed the record size limit
}

func truncateEvidence(text string) string {
	if runes := []rune(text); len(runes) > maxEvidenceRunes {
		return string(runes[:maxEvidenceRunes]) + "…"
	}
	return text
}
