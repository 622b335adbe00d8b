package supervisor

import (
	"testing"
	"time"

	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors"
)

func applyObservations(r record, observations ...jobObservation) record {
	for _, observation := range observations {
		r = applyObservation(r, observation, time.Unix(1e9, 0), func() string { return "external" })
	}
	return r
}

func newEndObservation(name string, outcome printer.PrintOutcome, message string, isReconnect bool) jobObservation {
	return jobObservation{job: connectors.Job{Name: name, Outcome: outcome, Message: message}, isReconnect: isReconnect}
}

// newStartedRecord returns the record of a printer that reports a finished job "old", after a start of attempt1 was
// sent.
func newStartedRecord() record {
	return applyObservations(
		record{Start: startRecord{AttemptID: "attempt1"}},
		newEndObservation("old", printer.PrintFinished, "", true),
	)
}

func TestReconnectCreatesNoSpuriousPrint(t *testing.T) {
	const name = "part-attempt1"
	running := jobObservation{job: connectors.Job{Name: name}, isBusy: true}
	cancelled := newEndObservation(name, printer.PrintCancelled, "", false)
	failed := newEndObservation(name, printer.PrintFailed, "E1", false)
	for title, test := range map[string]struct {
		before     []jobObservation
		after      jobObservation
		expectedID string
	}{
		"the cancel code has cleared": {
			[]jobObservation{running, cancelled},
			newEndObservation(name, printer.PrintFailed, "", true),
			"attempt1",
		},
		"the error has cleared": {
			[]jobObservation{running, failed},
			newEndObservation(name, printer.PrintCancelled, "", true),
			"attempt1",
		},
		"the name has an extension": {
			[]jobObservation{running, failed},
			newEndObservation(name+".3mf", printer.PrintFailed, "", true),
			"attempt1",
		},
		"a rejected start": {
			[]jobObservation{failed},
			newEndObservation("old", printer.PrintFinished, "", true),
			"attempt1",
		},
		"a rerun has finished": {
			[]jobObservation{running, cancelled},
			newEndObservation(name, printer.PrintFinished, "", true),
			"external",
		},
		"the earlier job ran again": {
			[]jobObservation{running, failed},
			newEndObservation("old", printer.PrintFinished, "", true),
			"external",
		},
	} {
		before := applyObservations(newStartedRecord(), test.before...)
		actual := applyObservations(before, test.after).Print
		if actual.ID != test.expectedID || (actual.ID == "attempt1" && actual != before.Print) {
			t.Errorf("%s: print %+v became %+v", title, before.Print, actual)
		}
	}
}

func TestLateReasonCompletesFailedPrint(t *testing.T) {
	const name = "part-attempt1"
	r := applyObservations(
		newStartedRecord(),
		jobObservation{job: connectors.Job{Name: name}, isBusy: true},
		newEndObservation(name, printer.PrintFailed, "", false),
	)
	if r.Print.Message != noReasonMessage {
		t.Fatalf("without a reason: %+v", r.Print)
	}
	r = applyObservations(
		r,
		newEndObservation(name, printer.PrintFailed, "E1", false),
		newEndObservation(name, printer.PrintFailed, "E2", true),
	)
	if r.Print.ID != "attempt1" || r.Print.Message != "E1" {
		t.Fatalf("after the reason: %+v", r.Print)
	}
}

func TestOutcomeAfterReconnectHasNoEndTime(t *testing.T) {
	const name = "part-attempt1"
	r := applyObservations(newStartedRecord(), jobObservation{job: connectors.Job{Name: name}, isBusy: true},
		newEndObservation(name, "", "", true), newEndObservation(name, printer.PrintFailed, "power loss", false))
	if r.Print.Outcome != printer.PrintFailed || !r.Print.EndedAt.IsZero() || r.IsEndUnobserved {
		t.Fatalf("%+v", r)
	}
}
