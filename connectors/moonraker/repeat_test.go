package moonraker

import (
	"testing"

	"github.com/printherd/printherd/bus/printer"
)

func TestExecutionIsSharedOnlyUntilNextTransition(t *testing.T) {
	r := newPrintingReplayer()
	s := &session{tracker: r.stateTracker}
	pause, _ := s.acquireExecution(printer.CommandPause)
	s.tracker = r.feedMessage(formatUpdate(`"virtual_sdcard":{"file_position":160}`)).stateTracker
	if pause.transitionCount != s.copyTracker().transitionCount {
		t.Error("a repeat would run again although the state is unchanged")
	}
	s.tracker = r.feedMessage(formatUpdate(pausedObjects)).
		feedMessage(formatUpdate(`"print_stats":{"state":"printing"}`)).
		stateTracker
	if pause.transitionCount == s.copyTracker().transitionCount {
		t.Error("a pause after a resume would share the result of the pause before it")
	}
}
