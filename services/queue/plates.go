package queue

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/services/queue/internal/plate"
)

func (q *queue) planPlateClear(
	ctx context.Context,
	caller access.Caller,
	in queueapi.PlateClearInput,
) (operation.Plan, platePlanState, error) {
	if err := q.ensureStopAlarmsChecked(ctx, in.PrinterID); err != nil {
		return operation.Plan{}, platePlanState{}, err
	}
	defer q.lock(ctx)()
	p, err := q.findPrinter(in.PrinterID)
	if err != nil {
		return operation.Plan{}, platePlanState{}, err
	}
	printID := cmp.Or(in.PrintID, p.record.PrintID)
	_, goodPartCount, err := p.record.ClearPlate(p.Status, printID, in.GoodPartCount, caller.Name, time.Now())
	plan := operation.Plan{
		Question: fmt.Sprintf("Is the plate of %s empty and ready to print on?", p.ID), PrinterIDs: []string{p.ID},
		Details: []string{"Say yes only if you have seen it: the next job then starts on it."},
	}
	if a, hasJob := p.record.FindAttempt(plate.Attempt.HasJob); hasJob {
		plan.FileID = a.FileID
		plan.Details = append(
			plan.Details,
			fmt.Sprintf(
				"It held %q (%s), of which %d of %d parts count as good.",
				a.Name,
				a.State,
				goodPartCount,
				a.PartCount,
			),
		)
	}
	return plan, newPlatePlanState(p.record, printID), err
}

func (q *queue) runPlateClear(
	ctx context.Context, grant operation.Grant, in queueapi.PlateClearInput, state platePlanState,
) (queueapi.PlateClearResult, error) {
	defer q.lock(ctx)()
	p, err := q.findPrinter(in.PrinterID)
	if err != nil {
		return queueapi.PlateClearResult{}, err
	}
	if err := state.checkMachine(p.record, p.ID); err != nil {
		return queueapi.PlateClearResult{}, err
	}
	goodPartCount, err := q.clearPlate(ctx, p, state.Target, in.GoodPartCount, grant.DecidedBy)
	if err != nil {
		return queueapi.PlateClearResult{}, err
	}
	// Dispatch for this printer synchronously, so that the response reports its next job to the operator.
	q.advancePrinter(ctx, p)
	return queueapi.PlateClearResult{
		PrinterID:     p.ID,
		PlateState:    queueapi.PlateClear,
		GoodPartCount: goodPartCount,
		NextAction:    queueapi.DescribeIdleReason(q.findIdleReason(p)),
	}, nil
}

func (q *queue) clearPlate(
	ctx context.Context,
	p *printerState,
	printID string,
	reportedGoodCount *int,
	clearedBy string,
) (goodPartCount int, err error) {
	now := time.Now().UTC()
	next, goodPartCount, err := p.record.ApplyObservation(p.Printer, now).
		ClearPlate(p.Status, printID, reportedGoodCount, clearedBy, now)
	if err != nil {
		return 0, err
	}
	if clearedBy != autoEjectActor {
		next.EjectionCount = 0
	}
	if err := q.saveObservation(ctx, now); err != nil {
		return 0, err
	}
	if err := q.commitRecord(ctx, p, next); err != nil {
		return 0, err
	}
	if !p.unobservedSince.IsZero() {
		p.unobservedSince = now
	}
	q.dirtyPrinters[p] = true
	return goodPartCount, nil
}

func (q *queue) updateRecord(
	ctx context.Context,
	printerID string,
	update func(*printerState) (plate.Record, error),
) (queueapi.PrinterQueueStatus, error) {
	defer q.lock(ctx)()
	p, err := q.findPrinter(printerID)
	if err != nil {
		return queueapi.PrinterQueueStatus{}, err
	}
	next, err := update(p)
	if err == nil {
		err = q.commitRecord(ctx, p, next)
	}
	if err != nil {
		return queueapi.PrinterQueueStatus{}, err
	}
	q.advancePrinter(ctx, p)
	status, _ := q.getPlateStatus(p)
	return status, nil
}
