package broker

import (
	"context"

	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
)

// checkWatchPlan returns an error if plan has a command that the watch service is not permitted to send for the alarm
// of call.
func checkWatchPlan(call operation.Call, plan operation.Plan) error {
	for _, command := range plan.Commands {
		isShutdown := command.Kind == printer.CommandSafeStop || command.Kind == printer.CommandEmergencyStop
		switch {
		case command.Kind != printer.CommandPause && (!isShutdown || !call.IsHazard):
			return errcode.Errorf(
				errcode.Forbidden,
				"the watch service may not send %s for alarm %s",
				command.Kind,
				call.AlarmID,
			)
		case call.PrintID != "" && command.PrintID != call.PrintID:
			return errcode.Errorf(
				errcode.Conflict,
				"print mismatch: the alarm refers to print %s, but the current print of %s is %q",
				call.PrintID,
				command.PrinterID,
				command.PrintID,
			)
		}
	}
	return nil
}

// requestWatchApproval runs requestedCall if an operator has already approved it for call.AlarmID, and otherwise opens
// an approval request. It returns the outcome.
func (b *broker) requestWatchApproval(
	ctx context.Context,
	requestedCall validatedCall,
	call operation.Call,
) (operation.Outcome, error) {
	approval, found := b.alarmApprovals.findApproval(call.AlarmID, requestedCall.AuditEntry)
	if found {
		requestedCall.AuditEntry.RequestID = approval.RequestID
		return b.executeCall(ctx, requestedCall, brokerapi.DecisionApproved, approval.DecidedBy)
	}
	detail := "The watch repeats the pause until the printer reports it."
	if call.IsHazard {
		detail = "The watch repeats the stop until the printer reports it, and sends the emergency stop if it does not."
	}
	plan := &requestedCall.Planned.Plan
	plan.Details = append(plan.Details, detail)
	return b.requests.openRequest(ctx, requestedCall, call.AlarmID, b.PublicURL)
}
