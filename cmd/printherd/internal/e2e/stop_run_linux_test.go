package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/connectors/simulator"
)

// responseStep is a fault injection point between the report that raises a STOP and the printer's reply to the
// resulting command.
type responseStep int

const (
	beforeReport responseStep = iota
	duringReport
	afterAlarm
	duringCommand
	// atPrinter is the step after the printer has executed the command, and before the printer replies.
	atPrinter
	responseStepCount
)

func (s responseStep) String() string {
	return [...]string{
		"before the report",
		"during the report",
		"after the alarm",
		"during the command",
		"at the printer",
	}[s]
}

// responseKind is the farm's response to a STOP.
type responseKind string

const (
	hazardShutdown  responseKind = "hazard"
	automaticPause  responseKind = "watch_may_pause"
	approvedPause   responseKind = "approved pause"
	unapprovedPause responseKind = "unanswered request"

	// macroPause is a pause that a printer macro starts and ends.
	macroPause simulator.Fault = "macro-pause"

	pollInterval = 250 * time.Millisecond
)

// stopRun is one test run: one STOP alarm on one printer, with one injected fault.
type stopRun struct {
	farm     *stopFarm
	printer  simulatedPrinter
	isBambu  bool
	response responseKind

	fault     simulator.Fault
	faultStep responseStep
	// faultDuration is zero for a fault that never ends.
	faultDuration time.Duration
	// startDelay staggers the runs of a farm across the response steps. inFlightDelay varies when a fault is injected
	// during a call.
	startDelay, inFlightDelay time.Duration

	mu           sync.Mutex
	reachedSteps []responseStep
	// isTransientFaultActive is set while a fault with a nonzero faultDuration is active.
	isTransientFaultActive atomic.Bool
}

func newStopRun(t *testing.T, farm *stopFarm, random *rand.Rand, index int) *stopRun {
	r := &stopRun{farm: farm, isBambu: index%2 == 1}
	model := ""
	if r.isBambu {
		model = "P1S"
	}
	r.printer = startSimulator(t, formatPrinterID(index), model, 1)
	r.printer.BeginMidPrint(simulator.NewSampleJob("part.gcode", 1000), 10)
	responses := []responseKind{
		hazardShutdown,
		hazardShutdown,
		automaticPause,
		automaticPause,
		approvedPause,
		approvedPause,
		unapprovedPause,
	}
	r.response = responses[random.IntN(len(responses))]
	faults := []simulator.Fault{simulator.DroppedCommands, simulator.LostReply, simulator.LinkDrop, macroPause}
	if !r.isBambu {
		faults = append(faults, simulator.TimelapseFrame)
	}
	r.fault = faults[random.IntN(len(faults))]
	r.faultStep = responseStep(random.IntN(int(responseStepCount)))
	r.faultDuration = time.Second + time.Duration(random.Int64N(int64(3*time.Second)))
	// A printer that disconnects before it reports its hazard raises no STOP.
	isMacro := r.fault == macroPause || r.fault == simulator.TimelapseFrame
	canBePermanent := !isMacro && (r.fault != simulator.LinkDrop || r.faultStep >= afterAlarm)
	if random.IntN(8) == 0 && canBePermanent {
		r.faultDuration = 0
	}
	r.startDelay = time.Duration(random.Int64N(int64(time.Second)))
	r.inFlightDelay = time.Duration(random.Int64N(int64(10 * time.Millisecond)))
	return r
}

func (r *stopRun) String() string {
	return fmt.Sprintf("%s (%s; %s %s for %s)", r.printer.entry.ID, r.response, r.fault, r.faultStep, r.faultDuration)
}

// execute raises the STOP, approves the pause if the run's response requires it, and reports whether the final state is
// safe.
func (r *stopRun) execute(ctx context.Context) (isSafe bool) {
	var injectorGroup sync.WaitGroup
	defer injectorGroup.Wait()
	reachStepAsync := func(step responseStep) {
		injectorGroup.Go(func() {
			time.Sleep(r.inFlightDelay)
			r.reachStep(ctx, step)
		})
	}
	r.printer.OnChange(func() {
		if r.isSafe() && len(r.printer.Commands()) > 0 {
			r.reachStep(ctx, atPrinter)
		}
	})

	time.Sleep(r.startDelay)
	r.reachStep(ctx, beforeReport)
	r.raiseStop(ctx, func() { reachStepAsync(duringReport) })
	if !waitUntil(ctx, func() bool { return r.findStop().ID != "" }) {
		r.farm.t.Errorf("%s: no STOP is active", r)
		return false
	}
	r.reachStep(ctx, afterAlarm)
	isPermanentlyOffline := r.fault == simulator.LinkDrop && r.faultDuration == 0
	if r.response == approvedPause && !isPermanentlyOffline {
		waitUntil(ctx, func() bool { return r.findStop().RequestID != "" })
	}
	reachStepAsync(duringCommand)
	r.approvePendingRequest(ctx)
	injectorGroup.Wait()

	hasEnded := waitUntil(ctx, func() bool {
		r.approvePendingRequest(ctx)
		if r.isTransientFaultActive.Load() {
			return false
		}
		isSafe = r.isSafe()
		return isSafe || (r.canStayUnsafe() && r.hasReminder())
	})
	if !hasEnded {
		r.farm.t.Errorf(
			"%s: the printer is not safe; it received %q, and the alarm is %+v",
			r,
			r.printer.Commands(),
			r.findStop(),
		)
	}
	if commands := r.printer.Commands(); r.response != hazardShutdown && slices.Contains(commands, "cancel") {
		r.farm.t.Errorf("%s: a quality alarm cancelled the print: %q", r, commands)
	}
	return isSafe
}

// raiseStop causes the STOP, and calls onDecidingReport just before the report that raises it.
func (r *stopRun) raiseStop(ctx context.Context, onDecidingReport func()) {
	if r.response == hazardShutdown {
		onDecidingReport()
		r.printer.InjectFault(map[bool]simulator.Fault{
			true:  simulator.Smoke,
			false: simulator.ImpossibleReading,
		}[r.isBambu])
		return
	}
	// Simulate a gauge: report measurements until the response has the level STOP.
	const decidingLayer = 5
	for layer := 1; ctx.Err() == nil; layer++ {
		if layer == decidingLayer {
			onDecidingReport()
		}
		measurement := watchapi.Measurement{
			PrinterID:   r.printer.entry.ID,
			Signal:      "warp",
			LayerNumber: layer,
			ValueMM:     0.8,
			ToleranceMM: 0.5,
		}
		outcome, err := operation.CallByName[operation.Outcome](ctx, r.farm.operatorClient, "watch_report", measurement)
		var reportResult watchapi.ReportResult
		if err != nil || wire.Unmarshal(outcome.Result, &reportResult) != nil {
			time.Sleep(pollInterval)
		}
		if reportResult.Level == watchapi.LevelStop {
			return
		}
	}
}

// approvePendingRequest approves the alarm's open request if the run's response is approvedPause.
func (r *stopRun) approvePendingRequest(ctx context.Context) {
	requestID := r.findStop().RequestID
	if r.response == approvedPause && requestID != "" {
		// The call fails if the printer command fails or the farm is down.
		_, _ = operation.CallByName[operation.Outcome](
			ctx,
			r.farm.operatorClient,
			"approve",
			brokerapi.ApproveInput{RequestID: requestID, Approve: true},
		)
	}
}

// reachStep injects the faults that belong to step, the first time that it is reached.
func (r *stopRun) reachStep(ctx context.Context, step responseStep) {
	r.mu.Lock()
	isRepeat := slices.Contains(r.reachedSteps, step)
	r.reachedSteps = append(r.reachedSteps, step)
	r.mu.Unlock()
	if isRepeat {
		return
	}
	if step == r.faultStep {
		r.injectFault()
	}
	r.farm.reachStep(ctx, step)
}

func (r *stopRun) injectFault() {
	endFault := func() { r.printer.ClearFault(r.fault) }
	switch {
	case r.fault != macroPause:
	case r.printer.State().Phase == simulator.Printing:
		endFault = r.printer.Resume
	default:
		return // a macro runs only while a print is running
	}
	r.isTransientFaultActive.Store(r.faultDuration > 0)
	if r.fault == macroPause {
		r.printer.Pause()
	} else {
		r.printer.InjectFault(r.fault)
	}
	if r.faultDuration > 0 {
		time.AfterFunc(r.faultDuration, func() {
			endFault()
			r.isTransientFaultActive.Store(false)
		})
	}
}

func (r *stopRun) findStop() watchapi.Alarm {
	code := "deviation_trend"
	if r.response == hazardShutdown {
		code = map[bool]string{true: "smoke", false: "nozzle_sensor"}[r.isBambu]
	}
	return r.farm.findStop(r.printer.entry.ID, code)
}

// isSafe reports whether the printer is in a safe state. It reads the simulator's state, not the state that the farm
// reports.
func (r *stopRun) isSafe() bool {
	state := r.printer.State()
	if r.response == hazardShutdown {
		return !state.IsActive() && state.Nozzle.TargetC == 0 && state.Bed.TargetC == 0
	}
	return state.Phase == simulator.Paused
}

// canStayUnsafe reports whether the farm is unable or not permitted to make the printer safe.
func (r *stopRun) canStayUnsafe() bool {
	// If a macro and the farm pause at the same time, the macro's resume is indistinguishable from an operator's resume
	// at the machine.
	isResumeAmbiguous := r.fault == macroPause && r.findStop().Pause == watchapi.PauseResumed
	return r.response == unapprovedPause || r.faultDuration == 0 || isResumeAmbiguous
}

func (r *stopRun) hasReminder() bool {
	alarm := r.findStop()
	_, wasReminded := r.farm.remindedAlarmIDs.Load(alarm.ID)
	return wasReminded && alarm.AckedAt.IsZero()
}

// waitUntil polls isDone, and reports whether it returned true before ctx was done.
func waitUntil(ctx context.Context, isDone func() bool) bool {
	for !isDone() {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(pollInterval):
		}
	}
	return true
}
