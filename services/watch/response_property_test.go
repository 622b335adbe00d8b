package watch

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
)

// responseModel drives one alarm's state machine with arbitrary observations, replies and decisions.
type responseModel struct {
	alarm    alarm
	observed observation
	now      time.Time
	// hasOperatorResponded is true once an operator has acknowledged, declined or resumed.
	hasOperatorResponded bool
}

func (m *responseModel) isSafe() bool {
	if m.alarm.IsHazard {
		return m.observed.state == printer.StateIdle && !m.observed.isHeating
	}
	return m.observed.state == printer.StatePaused
}

func (m *responseModel) drawObservation(t *rapid.T) {
	states := []printer.State{printer.StatePrinting, printer.StatePaused, printer.StateOffline}
	if m.alarm.IsHazard {
		states = append(states, printer.StateIdle)
	}
	m.observed.state = rapid.SampledFrom(states).Draw(t, "state")
	m.observed.isHeating = rapid.Bool().Draw(t, "heating")
	m.observed.pausedAt = m.now
	// Every pause is started by a macro, and the farm's command may have joined it.
	m.observed.print = printer.Print{
		PausedBy:    rapid.SampledFrom([]access.Role{"", access.RoleWatch}).Draw(t, "paused by"),
		PauseJoined: true,
	}
	if m.observed.state == printer.StatePrinting && rapid.IntRange(0, 9).Draw(t, "operator resumed") == 0 {
		m.observed.print.ResumedBy = access.RoleOperator
		m.hasOperatorResponded = true
	}
}

func (m *responseModel) simulateCall(t *rapid.T) {
	kind, isDue := m.alarm.takeDueCommand(m.observed, m.now)
	if isDue && (kind == printer.CommandPause) == m.alarm.IsHazard {
		t.Fatalf("%s is due for an alarm whose hazard flag is %t", kind, m.alarm.IsHazard)
	}
	results := []callResult{
		{outcome: operation.Outcome{Status: operation.StatusDone}},
		{outcome: operation.Outcome{Status: operation.StatusApprovalRequired, RequestID: "request"}},
		{err: errcode.Errorf(errcode.OutcomeUnknown, "no reply")},
	}
	if isDue && rapid.Bool().Draw(t, "reply arrives") {
		result := rapid.SampledFrom(results).Draw(t, "result")
		result.callNumber = m.alarm.Response.callNumber
		m.alarm.applyCallResult(result, m.now)
	}
}

func (m *responseModel) drawDecision(t *rapid.T) {
	isApproved := rapid.Bool().Draw(t, "approved")
	m.alarm.applyDecision(isApproved, m.now)
	m.hasOperatorResponded = m.hasOperatorResponded || !isApproved
}

func (m *responseModel) simulateRestart(t *rapid.T) {
	encoded, err := wire.Marshal(m.alarm)
	m.alarm = alarm{}
	if err != nil || wire.Unmarshal(encoded, &m.alarm) != nil {
		t.Fatalf("the alarm does not survive storage: %v", err)
	}
}

// checkInvariant requires that reminders and retries continue while the printer is unsafe and no operator has
// responded.
func (m *responseModel) checkInvariant(t *rapid.T) {
	m.alarm.advanceResponse(m.observed, m.now)
	if m.hasOperatorResponded || m.isSafe() || m.observed.state == printer.StateOffline {
		return
	}
	isReheatedByOperator := m.alarm.Shutdown == watchapi.ShutdownConfirmed && m.alarm.Response.IsApproved
	if isReheatedByOperator {
		return
	}
	if !m.alarm.AckedAt.IsZero() {
		t.Fatalf("the printer is not safe, and the alarm is acknowledged: %+v", m.alarm)
	}
	alarmCopy := m.alarm
	if _, isDue := alarmCopy.takeDueCommand(m.observed, m.now.Add(requestCheckInterval)); !isDue {
		t.Fatalf("the printer is not safe, and no command follows: %+v", m.alarm)
	}
}

func TestResponseNeverEndsWhilePrinterIsUnsafe(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &responseModel{
			now:      time.Unix(1_800_000_000, 0),
			observed: observation{state: printer.StatePrinting, isCausePresent: true},
		}
		m.alarm = alarm{
			Key:      alarmKeyCamera,
			Level:    watchapi.LevelStop,
			PrintID:  "print",
			IsHazard: rapid.Bool().Draw(t, "hazard"),
		}
		m.alarm.setProgress(watchapi.PausePending, watchapi.ShutdownPending)
		t.Repeat(map[string]func(*rapid.T){
			"":        m.checkInvariant,
			"observe": m.drawObservation,
			"call":    m.simulateCall,
			"answer":  m.drawDecision,
			"restart": m.simulateRestart,
			"wait": func(t *rapid.T) {
				m.now = m.now.Add(time.Duration(rapid.IntRange(1, 40).Draw(t, "seconds")) * time.Second)
			},
		})
	})
}
