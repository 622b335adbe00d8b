package queue

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/historyapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/services/queue/internal/forecast"
)

// maxListBytes limits the encoded size of each of a plan's two lists, so that the plan fits in one bus message.
const maxListBytes = bus.MaxMessageBytes * 7 / 16

// byteBudget is the number of bytes that remain available to a list.
type byteBudget int

// maxPauseBytes is an upper bound on the JSON size of one pause in a plan.
const maxPauseBytes = 120

// consumeItem subtracts the encoded size of an item that contains texts, and reports whether it is within the budget.
func (bb *byteBudget) consumeItem(texts ...string) bool {
	// fieldBytes bounds an item's other fields, and escapeBytes is the longest JSON escape, such as \u001b.
	const fieldBytes, escapeBytes = 180, 6
	*bb -= fieldBytes
	for _, text := range texts {
		for i := range len(text) {
			*bb--
			if text[i] < ' ' || text[i] == '"' || text[i] == '\\' {
				*bb -= escapeBytes - 1
			}
		}
	}
	return *bb >= 0
}

func (q *queue) getPlan(
	ctx context.Context,
	_ access.Caller,
	in queueapi.QueuePlanInput,
) (plan queueapi.QueuePlan, _ error) {
	now := time.Now().UTC().Truncate(time.Second)
	unlock := q.lockForRead(ctx)
	printerIDs, err := q.resolvePrinters(in.Printers)
	snapshot := q.takeSnapshot(now)
	unlock()
	if err != nil {
		return plan, err
	}
	result := forecast.Compute(snapshot)
	var matchingJobs []*forecast.JobResult
	for i := range result.Jobs {
		j := &result.Jobs[i]
		if j.IsLate() {
			plan.LateCount++
		}
		if j.IsLate() || !in.LateOnly {
			matchingJobs = append(matchingJobs, j)
		}
		if j.FinishAt.After(plan.FinishAt) {
			plan.FinishAt = j.FinishAt
		}
	}
	plan.TotalCount = len(matchingJobs)
	budget := byteBudget(maxListBytes)
	page, _ := operation.Paginate(matchingJobs, in.Offset, in.Limit)
	for _, j := range page {
		jobForecast := queueapi.JobForecast{
			JobID:    j.ID,
			Name:     j.Name,
			Due:      j.Due,
			FinishAt: j.FinishAt,
			IsLate:   j.IsLate(),
		}
		if j.UnplannedPlateCount > 0 {
			jobForecast.BlockReason = describeWaitReason(q.findCurrentWaitReason(j.ID))
			jobForecast.FinishAt = time.Time{}
		}
		jobForecast.Pauses = j.ListPauses()
		budget -= byteBudget(maxPauseBytes * len(jobForecast.Pauses))
		if !budget.consumeItem(jobForecast.Name, jobForecast.BlockReason) {
			break
		}
		plan.Jobs = append(plan.Jobs, jobForecast)
	}
	if in.HorizonHours > 0 {
		plan.Runs, plan.RunsTruncatedAt = listRunsBefore(
			result,
			now.Add(time.Duration(in.HorizonHours)*time.Hour),
			printerIDs,
		)
	}
	return plan, nil
}

// listRunsBefore returns the runs of result that start before end on printerIDs, which is sorted, or on all printers if
// it is empty. truncatedAt is the start of the first run that exceeded maxListBytes.
func listRunsBefore(
	result *forecast.Result,
	end time.Time,
	printerIDs []string,
) (runs []queueapi.PlannedRun, truncatedAt time.Time) {
	budget := byteBudget(maxListBytes)
	tryAppendRun := func(run queueapi.PlannedRun) bool {
		if _, isListed := slices.BinarySearch(printerIDs, run.PrinterID); !isListed && len(printerIDs) > 0 {
			return true
		}
		budget -= byteBudget(maxPauseBytes * len(run.Pauses))
		if !budget.consumeItem(run.PrinterID, run.Name) {
			return false
		}
		runs = append(runs, run)
		return true
	}
	for _, run := range result.ActiveRuns {
		if !tryAppendRun(run) {
			return runs, run.StartAt
		}
	}
	for _, run := range result.Runs {
		if run.StartAt >= end.Unix() {
			break
		}
		if plannedRun := result.DescribeRun(run); !tryAppendRun(plannedRun) {
			return runs, plannedRun.StartAt
		}
	}
	return runs, time.Time{}
}

func (q *queue) buildSummary(ctx context.Context, since time.Time) (summary queueapi.QueueSummary, _ error) {
	counts, err := historyapi.CountOutcomes.Request(ctx, q.conn, since)
	if err != nil {
		return summary, err
	}
	summary.OutcomeCounts = counts
	unlock := q.lockForRead(ctx)
	for _, p := range q.rankedPrinters {
		for _, a := range p.record.OnPlate {
			summary.AddAttempt(a.Attempt, since)
		}
		if p.record.Plate == queueapi.PlateOccupied && p.State == printer.StateIdle {
			summary.PlatesToClear = append(summary.PlatesToClear, p.ID)
		}
		if p.record.OutOfServiceReason != "" {
			summary.HeldPrinters = append(summary.HeldPrinters, p.ID)
		}
	}
	slices.Sort(summary.PlatesToClear)
	slices.Sort(summary.HeldPrinters)
	summary.WaitingJobCount = q.countWaitingJobs()
	snapshot := q.takeSnapshot(time.Now())
	unlock()
	for _, j := range forecast.Compute(snapshot).Jobs {
		if j.IsLate() {
			summary.LateJobs = append(summary.LateJobs, fmt.Sprintf("%.80s (job %s)", j.Name, j.ID))
		}
	}
	return summary, nil
}
