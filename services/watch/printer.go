package watch

import (
	"slices"
	"time"

	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/telemetry"
	"github.com/printherd/printherd/internal/detection/detector"
)

// printerRecord is the watch service's persistent state for one printer. Alarms and their detectors are stored in one
// write, so they are consistent after a crash.
type printerRecord struct {
	PrinterID string            `json:"printer_id,omitempty"`
	MachineID string            `json:"machine_id,omitempty"`
	Alarms    []*alarm          `json:"alarms"`
	Machine   detector.Machine  `json:"machine"`
	Findings  detector.Findings `json:"verdict"`
	Camera    detector.Camera   `json:"camera"`
	// PreexistingFaults lists the fault codes that the printer reported before this print.
	PreexistingFaults []string    `json:"old_faults"`
	Print             printRecord `json:"print"`
}

// printRecord is the part of a printerRecord that is reset for each print.
type printRecord struct {
	ID string `json:"id"`
	// IsActive is true from when the watch service observes the print running until it observes that the print has
	// ended.
	IsActive  bool `json:"followed"`
	HasFailed bool `json:"failed"`

	LayerNumber  int   `json:"layer"`
	LayerStartMS int64 `json:"layer_at_ms"` // zero if this layer was interrupted and cannot be timed

	PausedAt          time.Time            `json:"paused_at,omitzero"`
	PowerDetector     detector.HeaterPower `json:"power"`
	LayerTimeDetector detector.LayerTime   `json:"pace"`
	Spool             spoolEstimate        `json:"spool"`
	Series            []*series            `json:"series"`

	NozzleError track `json:"nozzle_error"`
	BedError    track `json:"bed_error"`
	Duty        track `json:"duty"`
	LayerTime   track `json:"layer_time"`
	Score       track `json:"score"`
}

// watchedPrinter is a printerRecord with its in-memory state.
type watchedPrinter struct {
	printerRecord
	storeKey  string
	liveState printer.Printer
	// removedAt is when the machine was removed from the configuration, if that happened after the service started.
	removedAt time.Time
	// idleFaults lists the fault codes that the printer reported when it was last idle.
	idleFaults []string
	wasOnline  bool // wasOnline is true if the printer was online at any time since the service started.
	file       fileMetadata
	// cameraError is the reason why the latest frame was not scored.
	cameraError string
	scoredAt    time.Time

	isDirty bool // the record changed since it was last stored
	savedAt time.Time
}

// applyTelemetryChange applies the printer's new state in change, and reports whether its findings may have changed.
// stallTimeoutS is the stall timeout before getStallTimeoutFactor is applied. It allocates only for a new status, and
// while a print's tracks grow to their limit.
func (p *watchedPrinter) applyTelemetryChange(change *telemetry.Change, stallTimeoutS float64, now time.Time) bool {
	hasNewSample := change.Sample.TimestampMS != p.liveState.Sample.TimestampMS
	hasStatusChanged := change.StatusChanged || !p.isAttached()
	p.liveState.Sample = change.Sample
	if hasStatusChanged {
		p.liveState.Status = change.Status
	}
	if p.liveState.State == printer.StateOffline {
		p.Print.LayerStartMS = 0
		return false
	}
	if hasStatusChanged {
		p.observeStatus(now)
	} else if !hasNewSample {
		return false
	}

	r := &p.liveState.Sample
	findings := p.Machine.Observe(detector.Reading{
		TimestampS:     float64(r.TimestampMS) / 1000,
		Phase:          p.getPhase(),
		Nozzle:         detector.HeaterReading{C: r.NozzleC, TargetC: r.NozzleTargetC},
		Bed:            detector.HeaterReading{C: r.BedC, TargetC: r.BedTargetC},
		ToolIndex:      r.ToolIndex,
		ChamberC:       r.ChamberC,
		HasLiveSensors: p.liveState.State != printer.StateError,
		Progress:       r.FilePosition + int64(r.LayerNumber) + int64(r.Progress*1e9),
	}, stallTimeoutS*p.getStallTimeoutFactor())
	needsEvaluation := hasStatusChanged || findings != p.Findings
	p.Findings = findings
	p.isDirty = p.isDirty || needsEvaluation || p.liveState.State.IsBusy()

	if p.getPhase() != detector.Printing {
		p.Print.LayerStartMS = 0
		return needsEvaluation
	}
	if r.LayerNumber != p.Print.LayerNumber {
		p.endLayer()
		needsEvaluation = true
	}
	if r.HasPower {
		p.Print.PowerDetector.Observe(&p.Machine.Nozzle, r.NozzlePower, r.FanSpeed)
	}
	p.Print.NozzleError.addError(r.LayerNumber, &p.Machine.Nozzle)
	p.Print.BedError.addError(r.LayerNumber, &p.Machine.Bed)
	return needsEvaluation
}

// getStallTimeoutFactor doubles the stall timeout for a printer that reports progress only in layers and integer
// percent.
func (p *watchedPrinter) getStallTimeoutFactor() float64 {
	if p.liveState.Sample.FilePosition == 0 {
		return 2
	}
	return 1
}

func (p *watchedPrinter) getPhase() detector.Phase {
	switch {
	case p.liveState.State == printer.StatePaused,
		p.liveState.State == printer.StatePrinting && p.liveState.Stage != "":
		return detector.Paused
	case p.liveState.State == printer.StatePrinting:
		return detector.Printing
	}
	return detector.Idle
}

func (p *watchedPrinter) observeStatus(now time.Time) {
	status := &p.liveState.Status
	// Healthy printers can have persistent fault codes. A fault counts only if it appears during a print, or is present
	// when a print is first observed paused.
	isFirstObservation := !p.wasOnline && status.Print.ID != p.Print.ID
	isKnownPrinter := p.wasOnline || p.Print.ID != ""
	p.wasOnline = true
	if (isFirstObservation && status.State != printer.StatePaused) || (!status.Print.IsRunning() && !p.Print.IsActive) {
		p.PreexistingFaults = p.PreexistingFaults[:0]
		for _, fault := range status.Faults {
			p.PreexistingFaults = append(p.PreexistingFaults, fault.Code)
		}
	}
	// A code that appeared during the previous print and persisted after that print ended is not a fault of the next
	// print.
	if !status.Print.IsRunning() {
		p.idleFaults = p.idleFaults[:0]
		for _, fault := range status.Faults {
			p.idleFaults = append(p.idleFaults, fault.Code)
		}
	} else if status.Print.ID != p.Print.ID {
		p.PreexistingFaults = append(p.PreexistingFaults, p.idleFaults...)
		p.idleFaults = nil
	}
	p.PreexistingFaults = slices.DeleteFunc(p.PreexistingFaults, func(code string) bool {
		return !slices.ContainsFunc(status.Faults, func(f printer.Fault) bool { return f.Code == code })
	})

	switch {
	case status.Print.ID != p.Print.ID:
		p.beginPrint(status.Print)
		// A print can fail at its start, without ever being reported as running.
		p.Print.HasFailed = isKnownPrinter && status.Print.Outcome == printer.PrintFailed
	case p.Print.IsActive && !status.Print.IsRunning():
		p.resetDetectors()
		p.file.layerSeconds = nil
		p.Print.IsActive = false
		p.Print.HasFailed = status.Print.Outcome == printer.PrintFailed || status.Print.Outcome == printer.PrintUnknown
		for _, s := range p.Print.Series {
			s.Detector = detector.Series{Tolerance: s.Detector.Tolerance}
		}
	}
	if status.State != printer.StatePaused {
		p.Print.PausedAt = time.Time{}
	} else if p.Print.PausedAt.IsZero() {
		p.Print.PausedAt = now
		if !status.StateChangedAt.IsZero() && status.StateChangedAt.Before(now) {
			p.Print.PausedAt = status.StateChangedAt
		}
	}
	p.evaluateSpools()
}

func (p *watchedPrinter) beginPrint(print printer.Print) {
	p.resetDetectors()
	p.Print = printRecord{ID: print.ID, IsActive: print.IsRunning()}
	// with a zero savedAt, this printer is stored at the next checkpoint
	p.file, p.savedAt = fileMetadata{}, time.Time{}
}

func (p *watchedPrinter) resetDetectors() {
	p.Machine.ResetForNewPrint()
	p.Camera.ResetForNewPrint()
	p.cameraError, p.scoredAt = "", time.Time{}
}

func (p *watchedPrinter) endLayer() {
	r, print := &p.liveState.Sample, &p.Print
	if duty, ok := print.PowerDetector.EndLayer(); ok {
		print.Duty.addPoint(print.LayerNumber, 100*duty)
	}
	if print.LayerStartMS != 0 && r.LayerNumber == print.LayerNumber+1 && print.LayerNumber >= 1 &&
		print.LayerNumber <= len(p.file.layerSeconds) {
		estimatedS := float64(p.file.layerSeconds[print.LayerNumber-1])
		if percent := p.liveState.SpeedPercent; percent > 0 {
			estimatedS *= 100 / float64(percent)
		}
		if ratio, ok := print.LayerTimeDetector.EndLayer(
			float64(r.TimestampMS-print.LayerStartMS)/1000,
			estimatedS,
		); ok {
			print.LayerTime.addPoint(print.LayerNumber, 100*ratio)
		}
	}
	print.LayerStartMS = 0
	if r.LayerNumber == print.LayerNumber+1 {
		print.LayerStartMS = r.TimestampMS
	}
	print.LayerNumber = r.LayerNumber
}
