package watch

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/internal/detection/detector"
)

// An alarm key identifies one cause on one printer, and has at most one active alarm. The key of a fault that the
// printer reports is its kind, and each series has its own key.
const (
	alarmKeyNozzle    = "nozzle"
	alarmKeyBed       = "bed"
	alarmKeyStall     = "progress"
	alarmKeyPower     = "heater_power"
	alarmKeyLayerTime = "layer_time"
	alarmKeyCamera    = "camera"
	alarmKeySpool     = "spool"
	alarmKeyPause     = "pause"
	alarmKeyFailure   = "failure"
	alarmKeyOutage    = "contact"
	alarmKeyLeftover  = "leftover_file"
)

const (
	codePause   = string(detector.UnexpectedPause)
	codeSpool   = string(detector.SpoolInsufficient)
	codeFailure = string(detector.PrintFailed)
	codeOutage  = string(detector.PrinterUnresponsive)

	// pauseGracePeriod is the wait for the fault that explains a pause, so that both share one alarm.
	pauseGracePeriod = 10 * time.Second
	// faultClearDelay is how long a fault must be absent before its alarm clears, so that a flapping sensor raises one
	// alarm.
	faultClearDelay = 30 * time.Second
	// heatSoakTimeout is how long a print may stay paused before its first extrusion without an alarm.
	heatSoakTimeout = 90 * time.Minute
	// urgentIdleThreshold is the remaining idle timeout at or below which an unexpected pause is a STOP.
	urgentIdleThreshold = 16 * time.Hour
	maxIdleTimeout      = 100 * 365 * 24 * time.Hour
)

// finding is an alarm condition that is currently present.
type finding struct {
	detector.Explanation
	alarmKey, code, evidence string
	level                    detector.Level
	// isHazard marks a STOP finding that is a risk to the machine or to safety, not only to the print.
	isHazard bool
	// clearDelay is how long the finding must be absent before its alarm clears. Detectors have their own hysteresis.
	clearDelay time.Duration
	series     *series
}

func toAlarmLevel(level detector.Level) watchapi.AlarmLevel {
	return watchapi.AlarmLevel(level.String())
}

// collectFindings returns the printer's current findings.
func (p *watchedPrinter) collectFindings(now time.Time) []finding {
	var findings []finding
	addFinding := func(alarmKey string, f detector.Finding, formatEvidence func() string) {
		if f.Level > detector.OK {
			findings = append(findings, finding{
				Explanation: detector.Explain(f.Code),
				alarmKey:    alarmKey,
				code:        string(f.Code),
				level:       f.Level,
				evidence:    formatEvidence(),
				isHazard:    f.IsHazard(),
			})
		}
	}
	addFinding(alarmKeyNozzle, p.Findings.Nozzle, p.Machine.Nozzle.FormatEvidence)
	addFinding(alarmKeyBed, p.Findings.Bed, p.Machine.Bed.FormatEvidence)
	hasHeaterFinding := len(findings) > 0
	findings = p.appendHazards(findings)
	for _, s := range p.Print.Series {
		if s.Detector.Level > detector.OK {
			addFinding(
				s.formatAlarmKey(),
				detector.Finding{Level: s.Detector.Level, Code: detector.Deviation},
				func() string {
					return fmt.Sprintf(
						"%s is %s, reported by %s",
						s.Signal,
						s.Detector.FormatEvidence(),
						s.Source.getDisplayName(),
					)
				},
			)
			findings[len(findings)-1].series = s
		}
	}
	if p.Print.HasFailed {
		findings = append(findings, p.newFailureFinding())
	}
	if !p.Print.IsActive {
		return findings
	}
	if print := p.liveState.Print; print.IsRunning() && print.FileID == "" && printer.HasAttemptMark(print.Name) {
		addFinding(
			alarmKeyLeftover,
			detector.Finding{Level: detector.Stop, Code: detector.LeftoverStart},
			func() string { return "it is printing " + print.Name },
		)
	}
	addFinding(alarmKeyStall, p.Findings.Progress, p.Machine.Stall.FormatEvidence)
	addFinding(alarmKeyLayerTime, detector.Finding{
		Level: p.Print.LayerTimeDetector.Drift.Level,
		Code:  detector.LayerTimeTrend,
	}, p.Print.LayerTimeDetector.Drift.FormatEvidence)
	addFinding(
		alarmKeyCamera,
		detector.Finding{Level: p.Camera.Level, Code: detector.CameraFailure},
		p.Camera.FormatEvidence,
	)
	if !hasHeaterFinding || p.findActiveAlarm(alarmKeyPower) != nil {
		addFinding(alarmKeyPower, detector.Finding{
			Level: p.Print.PowerDetector.Drift.Level,
			Code:  detector.PowerTrend,
		}, p.Print.PowerDetector.Drift.FormatEvidence)
	}
	if p.Print.Spool.IsInsufficient {
		findings = append(findings, finding{
			alarmKey:    alarmKeySpool,
			code:        codeSpool,
			level:       detector.Watch,
			evidence:    p.Print.Spool.formatEvidence(),
			Explanation: detector.Explain(detector.SpoolInsufficient),
		})
	}
	findings = p.appendFaults(findings, hasHeaterFinding)
	if p.isPauseUnexpected(now, findings) {
		findings = append(findings, p.newPauseFinding(now))
	}
	return findings
}

func (s spoolEstimate) formatEvidence() string {
	return fmt.Sprintf(
		"the print needs %.0f g more of %s, and %.0f g are loaded",
		s.RequiredG,
		cmp.Or(s.Material, "filament"),
		s.AvailableG,
	)
}

// appendHazards appends the hazards that the printer reports to findings. Unlike other faults, they apply on an idle
// printer and if they predate the print.
func (p *watchedPrinter) appendHazards(findings []finding) []finding {
	for _, fault := range p.liveState.Faults {
		alarmKey := string(fault.Kind)
		if !fault.Kind.IsHazard() ||
			slices.ContainsFunc(findings, func(other finding) bool { return other.alarmKey == alarmKey }) {
			continue
		}
		code := detector.Code(fault.Kind)
		if fault.Kind == printer.FaultOverheat {
			code = detector.PrinterOverheat
		}
		findings = append(findings, finding{
			Explanation: detector.Explain(code),
			alarmKey:    alarmKey,
			code:        string(code),
			level:       detector.Stop,
			isHazard:    true,
			clearDelay:  faultClearDelay,
			evidence:    fault.Code + ": " + fault.Message,
		})
	}
	return findings
}

// isFaultKey reports whether alarmKey is that of a fault for which a printer may pause itself.
func isFaultKey(alarmKey string) bool {
	_, isFault := findFaultCode(printer.FaultKind(alarmKey))
	return isFault
}

// findFaultCode returns the alarm code for a kind of fault for which a printer may pause itself.
func findFaultCode(kind printer.FaultKind) (code detector.Code, ok bool) {
	switch kind {
	case printer.FaultRunout:
		return detector.FilamentRunout, true
	case printer.FaultJam:
		return detector.FilamentJam, true
	case printer.FaultClog:
		return detector.NozzleClog, true
	case printer.FaultSpaghetti, printer.FaultLostSteps:
		return detector.Code(kind), true
	case printer.FaultFirstLayer:
		return detector.FirstLayerDefect, true
	case printer.FaultThermal:
		return detector.ThermalFault, true
	case printer.FaultOther:
		return detector.PrinterFault, true
	default:
		return "", false
	}
}

func (p *watchedPrinter) appendFaults(findings []finding, hasHeaterFinding bool) []finding {
	var unclassified *finding
	initialCount := len(findings)
	for _, fault := range p.liveState.Faults {
		f, isRelevant := p.newFaultFinding(fault)
		isDuplicate := slices.ContainsFunc(findings, func(other finding) bool { return other.alarmKey == f.alarmKey })
		switch {
		case !isRelevant || isDuplicate || slices.Contains(p.PreexistingFaults, fault.Code):
		case fault.Kind == printer.FaultThermal && hasHeaterFinding && p.liveState.State != printer.StatePaused:
		case fault.Kind == printer.FaultOther:
			unclassified = &f
		default:
			findings = append(findings, f)
		}
	}
	// A printer often reports one fault under several codes, only some of which are classified.
	if unclassified != nil && len(findings) == initialCount && !p.hasHazard(findings) {
		findings = append(findings, *unclassified)
	}
	return findings
}

func (p *watchedPrinter) newFaultFinding(fault printer.Fault) (f finding, isRelevant bool) {
	code, ok := findFaultCode(fault.Kind)
	if !ok {
		return finding{}, false
	}
	f = finding{
		Explanation: detector.Explain(code), alarmKey: string(fault.Kind), code: string(code), level: detector.Stop,
		clearDelay: faultClearDelay, evidence: fault.Code + ": " + fault.Message,
	}
	canChangeSpool := fault.Kind == printer.FaultRunout && len(p.liveState.Filaments) > 1
	isMild := canChangeSpool || fault.Kind == printer.FaultFirstLayer || fault.Kind == printer.FaultOther
	if isMild && p.liveState.State != printer.StatePaused {
		f.level = detector.Watch
	}
	return f, true
}

// isPauseUnexpected reports whether the print is paused and no operator, agent, alarm or element of findings explains
// the pause.
func (p *watchedPrinter) isPauseUnexpected(now time.Time, findings []finding) bool {
	// A pause by the watch service has no alarm if a crash occurred before the alarm was stored.
	pausedBy := p.liveState.Print.PausedBy
	if p.liveState.State != printer.StatePaused || (pausedBy != "" && pausedBy != access.RoleWatch) ||
		p.hasHazard(findings) {
		return false
	}
	gracePeriod := pauseGracePeriod
	if p.liveState.PausedInWarmUp && pausedBy == "" {
		gracePeriod = heatSoakTimeout
	}
	isExplained := slices.ContainsFunc(
		findings,
		func(f finding) bool { return f.level == detector.Stop && f.clearDelay > 0 },
	) ||
		slices.ContainsFunc(p.Alarms, func(a *alarm) bool {
			return a.IsActive() && a.Pause == watchapi.PauseConfirmed && a.Key != alarmKeyPause
		})
	return !isExplained && now.Sub(p.Print.PausedAt) >= gracePeriod
}

func (p *watchedPrinter) newPauseFinding(now time.Time) finding {
	f := finding{alarmKey: alarmKeyPause, code: codePause, level: detector.Watch,
		evidence:    cmp.Or(p.liveState.Message, p.liveState.Stage, "paused at the printer or by its file"),
		Explanation: detector.Explain(detector.UnexpectedPause)}
	if p.liveState.Print.PausedBy == access.RoleWatch {
		f.evidence = "the watch paused it for a STOP that is no longer on record"
	}
	timeout := p.getIdleTimeout()
	isDeadlineNear := timeout > 0 && p.Print.PausedAt.Add(timeout).Sub(now) <= urgentIdleThreshold
	// The idle timeout could expire in unstaffed hours and abort the print.
	if isDeadlineNear && !p.liveState.PausedInWarmUp {
		f.level = detector.Stop
	}
	return f
}

// getIdleTimeout returns how long a pause may last before the printer aborts the print; 0 means no limit.
func (p *watchedPrinter) getIdleTimeout() time.Duration {
	seconds := min(p.liveState.PauseTimeoutS, maxIdleTimeout.Seconds())
	return time.Duration(seconds * float64(time.Second))
}

// newFailureFinding returns a WATCH finding: the print has already failed, so it is not urgent.
func (p *watchedPrinter) newFailureFinding() finding {
	print := p.liveState.Print
	f := finding{alarmKey: alarmKeyFailure, code: codeFailure, level: detector.Watch,
		evidence:    cmp.Or(print.Message, p.liveState.Message, "the printer gave no reason"),
		Explanation: detector.Explain(detector.PrintFailed)}
	if print.Name != "" {
		f.evidence = fmt.Sprintf("%q: %s", printer.TrimAttemptMark(print.Name), f.evidence)
	}
	if print.Outcome == printer.PrintUnknown {
		f.Explanation = detector.Explanation{
			Summary:  "The print is gone, and may have failed",
			Cause:    "The printer lost its power or was restarted, and does not say how the print ended.",
			NextStep: "Look at the part, and count the good ones when you clear the plate.",
		}
	}
	return f
}
