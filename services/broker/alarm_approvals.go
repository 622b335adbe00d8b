package broker

import (
	"context"
	"time"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/store"
)

// alarmApprovalTTL is how long the watch service may repeat an approved call before a new approval is required.
const alarmApprovalTTL = 24 * time.Hour

// alarmApproval is an operator's approval of the watch service's response to one STOP alarm.
type alarmApproval struct {
	Class      access.Class `json:"class"`
	PrinterID  string       `json:"printer"`
	DecidedBy  string       `json:"decided_by"`
	RequestID  string       `json:"request_id"`
	ApprovedAt time.Time    `json:"approved_at"`
}

// alarmApprovals lets the watch service repeat an approved pause or stop command until the printer's state confirms it.
// Each repeat is logged and receives its own token.
type alarmApprovals struct {
	byAlarmID *store.Mirror[alarmApproval]
}

func openAlarmApprovals(ctx context.Context, lease *store.Lease) (*alarmApprovals, error) {
	options := store.FenceOptions{TTL: alarmApprovalTTL, WriteBehind: true}
	mirror, err := store.Bucket[alarmApproval](brokerapi.AlarmApprovalsBucket).OpenMirror(ctx, lease, options)
	return &alarmApprovals{byAlarmID: mirror}, err
}

// recordApproval stores that decidedBy approved approvedRequest. If the write fails, a restarted broker requests
// approval again.
func (a *alarmApprovals) recordApproval(ctx context.Context, approvedRequest *request, decidedBy string) {
	approval := alarmApproval{
		Class: approvedRequest.Class, PrinterID: approvedRequest.PrinterID, DecidedBy: decidedBy,
		RequestID: approvedRequest.RequestID, ApprovedAt: time.Now(),
	}
	a.byAlarmID.Evict(alarmApproval.isExpired)
	_ = persistWrite(
		ctx,
		approvedRequest.Call,
		func(ctx context.Context) error { return a.byAlarmID.Put(ctx, approvedRequest.AlarmID, approval) },
	)
}

// findApproval returns the unexpired approval for alarmID, if it is for the class and the printer of auditEntry.
func (a *alarmApprovals) findApproval(
	alarmID string,
	auditEntry brokerapi.AuditEntry,
) (approval alarmApproval, found bool) {
	approval, found = a.byAlarmID.Get(alarmID)
	return approval, found && !approval.isExpired() && approval.Class == auditEntry.Class &&
		approval.PrinterID == auditEntry.PrinterID
}

func (a alarmApproval) isExpired() bool { return time.Since(a.ApprovedAt) > alarmApprovalTTL }
