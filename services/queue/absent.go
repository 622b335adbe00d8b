package queue

import (
	"context"
	"fmt"
	"time"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/services/queue/internal/plate"
)

// findAbsentAttempt returns an attempt of the job that is on the plate of a machine that is not in the farm. It prefers
// one that has not ended, and then the lowest ID, so that the result is deterministic.
func (s *jobState) findAbsentAttempt() (result plate.Attempt, found bool) {
	for p := range s.attemptPrinters {
		if p.isPresent {
			continue
		}
		for _, a := range p.record.OnPlate {
			if a.JobID != s.ID {
				continue
			}
			isPreferred := !found || (result.HasEnded() && !a.HasEnded()) ||
				(result.HasEnded() == a.HasEnded() && a.ID < result.ID)
			if isPreferred {
				result, found = a, true
			}
		}
	}
	return result, found
}

// countAbsentPlates returns the number of the job's attempts that had not ended when their machines were removed from
// the farm.
func (s *jobState) countAbsentPlates() (count int) {
	for p := range s.attemptPrinters {
		if p.isPresent {
			continue
		}
		for _, a := range p.record.OnPlate {
			if a.JobID == s.ID && !a.HasEnded() {
				count++
			}
		}
	}
	return count
}

type attemptCloseInput struct {
	AttemptID     string `json:"attempt_id" maxlen:"64" doc:"From job_get."`
	GoodPartCount int    `json:"good_parts" min:"0" max:"10000" doc:"Good part count. The other parts are reprinted."`
}

// findClosableAttempt returns the attempt in.AttemptID and its printer, if attempt_close may close it now.
func (q *queue) findClosableAttempt(in attemptCloseInput) (*printerState, plate.Attempt, error) {
	for _, p := range q.printersByKey {
		a, found := p.record.FindAttemptByID(in.AttemptID)
		switch {
		case !found:
			continue
		case p.isPresent:
			return nil, a, errcode.Errorf(
				errcode.Conflict,
				"attempt_id: attempt %q is on printer %s, which is still in the farm; use plate_clear or start_settle",
				in.AttemptID,
				p.ID,
			)
		case in.GoodPartCount > a.PartCount:
			return nil, a, newInvalidInputError(
				"good_parts: %d exceeds the plate's part count of %d",
				in.GoodPartCount,
				a.PartCount,
			)
		case a.IsUnconfirmed() && time.Since(a.SentAt) < maxStartDuration:
			return nil, a, errcode.Errorf(
				errcode.Conflict,
				"attempt_id: the start command of attempt %q may still be in flight; retry after %s",
				in.AttemptID,
				a.SentAt.Add(maxStartDuration).Format(time.RFC3339),
			)
		}
		return p, a, nil
	}
	return nil, plate.Attempt{}, errcode.Errorf(errcode.NotFound,
		"attempt_id: no open attempt has the id %q; job_get lists a job's attempts", in.AttemptID)
}

func (q *queue) planAttemptClose(
	ctx context.Context,
	_ access.Caller,
	in attemptCloseInput,
) (operation.Plan, wire.None, error) {
	defer q.lock(ctx)()
	_, a, err := q.findClosableAttempt(in)
	if err != nil {
		return operation.Plan{}, wire.None{}, err
	}
	return operation.Plan{
		Question: fmt.Sprintf("Close the print of %q on the machine last named %s, with %d of %d parts good?",
			a.Name, a.PrinterID, in.GoodPartCount, a.PartCount),
		Details: []string{
			"That machine is not in the farm, and may still be printing. Missing parts are printed again.",
		},
		FileID: a.FileID,
	}, wire.None{}, nil
}

func (q *queue) runAttemptClose(
	ctx context.Context, grant operation.Grant, in attemptCloseInput, _ wire.None,
) (queueapi.Attempt, error) {
	defer q.lock(ctx)()
	p, a, err := q.findClosableAttempt(in)
	if err != nil {
		return queueapi.Attempt{}, err
	}
	next := p.record.CloseAbsentAttempt(a, in.GoodPartCount, grant.DecidedBy, time.Now().UTC())
	if err := q.commitRecord(ctx, p, next); err != nil {
		return queueapi.Attempt{}, err
	}
	q.advancePrinter(ctx, p)
	return next.ClosedAttempts[len(next.ClosedAttempts)-1].Attempt, nil
}
