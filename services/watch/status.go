package watch

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/internal/detection/detector"
	"github.com/printherd/printherd/internal/textformat"
)

func (s *service) getStatus(
	_ context.Context,
	_ access.Caller,
	input watchapi.WatchStatusInput,
) (watchapi.WatchStatus, error) {
	now := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	status := watchapi.WatchStatus{Problem: s.checkHealth(now).Problem}
	ids := []string{input.PrinterID}
	if input.PrinterID == "" {
		if input.IncludeSignals {
			return status, errcode.Errorf(
				errcode.InvalidInput,
				"Invalid input: signals requires printer, to bound the response size",
			)
		}
		ids = slices.DeleteFunc(slices.Sorted(maps.Keys(s.printers)), func(id string) bool {
			return !s.printers[id].Print.IsActive || !s.printers[id].isAttached()
		})
		ids, status.HasMore = operation.Paginate(ids, input.Offset, input.Limit)
	}
	for _, id := range ids {
		p, err := s.findPrinter(id)
		if err != nil {
			return status, err
		}
		print := watchapi.WatchedPrint{
			PrinterID: id,
			PrintID:   p.Print.ID,
			Level:     watchapi.LevelOK,
			Checks:    s.buildChecks(p, now),
		}
		for _, a := range slices.Concat(p.Alarms, s.farmRecord.Alarms) {
			if a.IsActive() && a.AffectsPrinter(id) && print.Level != watchapi.LevelStop {
				print.Level = a.Level
			}
		}
		if input.IncludeSignals {
			print.Signals = p.buildSignals()
		}
		status.Prints = append(status.Prints, print)
	}
	return status, nil
}

// buildChecks returns every supported failure mode, and whether the watch service can detect it on the print of p.
func (s *service) buildChecks(p *watchedPrinter, now time.Time) []watchapi.Check {
	var checks []watchapi.Check
	// unwatchedReason is empty if the check is active.
	addCheck := func(alarmKey, unwatchedReason, evidence string) {
		c := watchapi.Check{
			Name:      alarmKey,
			IsWatched: unwatchedReason == "",
			Evidence:  cmp.Or(unwatchedReason, evidence),
		}
		if a := p.findActiveAlarm(alarmKey); a != nil {
			c.Level = a.Level
			c.Evidence = cmp.Or(unwatchedReason, a.Evidence)
		} else if c.IsWatched {
			c.Level = watchapi.LevelOK
		}
		checks = append(checks, c)
	}
	explainUnless := func(condition bool, reason string) string {
		if condition {
			return ""
		}
		return reason
	}
	offlineReason := explainUnless(p.liveState.State != printer.StateOffline, "the printer is out of reach")
	idleReason := cmp.Or(offlineReason, explainUnless(p.Print.IsActive, "no print is under way"))
	sample := p.liveState.Sample
	noFileReason := explainUnless(p.file.isLoaded, "the library does not have this print's file")
	noLayerReason := explainUnless(sample.LayerNumber > 0, "the printer reports no layer yet")

	addCheck(
		alarmKeyOutage,
		"",
		"last heard "+textformat.FormatDuration(time.Since(time.UnixMilli(sample.TimestampMS)).Seconds())+" ago",
	)
	for _, a := range s.farmRecord.Alarms {
		if a.IsActive() && a.AffectsPrinter(p.PrinterID) {
			checks[0].Level = a.Level
		}
	}
	addCheck(
		alarmKeyNozzle,
		cmp.Or(offlineReason, explainUnless(sample.NozzleTargetC > 0, "the heater is off")),
		p.Machine.Nozzle.FormatEvidence(),
	)
	addCheck(
		alarmKeyBed,
		cmp.Or(offlineReason, explainUnless(sample.BedTargetC > 0, "the heater is off")),
		p.Machine.Bed.FormatEvidence(),
	)
	addCheck(alarmKeyStall, idleReason, fmt.Sprintf("last moved %.0f s ago", p.Machine.Stall.StalledS))
	addCheck(alarmKeyPause, idleReason, string(p.liveState.State))
	addCheck(
		alarmKeyPower,
		cmp.Or(idleReason, explainUnless(sample.HasPower, "the printer does not report heater power"), noLayerReason),
		p.Print.PowerDetector.Drift.FormatEvidence(),
	)
	hasLayerEstimates := slices.ContainsFunc(p.file.layerSeconds, func(seconds float32) bool { return seconds > 0 })
	addCheck(
		alarmKeyLayerTime,
		cmp.Or(
			idleReason,
			noFileReason,
			explainUnless(hasLayerEstimates, "the file has no time estimates for its layers"),
			noLayerReason,
		),
		p.Print.LayerTimeDetector.Drift.FormatEvidence(),
	)
	addCheck(
		alarmKeySpool,
		cmp.Or(
			idleReason,
			noFileReason,
			explainUnless(p.Print.Spool.IsKnown, "the weight left on the spool is not known"),
		),
		p.Print.Spool.formatEvidence(),
	)
	for _, kind := range []printer.FaultKind{
		printer.FaultRunout,
		printer.FaultJam,
		printer.FaultClog,
		printer.FaultSpaghetti,
		printer.FaultFirstLayer,
		printer.FaultLostSteps,
	} {
		addCheck(
			string(kind),
			cmp.Or(
				idleReason,
				explainUnless(slices.Contains(p.liveState.DetectableFaults, kind), "the printer has no sensor for it"),
			),
			"the printer reports none",
		)
	}
	addCheck(
		alarmKeyCamera,
		cmp.Or(
			idleReason,
			explainUnless(p.liveState.HasCamera, "the printer has no camera"),
			explainUnless(s.scorer != nil, "no Obico service is configured"),
			p.cameraError,
			explainUnless(now.Sub(p.scoredAt) < scoreTTL, "no frame was scored in the last minute"),
		),
		p.Camera.FormatEvidence(),
	)

	for _, series := range p.Print.Series {
		addCheck(series.formatAlarmKey(), "", series.Detector.FormatEvidence())
	}
	if len(p.Print.Series) == 0 {
		addCheck("warp and layer shift", "nothing measures them; see watch_report", "")
	}
	return checks
}

// buildSignals returns each monitored value over the layers of the latest print.
func (p *watchedPrinter) buildSignals() []watchapi.Signal {
	var signals []watchapi.Signal
	addSignal := func(alarmKey string, t *track, signal watchapi.Signal) {
		signal.Points = t.toLayerValues()
		if len(signal.Points) == 0 {
			return
		}
		for _, a := range p.Alarms {
			if a.PrintID == p.Print.ID && cmp.Or(a.PreFailureKey, a.Key) == alarmKey {
				signal.Marks = append(signal.Marks, a.Marks...)
			}
		}
		signals = append(signals, signal)
	}
	toPercent := func(threshold float64, hasBaseline bool) *float64 {
		if !hasBaseline {
			return nil
		}
		return new(100 * threshold)
	}
	for _, s := range p.Print.Series {
		signal := watchapi.Signal{
			Name:      s.Signal,
			Unit:      "mm",
			Source:    s.Source.Name,
			Tolerance: new(s.Detector.Tolerance),
		}
		if projection := s.computeProjection(
			p.liveState.Sample.TotalLayerCount,
		); projection != nil &&
			projection.FinalMM > 0 {
			startLayer := float64(s.Track.Points[len(s.Track.Points)-1][0])
			endLayer := float64(projection.FinalLayer)
			signal.Projection = []watchapi.LayerValue{
				{startLayer, max(0, projection.FinalMM-projection.SlopeMMPerLayer*(endLayer-startLayer))},
				{endLayer, projection.FinalMM},
			}
		}
		addSignal(s.formatAlarmKey(), &s.Track, signal)
	}
	addSignal(alarmKeyNozzle, &p.Print.NozzleError, watchapi.Signal{
		Name:      "nozzle, off target",
		Unit:      "°C",
		Tolerance: new(-detector.FirmwareBandC),
	})
	addSignal(alarmKeyBed, &p.Print.BedError, watchapi.Signal{
		Name:      "bed, off target",
		Unit:      "°C",
		Tolerance: new(-detector.FirmwareBandC),
	})
	addSignal(alarmKeyPower, &p.Print.Duty, watchapi.Signal{
		Name:      "nozzle heater power",
		Unit:      "%",
		Tolerance: toPercent(p.Print.PowerDetector.GetThreshold()),
	})
	addSignal(alarmKeyLayerTime, &p.Print.LayerTime, watchapi.Signal{
		Name:      "layer time, of the estimate",
		Unit:      "%",
		Tolerance: toPercent(p.Print.LayerTimeDetector.GetThreshold()),
	})
	addSignal(alarmKeyCamera, &p.Print.Score, watchapi.Signal{Name: "camera failure score"})
	return signals
}
