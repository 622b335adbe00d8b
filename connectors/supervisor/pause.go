package supervisor

import (
	"context"
	"errors"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors"
)

// attributePause records the actor whose command paused or resumed the print. It runs for each report, before the
// report's state is published. p.mu must be held.
func (p *managedPrinter) attributePause() {
	print := &p.record.Print
	if p.report.State != printer.StatePaused {
		print.PausedBy, print.PauseJoined = "", false
		if p.pending.kind == printer.CommandResume {
			print.ResumedBy = p.pending.actor
		}
		return
	}
	print.ResumedBy = ""
	if p.pending.kind == printer.CommandPause {
		print.PausedBy = p.pending.actor
		print.PauseJoined = !p.isPauseAcknowledged
	}
}

// joinPause handles a pause command from actor for a print that is reported as paused. An agent may resume its own
// pause, but not a pause that an operator or the watch service also requested. p.mu must be held.
func (p *managedPrinter) joinPause(actor access.Role) {
	if actor == access.RoleAgent {
		return
	}
	print := &p.record.Print
	print.PauseJoined = print.PauseJoined || print.PausedBy == ""
	print.PausedBy = actor
	p.spawnTask(p.saveAndDeleteDueFiles)
}

// extendPause forwards a pause command for an already paused print to the connector, which may prepare the printer for
// a long pause.
func (p *managedPrinter) extendPause(command printer.Command) error {
	ctx, cancel := context.WithTimeout(p.ctx, commandTimeout)
	defer cancel()
	err := p.printer.Control(ctx, command)
	if errors.Is(err, connectors.ErrAlreadyPaused) {
		return nil
	}
	return markOutcomeUnknown(err)
}

// acknowledgePause handles the printer's response to a pause, which can arrive before or after the paused report.
// Without that response, the reported pause may be a macro's. p.mu must be held.
func (p *managedPrinter) acknowledgePause() {
	p.isPauseAcknowledged = true
	// The record's next write persists this change. After a crash before that write, the only effect is that the watch
	// service treats a resume as untrusted.
	p.record.Print.PauseJoined = false
}
