package bambu

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/connectors/lenientjson"
)

const developerModeMessage = "Developer Mode is off, so the printer reports and takes no commands. Switch on LAN " +
	"Only mode and Developer Mode in its network settings, and enter the new access code."

// slowStartTimeout is how long the printer may report its previous state after a start. An H2D Pro has taken 210 s.
const slowStartTimeout = 5 * time.Minute

// stateTracker converts one connection's messages to the farm's printer state. It performs no I/O and reads no clock.
type stateTracker struct {
	*reportState
	model Model
	// lastStart is the connector's last start command. It identifies the job by id and provides its objects.
	lastStart startRecord
	// cancelCodeTimeout is how long the cancel code may arrive after FAILED.
	cancelCodeTimeout time.Duration

	failureContext
	checkpoint checkpoint

	derivedState
	reportedState   derivedState
	reportedFields  stableFields
	outcomeDeadline time.Time // when a print that failed without a code is reported as failed
	// the first report may combine the previous print's outcome with the name of a job that is still starting
	isOutcomeAmbiguous bool
	isStopRequested    bool // the connector requested a stop of this print
}

// derivedState is the state inferred from the sequence of reports.
type derivedState struct {
	phase             printer.State
	isWarmUpComplete  bool // set when the first layer begins
	wasCommandRefused bool // a command was refused because Developer Mode is off
	job               connectors.Job
}

// reply is the printer's response to a command from any client.
type reply struct {
	section, command, sequence string
	refusal                    string // empty if the printer accepted the command
}

// applyMessage merges message, with buffer as scratch space. It returns whether the message is a status report, and its
// reply, if any, which is valid only as long as message is.
func (t *stateTracker) applyMessage(message []byte, buffer *messageBuffer) (isStatus bool, response *reply) {
	// The merge runs outside the iteration callbacks of parseMessage. Inside them it would need over 8 KB of stack, and
	// so double the stack of each printer's goroutine.
	isStatus, isPartial, response := t.parseMessage(message, buffer)
	if isStatus {
		wasBlocked := t.areCommandsBlocked()
		t.merge(buffer.members, isPartial)
		t.wasCommandRefused = t.wasCommandRefused && (!wasBlocked || t.areCommandsBlocked())
	}
	return isStatus, response
}

// parseMessage stores the members of a status report in message in buffer, and returns any other section as response.
func (t *stateTracker) parseMessage(message []byte, buffer *messageBuffer) (isStatus, isPartial bool, response *reply) {
	buffer.members = buffer.members[:0]
	lenientjson.ForEachMember(lenientjson.Parse(message), func(name string, section gjson.Result) {
		e, members := splitSection(section, buffer.members)
		if name == "print" && e.isStatus() {
			isStatus, isPartial, buffer.members = true, isPartial || e.msg.Int() != 0, members
			return
		}
		if name == "info" {
			t.mergeVersion(section)
		}
		response = &reply{
			section:  name,
			command:  e.command.Str,
			sequence: e.sequence.String(),
			refusal:  e.formatRefusal(),
		}
	})
	return isStatus, isPartial, response
}

func (e envelope) formatRefusal() string {
	const verifyFailedCode = 84033544
	switch {
	case e.errorCode.Int() == verifyFailedCode:
		return "verify failed"
	case strings.HasPrefix(strings.ToLower(e.result.Str), "fail"), e.errorCode.Int() != 0:
		return cmp.Or(
			lenientjson.SanitizeText(e.reason.Str),
			"error "+lenientjson.SanitizeText(cmp.Or(e.errorCode.String(), "without a reason")),
		)
	}
	return ""
}

// evaluateState updates the phase and the job from the merged reports.
func (t *stateTracker) evaluateState(now time.Time) {
	previousPhase := t.phase
	hasChanged := t.haveListsChanged || t.stableFields != t.reportedFields
	t.expireStaleCodes()
	switch t.gcodeState {
	case "IDLE", "FINISH", "FAILED":
		t.phase, t.isWarmUpComplete = printer.StateIdle, false
	case "PREPARE", "SLICING":
		t.phase = printer.StatePreparing
		t.isWarmUpComplete = false
	case "RUNNING", "PAUSE":
		// The layer number changes during calibration, so only stage 0 ends the warm-up, unless the connection began
		// mid-print.
		t.isWarmUpComplete = t.isWarmUpComplete || (t.layerNumber > 0 && (t.stage == 0 || previousPhase == "")) ||
			t.isPrintingWithoutLayers()
		switch {
		case t.gcodeState == "PAUSE":
			t.phase = printer.StatePaused
		case t.isWarmUpComplete:
			t.phase = printer.StatePrinting
		default:
			t.phase = printer.StatePreparing
		}
	default:
		if !previousPhase.IsBusy() { // an unknown state does not end a print, and blocks starts
			t.phase = printer.StateError
		}
	}
	switch {
	case t.phase.IsBusy():
		t.job = connectors.Job{Name: t.resolveJobName()}
		t.outcomeDeadline = time.Time{}
		t.isOutcomeAmbiguous = false
		t.lastStart.HasBegun = t.lastStart.HasBegun || (t.lastStart.ID != "" && t.job.Name == t.lastStart.Name)
		t.isStopRequested = t.isStopRequested && previousPhase.IsBusy()
		t.updateCheckpoint(now)
		if !previousPhase.IsBusy() {
			t.resetFailureContext()
		}
	case hasChanged && t.isStartRejected(now):
		t.failStart(now)
	case (previousPhase == "" || t.isOutcomeAmbiguous) && t.isStartLoading(now):
		t.isOutcomeAmbiguous = true
	case previousPhase == "" || previousPhase.IsBusy() || t.isOutcomeAmbiguous:
		t.isOutcomeAmbiguous = false
		// In any other case, a new name with FINISH is a start that has not begun, and implies no outcome.
		t.job = connectors.Job{Name: cmp.Or(t.resolveJobName(), t.job.Name)}
		t.outcomeDeadline = now
		if previousPhase.IsBusy() {
			t.outcomeDeadline = now.Add(t.cancelCodeTimeout)
		}
		if previousPhase == "" && t.gcodeState == "IDLE" && t.checkpoint.exists() {
			t.reconcileCheckpoint(now)
		}
	}
	if !t.outcomeDeadline.IsZero() {
		t.resolveOutcome(now)
	} else if hasChanged && !t.lateReasonDeadline.IsZero() {
		t.addLateReason(now)
	}
}

// isPrintingWithoutLayers detects the end of the warm-up for G-code that reports no layers. Stage 0 and a percentage
// are insufficient: a P1 or an A1 reports both while its bed heats.
func (t *stateTracker) isPrintingWithoutLayers() bool {
	const toleranceC = 5
	return t.stage == 0 && t.layerCount == 0 && t.progressPercent > 0 &&
		t.bedC >= t.bedTargetC-toleranceC && t.nozzleC >= t.nozzleTargetC-toleranceC
}

// isStartLoading reports whether the printer has echoed lastStart, and may still be reading its file.
func (t *stateTracker) isStartLoading(now time.Time) bool {
	return !t.lastStart.HasBegun && now.Sub(t.lastStart.SentAt) < slowStartTimeout &&
		t.resolveJobName() == t.lastStart.Name &&
		(t.gcodeState == t.lastStart.StateAtStart || t.gcodeState == "IDLE")
}

// resolveJobName returns lastStart.Name if the printer echoes that name or lastStart.ID, and otherwise the reported
// name.
func (t *stateTracker) resolveJobName() string {
	name := t.subtaskName
	if name == "" && !strings.HasPrefix(t.gcodeFile, "/data/") { // that path is the same for every job
		name = t.gcodeFile
	}
	matchesID := t.subtaskID == t.lastStart.ID || t.taskID == t.lastStart.ID
	if t.lastStart.ID != "" &&
		(strings.Contains(name, t.lastStart.Name) || (matchesID && (name == "" || name == t.lastStart.NameAtStart))) {
		return t.lastStart.Name
	}
	return name
}

// buildReport evaluates the state at now, and returns a report and a telemetry sample. The report is nil unless a list,
// stableFields or derivedState has changed since the previous report.
func (t *stateTracker) buildReport(now time.Time) (*connectors.Report, printer.TelemetrySample) {
	t.evaluateState(now)
	if !t.haveListsChanged && t.stableFields == t.reportedFields && t.derivedState == t.reportedState {
		return nil, t.buildTelemetrySample()
	}
	t.haveListsChanged = false
	t.reportedFields = t.stableFields
	t.reportedState = t.derivedState
	report := &connectors.Report{DeviceState: t.buildDeviceState(), Job: t.job}
	if t.phase.IsBusy() || !t.outcomeDeadline.IsZero() {
		t.recordFault(report.Faults, now)
	}
	return report, t.buildTelemetrySample()
}

func newBaseDeviceState(m Model) printer.DeviceState {
	return printer.DeviceState{
		// no file is sliced for the model "unknown", so no job starts until the model is configured
		Model:        cmp.Or(m.Name, "unknown"),
		Limits:       printer.Limits{NozzleMaxC: m.MaxNozzleC, BedMaxC: m.MaxBedC},
		SpeedSteps:   listSpeedSteps(),
		Capabilities: newBaseCapabilities(),
	}
}

func listSpeedSteps() []int { return []int{50, 100, 124, 166} }

// resolveModel prefers the model that the printer reports to the model derived from its serial.
func (t *stateTracker) resolveModel() Model {
	if t.productName == "" {
		return t.model
	}
	if reportedModel, ok := FindModel(t.productName); ok {
		return reportedModel
	}
	m := t.model
	m.Name = strings.TrimPrefix(t.productName, "Bambu Lab ")
	return m
}

func (t *stateTracker) buildDeviceState() printer.DeviceState {
	model := t.resolveModel()
	state := newBaseDeviceState(model)
	state.State = t.phase
	state.ConnectionState = printer.ConnectionOK
	state.Firmware = t.firmwareVersion
	state.SpeedPercent = t.speedPercent
	state.NozzleMM = cmp.Or(t.nozzleDiameters[t.getActiveExtruder()], t.nozzleMM)
	for _, s := range t.listSpools(t.countNozzles(model)) {
		state.Filaments = append(state.Filaments, s.Filament)
	}
	if len(t.units) > 0 {
		state.Commands = append(state.Commands, printer.CommandLoadFilament, printer.CommandUnloadFilament)
		state.DetectableFaults = append(state.DetectableFaults, printer.FaultJam)
	}
	if t.hasSpaghettiDetector && !model.HasSmallController {
		state.DetectableFaults = append(state.DetectableFaults, printer.FaultSpaghetti)
	}
	if t.hasFirstLayerInspector && !model.HasSmallController {
		state.DetectableFaults = append(state.DetectableFaults, printer.FaultFirstLayer)
	}
	state.Faults = t.listFaults()
	if t.phase.IsBusy() {
		state.Stage, _ = describeStage(t.stage)
		for _, o := range t.listRemainingObjects() {
			state.Objects = append(state.Objects, o.formatLabel())
		}
	}
	switch {
	case t.wasCommandRefused || t.areCommandsBlocked():
		state.ConnectionState = printer.ConnectionReadOnly
		state.Message = developerModeMessage
	case t.phase == printer.StateError:
		state.Message = fmt.Sprintf(
			"The printer reports the state %q, in which nothing can start. Look at its screen.",
			t.gcodeState,
		)
	case t.phase == printer.StatePaused && len(state.Faults) > 0 && state.Faults[0].Kind != printer.FaultAdvisory:
		state.Message = state.Faults[0].Message
	}
	return state
}

// listRemainingObjects returns the unskipped objects of the running print, if the connector started it.
func (t *stateTracker) listRemainingObjects() []plateObject {
	if t.job.Name != t.lastStart.Name {
		return nil
	}
	return slices.DeleteFunc(
		slices.Clone(t.lastStart.Objects),
		func(o plateObject) bool { return slices.Contains(t.skippedObjectIDs, o.ID) },
	)
}

func (t *stateTracker) buildTelemetrySample() printer.TelemetrySample {
	sample := printer.TelemetrySample{
		NozzleC:         t.nozzleC,
		NozzleTargetC:   t.nozzleTargetC,
		BedC:            t.bedC,
		BedTargetC:      t.bedTargetC,
		FanSpeed:        min(max(t.fanSpeed/15, 0), 1),
		LayerNumber:     max(t.layerNumber, 0),
		TotalLayerCount: max(t.layerCount, 0),
		Progress:        min(max(float64(t.progressPercent)/100, 0), 1),
		OtherHeatersOn:  t.areOtherHeatersOn(),
	}
	// With two nozzles, the unpacked fields may belong to the inactive nozzle.
	if packed := t.packed.nozzles[t.getActiveExtruder()]; packed >= 0 &&
		(t.extruderState&0xF > 1 || sample.NozzleC == 0) {
		sample.ToolIndex = t.getActiveExtruder()
		sample.NozzleC = float64(packed & 0xFFFF)
		sample.NozzleTargetC = float64(packed >> 16)
	}
	if t.packed.bed >= 0 && sample.BedC == 0 {
		sample.BedC = float64(t.packed.bed & 0xFFFF)
		sample.BedTargetC = float64(t.packed.bed >> 16)
	}
	if !t.model.HasSmallController { // the other models have no sensor, and report 5
		sample.ChamberC = cmp.Or(float64(t.packed.chamber&0xFFFF), t.chamberC)
	}
	if t.phase.IsBusy() {
		sample.RemainingS = float64(max(t.remainingMinutes, 0)) * 60
	}
	if t.phase.IsBusy() && !t.isWarmUpComplete {
		// the reported values belong to the previous print or to a calibration
		sample.LayerNumber, sample.Progress = 0, 0
	}
	if t.gcodeState == "PREPARE" || t.gcodeState == "SLICING" {
		sample.RemainingS = 0
	}
	return sample
}
