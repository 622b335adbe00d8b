package queue

import (
	"context"
	"time"

	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/services/queue/internal/plate"
)

// watchRequestTimeout is the timeout of a request to the watch service. It is short because an operator's plate_clear
// blocks on the request.
const watchRequestTimeout = 2 * time.Second

// findUncheckedAttemptID returns the ID of the finished attempt on the plate whose STOP alarms are not checked yet, or
// "".
func (p *printerState) findUncheckedAttemptID() string {
	if a, found := p.record.FindAttempt(
		plate.Attempt.HasJob,
	); found && a.State == queueapi.AttemptFinished && a.StopAlarmCode == "" &&
		a.ID != p.alarmCheckedAttemptID {
		return a.ID
	}
	return ""
}

// checkStopAlarms requests the alarms of printerID from the watch service, outside the lock, and applies them to the
// attempt attemptID of p. A failed request is not an error, and leaves the attempt unchecked.
func (q *queue) checkStopAlarms(ctx context.Context, p *printerState, printerID, attemptID string) error {
	requestCtx, cancel := context.WithTimeout(ctx, watchRequestTimeout)
	defer cancel()
	alarmList, requestErr := watchapi.ListPrinterAlarms.Request(requestCtx, q.conn, printerID)
	defer q.lock(ctx)()
	p.isCheckingAlarms = false
	if requestErr != nil {
		return nil
	}
	if err := q.commitRecord(ctx, p, p.record.ApplyStopAlarms(attemptID, alarmList.Alarms)); err != nil {
		return err
	}
	p.alarmCheckedAttemptID = attemptID
	q.dirtyPrinters[p] = true
	return nil
}

// startStopAlarmCheck runs checkStopAlarms in the background for a print that has just finished on p, so that the
// plate's status is current before an operator arrives.
func (q *queue) startStopAlarmCheck(p *printerState) {
	if printerID, attemptID := p.ID, p.findUncheckedAttemptID(); attemptID != "" && !p.isCheckingAlarms {
		p.isCheckingAlarms = q.conn.Go(
			func(ctx context.Context) { _ = q.checkStopAlarms(ctx, p, printerID, attemptID) },
		)
	}
}

// ensureStopAlarmsChecked runs checkStopAlarms for printerID synchronously, so that plate_clear cannot precede the
// background check.
func (q *queue) ensureStopAlarmsChecked(ctx context.Context, printerID string) error {
	unlock, attemptID := q.lock(ctx), ""
	p := q.printersByKey[printerID]
	if p != nil {
		attemptID = p.findUncheckedAttemptID()
	}
	unlock()
	if attemptID == "" {
		return nil
	}
	return q.checkStopAlarms(ctx, p, printerID, attemptID)
}
