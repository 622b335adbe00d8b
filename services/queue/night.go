package queue

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/textformat"
	"github.com/printherd/printherd/internal/workhours"
	"github.com/printherd/printherd/services/queue/internal/forecast"
	"github.com/printherd/printherd/services/queue/internal/match"
	"github.com/printherd/printherd/services/queue/internal/plate"
	"github.com/printherd/printherd/services/queue/internal/schedule"
)

// defaultNightDuration is the length of the night in a night plan if no staffed hours are configured.
const defaultNightDuration = 14 * time.Hour

func (q *queue) planNight(ctx context.Context, _ access.Caller, _ wire.None) (queueapi.NightPlan, error) {
	unlock := q.lockForRead(ctx)
	snapshot := q.takeSnapshot(time.Now().UTC().Truncate(time.Second))
	conditions := map[string]nightCondition{}
	for _, p := range q.rankedPrinters {
		conditions[p.ID] = nightCondition{unfitReason: q.findUnfitReason(p), isSafetyBlocked: p.isSafetyBlocked()}
	}
	unlock()
	return buildNightPlan(snapshot, conditions), nil
}

// nightCondition is the printer state that buildNightPlan requires in addition to the snapshot.
type nightCondition struct {
	unfitReason     string
	isSafetyBlocked bool
}

// buildNightPlan returns the night plan for snapshot. conditions is indexed by printer ID.
func buildNightPlan(snapshot forecast.Snapshot, conditions map[string]nightCondition) queueapi.NightPlan {
	now := snapshot.Now
	plan := queueapi.NightPlan{LeaveAt: now, ReturnAt: now.Add(defaultNightDuration)}
	if shift := snapshot.StaffedSpans.FindNext(now.Unix()); shift.End != workhours.Unbounded {
		if shift.Start <= now.Unix() {
			plan.LeaveAt = time.Unix(shift.End, 0).UTC()
		}
		plan.ReturnAt = time.Unix(snapshot.StaffedSpans.FindNext(plan.LeaveAt.Unix()).Start, 0).UTC()
	}
	result := forecast.Compute(snapshot)
	lastRuns := map[string]schedule.Run{}
	isBusy := map[string]bool{}
	for _, run := range result.Runs {
		if run.StartAt <= plan.LeaveAt.Unix()+schedule.TurnaroundSeconds {
			lastRuns[result.Printers[run.PrinterIndex].ID] = run
		}
	}
	for _, run := range result.ActiveRuns {
		isBusy[run.PrinterID] = run.EndAt.After(plan.LeaveAt)
	}
	var matcher match.Matcher
	var idlePrinters []*match.Target
	for _, printer := range sortTargetsByID(snapshot.Printers) {
		run, hasRun := lastRuns[printer.ID]
		reason := conditions[printer.ID].unfitReason
		if hasRun && reason == "" {
			j := result.PendingJobs[run.JobIndex]
			if matcher.FindBlockReason(&j.Candidate, printer) == match.FilamentInsufficient {
				loadedDescription := describeLoadedSpools(printer.ID, printer.Filaments)
				reason = fmt.Sprintf("has too little filament for %q: %s", j.Name, loadedDescription)
			}
		}
		if reason != "" {
			plan.UnfitPrinters = append(
				plan.UnfitPrinters,
				queueapi.UnfitPrinter{PrinterID: printer.ID, Reason: reason},
			)
		}
		if hasRun && !conditions[printer.ID].isSafetyBlocked {
			plan.Starts = append(plan.Starts, queueapi.NightStart{
				PlannedRun:      result.DescribeRun(run),
				NeedsPlateClear: run.StartAt > now.Unix(),
			})
		} else if reason == "" && !isBusy[printer.ID] {
			idlePrinters = append(idlePrinters, printer)
		}
	}
	plan.Swaps = planSpoolSwaps(&matcher, idlePrinters, result.PendingJobs)
	return plan
}

func sortTargetsByID(printers []forecast.Printer) (targets []*match.Target) {
	for i := range printers {
		targets = append(targets, &printers[i].Target)
	}
	slices.SortFunc(targets, func(a, b *match.Target) int { return strings.Compare(a.ID, b.ID) })
	return targets
}

func (q *queue) findUnfitReason(p *printerState) string {
	a, isUnconfirmed := p.record.FindAttempt(plate.Attempt.IsUnconfirmed)
	seriousFaultIndex := slices.IndexFunc(
		p.Faults,
		func(fault printer.Fault) bool { return fault.Kind != printer.FaultAdvisory },
	)
	switch dueTasks := q.listDueMaintenance(p); {
	case p.isSafetyBlocked():
		return queueapi.DescribeIdleReason(p.findSafetyBlock())
	case p.record.OutOfServiceReason != "",
		p.ConnectionState != printer.ConnectionOK,
		p.State == printer.StateError,
		p.State == printer.StatePaused,
		isUnconfirmed && a.State == queueapi.AttemptUnknown:
		return queueapi.DescribeIdleReason(q.findPrinterCondition(p))
	case seriousFaultIndex >= 0:
		return "reports a fault: " + p.Faults[seriousFaultIndex].Message
	case p.record.ConsecutiveFailureCount > 0:
		return "has had " + textformat.FormatCount(
			p.record.ConsecutiveFailureCount,
			"failure",
		) + " since its last good print"
	case len(dueTasks) > 0:
		return "is due for " + strings.Join(dueTasks, " and ")
	}
	return ""
}

// planSpoolSwaps returns the swaps that assign to each of idlePrinters the filament with the most print hours in
// pendingJobs per assigned printer.
func planSpoolSwaps(
	matcher *match.Matcher,
	idlePrinters []*match.Target,
	pendingJobs []*forecast.JobResult,
) (swaps []queueapi.SpoolSwap) {
	type backlog struct {
		queueapi.SpoolSwap
		plateCount, assignedPrinterCount int
		// representative is one job of the group, which determines the compatible printers.
		representative *match.Candidate
	}
	backlogsByKind := map[int]*backlog{}
	var backlogs []*backlog
	for _, j := range pendingJobs {
		if len(j.Variants) == 0 {
			continue
		}
		if backlogsByKind[j.Kind] == nil {
			backlogsByKind[j.Kind] = &backlog{FilamentToLoad: j.DescribeFilaments(), representative: &j.Candidate}
			backlogs = append(backlogs, backlogsByKind[j.Kind])
		}
		group := backlogsByKind[j.Kind]
		group.JobCount++
		group.plateCount += j.UnstartedPlateCount
		group.PrintHours += float64(j.UnstartedPlateCount) * float64(j.Variants[0].PrintSeconds()) / 3600
	}
	for _, p := range idlePrinters {
		var bestGroup *backlog
		for _, group := range backlogs {
			if group.assignedPrinterCount >= group.plateCount ||
				(bestGroup != nil &&
					group.PrintHours/float64(group.assignedPrinterCount+
						1) <= bestGroup.PrintHours/float64(bestGroup.assignedPrinterCount+1)) {
				continue
			}
			if reason := matcher.FindBlockReason(
				group.representative,
				p,
			); reason == match.FilamentMissing ||
				reason == match.FilamentInsufficient {
				bestGroup = group
			}
		}
		if bestGroup != nil {
			bestGroup.assignedPrinterCount++
			bestGroup.PrinterID = p.ID
			swaps = append(swaps, bestGroup.SpoolSwap)
		}
	}
	slices.SortStableFunc(swaps, func(a, b queueapi.SpoolSwap) int { return cmp.Compare(b.PrintHours, a.PrintHours) })
	return swaps
}
