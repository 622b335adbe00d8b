package supervisor_test

import (
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/connectorsapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors/simulator"
	"github.com/printherd/printherd/internal/config"
)

// The queue reassigns a copy to another printer once a start command returns errcode.NotStarted or a discard is
// confirmed. In these tests an unused token that was signed earlier arrives after that point.

func (p *testPrinter) requireNoStart() {
	p.farm.Helper()
	if starts := p.Starts(); len(starts) > 0 {
		p.farm.Fatalf("expected no start, actual %+v", starts)
	}
}

// readRecordJSON returns the printer's stored record.
func (p *testPrinter) readRecordJSON() string {
	records := mustGet(p.farm.supervisorConn.Load().JS.KeyValue(p.farm.Context(), connectorsapi.PrinterRecordsBucket))
	return string(mustGet(records.Get(p.farm.Context(), p.entry.ID)).Value())
}

// beginBlockedStart returns a printer that drops commands, with a start command that is recorded and in flight.
func beginBlockedStart(t *testing.T) (*testPrinter, <-chan error) {
	t.Parallel()
	p := newFarm(t).printers[1]
	p.sendCommand("", p.signCommand(printer.CommandUpload, "attempt1"))
	p.InjectFault(simulator.DroppedCommands)
	start := p.signCommand(printer.CommandStart, "attempt1")
	startResult := make(chan error, 1)
	go func() {
		_, err := start.Send(t.Context(), p.farm.conn)
		startResult <- err
	}()
	bustest.WaitUntil(
		t,
		"the start is recorded",
		func() bool { return strings.Contains(p.readRecordJSON(), `"start"`) },
	)
	return p, startResult
}

func TestRefusedStartStaysRefusedAfterRestart(t *testing.T) {
	runForEachFamily(t, func(t *testing.T, p *testPrinter) {
		p.sendCommand("", p.signCommand(printer.CommandUpload, "attempt1"))
		lateStart := p.signCommand(printer.CommandStart, "attempt1")
		p.InjectFault(simulator.LinkDrop)
		p.waitForState(printer.StateOffline)
		p.sendCommand(errcode.NotStarted, p.signCommand(printer.CommandStart, "attempt1"))
		p.restartSupervisor(func() { p.ClearFault(simulator.LinkDrop) })
		p.sendCommand(errcode.NotStarted, lateStart)
		p.requireNoStart()
	})
}

func TestStartAbortIsReportedOnlyAfterPersistence(t *testing.T) {
	runForEachFamily(t, func(t *testing.T, p *testPrinter) {
		p.sendCommand("", p.signCommand(printer.CommandUpload, "attempt1"))
		js := p.farm.base.Connect(bus.UserConnectors).JS
		mustGet(js.UpdateKeyValue(t.Context(), jetstream.KeyValueConfig{
			Bucket:       connectorsapi.PrinterRecordsBucket,
			MaxValueSize: 1,
		}))
		p.sendCommand(errcode.Unavailable, p.signCommand(printer.CommandStart, "attempt1"))
		mustGet(js.UpdateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: connectorsapi.PrinterRecordsBucket}))
		p.sendCommand(errcode.NotStarted, p.signCommand(printer.CommandStart, "attempt1"))
		p.restartSupervisor(func() {})
		p.sendCommand(errcode.NotStarted, p.signCommand(printer.CommandStart, "attempt1"))
		p.requireNoStart()
	})
}

func TestStartOutcomeIsUnknownAfterRecordLoss(t *testing.T) {
	runForEachFamily(t, func(t *testing.T, p *testPrinter) {
		p.startPrint("attempt1")
		p.restartSupervisor(func() {
			if err := p.farm.base.Connect(
				bus.UserConnectors,
			).JS.DeleteKeyValue(
				t.Context(),
				connectorsapi.PrinterRecordsBucket,
			); err != nil {
				t.Fatal(err)
			}
		})
		p.sendCommand(errcode.OutcomeUnknown, p.signCommand(printer.CommandStart, "attempt1"))
	})
}

func TestLateCommandsForDiscardedAttemptAreRejected(t *testing.T) {
	runForEachFamily(t, func(t *testing.T, p *testPrinter) {
		upload := p.signCommand(printer.CommandUpload, "attempt1")
		start := p.signCommand(printer.CommandStart, "attempt1")
		p.sendCommand("", p.signCommand(printer.CommandUpload, "attempt1"))
		p.sendCommand("", p.signCommand(printer.CommandDiscard, "attempt1"))
		bustest.WaitUntil(t, "the file is deleted", func() bool { return len(p.ListFiles()) == 0 })
		p.restartSupervisor(func() {})
		p.sendCommand(errcode.Refused, upload)
		p.sendCommand(errcode.NotStarted, start)
		p.requireNoStart()
	})
}

func TestDiscardCancelsInFlightStart(t *testing.T) {
	p, startResult := beginBlockedStart(t)
	p.sendCommand("", p.signCommand(printer.CommandDiscard, "attempt1"))
	if err := <-startResult; errcode.CodeOf(err) != errcode.NotStarted {
		t.Errorf("start returned %v, expected the code NotStarted", err)
	}
	p.requireNoStart()
}

func TestDiscardOfRunningPrintConflictsAndKeepsFile(t *testing.T) {
	runForEachFamily(t, func(t *testing.T, p *testPrinter) {
		p.startPrint("attempt1")
		p.sendCommand(errcode.Conflict, p.signCommand(printer.CommandDiscard, "attempt1"))
		if strings.Contains(p.readRecordJSON(), `"due"`) {
			t.Errorf("the running file is marked for deletion: %s", p.readRecordJSON())
		}
	})
}

func TestReloadPreservesResultOfInFlightStart(t *testing.T) {
	p, startResult := beginBlockedStart(t)
	changedEntry := p.entry
	changedEntry.Groups = []string{"back room"}
	p.farm.reloads <- []config.Printer{changedEntry}
	if err := <-startResult; errcode.CodeOf(err) != errcode.NotStarted {
		t.Errorf("start returned %v, expected the code NotStarted", err)
	}
	p.ClearFault(simulator.DroppedCommands)
	p.waitUntil(
		"its group",
		func(latest printer.Printer) bool { return len(latest.Groups) == 1 && latest.State == printer.StateIdle },
	)
	p.sendCommand(errcode.NotStarted, p.signCommand(printer.CommandStart, "attempt1"))
	p.requireNoStart()
}

func TestLateStoredUploadIsDeletedAfterRestart(t *testing.T) {
	runForEachFamily(t, func(t *testing.T, p *testPrinter) {
		p.sendCommand("", p.signCommand(printer.CommandUpload, "attempt0"))
		name := strings.Replace(p.ListFiles()[0], "attempt0", "attempt1", 1)
		p.InjectFault(simulator.TruncatedUpload)
		p.sendCommand(errcode.Refused, p.signCommand(printer.CommandUpload, "attempt1"))
		p.ClearFault(simulator.TruncatedUpload)
		bustest.WaitUntil(
			t,
			"it was deleted once",
			func() bool { return strings.Contains(p.readRecordJSON(), `"deletions"`) },
		)
		p.restartSupervisor(func() { p.StoreFile(name, []byte("G28\n")) })
		bustest.WaitUntil(t, "the file is deleted", func() bool { return len(p.ListFiles()) == 1 })
	})
}
