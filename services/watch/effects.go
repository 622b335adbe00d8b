package watch

import (
	"context"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/concurrent"
)

// hazardSaveTimeout is how long a safe stop waits for its alarm to be stored. Without the alarm, a restarted farm would
// not keep the printer out of service.
const hazardSaveTimeout = 250 * time.Millisecond

// applyAlarmEffects performs the side effects of p's alarms: commands, request withdrawals, metrics, snapshots and
// publication. The caller holds mu.
func (s *service) applyAlarmEffects(p *watchedPrinter, now time.Time) {
	for _, a := range p.Alarms {
		if a.isOutstanding() {
			s.sendDueCommand(p, a, now)
		}
		if a.RequestID != "" && (!a.needsRequest() || !p.isAttached()) {
			s.withdrawRequest(a.RequestID)
			a.RequestID, a.ApproveURL, a.needsPublish = "", "", true
		}
		if !a.AckedAt.IsZero() && !a.measuredLevelAt.Equal(a.LevelReachedAt) {
			a.measuredLevelAt = a.LevelReachedAt
			s.metrics.acknowledgeLatency.WithLabelValues(string(a.Level)).
				Observe(a.AckedAt.Sub(a.LevelReachedAt).Seconds())
		}
		if a.Level != a.countedLevel {
			a.countedLevel = a.Level
			s.metrics.raisedAlarmCounter.WithLabelValues(string(a.Level), a.Code).Inc()
			s.conn.Log.Warn("alarm", "level", a.Level, "printer", a.PrinterID, "code", a.Code, "evidence", a.Evidence)
			if p.liveState.HasCamera && p.liveState.State != printer.StateOffline {
				done := make(chan struct{})
				printerID := p.PrinterID
				a.snapshotDone = done
				s.conn.Go(func(ctx context.Context) { s.takeSnapshot(ctx, p, a, printerID, done) })
			}
		}
		if a.needsPublish {
			s.pendingPublish[p] = true
			concurrent.SignalNonBlocking(s.saveSignal)
		}
	}
}

// sendDueCommand calls the broker in the background if the response of a has a command due for p at now. The caller
// holds mu.
func (s *service) sendDueCommand(p *watchedPrinter, a *alarm, now time.Time) {
	kind, isDue := a.takeDueCommand(p.buildObservation(a), now)
	if !isDue {
		return
	}
	client := alarmClient{conn: s.conn, alarmID: a.ID, reporter: a.ReportingAgent, isHazard: a.IsHazard}
	if !a.IsHazard {
		client.printID = a.PrintID
	}
	target := printer.Ref{PrinterID: p.PrinterID}
	result := callResult{callNumber: a.Response.callNumber}
	s.conn.Go(func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		if client.isHazard {
			s.waitForSave(p)
		}
		outcome, err := findStopOperation(kind).Call(ctx, client, target)
		result.outcome, result.err = outcome.Outcome, err
		if result.err != nil {
			s.conn.Log.Warn(
				"command for a STOP alarm failed",
				"printer",
				target.PrinterID,
				"command",
				kind,
				"error",
				result.err,
			)
		}
		s.handleCallResult(p, a, result)
	})
}

// waitForSave returns once p's alarms are stored, or after hazardSaveTimeout.
func (s *service) waitForSave(p *watchedPrinter) {
	saveDone := make(chan struct{})
	s.conn.Go(func(ctx context.Context) {
		defer close(saveDone)
		s.flushAlarms(ctx, p)
	})
	select {
	case <-saveDone:
	case <-time.After(hazardSaveTimeout):
	}
}

func (s *service) handleCallResult(p *watchedPrinter, a *alarm, result callResult) {
	now := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	a.applyCallResult(result, now)
	if result.outcome.RequestID != "" && !a.isOutstanding() {
		s.withdrawRequest(result.outcome.RequestID)
	}
	s.applyAlarmEffects(p, now)
}

func (s *service) withdrawRequest(requestID string) {
	s.conn.Go(func(ctx context.Context) {
		_, err := bus.RetryWhileUnavailable(
			ctx,
			func() (wire.None, error) { return brokerapi.WithdrawRequest.Request(ctx, s.conn, requestID) },
		)
		if err != nil && ctx.Err() == nil {
			s.conn.Log.Warn("failed to withdraw approval request", "request", requestID, "error", err)
		}
	})
}

// withdrawOrphanRequests withdraws the watch service's approval requests that no alarm references, which a crash can
// leave.
func (s *service) withdrawOrphanRequests(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	approvalList, err := brokerapi.ListPendingRequests.Request(ctx, s.conn, wire.None{})
	if err != nil {
		return // retried at the next interval
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	referencedRequestIDs := map[string]bool{}
	for _, a := range s.iterateAlarms {
		referencedRequestIDs[a.RequestID] = true
	}
	for _, request := range approvalList.Requests {
		if request.AlarmID != "" && !referencedRequestIDs[request.RequestID] &&
			time.Since(request.CreatedAt) > callTimeout {
			s.withdrawRequest(request.RequestID)
		}
	}
}

// handleDecision applies event, an operator's decision on one of the watch service's approval requests.
func (s *service) handleDecision(event brokerapi.ApprovalEvent) {
	isApproved := event.Decision == brokerapi.DecisionApproved
	if event.Request.AlarmID == "" || (!isApproved && event.Decision != brokerapi.DecisionDenied) {
		return
	}
	now := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	p, a, err := s.findAlarm(event.Request.AlarmID)
	if err != nil || !a.IsActive() {
		return
	}
	if a.IsHazard && event.Request.Class != access.ClassCancel { // the decision predates the hazard
		return
	}
	a.applyDecision(isApproved, now)
	s.evaluateAlarms(p, now)
}

func (s *service) applyAcknowledgement(p *watchedPrinter, a *alarm, operatorName string, now time.Time) {
	a.acknowledge(operatorName, now)
	if a.Key == alarmKeyFailure && a.IsActive() { // nothing else would clear the alarm before the next print
		p.Print.HasFailed = false
		a.clear(now)
	}
	s.evaluateAlarms(p, now)
}
