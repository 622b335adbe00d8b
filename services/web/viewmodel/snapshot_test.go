package viewmodel

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/printer"
)

func TestCompareNamesUsesNaturalOrder(t *testing.T) {
	expected := []string{
		"9",
		"a",
		"bay",
		"bay-02",
		"bay-2",
		"bay-2b",
		"bay-10",
		"bay-99999999999999999999",
		"r1-12",
		"r2-3",
	}
	rapid.Check(t, func(t *rapid.T) {
		if actual := slices.SortedFunc(
			slices.Values(rapid.Permutation(expected).Draw(t, "names")),
			CompareNames,
		); !slices.Equal(
			actual,
			expected,
		) {
			t.Fatal(actual)
		}
	})
}

func TestDisplayStateAndClearability(t *testing.T) {
	for _, c := range []struct {
		state         printer.State
		plate         queueapi.PlateState
		attempt       queueapi.AttemptState
		expectedState DisplayState
		isClearable   bool
	}{
		{printer.StateIdle, queueapi.PlateClear, "", Ready, false},
		{printer.StateIdle, queueapi.PlateUnknown, "", Unchecked, true},
		{printer.StateIdle, queueapi.PlateOccupied, queueapi.AttemptFinished, Finished, true},
		{printer.StateIdle, queueapi.PlateOccupied, queueapi.AttemptFailed, Failed, true},
		{printer.StateIdle, queueapi.PlateOccupied, queueapi.AttemptUnobserved, Occupied, true},
		{printer.StateIdle, queueapi.PlateOccupied, queueapi.AttemptStarting, Starting, false},
		{printer.StateIdle, queueapi.PlateOccupied, queueapi.AttemptUnknown, Unconfirmed, false},
		{printer.StateIdle, queueapi.PlateOccupied, queueapi.AttemptPrinting, Ending, false},
		{printer.StatePaused, queueapi.PlateOccupied, queueapi.AttemptPrinting, Paused, false},
		{printer.StateOffline, queueapi.PlateOccupied, queueapi.AttemptFinished, Offline, false},
	} {
		p := Printer{QueueStatus: queueapi.PrinterQueueStatus{PlateState: c.plate}}
		p.State = c.state
		if c.attempt != "" {
			p.QueueStatus.CurrentAttempt = &queueapi.Attempt{State: c.attempt}
		}
		if p.DisplayState() != c.expectedState || p.IsClearable() != c.isClearable {
			t.Errorf("%+v: actual display state %s, clearable %t", c, p.DisplayState(), p.IsClearable())
		}
	}
}
