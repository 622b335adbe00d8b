package queue

import (
	"context"
	"fmt"
	"time"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/internal/textformat"
	"github.com/printherd/printherd/services/queue/internal/plate"
)

type resolveStartInput struct {
	printer.Ref
	HasStarted bool `json:"started" doc:"Whether the print started."`
}

func (q *queue) planResolveStart(
	ctx context.Context,
	_ access.Caller,
	in resolveStartInput,
) (operation.Plan, string, error) {
	defer q.lock(ctx)()
	p, err := q.findPrinter(in.PrinterID)
	if err != nil {
		return operation.Plan{}, "", err
	}
	a, found := p.record.FindAttempt(plate.Attempt.IsUnconfirmed)
	if !found {
		return operation.Plan{}, "", errcode.Errorf(
			errcode.Conflict,
			"printer: %s has no unconfirmed start command",
			p.ID,
		)
	}
	question := "Have you seen that %q never began on %s? Its copy is then queued again."
	if in.HasStarted {
		question = "Have you seen that %q did print on %s?"
	}
	plan := operation.Plan{Question: fmt.Sprintf(question, a.Name, p.ID), PrinterIDs: []string{p.ID}, FileID: a.FileID}
	if !in.HasStarted && a.State == queueapi.AttemptStarting {
		plan.Details = []string{
			fmt.Sprintf(
				"It was sent only %s ago, and a printer can take four minutes to begin.",
				textformat.FormatDuration(time.Since(a.SentAt).Seconds()),
			),
		}
	}
	return plan, a.ID, nil
}

func (q *queue) runResolveStart(
	ctx context.Context,
	grant operation.Grant,
	in resolveStartInput,
	attemptID string,
) (queueapi.PrinterQueueStatus, error) {
	if !in.HasStarted {
		if err := q.abortStart(ctx, in.PrinterID, attemptID); err != nil {
			return queueapi.PrinterQueueStatus{}, err
		}
	}
	return q.updateRecord(ctx, in.PrinterID, func(p *printerState) (plate.Record, error) {
		return p.record.ResolveStart(attemptID, in.HasStarted, grant.DecidedBy, time.Now().UTC())
	})
}

// abortStart guarantees that attemptID cannot start later on printerID, before its copy is queued again. An operator's
// inspection of the printer cannot detect a start command that is still in flight.
func (q *queue) abortStart(ctx context.Context, printerID, attemptID string) error {
	unlock, isInFlight := q.lock(ctx), false
	if p := q.printersByKey[printerID]; p != nil {
		a, found := p.record.FindAttemptByID(attemptID)
		isInFlight = found && a.IsUnconfirmed() && time.Since(a.SentAt) < maxStartDuration
		if isInFlight {
			p.abortedAttemptID = attemptID
		}
	}
	unlock()
	if !isInFlight {
		return nil
	}
	switch _, _, err := q.executeCommand(ctx, buildDiscardRequest(printerID, attemptID), commandTimeout); {
	case err == nil:
		return nil
	case errcode.CodeOf(err) == errcode.Conflict:
		return errcode.Errorf(
			errcode.Conflict,
			"started: %s has already started the print of attempt %s",
			printerID,
			attemptID,
		)
	default:
		return errcode.Errorf(
			errcode.Unavailable,
			"the start command of attempt %s may still be in flight to %s, whose connector failed to abort the "+
				"attempt (%v); retry in a few minutes",
			attemptID,
			printerID,
			err,
		)
	}
}
