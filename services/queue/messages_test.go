package queue

import (
	"strings"
	"testing"

	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/errcode"
)

func TestAnyColorIsSuggestedOnlyIfItUnblocksJob(t *testing.T) {
	t.Parallel()
	petgPrinter := newKlipperStatus("b")
	petgPrinter.Filaments[0].Material = "PETG"
	f := startFixture(t, Options{}, newKlipperStatus("a"), petgPrinter)
	for material, expectsSuggestion := range map[string]bool{"PLA": true, "PETG": true, "ABS": false} {
		reason := f.submitJob(queueapi.JobSubmitInput{FileID: material, Color: "red"}).WaitingReason
		if !strings.Contains(reason, "load it") || strings.Contains(reason, `"any"`) != expectsSuggestion {
			t.Errorf("%s: %s", material, reason)
		}
	}
}

func TestGoodPartsWithoutJobAreRejected(t *testing.T) {
	t.Parallel()
	f := startFixture(t, Options{}, newKlipperStatus("a"))
	f.Operator.ExpectError(
		errcode.InvalidInput,
		"plate_clear",
		queueapi.PlateClearInput{PrinterID: "a", GoodPartCount: new(1)},
	)
	if plate := f.getStatus().Printers[0].PlateState; plate != queueapi.PlateUnknown {
		t.Errorf("expected an unknown plate after the rejected clear, actual %s", plate)
	}
}
