package supervisor_test

import (
	"fmt"
	"io"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/token"
	"github.com/printherd/printherd/connectors/bambu"
	"github.com/printherd/printherd/connectors/moonraker"
	"github.com/printherd/printherd/connectors/simulator"
	"github.com/printherd/printherd/internal/config"
)

func TestTokenIsSingleUseAndBoundToCommand(t *testing.T) {
	runForEachFamily(t, func(t *testing.T, p *testPrinter) {
		p.BeginMidPrint(simulator.NewSampleJob("first.gcode", 50), 3)
		p.waitForState(printer.StatePrinting)
		staleCancel := p.signCommand(printer.CommandCancel, "")
		p.BeginMidPrint(simulator.NewSampleJob("second.gcode", 50), 3)
		p.waitUntil(
			"the second print",
			func(latest printer.Printer) bool { return latest.Print.Name == "second.gcode" },
		)

		pause := p.signCommand(printer.CommandPause, "")
		otherCommand := pause
		otherFile := p.signCommand(printer.CommandUpload, "a1")
		withoutToken := pause
		otherCommand.Command.Kind = printer.CommandCancel
		otherFile.Command.FileID = "another"
		withoutToken.Token = ""
		otherPrinter := pause.Command
		otherPrinter.PrinterID = "another"
		for _, signed := range []token.SignedCommand{
			withoutToken, otherCommand, otherFile, staleCancel,
			mustGet(token.Sign(p.farm.signingKey, otherPrinter, access.RoleOperator, time.Now())),
			mustGet(token.Sign(p.farm.signingKey, pause.Command, access.RoleOperator, time.Now().Add(-token.TTL))),
		} {
			p.sendCommand(errcode.BadToken, signed)
		}
		p.sendCommand("", pause)
		p.waitForState(printer.StatePaused)
		resume := p.signCommand(printer.CommandResume, "")
		p.sendCommand("", resume)
		p.sendCommand(errcode.BadToken, pause)
		p.restartSupervisor(p.Pause)
		p.sendCommand(errcode.BadToken, resume)
		if actual := p.Commands(); !slices.Equal(actual, []string{"pause", "resume"}) {
			t.Fatal(actual)
		}
	})
}

func TestPrintRecordPersistsAcrossRestartsAndFileIsDeleted(t *testing.T) {
	runForEachFamily(t, func(t *testing.T, p *testPrinter) {
		p.startPrint("attempt1")
		if print := p.restartSupervisor(
			func() {},
		).Print; print.ID != "attempt1" || !print.IsRunning() ||
			print.FileID != p.fileID {
			t.Fatalf("mid-print: %+v", print)
		}
		if print := p.restartSupervisor(
			p.Finish,
		).Print; print.ID != "attempt1" || print.Outcome != printer.PrintFinished ||
			!print.EndedAt.IsZero() {
			t.Fatalf("after an unobserved end: %+v", print)
		}
		bustest.WaitUntil(t, "the file is deleted", func() bool { return len(p.ListFiles()) == 0 })
		if print := p.restartSupervisor(func() {}).Print; print.ID != "attempt1" || len(p.Starts()) != 1 {
			t.Fatalf("an unchanged outcome created a new print: %+v", print)
		}
	})
}

func TestStartWithLostResponseIsNotRetried(t *testing.T) {
	runForEachFamily(t, func(t *testing.T, p *testPrinter) {
		p.InjectFault(simulator.DropAfterStart)
		p.InjectFault(simulator.SlowStart)
		p.sendCommand("", p.signCommand(printer.CommandUpload, "attempt1"))
		p.sendCommand(errcode.OutcomeUnknown, p.signCommand(printer.CommandStart, "attempt1"))
		p.restartSupervisor(func() {})
		p.sendCommand(errcode.OutcomeUnknown, p.signCommand(printer.CommandStart, "attempt1"))
		p.sendCommand("", p.signCommand(printer.CommandUpload, "attempt2"))
		p.sendCommand(errcode.NotStarted, p.signCommand(printer.CommandStart, "attempt2"))
		p.ClearFault(simulator.SlowStart)
		p.waitUntil("the print", func(latest printer.Printer) bool { return latest.Print.ID == "attempt1" })
		if starts := p.Starts(); len(starts) != 1 {
			t.Fatal(starts)
		}
	})
}

func TestVeryShortPrintsAreTracked(t *testing.T) {
	runForEachFamily(t, func(t *testing.T, p *testPrinter) {
		p.SetSpeed(1e7)
		for _, attemptID := range []string{"attempt1", "attempt2", "attempt3"} {
			p.startPrint(attemptID)
			p.waitUntil(
				"the print finishes",
				func(latest printer.Printer) bool { return latest.Print.Outcome == printer.PrintFinished },
			)
		}
	})
}

func TestPowerCutFailsPrintOnlyWithEvidence(t *testing.T) {
	runForEachFamily(t, func(t *testing.T, p *testPrinter) {
		// Only the Bambu connector can infer from the elapsed time that the print cannot have finished.
		expected := printer.PrintUnknown
		if p.entry.Kind == bambu.Kind {
			expected = printer.PrintFailed
		}
		p.startPrint("attempt1")
		p.PowerCycle()
		actual := p.waitUntil(
			"an outcome",
			func(latest printer.Printer) bool { return latest.Print.Outcome != "" },
		).Print
		if actual.ID != "attempt1" || actual.Outcome != expected {
			t.Fatalf("the print is %+v, expected the outcome %s", actual, expected)
		}
	})
}

func TestPauseOfPausedPrintExtendsIdleTimeout(t *testing.T) {
	t.Parallel()
	p := newFarm(t).printers[1]
	p.startPrint("attempt1")
	p.Pause()
	before := p.waitUntil("the pause", func(latest printer.Printer) bool { return latest.State == printer.StatePaused })
	p.sendCommand("", p.signCommand(printer.CommandPause, ""))
	after := p.waitUntil(
		"a longer idle timeout",
		func(latest printer.Printer) bool { return latest.PauseTimeoutS > before.PauseTimeoutS },
	)
	if !after.Print.PauseJoined {
		t.Errorf("expected PauseJoined, actual %+v", after.Print)
	}
}

func TestPauseDuringHeatWaitIsPending(t *testing.T) {
	t.Parallel()
	p := newFarm(t).printers[1]
	p.InjectFault(simulator.HeatWait)
	p.startPrint("attempt1")
	if result := p.sendCommand(
		"",
		p.signCommand(printer.CommandPause, ""),
	); !result.IsPending ||
		p.getLatest().PendingCommand != printer.CommandPause {
		t.Fatalf("expected a pending pause, actual %+v", result)
	}
	p.ClearFault(simulator.HeatWait)
	if latest := p.waitForState(
		printer.StatePaused,
	); latest.PendingCommand != "" ||
		latest.Print.PausedBy != access.RoleOperator {
		t.Fatalf("expected a confirmed pause by the operator, actual %+v", latest.Status)
	}
}

func TestReloadKeepsUnchangedPrintersConnected(t *testing.T) {
	t.Parallel()
	f := newFarm(t)
	unchanged, changed := f.printers[0], f.printers[1]
	changed.entry.Groups = []string{"back room"}
	f.reloads <- []config.Printer{unchanged.entry, changed.entry}
	changed.waitUntil(
		"its group",
		func(latest printer.Printer) bool { return len(latest.Groups) == 1 && latest.State == printer.StateIdle },
	)
	f.reloads <- []config.Printer{unchanged.entry}
	changed.waitUntil("the printer is removed", func(latest printer.Printer) bool { return latest.ID == "" })
	if openCount, acceptedCount := unchanged.network.CountConnections(); openCount != 1 || acceptedCount != 1 {
		t.Fatal(openCount, acceptedCount)
	}
}

// newUnresponsivePrinters returns count entries for a port that accepts connections and never responds.
func newUnresponsivePrinters(t testing.TB, count int) (printers []config.Printer) {
	network := simulator.NewNetwork(simulator.New(simulator.Options{}))
	t.Cleanup(network.Close)
	port := mustGet(network.Serve(0, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }))
	for i := range count {
		entry := config.Printer{
			ID:         fmt.Sprint("dead-", i),
			Kind:       moonraker.Kind,
			Connection: &moonraker.Config{URL: fmt.Sprint("http://127.0.0.1:", port)},
		}
		if i%2 == 0 {
			entry = config.Printer{
				ID:         entry.ID,
				Kind:       bambu.Kind,
				Connection: &bambu.Config{Host: "127.0.0.1", MQTTPort: port, Serial: "01P00A000000001"},
			}
		}
		printers = append(printers, entry)
	}
	return printers
}

func TestUnresponsivePrintersDoNotAffectOthers(t *testing.T) {
	t.Parallel()
	f := newFarm(t, newUnresponsivePrinters(t, 500)...)
	for _, p := range f.printers {
		job := simulator.NewSampleJob("part.gcode", 100)
		expected := []int{0}
		for layer := 1; layer <= 100; layer++ {
			p.BeginMidPrint(job, layer)
			p.waitUntil("the layer", func(latest printer.Printer) bool { return latest.Sample.LayerNumber == layer })
			expected = append(expected, layer)
		}
		if result := p.sendCommand("", p.signCommand(printer.CommandPause, "")); result.State != printer.StatePaused {
			t.Fatalf("expected the state paused, actual %+v", result)
		}
		f.mu.Lock()
		actual := slices.Compact(slices.Clone(f.layersByPrinter[p.entry.ID]))
		f.mu.Unlock()
		if _, acceptedCount := p.network.CountConnections(); acceptedCount != 1 || !slices.Equal(actual, expected) {
			t.Fatalf("%s connected %d times, and its layers were %v", p.entry.ID, acceptedCount, actual)
		}
	}
}

// BenchmarkPause measures a signed pause from the bus to the paused state, with 0 and 500 unresponsive printers.
func BenchmarkPause(b *testing.B) {
	for _, unresponsiveCount := range []int{0, 500} {
		b.Run(fmt.Sprint(unresponsiveCount, "_dead"), func(b *testing.B) {
			f := newFarm(b, newUnresponsivePrinters(b, unresponsiveCount)...)
			for _, p := range f.printers {
				p.BeginMidPrint(simulator.NewSampleJob("part.gcode", 100), 1)
			}
			for i := 0; b.Loop(); i++ {
				p := f.printers[i%2]
				b.StopTimer()
				p.Resume()
				p.waitForState(printer.StatePrinting)
				pause := p.signCommand(printer.CommandPause, "")
				b.StartTimer()
				p.sendCommand("", pause)
				b.StopTimer()
				p.waitForState(printer.StatePaused)
				b.StartTimer()
			}
		})
	}
}
