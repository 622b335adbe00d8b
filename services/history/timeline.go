package history

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/historyapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/operation"
)

func (s *service) getTimeline(
	ctx context.Context,
	_ access.Caller,
	in historyapi.TimelineInput,
) (timeline historyapi.Timeline, _ error) {
	addEvent := func(timestamp time.Time, kind, actor, format string, args ...any) {
		if !timestamp.IsZero() {
			timeline.Events = append(timeline.Events, historyapi.TimelineEvent{
				Time:  timestamp,
				Kind:  kind,
				Actor: actor,
				Text:  strings.TrimSpace(fmt.Sprintf(format, args...)),
			})
		}
	}
	addAttempt := func(a queueapi.Attempt) {
		addEvent(a.StartedAt, "print", "", "Began %q", a.Name)
		if endedAt := cmp.Or(a.EndedAt, a.ClosedAt); a.State != queueapi.AttemptPrinting {
			addEvent(endedAt, "print", "", "%q: %s. %s", a.Name, a.State, a.Message)
		}
		if a.GoodPartCount != nil {
			addEvent(
				a.ClosedAt,
				"print",
				a.ClosedBy,
				"Plate cleared, with %d of %d parts good",
				*a.GoodPartCount,
				a.PartCount,
			)
		}
	}
	openAttempts, err := queueapi.ListPlateAttempts.Request(ctx, s.conn, in.PrinterID)
	if err != nil {
		return timeline, err
	}
	for _, attempt := range openAttempts {
		addAttempt(attempt)
	}
	if err := s.readAttempts(ctx, in.PrinterID, time.Now().AddDate(0, 0, -30), time.Now(), addAttempt); err != nil {
		return timeline, err
	}
	log, err := brokerapi.ActionLogOp.Call(ctx, operation.BusClient{Conn: s.conn}, brokerapi.ActionLogInput{
		PrinterID: in.PrinterID,
		SkipReads: true,
		Limit:     in.Limit,
	})
	if err != nil {
		return timeline, err
	}
	for _, auditEntry := range log.Entries {
		addEvent(
			auditEntry.Time,
			"call",
			auditEntry.Caller,
			"%s, %s: %s",
			auditEntry.Operation,
			strings.TrimSuffix(string(auditEntry.Decision)+" by "+auditEntry.DecidedBy, " by "),
			auditEntry.Summary,
		)
	}
	alarms, err := watchapi.ListPrinterAlarms.Request(ctx, s.conn, in.PrinterID)
	if err != nil {
		addEvent(time.Now().UTC(), "alarm", "", "Alarms are missing from this timeline: %v", err)
	}
	for _, alarm := range alarms.Alarms {
		addEvent(alarm.RaisedAt, "alarm", "", "%s: %s", alarm.Code, alarm.Message)
		addEvent(alarm.AckedAt, "alarm", alarm.AckedBy, "%s acknowledged", alarm.Code)
		addEvent(alarm.ClearedAt, "alarm", "", "%s cleared", alarm.Code)
	}
	slices.SortStableFunc(timeline.Events, func(a, b historyapi.TimelineEvent) int { return b.Time.Compare(a.Time) })
	timeline.Events, _ = operation.Paginate(timeline.Events, 0, in.Limit)
	return timeline, nil
}
