package queue

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/services/queue/internal/plate"
)

func (q *queue) planPrinterService(
	ctx context.Context,
	_ access.Caller,
	in queueapi.PrinterServiceInput,
) (operation.Plan, platePlanState, error) {
	if in.IsReturnToService() {
		q.syncAlarms(ctx)
	}
	defer q.lock(ctx)()
	p, err := q.findPrinter(in.PrinterID)
	if err != nil {
		return operation.Plan{}, platePlanState{}, err
	}
	plan := operation.Plan{PrinterIDs: []string{in.PrinterID}, AlwaysNeedsApproval: true}
	var changes []string
	if in.IsReturnToService() {
		if err := q.checkReturnToService(p); err != nil {
			return operation.Plan{}, platePlanState{}, err
		}
		changes = append(changes, "is in service")
	} else if in.InService != nil {
		changes = append(changes, "is out of service")
	}
	task := ""
	if in.CompletedTask != "" {
		i := slices.IndexFunc(
			q.Maintenance,
			func(m config.MaintenanceTask) bool { return strings.EqualFold(m.Task, in.CompletedTask) },
		)
		if i < 0 {
			return operation.Plan{}, platePlanState{},
				newInvalidInputError(
					"maintained: %q is not a task under queue.maintenance in the configuration",
					in.CompletedTask,
				)
		}
		task = q.Maintenance[i].Task
		changes = append(changes, fmt.Sprintf("has had %q done", q.Maintenance[i].Task))
	}
	if len(changes) == 0 {
		return operation.Plan{}, platePlanState{}, newInvalidInputError(
			"in_service and maintained are both missing; expected at least one",
		)
	}
	plan.Question = fmt.Sprintf("Record that %s %s?", in.PrinterID, strings.Join(changes, " and "))
	if in.IsReturnToService() && p.record.Hazard != "" {
		plan.Question += " It was taken out for a hazard: " + p.record.Hazard
		plan.Details = []string{"Approve only if it has been inspected: jobs then start on it again."}
	}
	return plan, newPlatePlanState(p.record, task), nil
}

func (q *queue) runPrinterService(
	ctx context.Context, grant operation.Grant, in queueapi.PrinterServiceInput, state platePlanState,
) (queueapi.PrinterQueueStatus, error) {
	if in.IsReturnToService() {
		q.syncAlarms(ctx)
	}
	return q.updateRecord(ctx, in.PrinterID, func(p *printerState) (plate.Record, error) {
		record, task := p.record, state.Target
		if err := state.checkMachine(record, p.ID); err != nil {
			return record, err
		}
		switch reason := cmp.Or(in.Reason, "taken out of service by "+grant.Caller.Name); {
		case in.IsReturnToService() && record.LatestHazardAlarmID() != state.HazardAlarmID:
			return record, errcode.Errorf(errcode.Conflict,
				"in_service: %s had a hazard alarm after the request was created; inspect the printer and retry", p.ID)
		case in.IsReturnToService():
			if err := q.checkReturnToService(p); err != nil {
				return record, err
			}
			record.OutOfServiceReason = ""
			record.Hazard = ""
			record.ConsecutiveFailureCount = 0
		case in.InService != nil && record.Hazard != "":
			record.OutOfServiceReason = fmt.Sprintf("%s (also: %s)", record.Hazard, reason)
		case in.InService != nil:
			record.OutOfServiceReason = reason
		}
		if task != "" {
			record = record.RecordMaintenance(task)
		}
		return record, nil
	})
}

func (q *queue) listDueMaintenance(p *printerState) (tasks []string) {
	for _, task := range q.Maintenance {
		if p.record.PrintHours-p.record.PrintHoursAtMaintenance[task.Task] >= task.IntervalH {
			tasks = append(tasks, task.Task)
		}
	}
	return tasks
}
