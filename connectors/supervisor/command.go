package supervisor

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/token"
	"github.com/printherd/printherd/connectors"
)

const (
	// confirmationTimeout is the maximum wait for the printer before the command is reported as pending.
	confirmationTimeout = 5 * time.Second
	// commandTimeout limits one call to the connector's Control. It exceeds any heat wait that can block a command.
	commandTimeout = 30 * time.Minute
	// pendingTimeout is the maximum time for which an accepted command is shown as pending.
	pendingTimeout = time.Minute
)

// pendingCommand is a command that was sent and that the printer's state does not confirm yet.
type pendingCommand struct {
	kind    printer.CommandKind
	actor   access.Role
	tokenID string
}

// isResolved reports whether state shows that the command is complete or no longer possible.
func (c pendingCommand) isResolved(state printer.State) bool {
	switch c.kind {
	case printer.CommandPause:
		return state == printer.StatePaused || !state.IsBusy()
	case printer.CommandResume:
		return state != printer.StatePaused
	case printer.CommandCancel, printer.CommandSafeStop, printer.CommandEmergencyStop:
		return !state.IsBusy()
	default:
		return false
	}
}

func (s *supervisor) handleCommand(
	ctx context.Context,
	signed token.SignedCommand,
) (result printer.CommandResult, err error) {
	command := signed.Command
	if _, isDuplicate := s.inFlightTokens.LoadOrStore(signed.Token, nil); !isDuplicate {
		defer s.inFlightTokens.Delete(signed.Token)
	}
	claims, err := signed.Verify(s.publicKey, time.Now())
	if err == nil && command.PrinterID != bus.LastSubjectToken(ctx) {
		err = errcode.Errorf(
			errcode.BadToken,
			"the token is for printer %.64q, expected %.64q",
			command.PrinterID,
			bus.LastSubjectToken(ctx),
		)
	}
	if err == nil {
		err = s.usedTokens.consumeToken(ctx, claims, command.Kind.Class().IsStop())
	}
	if err != nil {
		s.conn.Log.Warn("refused a command", "printer", bus.LastSubjectToken(ctx), "reason", err)
		s.commandCounter.WithLabelValues("unverified", string(errcode.CodeOf(err))).Inc()
		return result, err
	}
	defer func() {
		s.commandCounter.WithLabelValues(string(command.Kind), cmp.Or(string(errcode.CodeOf(err)), "ok")).Inc()
	}()
	p, err := s.findPrinter(command.PrinterID)
	if err != nil {
		return result, err
	}
	switch command.Kind {
	case printer.CommandUpload:
		// An unreachable store is not a printer failure, and must not be counted as one.
		err = p.handleUpload(ctx, command)
		if errcode.CodeOf(err) == errcode.Storage {
			err = errcode.Errorf(errcode.Unavailable, "%v", err)
		}
	case printer.CommandDiscard:
		err = p.handleDiscard(ctx, command.AttemptID)
	case printer.CommandStart:
		err = p.handleStart(ctx, command)
	default:
		result.IsPending, err = p.sendControl(ctx, command, claims)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	result.PrinterID = command.PrinterID
	result.State = p.status.State
	return result, err
}

func (s *supervisor) isCommandInFlight(_ context.Context, token string) (bool, error) {
	_, isInFlight := s.inFlightTokens.Load(token)
	return isInFlight, nil
}

func newRefusedError(format string, args ...any) error {
	return errcode.Errorf(errcode.Refused, format, args...)
}

// checkReachable returns an error if status is offline or unhealthy.
func checkReachable(status *printer.Status) error {
	if status.State == printer.StateOffline || status.ConnectionState != printer.ConnectionOK {
		return newRefusedError("%s cannot accept commands (%s). %s", status.ID, status.ConnectionState, status.Message)
	}
	return nil
}

// checkCurrentPrint returns an error if command was planned for an earlier print than that of status.
func checkCurrentPrint(status *printer.Status, command printer.Command) error {
	if command.PrintID != status.Print.ID {
		return errcode.Errorf(
			errcode.BadToken,
			"%s has started another print since this command was requested. Nothing was sent; check printer_status "+
				"before you retry",
			status.ID,
		)
	}
	return nil
}

// sendControl sends command for the actor in claims, and waits up to confirmationTimeout for the state to confirm it.
// It returns whether the command is still pending. The command outlives ctx, because a command that is queued in a
// printer runs even if the caller stops waiting.
func (p *managedPrinter) sendControl(
	ctx context.Context,
	command printer.Command,
	claims token.Claims,
) (isPending bool, err error) {
	ownCommand := pendingCommand{kind: command.Kind, actor: claims.Actor, tokenID: claims.ID}
	sendResult := make(chan error, 1)
	p.updateAndPublish(func() {
		err = cmp.Or(checkCurrentPrint(p.status, command), command.ValidateFor(p.status.DeviceState))
		if err != nil {
			return
		}
		switch {
		case command.Kind == printer.CommandPause && p.status.State == printer.StatePaused:
			p.joinPause(claims.Actor)
			if !p.spawnTask(func() { sendResult <- p.extendPause(command) }) {
				sendResult <- nil
			}
		case !p.spawnTask(func() { p.executeControl(command, ownCommand, sendResult) }):
			err = newRefusedError("the connector of %s is stopping", p.config.ID)
		case p.pending.kind == "" || command.Kind.Class().IsStop():
			p.isPauseAcknowledged = p.isPauseAcknowledged && p.pending.kind == printer.CommandPause
			p.pending = ownCommand
		}
	})
	if err != nil {
		return false, err
	}
	if command.Kind != printer.CommandEject {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, confirmationTimeout)
		defer cancel()
	}
	select {
	case err := <-sendResult:
		return err == nil && !p.waitUntilResolved(ctx, ownCommand), err
	case <-ctx.Done():
		return true, nil
	}
}

func (p *managedPrinter) executeControl(command printer.Command, ownCommand pendingCommand, sendResult chan<- error) {
	ctx, cancel := context.WithTimeout(p.ctx, commandTimeout)
	defer cancel()
	err := p.printer.Control(ctx, command)
	if err == nil && command.Kind == printer.CommandPause {
		p.updateAndPublish(p.acknowledgePause)
	}
	if errors.Is(err, connectors.ErrAlreadyPaused) {
		err = nil
	}
	err = markOutcomeUnknown(err)
	if err != nil {
		p.supervisor.conn.Log.Warn("a command failed", "printer", p.config.ID, "command", command.Kind, "error", err)
	}
	clearPending := func() {
		if p.pending == ownCommand {
			p.pending = pendingCommand{}
		}
	}
	isConfirmedByState := ownCommand.isResolved(printer.StateIdle)
	p.updateAndPublish(func() {
		if err != nil || !isConfirmedByState || ownCommand.isResolved(p.status.State) {
			clearPending()
		}
	})
	sendResult <- err
	pendingCtx, cancelPending := context.WithTimeout(ctx, pendingTimeout)
	defer cancelPending()
	p.waitUntilResolved(pendingCtx, ownCommand)
	p.updateAndPublish(clearPending)
}

// waitUntilResolved reports whether ownCommand stopped being pending before ctx was done.
func (p *managedPrinter) waitUntilResolved(ctx context.Context, ownCommand pendingCommand) bool {
	return p.waitUntil(ctx, func() bool { return p.pending != ownCommand })
}

// waitUntil reports whether condition became true before ctx was done. condition runs under the lock at each status
// change.
func (p *managedPrinter) waitUntil(ctx context.Context, condition func() bool) bool {
	for {
		p.mu.Lock()
		if p.statusChanged == nil {
			p.statusChanged = make(chan struct{})
		}
		isSatisfied, changed := condition(), p.statusChanged
		p.mu.Unlock()
		if isSatisfied {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

// markOutcomeUnknown converts err to errcode.OutcomeUnknown, unless its code guarantees that the command had no effect.
func markOutcomeUnknown(err error) error {
	switch errcode.CodeOf(err) {
	case "", errcode.Refused, errcode.Unsupported, errcode.InvalidInput, errcode.OutcomeUnknown:
		return err
	default:
	}
	return errcode.Errorf(
		errcode.OutcomeUnknown,
		"%v. The printer may have received the command: check its state before sending the command again",
		err,
	)
}
