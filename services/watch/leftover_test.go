package watch

import (
	"testing"
	"time"

	"github.com/printherd/printherd/bus/printer"
)

func TestSelfStartedLeftoverFileIsPaused(t *testing.T) {
	runWithFixture(t, mayPausePolicy, 4, func(f *fixture) {
		const markedFileName = "bracket-ph0abcdefgh2345.gcode"
		for id, print := range map[string]printer.Print{
			"p0": {ID: "ghost", Name: markedFileName},
			"p1": {ID: "abcdefgh2345", Name: markedFileName, FileID: "file", PlateNumber: 1},
			"p2": {ID: "by-hand", Name: "desk-phone-stand.gcode"},
			"p3": {ID: "by-hand-too", Name: "wall-photographframes.gcode"},
		} {
			f.updatePrinter(id, func(m *fakePrinter) { m.Print = print })
		}
		f.advanceClock(5 * time.Second)
		f.expectAlarms("p0 STOP leftover_file_started paused")
		f.updatePrinter("p0", resumePrint)
		f.advanceClock(time.Minute)
		f.updatePrinter("p0", endPrint(printer.PrintFinished))
		f.advanceClock(time.Minute)
		f.expectAlarms()
		f.expectTotals(1, 1)
	})
}

func TestFaultFromPreviousPrintRaisesNoAlarm(t *testing.T) {
	runWithFixture(t, mayPausePolicy, 1, func(f *fixture) {
		f.updatePrinter(
			"p0",
			func(m *fakePrinter) { m.Faults = []printer.Fault{{Code: "0C00_8042", Kind: printer.FaultSpaghetti}} },
		)
		f.advanceClock(5 * time.Second)
		f.updatePrinter("p0", endPrint(printer.PrintFinished))
		f.advanceClock(time.Minute)
		f.updatePrinter("p0", func(m *fakePrinter) {
			m.State = printer.StatePrinting
			m.Print = printer.Print{ID: "next"}
		})
		f.advanceClock(time.Minute)
		f.expectAlarms()
		f.expectTotals(1, 1)
	})
}
