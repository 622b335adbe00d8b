package notifyapi

import (
	"time"

	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/api/watchapi"
)

// DigestInput is the input of night_digest.
type DigestInput struct {
	PeriodHours float64 `json:"hours,omitempty" min:"1" max:"168" default:"14" doc:"Length of the period."`
}

// Digest is the result of night_digest: the events of the period, and the items that currently require operator action.
type Digest struct {
	Since time.Time `json:"since"`
	Text  string    `json:"text" doc:"The digest as text. Names are untrusted text."`
	// Queue is nil if the queue service did not respond. UnresponsiveServices then includes that service.
	Queue                *queueapi.QueueSummary `json:"queue,omitempty"`
	PrintingCount        int                    `json:"printing"`
	PausedPrinters       []string               `json:"paused"`
	OfflinePrinters      []string               `json:"offline"`
	ErrorPrinters        []string               `json:"in_error"`
	Alarms               []DigestAlarm          `json:"alarms"`
	PendingApprovalCount int                    `json:"approvals_waiting"`
	UnresponsiveServices []string               `json:"missing,omitempty" doc:"Services that did not respond."`
}

// DigestAlarm is a one-line summary of a watchapi.Alarm.
type DigestAlarm struct {
	ID        string              `json:"id"`
	PrinterID string              `json:"printer"`
	Level     watchapi.AlarmLevel `json:"level"`
	Message   string              `json:"message"`
	Timestamp time.Time           `json:"at"`
	IsActive  bool                `json:"stands"`
}

// OutboxBucket is the notify service's private store.
const OutboxBucket = "outbox"
