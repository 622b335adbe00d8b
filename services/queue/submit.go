package queue

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/token"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/concurrent"
	"github.com/printherd/printherd/internal/dateparse"
	"github.com/printherd/printherd/internal/filament"
	"github.com/printherd/printherd/services/queue/internal/job"
	"github.com/printherd/printherd/services/queue/internal/match"
)

const maxOpenJobs = 50_000

func newInvalidInputError(format string, args ...any) error {
	return errcode.Errorf(errcode.InvalidInput, format, args...)
}

func (q *queue) planSubmit(
	ctx context.Context,
	caller access.Caller,
	in queueapi.JobSubmitInput,
) (operation.Plan, job.Job, error) {
	draft, err := q.buildDraft(ctx, caller, in, dateparse.NewReader(q.calendar.Location))
	if err != nil {
		return operation.Plan{}, job.Job{}, err
	}
	plan := operation.Plan{
		Question: fmt.Sprintf(
			"Queue and release %s of %q on %s?%s",
			job.FormatCopies(draft.CopyCount),
			draft.Name,
			draft.DescribePrinters(),
			draft.DescribePrivilegedCommands(),
		),
		Details:           draft.ListApprovalDetails(),
		PrinterIDs:        draft.Printers,
		JobAuthorizations: []token.JobAuthorization{draft.BuildAuthorization()},
		FileID:            draft.FileID,
	}
	if in.Hold {
		plan.Question = fmt.Sprintf(
			"Queue %s of %q, held until a person releases it?",
			job.FormatCopies(draft.CopyCount),
			draft.Name,
		)
		plan.Details = nil
		plan.JobAuthorizations = nil
	}
	plan.Question += q.formatOverdueWarning(&draft)
	defer q.lock(ctx)()
	plan.Question += q.formatUnschedulablePauseWarning(&draft)
	return plan, draft, nil
}

func (q *queue) runSubmit(
	ctx context.Context,
	grant operation.Grant,
	_ queueapi.JobSubmitInput,
	draft job.Job,
) (queueapi.Job, error) {
	// The file may have been deleted while the request was pending.
	for _, id := range draft.ListFileIDs() {
		if _, err := libraryapi.DescribeFile.Request(ctx, q.conn, id); err != nil {
			return queueapi.Job{}, err
		}
	}
	return q.enqueueJob(ctx, grant, draft)
}

func (q *queue) enqueueJob(ctx context.Context, grant operation.Grant, draft job.Job) (queueapi.Job, error) {
	defer q.lock(ctx)()
	if jobEntry := q.jobs[draft.ID]; jobEntry != nil {
		return q.buildJobView(jobEntry), q.checkIdempotentRetry(draft)
	}
	if len(q.openJobs) >= maxOpenJobs {
		return queueapi.Job{}, errcode.Errorf(
			errcode.TooLarge,
			"the queue has reached its limit of %d open jobs; cancel a job with job_cancel, or retry after a job "+
				"completes",
			maxOpenJobs,
		)
	}
	draft.SubmittedAt, draft.Authorization = time.Now().UTC(), findJobAuthorization(grant, draft.ID)
	jobEntry, err := q.saveJob(ctx, draft)
	if err != nil {
		return queueapi.Job{}, err
	}
	if draft.Model != nil {
		concurrent.SignalNonBlocking(q.sliceSignal)
	}
	return q.buildJobView(jobEntry), nil
}

func findJobAuthorization(grant operation.Grant, jobID string) *token.SignedJobAuthorization {
	if i := slices.IndexFunc(
		grant.JobAuthorizations,
		func(signedAuthorization token.SignedJobAuthorization) bool {
			return signedAuthorization.Authorization.JobID == jobID
		},
	); i >= 0 {
		return &grant.JobAuthorizations[i]
	}
	return nil
}

func (q *queue) checkIdempotentRetry(draft job.Job) error {
	if jobEntry := q.jobs[draft.ID]; jobEntry != nil && jobEntry.SubmissionDigest != draft.SubmissionDigest {
		return errcode.Errorf(
			errcode.Conflict,
			"idempotency_key: the key already belongs to job %s, which was submitted with different arguments; use "+
				"a new key, or job_edit",
			jobEntry.ID,
		)
	}
	return nil
}

// buildDraft returns the job that caller submits as in, or an error if no printer could ever run it. dateReader parses
// in.Due.
func (q *queue) buildDraft(
	ctx context.Context,
	caller access.Caller,
	in queueapi.JobSubmitInput,
	dateReader *dateparse.Reader,
) (j job.Job, err error) {
	j = job.Job{
		ID: wire.NewID(), Name: in.Name, Order: in.Order, Material: filament.NormalizeMaterial(in.Material),
		CopyCount: in.CopyCount, PartsPerPlate: in.PartsPerPlate, Priority: in.Priority, SubmittedBy: caller.Name,
		AllowUnstaffedPauses: in.AllowUnstaffedPauses,
	}
	if in.IdempotencyKey != "" {
		// The job ID is derived from the idempotency key, so that even two concurrent approvals create one job.
		j.ID, j.SubmissionDigest = job.ComputeDigest(in.IdempotencyKey)[:2*wire.IDLength], job.ComputeDigest(in)
	}
	if in.Hold {
		j.HoldReason = "held by " + caller.Name
	}
	j.Due, err = parseDue(dateReader, in.Due)
	if err != nil {
		return j, err
	}
	j.Color, err = parseColor(in.Color)
	if err != nil {
		return j, err
	}
	if err := q.attachFiles(ctx, &j, in); err != nil {
		return j, err
	}
	isRetry, err := q.assignPrinters(ctx, &j, in.Printers)
	if err != nil || isRetry || j.Model == nil {
		return j, err
	}
	return j, q.checkSliceable(ctx, &j)
}

// assignPrinters resolves names into j.Printers, and reports whether j is a retry of an existing job.
func (q *queue) assignPrinters(ctx context.Context, j *job.Job, names []string) (isRetry bool, err error) {
	defer q.lock(ctx)()
	j.Printers, err = q.resolvePrinters(names)
	if err != nil {
		return false, err
	}
	if q.jobs[j.ID] != nil {
		return true, q.checkIdempotentRetry(*j)
	}
	return false, q.checkJobRunnable(j)
}

func parseDue(dateReader *dateparse.Reader, text string) (time.Time, error) {
	if strings.TrimSpace(text) == "" {
		return time.Time{}, nil
	}
	parsed, err := dateReader.Read(text)
	if err != nil {
		return time.Time{}, newInvalidInputError("due: %v", err)
	}
	return parsed.End().UTC(), nil
}

// formatOverdueWarning returns a sentence to append if j.Due is in the past, or "". It is not an error, since late
// orders are queued too.
func (q *queue) formatOverdueWarning(j *job.Job) string {
	if j.Due.IsZero() || j.Due.After(time.Now()) {
		return ""
	}
	return fmt.Sprintf(
		" Its due date, %s, has passed, which makes it urgent; if that is a slip, job_edit changes it.",
		j.Due.In(q.calendar.Location).Format("2 January 2006 15:04"),
	)
}

func parseColor(text string) (string, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	if text == "" || text == job.AnyColor {
		return text, nil
	}
	color, err := filament.ParseColor(text)
	if err != nil {
		return "", newInvalidInputError("color: %v, or \"any\"", err)
	}
	return color, nil
}

func (q *queue) attachFiles(ctx context.Context, j *job.Job, in queueapi.JobSubmitInput) error {
	for i, id := range append([]string{in.FileID}, in.AlternativeFileIDs...) {
		file, err := libraryapi.DescribeFile.Request(ctx, q.conn, id)
		if err != nil {
			return err
		}
		if i == 0 {
			j.FileID, j.Name = file.ID, cmp.Or(j.Name, file.Name)
		}
		switch isModel := len(file.Plates) == 0; {
		case isModel && file.SizeMM == [3]float64{}:
			return newInvalidInputError(
				"file_id: %q cannot be printed: %s",
				file.Name,
				cmp.Or(file.UnprintableReason, "the file is empty"),
			)
		case isModel && len(in.AlternativeFileIDs) > 0:
			return newInvalidInputError(
				"alternative_file_ids: %q is a model; alternatives are for sliced files only",
				file.Name,
			)
		case isModel && j.Material == "":
			return newInvalidInputError(
				"material: %q is a model, so a material is required, such as PLA; or call slice and submit the "+
					"returned file_id",
				file.Name,
			)
		case isModel:
			j.Model = &job.Model{Process: in.Process, Overrides: in.Overrides, PlateNumber: in.PlateNumber}
			j.Color = cmp.Or(j.Color, job.AnyColor)
			return nil
		case in.Process != "" || len(in.Overrides) > 0:
			return newInvalidInputError(
				"process and overrides: %q is already sliced; slice the source model again to change settings",
				file.Name,
			)
		}
		v, err := job.NewVariant(file, in.PlateNumber)
		if err != nil {
			return err
		}
		if i == 0 && in.Name == "" && len(file.Plates) > 1 {
			j.Name += fmt.Sprintf(", plate %d of %d", v.Plate.Number, len(file.Plates))
		}
		j.Variants = append(j.Variants, v)
	}
	return j.CheckFilament()
}

// resolvePrinters returns the sorted IDs for names, which are printer IDs or group names. An unknown name is an error,
// never a wildcard.
func (q *queue) resolvePrinters(names []string) (ids []string, err error) {
	for _, name := range names {
		if p := q.printersByKey[name]; p != nil && p.isPresent {
			ids = append(ids, name)
			continue
		}
		previousCount := len(ids)
		for _, p := range q.rankedPrinters {
			if p.matchesName(name) {
				ids = append(ids, p.ID)
			}
		}
		if len(ids) == previousCount {
			return nil, errcode.Errorf(
				errcode.NotFound,
				"printers: no printer or group is named %q; printer_list returns the names",
				name,
			)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

// codeNoPrinter is the error code for a file that is compatible with none of a job's printers.
const codeNoPrinter errcode.Code = "preflight_blocked"

func (q *queue) checkJobRunnable(j *job.Job) error {
	const maxListedReasons = 4
	candidate := match.Candidate{Job: j}
	var reasons []string
	isListed := map[queueapi.Incompatibility]bool{}
	for _, p := range q.rankedPrinters {
		if !j.TargetsPrinter(p.ID) {
			continue
		}
		compatibility := candidate.FindCompatibility(&p.Target)
		if compatibility.Variant != nil || j.Model != nil {
			return nil
		}
		if !isListed[compatibility.Incompatibility] && len(reasons) < maxListedReasons {
			isListed[compatibility.Incompatibility] = true
			reasons = append(reasons, p.ID+": "+queueapi.DescribeIncompatibility(compatibility.Incompatibility))
		}
	}
	if len(reasons) == 0 {
		return errcode.Errorf(codeNoPrinter, "the farm has no printers; add one with `printherd printer add`")
	}
	return errcode.Errorf(codeNoPrinter, "file_id: no printer can run %q. %s", j.Name, strings.Join(reasons, "; "))
}
