package moonraker

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/connectors/lenientjson"
)

// maxPauseFlagLag is the maximum time for which the job state and the pause flag differ in normal operation.
const maxPauseFlagLag = 2 * time.Second

// stateTracker converts one connection's messages to reports. It does no I/O and reads no clock.
type stateTracker struct {
	klipperState
	features features
	layout   *fileLayout // the layout of the file being printed; nil until it is loaded

	identity string

	console            console
	recentError        recentError
	review             cancelReview
	cancelRequestCount int           // the number of the farm's cancels that are in flight
	idleTargets        heaterTargets // the heater targets when the printer was last not busy
	transitionCount    int           // the number of starts, ends, pauses and resumes
	isPausedByFarm     bool
	isTimelapsePause   bool
	timelapseSince     time.Time

	derivedState
	lastReportedState  derivedState
	lastReportedFields stableFields

	flagMismatchSince    time.Time
	flagMismatchPosition int64     // the file position one second after flagMismatchSince
	endedAt              time.Time // when the last print stopped being busy
	readyAt              time.Time // when Klippy was observed to become ready
	isSubscribed         bool      // the state is from an active subscription
	isReportable         bool      // the state is complete enough to report
}

// derivedState is the state that is inferred from the sequence of updates.
type derivedState struct {
	phase printer.State
	job   connectors.Job
	stage string
	// isFileStopped indicates a paused file without the pause flag: a false pause, or M25 in the warm-up.
	isFileStopped, isPausedInWarmUp bool
	// isFalsePause indicates a file that stopped at a read error: it is reported as paused, and ignores resume and
	// cancel.
	isFalsePause bool
	// isPauseFlagStale indicates a pause flag that stays set while the print continues, and makes a pause ineffective.
	isPauseFlagStale bool
}

// features holds the Klippy configuration, which is constant until Klippy restarts.
type features struct {
	objects                                                []string // the subscribed objects
	firmwareVersion                                        string
	limits                                                 printer.Limits
	nozzleMM, minExtrudeC, configuredIdleTimeoutS          float64
	hasCancelMacro, hasLoadMacro, hasUnloadMacro           bool
	canExcludeObjects, canMapHeads, hasSpoolman, hasCamera bool
	hasCoolingPause, hasReheatingResume                    bool
}

// applyNotification processes the notification method with params, and reports whether method concerns the printer's
// state.
func (tracker *stateTracker) applyNotification(method string, params gjson.Result) bool {
	switch method {
	case "notify_status_update":
		if tracker.isSubscribed {
			tracker.merge(params.Get("0"))
		}
	case "notify_gcode_response":
		tracker.applyResponse(params.Get("0").Str)
	case "notify_klippy_shutdown":
		tracker.klippyState = "shutdown"
	case "notify_klippy_disconnected":
		tracker.klippyState = "disconnected"
		tracker.klippyMessage = ""
		tracker.isSubscribed = false
		tracker.heaters = nil // the sensor values are no longer updated, and a stale reading would appear current
	case "notify_klippy_ready":
		tracker.isSubscribed = false // any restart drops the subscription, and leaves the socket open
	default:
		return false
	}
	return true
}

// applySnapshot replaces the state with status, the snapshot of a new subscription.
func (tracker *stateTracker) applySnapshot(status gjson.Result) {
	tracker.klipperState = klipperState{
		klippyState:      "ready",
		idleTimeoutS:     tracker.features.configuredIdleTimeoutS,
		haveListsChanged: true,
	}
	tracker.merge(status)
	tracker.isSubscribed = true
	tracker.isGCodeQueueUnknown = tracker.jobState == "printing" || tracker.jobState == "paused"
	// The transition of these sensors to empty was not observed. An empty sensor counts as the cause of a pause only if
	// no other sensor of its kind detects filament, as an active tool's sensor would.
	for i, candidate := range tracker.sensors {
		tracker.sensors[i].isTriggered = candidate.isTriggered && tracker.jobState == "paused" &&
			!tracker.isInWarmUp() &&
			!slices.ContainsFunc(tracker.sensors, func(other sensor) bool {
				return other.hasFilament && other.buildFault().Kind == candidate.buildFault().Kind
			})
	}
}

// evaluateState updates derivedState. Klippy's state has precedence: after a shutdown the job state is still paused.
func (tracker *stateTracker) evaluateState(now time.Time) {
	previousPhase := tracker.phase
	tracker.expireError(now)
	tracker.evaluateTimelapse(now)
	outcome := parseOutcome(tracker.jobState)
	reason := tracker.message
	switch isRunning := tracker.jobState == "printing" || tracker.jobState == "paused"; {
	case tracker.klippyState != "ready":
		tracker.phase = printer.StateError
		if isRunning {
			outcome, reason = printer.PrintFailed, tracker.formatKlippyMessage()
		}
	case tracker.jobState == "paused" && !tracker.isTimelapsePause:
		tracker.phase = printer.StatePaused
	case isRunning && tracker.isInWarmUp() && tracker.layerNumber == 0:
		tracker.phase = printer.StatePreparing
	case isRunning:
		tracker.phase = printer.StatePrinting
	case outcome != "" || tracker.jobState == "standby":
		tracker.phase = printer.StateIdle
	case !previousPhase.IsBusy(): // an unknown state ends no print, and allows no start
		tracker.phase = printer.StateError
	}
	if previousPhase.IsBusy() != tracker.phase.IsBusy() ||
		(previousPhase == printer.StatePaused) != (tracker.phase == printer.StatePaused) {
		tracker.transitionCount++
	}
	if previousPhase == printer.StateError && tracker.phase != printer.StateError {
		tracker.readyAt = now
	}
	if previousPhase.IsBusy() && !tracker.phase.IsBusy() {
		tracker.endedAt = now
		if tracker.isFalsePause && outcome == "" {
			tracker.job.Outcome = printer.PrintFailed
			tracker.job.Message = "Klipper could not read the file."
		}
	}
	if tracker.phase.IsBusy() && !previousPhase.IsBusy() && tracker.phase != printer.StatePaused {
		for i := range tracker.sensors {
			tracker.sensors[i].isTriggered = false
		}
	}
	switch name := cmp.Or(tracker.filename, tracker.job.Name); {
	case tracker.phase.IsBusy():
		tracker.job = connectors.Job{Name: name}
	case outcome == printer.PrintCancelled:
		if tracker.job.Outcome == "" || tracker.job.Name != name {
			tracker.job = tracker.classifyCancel(name)
		}
	case outcome != "" && (tracker.job.Outcome == "" || tracker.job.Name != name || tracker.klippyState == "shutdown"):
		tracker.job = connectors.Job{Name: name, Outcome: outcome, Message: unwrapErrorMessage(reason)}
	}
	if !tracker.phase.IsBusy() {
		tracker.idleTargets = tracker.readTargets()
	}
	tracker.evaluatePauseFlag(now)
	tracker.isPausedByFarm = tracker.isPausedByFarm && tracker.phase == printer.StatePaused
	tracker.isPausedInWarmUp = tracker.phase == printer.StatePaused && tracker.isInWarmUp() && !tracker.isFalsePause
	tracker.stage = ""
	if tracker.isTimelapsePause && tracker.macros.isRendering {
		tracker.stage = renderStage
	}
}

func (tracker *stateTracker) evaluatePauseFlag(now time.Time) {
	isPaused := tracker.phase == printer.StatePaused
	if !tracker.phase.IsBusy() || isPaused == tracker.hasPauseFlag || tracker.isTimelapsePause {
		tracker.flagMismatchSince = time.Time{}
		tracker.isFileStopped = false
		tracker.isFalsePause = false
		tracker.isPauseFlagStale = false
		return
	}
	if tracker.flagMismatchSince.IsZero() {
		tracker.flagMismatchSince = now
	}
	mismatchDuration := now.Sub(tracker.flagMismatchSince)
	if mismatchDuration <= maxPauseFlagLag/2 {
		tracker.flagMismatchPosition = tracker.filePosition
	}
	if lenientjson.SetValue(&tracker.isFileStopped, isPaused && mismatchDuration > maxPauseFlagLag) {
		tracker.isFalsePause = tracker.isFileStopped && tracker.isReadError()
	}
	// A long PAUSE macro also sets the flag early, but then the file position does not change.
	tracker.isPauseFlagStale = !isPaused && tracker.filePosition != tracker.flagMismatchPosition
}

func parseOutcome(status string) printer.PrintOutcome {
	switch status {
	case "complete", "completed":
		return printer.PrintFinished
	case "cancelled":
		return printer.PrintCancelled
	case "error", "klippy_shutdown", "klippy_disconnect":
		return printer.PrintFailed
	}
	return "" // also for server_exit and interrupted: Klippy continues printing through a restart of Moonraker
}

// applyHistoryRow sets the job from row, the newest of the history, if Klipper no longer reports its outcome.
func (tracker *stateTracker) applyHistoryRow(row gjson.Result) {
	name := lenientjson.SanitizeText(row.Get("filename").Str)
	status := row.Get("status").Str
	if tracker.phase.IsBusy() || tracker.job.Outcome != "" || (tracker.job.Name != "" && tracker.job.Name != name) {
		return
	}
	tracker.job = connectors.Job{Name: name, Outcome: parseOutcome(status)}
	if tracker.job.Outcome == printer.PrintFailed {
		tracker.job.Message = "Moonraker's history says " + status + "."
	}
}

// unwrapErrorMessage returns the text of message, extracted from the JSON that Creality's fork embeds in its errors if
// there is any.
func unwrapErrorMessage(message string) string {
	if _, suffix, ok := strings.Cut(message, `{"code"`); ok {
		message = cmp.Or(lenientjson.SanitizeText(gjson.Get(`{"code"`+suffix, "msg").Str), message)
	}
	return strings.TrimSpace(message)
}

func (tracker *stateTracker) formatKlippyMessage() string {
	switch reason := unwrapErrorMessage(tracker.klippyMessage); {
	case tracker.klippyState == "disconnected":
		return "Moonraker answers, and Klipper is not running."
	case tracker.klippyState == "startup":
		return "Klipper is starting."
	case reason == "" || reason == "Printer is ready":
		return fmt.Sprintf("Klipper is in the state %q.", tracker.klippyState)
	default:
		return "Klipper has stopped: " + reason
	}
}

// buildReport evaluates the state, and returns the telemetry sample. It also returns a report if stableFields,
// derivedState or a list has changed since the last report.
func (tracker *stateTracker) buildReport(now time.Time) (*connectors.Report, printer.TelemetrySample) {
	tracker.evaluateState(now)
	if !tracker.haveListsChanged && tracker.stableFields == tracker.lastReportedFields &&
		tracker.derivedState == tracker.lastReportedState {
		return nil, tracker.buildTelemetrySample()
	}
	tracker.haveListsChanged = false
	tracker.lastReportedFields = tracker.stableFields
	tracker.lastReportedState = tracker.derivedState
	return &connectors.Report{
		DeviceState: tracker.buildDeviceState(),
		Job:         tracker.job,
		Identity:    tracker.identity,
	}, tracker.buildTelemetrySample()
}

func newBaseDeviceState() printer.DeviceState {
	return printer.DeviceState{Capabilities: newBaseCapabilities()}
}

func (tracker *stateTracker) buildDeviceState() printer.DeviceState {
	state, f := newBaseDeviceState(), tracker.features
	state.State, state.ConnectionState, state.Filaments = tracker.phase, printer.ConnectionOK, tracker.listFilaments()
	state.Firmware = f.firmwareVersion
	state.NozzleMM = f.nozzleMM
	state.Limits = f.limits
	state.PauseTimeoutS = tracker.idleTimeoutS
	state.Stage = tracker.stage
	state.PausedInWarmUp = tracker.isPausedInWarmUp
	state.HasCamera = f.hasCamera
	state.ReportsUsage = f.hasSpoolman
	state.SpeedPercent = int(math.Round(tracker.speedFactor * 100))
	if f.canExcludeObjects {
		state.Commands = append(state.Commands, printer.CommandSkipObject)
	}
	if f.hasLoadMacro {
		state.Commands = append(state.Commands, printer.CommandLoadFilament)
	}
	if f.hasUnloadMacro {
		state.Commands = append(state.Commands, printer.CommandUnloadFilament)
	}
	for _, candidate := range tracker.sensors {
		fault := candidate.buildFault()
		if candidate.isEnabled && !slices.Contains(state.DetectableFaults, fault.Kind) {
			state.DetectableFaults = append(state.DetectableFaults, fault.Kind)
		}
		// A filament changer empties sensors during a normal print, so this is a fault only during a pause.
		if candidate.isEnabled && candidate.isTriggered && tracker.phase == printer.StatePaused {
			state.Faults = append(state.Faults, fault)
		}
	}
	if tracker.phase.IsBusy() {
		state.Objects = slices.DeleteFunc(
			slices.Clone(tracker.objects),
			func(name string) bool { return slices.Contains(tracker.excludedObjects, name) },
		)
	}
	switch {
	case tracker.klippyState == "shutdown":
		state.Faults = append(state.Faults, printer.Fault{
			Code:    "klippy_shutdown",
			Kind:    printer.FaultShutdown,
			Message: tracker.formatKlippyMessage(),
		})
		state.Message = tracker.formatKlippyMessage() + " Find the cause, and then restart the firmware."
	case tracker.klippyState != "ready":
		state.Message = tracker.formatKlippyMessage()
	case tracker.phase == printer.StateError:
		state.Message = fmt.Sprintf("The printer reports the state %q, in which nothing can start.", tracker.jobState)
	case tracker.isFalsePause:
		state.Message = "The print stopped without being paused, as it does at a byte that Klipper cannot read. It " +
			"cannot be resumed from here: cancel it."
		state.Faults = append(state.Faults, printer.Fault{
			Code:    "file_stopped",
			Kind:    printer.FaultOther,
			Message: state.Message,
		})
	case len(state.Faults) > 0:
		state.Message = state.Faults[0].Message
	}
	hazard := classifyShutdown(tracker.klippyMessage)
	if hazard != "" && tracker.klippyState != "ready" {
		state.Faults = append(state.Faults, printer.Fault{
			Code:    "klippy_" + string(hazard),
			Kind:    hazard,
			Message: tracker.formatKlippyMessage(),
		})
	}
	return state
}

func (tracker *stateTracker) getActiveNozzle() heaterState {
	return tracker.findHeater(cmp.Or(tracker.activeExtruder, "extruder"))
}

func (tracker *stateTracker) buildTelemetrySample() printer.TelemetrySample {
	nozzle := tracker.getActiveNozzle()
	bed := tracker.findHeater("heater_bed")
	sample := printer.TelemetrySample{
		NozzleC:         nozzle.celsius,
		NozzleTargetC:   nozzle.targetC,
		NozzlePower:     nozzle.power,
		HasPower:        nozzle.hasPower,
		BedC:            bed.celsius,
		BedTargetC:      bed.targetC,
		BedPower:        bed.power,
		ChamberC:        tracker.chamberC,
		FanSpeed:        tracker.fanSpeed,
		LayerNumber:     max(tracker.layerNumber, 0),
		TotalLayerCount: max(tracker.layerCount, 0),
		FilePosition:    tracker.filePosition,
	}
	for i := range tracker.heaters {
		other := &tracker.heaters[i]
		sample.OtherHeatersOn = sample.OtherHeatersOn ||
			(other.targetC > 0 && other.name != nozzle.name && other.name != bed.name)
	}
	// Klipper keeps reporting the targets of heaters that a shutdown has switched off
	if tracker.klippyState != "ready" {
		sample.NozzleTargetC = 0
		sample.NozzlePower = 0
		sample.BedTargetC = 0
		sample.BedPower = 0
		sample.OtherHeatersOn = false
	}
	if number, _ := strings.CutPrefix(tracker.activeExtruder, "extruder"); number != "" {
		sample.ToolIndex, _ = strconv.Atoi(number)
	}
	if tracker.layout.matches(tracker.filename, tracker.fileSize) {
		tracker.layout.applyToSample(&sample)
	} else if tracker.fileSize > 0 {
		sample.Progress = min(max(float64(tracker.filePosition)/float64(tracker.fileSize), 0), 1)
	}
	switch {
	case tracker.jobState == "complete":
		sample.Progress, sample.RemainingS = 1, 0
	case !tracker.phase.IsBusy():
		sample.RemainingS = 0
	case sample.RemainingS == 0 && sample.Progress > 0.05:
		sample.RemainingS = math.Round(max(tracker.printSeconds, 0) * (1 - sample.Progress) / sample.Progress)
	}
	if tracker.phase == printer.StatePreparing {
		sample.LayerNumber = 0
	}
	return sample
}
