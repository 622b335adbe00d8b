package watch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/wire"
)

func (s *service) declareOperations() []operation.Operation {
	return []operation.Operation{
		operation.NewGated(
			operation.Spec{
				Name:       "watch_report",
				Class:      access.ClassSlice,
				Idempotent: true,
				Description: "Report one layer's measured deviation on a running print, in layer order. A series " +
					"that nears or exceeds its tolerance over several layers raises WATCH, then STOP, which " +
					"requests a pause. One reading never does.",
			},
			s.planReport,
			s.reportMeasurement,
		),
		watchapi.WatchStatusOp.Declare(
			operation.Spec{Description: "List each print's monitored and unmonitored checks, with evidence."},
			s.getStatus,
		),
		watchapi.AlarmListOp.Declare(
			operation.Spec{
				Description: "List the active alarms: hazards, other STOPs, and then the rest, each newest first, " +
					"with evidence, likely cause and next step.",
			},
			s.listAlarms,
		),
		watchapi.AlarmAckOp.Declare(
			operation.Spec{
				Class:      access.ClassOperator,
				Idempotent: true,
				Description: "Acknowledge an alarm as an operator, which ends its reminders. It neither pauses nor " +
					"resumes the print.",
			},
			s.planAck,
			s.acknowledgeAlarm,
		),
		operation.NewRead(
			operation.Spec{
				Name:        "alarm_snapshot",
				Description: "Get the camera image captured when an alarm reached its level.",
			},
			func(ctx context.Context, _ access.Caller, input watchapi.AlarmRef) (watchapi.AlarmSnapshotResult, error) {
				image, err := s.getSnapshot(ctx, input.AlarmID)
				return watchapi.AlarmSnapshotResult{Image: &image}, err
			},
		),
	}
}

func (s *service) registerHandlers() error {
	return errors.Join(
		watchapi.ListActiveAlarms.Handle(s.conn, func(context.Context, wire.None) (watchapi.AlarmList, error) {
			return watchapi.AlarmList{Alarms: s.collectAlarms("", time.Time{})}, nil
		}),
		watchapi.ListAlarmsSince.Handle(s.conn, func(_ context.Context, since time.Time) (watchapi.AlarmList, error) {
			// maxAlarms limits the number of alarms in a response, so that it fits in one bus message.
			const maxAlarms = 5000
			alarms, hasMore := operation.Paginate(s.collectAlarms("", since), 0, maxAlarms)
			return watchapi.AlarmList{Alarms: alarms, HasMore: hasMore}, nil
		}),
		watchapi.ListPrinterAlarms.Handle(s.conn, func(_ context.Context, id string) (watchapi.AlarmList, error) {
			alarms := s.collectAlarms(id, time.Unix(0, 0))
			slices.SortStableFunc(alarms, func(a, b watchapi.Alarm) int { return b.RaisedAt.Compare(a.RaisedAt) })
			return watchapi.AlarmList{Alarms: alarms}, nil
		}),
		watchapi.GetAlarmSnapshot.Handle(s.conn, s.getSnapshot),
		watchapi.GetCameraFrame.Handle(s.conn, s.getFrame),
		watchapi.GetHealth.Handle(s.conn, func(context.Context, wire.None) (watchapi.WatchHealth, error) {
			s.mu.Lock()
			defer s.mu.Unlock()
			return s.checkHealth(time.Now()), nil
		}),
	)
}

// iterateAlarms calls yield for every alarm with the record that contains it. The caller holds mu.
func (s *service) iterateAlarms(yield func(*watchedPrinter, *alarm) bool) {
	yieldAlarms := func(p *watchedPrinter) bool {
		return !slices.ContainsFunc(p.Alarms, func(a *alarm) bool { return !yield(p, a) })
	}
	for _, p := range s.records {
		if !yieldAlarms(p) {
			return
		}
	}
	yieldAlarms(s.farmRecord)
}

func (s *service) findAlarm(id string) (*watchedPrinter, *alarm, error) {
	for p, a := range s.iterateAlarms {
		if a.ID == id {
			return p, a, nil
		}
	}
	return nil, nil, errcode.Errorf(
		errcode.NotFound,
		"alarm_id: alarm %q not found; expected an id from alarm_list",
		id,
	)
}

// collectAlarms returns the active alarms and, unless since is zero, those that cleared after since. An empty printerID
// selects all printers.
func (s *service) collectAlarms(printerID string, since time.Time) []watchapi.Alarm {
	s.mu.Lock()
	var alarms []watchapi.Alarm
	for _, a := range s.iterateAlarms {
		if (printerID == "" || a.AffectsPrinter(printerID)) &&
			(a.IsActive() || (!since.IsZero() && a.ClearedAt.After(since))) {
			alarms = append(alarms, a.Alarm)
		}
	}
	s.mu.Unlock()
	computeRank := func(a watchapi.Alarm) int {
		switch {
		case !a.IsActive():
			return 4
		case a.IsHazard && a.Shutdown != watchapi.ShutdownConfirmed:
			return 0
		case a.IsHazard:
			return 1
		case a.Level == watchapi.LevelStop:
			return 2
		}
		return 3
	}
	slices.SortFunc(alarms, func(a, b watchapi.Alarm) int {
		return cmp.Or(
			computeRank(a)-computeRank(b),
			b.LevelReachedAt.Compare(a.LevelReachedAt),
			cmp.Compare(a.ID, b.ID),
		)
	})
	return alarms
}

func (s *service) listAlarms(
	_ context.Context,
	_ access.Caller,
	input watchapi.AlarmListInput,
) (alarmList watchapi.AlarmList, err error) {
	if input.PrinterID != "" {
		s.mu.Lock()
		_, err = s.findPrinter(input.PrinterID)
		s.mu.Unlock()
	}
	alarmList.Alarms, alarmList.HasMore = operation.Paginate(
		s.collectAlarms(input.PrinterID, input.Since),
		input.Offset,
		input.Limit,
	)
	return alarmList, err
}

// planReport plans the report of m by caller. It returns the print's id as the plan state, so that a report that is
// approved late cannot apply to the next print.
func (s *service) planReport(
	_ context.Context,
	caller access.Caller,
	m watchapi.Measurement,
) (operation.Plan, string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p, err := s.findPrinter(m.PrinterID)
	if err != nil {
		return operation.Plan{}, "", err
	}
	_, err = p.resolveSeries(newMeasurementSource(caller), m)
	question := fmt.Sprintf("Record %q of %g mm at layer %d on %s?", m.Signal, m.ValueMM, m.LayerNumber, m.PrinterID)
	return operation.Plan{Question: question, PrinterIDs: []string{m.PrinterID}, IsEssential: true}, p.Print.ID, err
}

func (s *service) reportMeasurement(
	ctx context.Context,
	grant operation.Grant,
	m watchapi.Measurement,
	printID string,
) (watchapi.ReportResult, error) {
	s.mu.Lock()
	p, err := s.findPrinter(m.PrinterID)
	if err == nil && p.Print.ID != printID {
		err = errcode.Errorf(
			errcode.Conflict,
			"printer: %s has started another print since this report was submitted (expected print id %q, actual "+
				"%q); submit a measurement for the current print",
			m.PrinterID,
			printID,
			p.Print.ID,
		)
	}
	s.mu.Unlock()
	if err != nil {
		return watchapi.ReportResult{}, err
	}
	result, err := s.addMeasurement(newMeasurementSource(grant.Caller), m)
	if err == nil && result.AlarmID != "" {
		s.flushAlarms(ctx, p)
	}
	return result, err
}

// flushAlarms returns once p's alarms are stored or the write has failed. On a full disk the alarms remain in memory,
// and checkHealth reports the failure.
func (s *service) flushAlarms(ctx context.Context, p *watchedPrinter) {
	s.saveMu.Lock() // wait for a write in progress
	s.mu.Lock()
	hasUnsavedAlarms := s.pendingPublish[p] || s.saveErr != nil
	s.mu.Unlock()
	s.saveMu.Unlock()
	if hasUnsavedAlarms {
		_ = s.saveRecord(ctx, p)
	}
}

// planAck plans the acknowledgement of input.AlarmID. It returns the time at which the alarm last worsened as the plan
// state, so that a late approval cannot acknowledge a later escalation.
func (s *service) planAck(
	_ context.Context,
	_ access.Caller,
	input watchapi.AlarmRef,
) (operation.Plan, time.Time, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, a, err := s.findAlarm(input.AlarmID)
	if err != nil {
		return operation.Plan{}, time.Time{}, err
	}
	return operation.Plan{
		Question:            fmt.Sprintf("Acknowledge the %s on %s, and end its reminders?", a.Level, a.PrinterID),
		Details:             []string{a.Message, a.Evidence},
		PrinterIDs:          []string{a.PrinterID},
		AlwaysNeedsApproval: true,
		IsEssential:         true,
	}, a.WorsenedAt(), nil
}

func (s *service) acknowledgeAlarm(
	ctx context.Context,
	grant operation.Grant,
	input watchapi.AlarmRef,
	worsenedAt time.Time,
) (watchapi.AlarmAck, error) {
	operatorName := grant.DecidedBy
	if grant.Caller.Role == access.RoleOperator {
		operatorName = grant.Caller.Name
	}
	s.mu.Lock()
	p, a, err := s.findAlarm(input.AlarmID)
	if err == nil && !a.WorsenedAt().Equal(worsenedAt) {
		err = errcode.Errorf(
			errcode.Conflict,
			"alarm_id: alarm %s has escalated since the request was created; reload the alarm with alarm_list",
			a.ID,
		)
	}
	if err != nil {
		s.mu.Unlock()
		return watchapi.AlarmAck{}, err
	}
	s.applyAcknowledgement(p, a, operatorName, time.Now())
	ack := watchapi.AlarmAck{AckedAt: a.AckedAt, AckedBy: a.AckedBy}
	s.mu.Unlock()
	s.flushAlarms(ctx, p)
	return ack, nil
}
