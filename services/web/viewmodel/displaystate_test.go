package viewmodel

import (
	"testing"

	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/printer"
)

func TestPrinterWithStopOrHazardNeedsAttentionAndIsNotReady(t *testing.T) {
	for name, modifyPrinter := range map[string]func(*Printer){
		"STOP alarm":   func(p *Printer) { p.Level = watchapi.LevelStop },
		"hazard fault": func(p *Printer) { p.Faults = []printer.Fault{{Kind: printer.FaultSmoke}} },
		"hazard hold": func(p *Printer) {
			p.QueueStatus.OutOfServiceReason = "Smoke."
			p.QueueStatus.HasHazard = true
		},
	} {
		p := Printer{QueueStatus: queueapi.PrinterQueueStatus{PlateState: queueapi.PlateClear}, Level: watchapi.LevelOK}
		p.State = printer.StateIdle
		p.ConnectionState = printer.ConnectionOK
		modifyPrinter(&p)
		if p.DisplayState() == Ready || !p.NeedsAttention() {
			t.Errorf("%s: display state %s, needs attention %t", name, p.DisplayState(), p.NeedsAttention())
		}
	}
}

func TestIdleReasonIsRenderedFromTypedReason(t *testing.T) {
	p := Printer{
		QueueStatus: queueapi.PrinterQueueStatus{PlateState: queueapi.PlateClear},
		QueueReason: queueapi.IdleReason{Code: queueapi.IdleNoJob},
	}
	p.State = printer.StateIdle
	p.ConnectionState = printer.ConnectionOK
	const expected = "No job is waiting for it"
	if actual := p.IdleReason(); actual != expected {
		t.Errorf("expected %q, actual %q", expected, actual)
	}
}
