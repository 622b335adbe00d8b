package queue

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/token"
	"github.com/printherd/printherd/internal/concurrent"
	"github.com/printherd/printherd/internal/dateparse"
	"github.com/printherd/printherd/services/queue/internal/job"
)

func (q *queue) findJob(id string) (*jobState, error) {
	if jobEntry := q.jobs[id]; jobEntry != nil {
		return jobEntry, nil
	}
	return nil, errcode.Errorf(errcode.NotFound, "job_id: no job has the id %q; job_list returns the ids", id)
}

func (q *queue) findOpenJob(id string) (*jobState, error) {
	jobEntry, err := q.findJob(id)
	if err == nil && !jobEntry.IsOpen() {
		return nil, errcode.Errorf(
			errcode.Conflict,
			"job_id: job %q is %s; expected an open job, or submit a new job",
			id,
			jobEntry.computeState(),
		)
	}
	return jobEntry, err
}

// updateJob applies edit to the open job id, saves it and returns its view. If revision is not nil, it must equal the
// job's Revision.
func (q *queue) updateJob(
	ctx context.Context,
	id string,
	revision *int,
	edit func(*job.Job) error,
) (queueapi.Job, error) {
	defer q.lock(ctx)()
	jobEntry, err := q.findOpenJob(id)
	if err != nil {
		return queueapi.Job{}, err
	}
	if revision != nil && *revision != jobEntry.Revision {
		return queueapi.Job{}, errcode.Errorf(
			errcode.Conflict,
			"job_id: job %q was edited after this call was planned (revision %d, now %d); review the job and retry",
			id,
			*revision,
			jobEntry.Revision,
		)
	}
	updatedJob := *jobEntry.Job
	if err := edit(&updatedJob); err != nil {
		return queueapi.Job{}, err
	}
	if _, err := q.saveJob(ctx, updatedJob); err != nil {
		return queueapi.Job{}, err
	}
	return q.buildJobView(jobEntry), nil
}

// editPlanState is a planned edit with its printer names and dates resolved.
type editPlanState struct {
	Revision  int     `json:"revision"`
	EditedJob job.Job `json:"edited"`
}

func (q *queue) planEdit(
	ctx context.Context,
	_ access.Caller,
	in queueapi.JobEditInput,
) (operation.Plan, editPlanState, error) {
	defer q.lock(ctx)()
	jobEntry, err := q.findOpenJob(in.JobID)
	if err != nil {
		return operation.Plan{}, editPlanState{}, err
	}
	editedJob, changes, err := q.applyEdit(*jobEntry.Job, in)
	if err != nil {
		return operation.Plan{}, editPlanState{}, err
	}
	plan := operation.Plan{
		Question:   fmt.Sprintf("Change the job %q: %s?", jobEntry.Name, strings.Join(changes, ", ")),
		PrinterIDs: editedJob.Printers,
		FileID:     jobEntry.FileID,
	}
	if in.Due != nil {
		plan.Question += q.formatOverdueWarning(&editedJob)
	}
	if jobEntry.Authorization != nil && jobEntry.IsWidenedBy(&editedJob) {
		plan.Question += editedJob.DescribePrivilegedCommands()
		plan.Details, plan.JobAuthorizations = editedJob.ListApprovalDetails(), []token.JobAuthorization{
			editedJob.BuildAuthorization(),
		}
	}
	return plan, editPlanState{jobEntry.Revision, editedJob}, nil
}

func (q *queue) applyEdit(j job.Job, in queueapi.JobEditInput) (_ job.Job, changes []string, err error) {
	if in.CopyCount != nil {
		j.CopyCount, changes = *in.CopyCount, append(
			changes,
			fmt.Sprintf("copies from %d to %d", j.CopyCount, *in.CopyCount),
		)
	}
	if in.Priority != nil {
		j.Priority, changes = *in.Priority, append(changes, fmt.Sprintf("priority %d", *in.Priority))
	}
	if in.Order != nil {
		j.Order, changes = *in.Order, append(changes, fmt.Sprintf("order %q", *in.Order))
	}
	if in.Due != nil {
		j.Due, err = parseDue(dateparse.NewReader(q.calendar.Location), *in.Due)
		if err != nil {
			return j, nil, err
		}
		changes = append(changes, fmt.Sprintf("due %q", *in.Due))
	}
	if in.Color != nil {
		j.Color, err = parseColor(*in.Color)
		if err != nil {
			return j, nil, err
		}
		if j.Color == "" && j.Model != nil {
			j.Color = job.AnyColor
		}
		changes = append(changes, "filament "+j.DescribeFilaments())
	}
	if in.AllowUnstaffedPauses != nil {
		j.AllowUnstaffedPauses = *in.AllowUnstaffedPauses
		changes = append(changes, fmt.Sprintf("allow_unstaffed_pauses %t", j.AllowUnstaffedPauses))
	}
	if in.Printers != nil {
		j.Printers, err = q.resolvePrinters(*in.Printers)
		if err != nil {
			return j, nil, err
		}
		if err := q.checkJobRunnable(&j); err != nil {
			return j, nil, err
		}
		changes = append(changes, "print on "+j.DescribePrinters())
	}
	if len(changes) == 0 {
		return j, nil, newInvalidInputError(
			"specify at least one of copies, printers, priority, due, color, order and allow_unstaffed_pauses",
		)
	}
	return j, changes, j.CheckFilament()
}

func (q *queue) runEdit(
	ctx context.Context,
	grant operation.Grant,
	in queueapi.JobEditInput,
	planState editPlanState,
) (queueapi.Job, error) {
	defer concurrent.SignalNonBlocking(q.sliceSignal)
	return q.updateJob(ctx, in.JobID, &planState.Revision, func(j *job.Job) error {
		editedJob := &planState.EditedJob
		if j.IsWidenedBy(editedJob) {
			j.Authorization = findJobAuthorization(grant, j.ID)
		}
		if j.CopyCount != editedJob.CopyCount || j.Color != editedJob.Color ||
			!slices.Equal(j.Printers, editedJob.Printers) ||
			j.AllowUnstaffedPauses != editedJob.AllowUnstaffedPauses {
			j.Revision++
		}
		j.AllowUnstaffedPauses = editedJob.AllowUnstaffedPauses
		j.CopyCount = editedJob.CopyCount
		j.Color = editedJob.Color
		j.Printers = editedJob.Printers
		if in.Priority != nil {
			j.Priority = editedJob.Priority
		}
		if in.Due != nil {
			j.Due = editedJob.Due
		}
		if in.Order != nil {
			j.Order = editedJob.Order
		}
		return nil
	})
}

// planJobOperation returns the plan that describe builds for the open job id, and the job's revision, to which the plan
// is bound.
func (q *queue) planJobOperation(
	ctx context.Context,
	id string,
	describe func(*jobState) operation.Plan,
) (operation.Plan, int, error) {
	defer q.lock(ctx)()
	jobEntry, err := q.findOpenJob(id)
	if err != nil {
		return operation.Plan{}, 0, err
	}
	plan := describe(jobEntry)
	plan.PrinterIDs, plan.FileID = jobEntry.Printers, jobEntry.FileID
	return plan, jobEntry.Revision, nil
}

func (q *queue) planHold(ctx context.Context, _ access.Caller, in queueapi.JobRef) (operation.Plan, int, error) {
	return q.planJobOperation(ctx, in.JobID, func(jobEntry *jobState) operation.Plan {
		return operation.Plan{Question: fmt.Sprintf("Hold the job %q?", jobEntry.Name)}
	})
}

func (q *queue) runHold(ctx context.Context, grant operation.Grant, in queueapi.JobRef, _ int) (queueapi.Job, error) {
	return q.updateJob(ctx, in.JobID, nil, func(j *job.Job) error {
		j.HoldReason = "held by " + grant.Caller.Name
		return nil
	})
}

func (q *queue) planRelease(ctx context.Context, _ access.Caller, in queueapi.JobRef) (operation.Plan, int, error) {
	return q.planJobOperation(ctx, in.JobID, func(jobEntry *jobState) operation.Plan {
		return operation.Plan{
			Question: fmt.Sprintf(
				"Release %s of %q on %s?%s",
				job.FormatCopies(jobEntry.CopyCount),
				jobEntry.Name,
				jobEntry.DescribePrinters(),
				jobEntry.DescribePrivilegedCommands(),
			),
			Details:             jobEntry.ListApprovalDetails(),
			JobAuthorizations:   []token.JobAuthorization{jobEntry.BuildAuthorization()},
			AlwaysNeedsApproval: true,
		}
	})
}

func (q *queue) runRelease(
	ctx context.Context,
	grant operation.Grant,
	in queueapi.JobRef,
	revision int,
) (queueapi.Job, error) {
	defer concurrent.SignalNonBlocking(q.sliceSignal)
	return q.updateJob(ctx, in.JobID, &revision, func(j *job.Job) error {
		// Failed prints that are still on their plates are counted later, and must not put the job on hold again.
		j.Authorization = findJobAuthorization(grant, j.ID)
		j.HoldReason = ""
		j.ConsecutiveFailureCount = -q.jobs[j.ID].unclearedFailureCount
		if j.Model != nil {
			j.Model = &job.Model{
				Process:     j.Model.Process,
				Overrides:   j.Model.Overrides,
				PlateNumber: j.Model.PlateNumber,
			}
		}
		return nil
	})
}

func (q *queue) planCancel(ctx context.Context, _ access.Caller, in queueapi.JobRef) (operation.Plan, int, error) {
	return q.planJobOperation(ctx, in.JobID, func(jobEntry *jobState) operation.Plan {
		return operation.Plan{
			Question: fmt.Sprintf("Cancel the copies of the job %q that have not started?", jobEntry.Name),
		}
	})
}

func (q *queue) runCancel(ctx context.Context, _ operation.Grant, in queueapi.JobRef, _ int) (queueapi.Job, error) {
	return q.updateJob(ctx, in.JobID, nil, func(j *job.Job) error {
		j.IsCancelled = true
		return nil
	})
}
