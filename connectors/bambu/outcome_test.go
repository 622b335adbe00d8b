package bambu

import (
	"strings"
	"testing"
	"time"

	"github.com/printherd/printherd/bus/printer"
)

const failedMember = `"gcode_state":"FAILED"`

// advanceClock advances the clock by duration without a new report, and returns r.
func (r *replayer) advanceClock(duration time.Duration) *replayer {
	r.now = r.now.Add(duration)
	return r.feedMessage("")
}

func (r *replayer) requireOutcome(t *testing.T, outcome printer.PrintOutcome, substring string) {
	t.Helper()
	if r.Job.Outcome != outcome || !strings.Contains(r.Job.Message, substring) ||
		(substring == "") != (r.Job.Message == "") {
		t.Errorf("job is %+v, expected outcome %q with %q", r.Job, outcome, substring)
	}
}

func TestFailedPrintIncludesReason(t *testing.T) {
	const outcomeDelay = 10 * time.Second
	clogMember := formatCodeMember("0300_801E")
	motorFaultMember := formatCodeMember("0300_0600_0001_0001")
	t.Run("fail_reason", func(t *testing.T) {
		newPrintingReplayer().feedDelta(failedMember+`,"fail_reason":"50348038"`).
			advanceClock(outcomeDelay).
			requireOutcome(t, printer.PrintFailed, "0300_4006")
	})
	t.Run("HMS entry", func(t *testing.T) {
		newPrintingReplayer().feedDelta(failedMember+","+motorFaultMember).
			advanceClock(outcomeDelay).
			requireOutcome(t, printer.PrintFailed, "0300_0600_0001_0001")
	})
	t.Run("code that has cleared", func(t *testing.T) {
		r := newPrintingReplayer().feedDelta(`"gcode_state":"PAUSE",` + clogMember).advanceClock(time.Hour)
		r.feedDelta(failedMember+`,"print_error":0`).
			advanceClock(outcomeDelay).
			requireOutcome(t, printer.PrintFailed, "0300_801E")
	})
	t.Run("code that clears before the outcome", func(t *testing.T) {
		r := newPrintingReplayer().feedDelta(failedMember + "," + clogMember).feedDelta(`"print_error":0`)
		r.advanceClock(outcomeDelay).requireOutcome(t, printer.PrintFailed, "0300_801E")
	})
	t.Run("late code", func(t *testing.T) {
		r := newPrintingReplayer().feedDelta(failedMember).advanceClock(outcomeDelay)
		r.feedDelta(clogMember).feedDelta(`"print_error":0`).requireOutcome(t, printer.PrintFailed, "0300_801E")
	})
	t.Run("no code of an earlier print or a fixed fault", func(t *testing.T) {
		r := newFinishedReplayer().feedDelta(motorFaultMember + `,"fail_reason":"50348044"`).
			feedDelta(`"gcode_state":"RUNNING"`)
		r.feedDelta(clogMember).feedDelta(`"print_error":0`).advanceClock(time.Hour)
		r.feedDelta(failedMember).advanceClock(outcomeDelay).requireOutcome(t, printer.PrintFailed, "")
	})
	t.Run("cancel after a pause", func(t *testing.T) {
		r := newPrintingReplayer().feedDelta(`"gcode_state":"PAUSE",` + clogMember).feedDelta(failedMember)
		r.feedDelta(formatCodeMember("0300_400C")).requireOutcome(t, printer.PrintCancelled, "")
	})
}

func TestIdleAfterOutageFailsOnlyWithEvidence(t *testing.T) {
	reconnectAfter := func(outage time.Duration) *replayer {
		previousReplayer := newPrintingReplayer().feedDelta(`"mc_remaining_time":120`)
		r := newReplayer("01P")
		r.checkpoint, r.now = previousReplayer.checkpoint, previousReplayer.now.Add(outage)
		return r.feedMessage(`{"print":{"command":"push_status","gcode_state":"IDLE","subtask_name":""}}`)
	}
	reconnectAfter(time.Hour).advanceClock(5*time.Second).requireOutcome(t, printer.PrintFailed, "lost power")
	reconnectAfter(90*time.Minute).advanceClock(time.Minute).requireOutcome(t, "", "")
	r := reconnectAfter(5 * time.Hour).feedDelta(formatCodeMember("0300_8007"))
	r.requireOutcome(t, printer.PrintFailed, "0300_8007")
	if r.Job.Name != "new" || r.checkpoint.exists() {
		t.Errorf("job %+v, checkpoint %+v", r.Job, r.checkpoint)
	}
}

func TestRejectedStartFailsImmediately(t *testing.T) {
	const ownJobMember = `"subtask_name":"ours",`
	incompleteFileMember := formatCodeMember("0502_4014")
	recordStart := func(r *replayer) *replayer {
		r.lastStart = startRecord{
			Name:         "ours",
			ID:           "42",
			SentAt:       r.now,
			NameAtStart:  r.subtaskName,
			StateAtStart: r.gcodeState,
			ErrorAtStart: r.printError,
		}
		r.resetFailureContext()
		return r
	}
	for _, members := range []string{
		ownJobMember + failedMember + "," + incompleteFileMember,
		ownJobMember + `"gcode_state":"IDLE",` + incompleteFileMember,
		incompleteFileMember,
	} {
		r := recordStart(newFinishedReplayer()).feedDelta(members)
		r.requireOutcome(t, printer.PrintFailed, "0502_4014")
		if r.Job.Name != "ours" {
			t.Errorf("after %s: job %+v", members, r.Job)
		}
	}
	recordStart(
		newFinishedReplayer(),
	).feedDelta(ownJobMember+failedMember+`,"fail_reason":"84033556"`).
		advanceClock(time.Minute).
		requireOutcome(t, printer.PrintFailed, "0502_4014")
	r := recordStart(
		newPrintingReplayer().feedDelta(failedMember + "," + incompleteFileMember),
	).feedDelta(ownJobMember + failedMember).
		advanceClock(time.Minute)
	if r.Job.Name == "ours" {
		t.Fatalf("a slow start failed with the last print's code: %+v", r.Job)
	}
	if r.feedDelta(`"print_error":0`).feedDelta(incompleteFileMember).Job.Name != "ours" {
		t.Fatalf("the code's recurrence did not fail the start: %+v", r.Job)
	}
}

func TestProgressIsZeroDuringWarmUp(t *testing.T) {
	const heating = `"gcode_state":"RUNNING","layer_num":0,"mc_percent":85,"bed_target_temper":60,`
	for _, members := range []string{`"stg_cur":2`, `"stg_cur":0`, `"stg_cur":0,"total_layer_num":0`} {
		r := newFinishedReplayer().feedDelta(heating + members)
		if r.Progress != 0 || r.State != printer.StatePreparing {
			t.Errorf("with %s: %s at %v", members, r.State, r.Progress)
		}
		r.feedDelta(`"stg_cur":0,"layer_num":1,"mc_percent":45`)
		if r.Progress != 0.45 {
			t.Errorf("with %s: progress on the first layer is %v", members, r.Progress)
		}
	}
}

func TestUnchangedReportDoesNotAllocateWhileStartIsPending(t *testing.T) {
	r := newFinishedReplayer().feedDelta(formatCodeMember("0500_C011"))
	r.lastStart = startRecord{Name: "ours", ID: "42", SentAt: r.now, StateAtStart: "FINISH"}
	if allocationCount := testing.AllocsPerRun(10, func() { r.buildReport(r.now) }); allocationCount != 0 {
		t.Fatalf("expected 0 allocations, actual %v", allocationCount)
	}
}
