package brokerapi

import (
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/wire"
)

// Decision is the result of authorizing a call.
type Decision string

// The values of Decision, as the action log records them.
const (
	DecisionRead     Decision = "read"
	DecisionAllowed  Decision = "allowed"
	DecisionApproved Decision = "approved"
	DecisionDenied   Decision = "denied"
	DecisionOff      Decision = "off"
	DecisionPending  Decision = "pending"
	DecisionExpired  Decision = "expired"
	DecisionFailed   Decision = "failed"
)

// ApprovalRequest is a gated call that waits for an operator's decision.
type ApprovalRequest struct {
	RequestID string       `json:"request_id"`
	Operation string       `json:"operation"`
	Class     access.Class `json:"class"`
	Question  string       `json:"question"`
	Details   []string     `json:"details"`
	Calls     []string     `json:"calls" doc:"The exact printer calls that approval permits."`
	Caller    string       `json:"caller"`
	PrinterID string       `json:"printer,omitempty"`
	FileID    string       `json:"file_id,omitempty"`
	AlarmID   string       `json:"alarm,omitempty" doc:"The STOP alarm that requests it."`
	CreatedAt time.Time    `json:"created_at"`
	ExpiresAt time.Time    `json:"expires_at,omitzero" doc:"Absent while a STOP keeps the request open."`
	URL       string       `json:"approve_url"`
}

// ApprovalList is the result of approval_list.
type ApprovalList struct {
	Requests []ApprovalRequest `json:"requests"`
}

// ApproveInput is the input of approve.
type ApproveInput struct {
	RequestID string `json:"request_id" maxlen:"64" doc:"From an approval_required result or approval_list."`
	Approve   bool   `json:"approve" doc:"true runs the request once; false declines it."`
}

// ApprovalEvent reports that a request opened (DecisionPending), or the Decision that closed it.
type ApprovalEvent struct {
	Request  ApprovalRequest `json:"request"`
	Decision Decision        `json:"decision"`
}

// ElicitationResponse is an operator's response to an elicitation form of a local `printherd mcp`.
type ElicitationResponse struct {
	RequestID string `json:"request_id"`
	Approve   bool   `json:"approve"`
}

// RequestRef identifies an approval request and the caller that owns it.
type RequestRef struct {
	RequestID string        `json:"request_id"`
	Caller    access.Caller `json:"caller"`
}

// AuditEntry is one entry of the action log.
type AuditEntry struct {
	Time      time.Time    `json:"time"`
	Operation string       `json:"operation"`
	Class     access.Class `json:"class"`
	Decision  Decision     `json:"decision"`
	Caller    string       `json:"caller"`
	Role      access.Role  `json:"role"`
	DecidedBy string       `json:"decided_by,omitempty"`
	RequestID string       `json:"request_id,omitempty"`
	PrinterID string       `json:"printer,omitempty"`
	InputHash string       `json:"input_sha256"`
	Summary   string       `json:"summary"`
}

// ActionLogInput is the input of action_log.
type ActionLogInput struct {
	Limit     int       `json:"limit,omitempty" min:"1" max:"1000" default:"50" doc:"Maximum entries to return."`
	Before    time.Time `json:"before,omitzero" doc:"Only entries older than this time; pass the last entry's time for the next page."`
	PrinterID string    `json:"printer,omitempty" maxlen:"64" doc:"Only entries about this printer."`
	SkipReads bool      `json:"skip_reads,omitempty" doc:"Omit read-only calls."`
}

// ActionLog is the result of action_log.
type ActionLog struct {
	Entries []AuditEntry `json:"entries" doc:"Newest first."`
}

// Approvals and the endpoints in this block publish, list and resolve approval requests.
const (
	// Approvals publishes an event when a request opens and when it closes.
	Approvals bus.Topic[ApprovalEvent] = "event.approval"
	// ListPendingRequests lists the open requests, oldest first, without an action log entry.
	ListPendingRequests bus.Endpoint[wire.None, ApprovalList] = "broker.pending"
	// SubmitElicitationResponse resolves a request that the local MCP server owns, and responds as approve does.
	SubmitElicitationResponse bus.Endpoint[ElicitationResponse, operation.Outcome] = "broker.form"
	// DisableSelfApproval marks a request as presented to an operator, so that its agent can no longer approve it.
	DisableSelfApproval bus.Endpoint[RequestRef, wire.None] = "broker.elicit"
	// AwaitRequest waits a bounded time for a request to be resolved, and responds with the current outcome of its
	// call.
	AwaitRequest bus.Endpoint[RequestRef, operation.Outcome] = "broker.await"
	// WithdrawRequest closes the watch service's approval request with the given id, if the request is open.
	WithdrawRequest bus.Endpoint[string, wire.None] = "broker.withdraw"
)
