package supervisor_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors/simulator"
)

func countRefusedDials(p *testPrinter) int {
	return len(
		slices.DeleteFunc(p.Commands(), func(command string) bool { return command != string(simulator.FTPDown) }),
	)
}

func TestFailedDeletionDelaysAllDeletions(t *testing.T) {
	t.Parallel()
	p := newFarm(t).printers[0]
	attemptIDs := []string{"attempt1", "attempt2", "attempt3"}
	for _, attemptID := range attemptIDs {
		p.sendCommand("", p.signCommand(printer.CommandUpload, attemptID))
	}
	p.InjectFault(simulator.FTPDown)
	for _, attemptID := range attemptIDs {
		p.sendCommand("", p.signCommand(printer.CommandDiscard, attemptID))
		bustest.WaitUntil(t, "a deletion was tried", func() bool { return countRefusedDials(p) > 0 })
	}
	p.ClearFault(simulator.FTPDown)
	p.sendCommand("", p.signCommand(printer.CommandUpload, "attempt4"))
	bustest.WaitUntil(t, "the upload ended the backoff", func() bool { return len(p.ListFiles()) == 1 })
	if actual := countRefusedDials(p); actual != 1 {
		t.Fatalf("%d dials while the service was down, expected 1", actual)
	}
}

func TestUploadThatNeverConnectedNeedsNoDeletion(t *testing.T) {
	t.Parallel()
	p := newFarm(t).printers[0]
	p.InjectFault(simulator.FTPDown)
	p.sendCommand(errcode.Refused, p.signCommand(printer.CommandUpload, "attempt1"))
	if record := p.readRecordJSON(); strings.Contains(record, "attempt1") || countRefusedDials(p) != 1 {
		t.Fatalf("%d dials, record %s", countRefusedDials(p), record)
	}
}
