package operation

import (
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/wire"
)

// Call is a request to the broker to run an operation.
type Call struct {
	Operation string       `json:"operation"`
	Args      wire.RawJSON `json:"args,omitzero"`
	// Caller is trusted only from the entry points that authenticate operators and clients.
	Caller access.Caller `json:"caller,omitzero"`

	// AlarmID, set by the watch service, identifies the STOP alarm that the call responds to. If the call needs
	// approval, there is one request per alarm, which stays open until brokerapi.WithdrawRequest. The approval also
	// covers retries of the call.
	AlarmID string `json:"alarm,omitempty"`
	// PrintID, set by the watch service, makes the call fail with errcode.Conflict if the printer's current print has
	// another id.
	PrintID string `json:"print,omitempty"`
	// IsHazard, set by the watch service, permits the safe stop and the emergency stop, subject to the policy's
	// watch_may_stop_hazard.
	IsHazard bool `json:"hazard,omitempty"`
	// Reporter, set by the watch service, is the agent whose watch_report caused the STOP. The policy's pause class
	// then applies instead of watch_may_pause.
	Reporter string `json:"on_report_of,omitempty"`
}

// Outcome is the response of a gated operation.
type Outcome struct {
	Status     OutcomeStatus `json:"status" enum:"done,approval_required,declined"`
	Result     wire.RawJSON  `json:"result,omitzero"`
	RequestID  string        `json:"request_id,omitempty"`
	Question   string        `json:"question,omitempty"`
	Details    []string      `json:"details,omitempty"`
	ExpiresAt  time.Time     `json:"expires_at,omitzero"`
	ApproveURL string        `json:"approve_url,omitempty"`
}

// OutcomeStatus indicates whether an operation ran.
type OutcomeStatus string

// The values of OutcomeStatus. Only `approve` responds with StatusDeclined.
const (
	StatusDone             OutcomeStatus = "done"
	StatusApprovalRequired OutcomeStatus = "approval_required"
	StatusDeclined         OutcomeStatus = "declined"
)

// Catalog lists the operations that are currently registered.
type Catalog struct {
	// Operations are sorted by name. Here Spec.Output describes the complete response, including the Outcome.
	Operations []Spec `json:"operations"`
}

// CallTimeout is the maximum duration of one call of an operation, including waits.
const CallTimeout = 20 * time.Minute

// Calls receives every call of an operation. The wildcard is the sender's user.
const Calls bus.Endpoint[Call, wire.RawJSON] = "call.*"
