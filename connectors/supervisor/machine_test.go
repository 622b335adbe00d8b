package supervisor_test

import (
	"sync"
	"testing"

	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/telemetry"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/internal/config"
)

func TestDifferentIdentityAtSameAddressIsAnotherMachine(t *testing.T) {
	t.Parallel()
	for _, identities := range [][2]string{{"first", "second"}, {"first", ""}, {"", "second"}} {
		t.Run(identities[0]+"-"+identities[1], func(t *testing.T) {
			t.Parallel()
			checkMachineReplacement(t, identities[0], identities[1])
		})
	}
}

func checkMachineReplacement(t *testing.T, originalIdentity, replacementIdentity string) {
	machine := newFakeMachine(originalIdentity)
	_, printers := startFakeFarm(t, machine)
	p := printers[0]
	p.startFakePrint("attempt1")
	original := p.getLatest()

	var originalReport connectors.Report
	machine.updateAndSignal(func() {
		originalReport = machine.report
		machine.report = newFakeMachine(replacementIdentity).report
	})
	replacement := p.waitForState(printer.StateIdle)
	if replacement.MachineID == original.MachineID || !wire.IsValidName(replacement.MachineID) ||
		replacement.Print.ID != "" {
		t.Fatalf("expected a new machine without a print, actual %+v after %+v", replacement.Status, original.Status)
	}
	if actual := p.restartSupervisor(func() {}).MachineID; actual != replacement.MachineID {
		t.Fatalf("after a restart: expected machine %s, actual %s", replacement.MachineID, actual)
	}

	machine.updateAndSignal(func() { machine.report = originalReport })
	actual := p.waitForState(printer.StatePrinting)
	if actual.MachineID != original.MachineID || actual.Print != original.Print {
		t.Errorf("expected the original machine and print %+v, actual %+v", original.Status, actual.Status)
	}
}

func TestMovedMachineIsNeverPublishedWithAnotherMachineID(t *testing.T) {
	t.Parallel()
	atOldAddress := newFakeMachine("clone")
	atNewAddress := newFakeMachine("clone")
	f, printers := startFakeFarm(t, atOldAddress, atNewAddress)
	p := printers[0]
	p.startFakePrint("attempt1")
	original := p.getLatest()
	f.reloads <- []config.Printer{p.entry}
	printers[1].waitUntil("it is removed", func(latest printer.Printer) bool { return latest.ID == "" })

	var otherIDs sync.Map
	mustGet(new(telemetry.Source).WatchPrinters(t.Context(), f.conn, func(change *telemetry.Change) {
		if change.MachineID != "" && change.MachineID != original.MachineID {
			otherIDs.Store(change.MachineID, true)
		}
	}))
	atOldAddress.updateAndSignal(func() {
		atNewAddress.updateAndSignal(func() { atNewAddress.report = atOldAddress.report })
		atOldAddress.report.State = printer.StateOffline
	})
	p.waitForState(printer.StateOffline)
	moved := &testPrinter{farm: f, entry: newFakeEntry("moved", unusedFakeURL)}
	f.reloads <- []config.Printer{p.entry, moved.entry}

	actual := moved.waitForState(printer.StatePrinting)
	if actual.MachineID != original.MachineID || actual.Print != original.Print {
		t.Errorf("expected the original machine and print %+v, actual %+v", original.Status, actual.Status)
	}
	p.waitUntil("the stale entry has no machine", func(latest printer.Printer) bool { return latest.MachineID == "" })
	for id := range otherIDs.Range {
		t.Errorf("the provisional machine id %s was published", id)
	}
}
