package supervisor

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/store"
)

// checkStartPreconditions validates the start command against the printer's reported status and its saved record,
// immediately before the command is sent. Any error except errcode.OutcomeUnknown guarantees that no start command of
// this attempt has been sent.
func checkStartPreconditions(status *printer.Status, saved record, command printer.Command) error {
	file, hasFile := saved.findFile(command.AttemptID)
	switch {
	case saved.Start.AttemptID == command.AttemptID && saved.Start.Refusal != "":
		return newRefusedError("%s", saved.Start.Refusal)
	case saved.Start.AttemptID == command.AttemptID:
		return errcode.Errorf(
			errcode.OutcomeUnknown,
			"the start command of attempt %.64q was already sent to %s, and is never resent; check the printer's state",
			command.AttemptID,
			status.ID,
		)
	case saved.isAttemptAborted(command.AttemptID):
		return newRefusedError("attempt %.64q was aborted", command.AttemptID)
	case !hasFile:
		return errcode.Errorf(
			errcode.OutcomeUnknown,
			"the connector of %s has no record of attempt %.64q, so it cannot determine whether the attempt was "+
				"already started",
			status.ID,
			command.AttemptID,
		)
	}
	if err := cmp.Or(checkCurrentPrint(status, command), checkReachable(status)); err != nil {
		return err
	}
	hazard, hasHazard := status.FindHazardFault()
	switch {
	case hasHazard:
		return newRefusedError("%s reports a hazard: %s", status.ID, hazard.Message)
	case status.State != printer.StateIdle || status.Print.IsRunning():
		return newRefusedError(
			"%s is not idle (state %s, print running: %t)",
			status.ID,
			status.State,
			status.Print.IsRunning(),
		)
	case saved.hasUnresolvedStart():
		return newRefusedError(
			"an earlier start command on %s is unresolved (attempt %s)",
			status.ID,
			saved.Start.AttemptID,
		)
	case !file.IsComplete || file.IsDeletionDue || file.FileID != command.FileID:
		return newRefusedError(
			"file %.64q is not on %s; the file must be uploaded before the start command",
			command.FileID,
			status.ID,
		)
	}
	for _, assignment := range command.Slots {
		if !slices.ContainsFunc(status.Filaments, assignment.MatchesFilament) {
			return newRefusedError(
				"slot %s of %s does not contain the expected %s %s",
				assignment.Slot,
				status.ID,
				assignment.Material,
				assignment.Color,
			)
		}
	}
	return nil
}

func (p *managedPrinter) handleStart(ctx context.Context, command printer.Command) error {
	ctx, release, err := p.acquireTransferLock(ctx, command.Kind, command.AttemptID)
	if err != nil {
		return err
	}
	defer release()
	startErr := p.recordAndSendStart(ctx, command)
	if startErr == nil || errcode.CodeOf(startErr) == errcode.OutcomeUnknown {
		return startErr
	}
	// On errcode.NotStarted the queue reassigns the copy to another printer, so a late duplicate command must not start
	// the copy on this printer, even after a restart.
	if err := p.updateRecord(ctx, func(r record) record {
		if r.Start.AttemptID == command.AttemptID {
			r.Start.Refusal = startErr.Error()
		}
		return r.withAbortedAttempt(command.AttemptID, time.Now().UTC())
	}); err != nil {
		return errcode.Errorf(
			errcode.Unavailable,
			"%v; saving the record of %s also failed: %v",
			startErr,
			p.config.ID,
			err,
		)
	}
	return errcode.Errorf(errcode.NotStarted, "%v", startErr)
}

// recordAndSendStart records the start command and sends it. Its errors have the same meaning as those of
// checkStartPreconditions.
func (p *managedPrinter) recordAndSendStart(ctx context.Context, command printer.Command) (err error) {
	var file remoteFile
	p.updateAndPublish(func() {
		err = checkStartPreconditions(p.status, p.record, command)
		if err == nil {
			file, _ = p.record.findFile(command.AttemptID)
			p.record.Start = startRecord{
				AttemptID:   command.AttemptID,
				FileID:      command.FileID,
				PlateNumber: command.PlateNumber,
			}
		}
	})
	if err != nil {
		return err
	}
	if err := p.saveRecord(ctx); errors.Is(err, store.ErrStale) {
		return errcode.Errorf(
			errcode.OutcomeUnknown,
			"the start command may already have been sent to %s: %v; check the printer's state",
			p.config.ID,
			err,
		)
	} else if err != nil {
		return newRefusedError("the start command was not sent to %s: %v", p.config.ID, err)
	}
	return p.sendStart(ctx, file.Name, command)
}

// sendStart sends the start command for the file called name, and stops waiting for the response once the printer
// reports the print. A lost response would otherwise block the next upload until the command's deadline.
func (p *managedPrinter) sendStart(ctx context.Context, name string, command printer.Command) error {
	ctx, cancel := context.WithCancel(ctx)
	var watchTask sync.WaitGroup
	hasBegun := false
	watchTask.Go(func() {
		hasBegun = p.waitUntil(ctx, func() bool { return p.record.Start.HasBegun })
		if hasBegun {
			// The response usually follows shortly, so wait up to confirmationTimeout for the connector to return.
			select {
			case <-ctx.Done():
			case <-time.After(confirmationTimeout):
				cancel()
			}
		}
	})
	err := p.printer.Start(ctx, name, command)
	cancel()
	watchTask.Wait()
	if hasBegun {
		return nil
	}
	return markOutcomeUnknown(err)
}
