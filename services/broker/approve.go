package broker

import (
	"context"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/wire"
)

// handleApprove implements the approve operation, with the brokerapi.ApproveInput in call.Args.
func (b *broker) handleApprove(ctx context.Context, call validatedCall) (operation.Outcome, error) {
	var input brokerapi.ApproveInput
	if err := wire.Unmarshal(call.Args, &input); err != nil {
		return operation.Outcome{}, b.log.recordError(call.AuditEntry, err)
	}
	call.AuditEntry.RequestID = input.RequestID
	claimedRequest, err := b.requests.claimRequest(ctx, input.RequestID, func(pendingRequest *request) error {
		call.AuditEntry.PrinterID = pendingRequest.PrinterID
		return checkApprover(b.Policy, call.Caller, pendingRequest, input.Approve)
	})
	if err != nil {
		return operation.Outcome{}, b.log.recordError(call.AuditEntry, err)
	}
	return b.resolveRequest(ctx, claimedRequest, input.Approve, call.Caller.Name)
}

func checkApprover(policy access.Policy, caller access.Caller, pendingRequest *request, isApproved bool) error {
	switch {
	case caller.Role == access.RoleOperator:
		return nil
	case !pendingRequest.isRequestedBy(caller):
		return errcode.Errorf(
			errcode.Forbidden,
			"approving or declining another caller's request requires the operator role; the request is pending at %s",
			pendingRequest.URL,
		)
	case isApproved && (!policy.ClientMayApprove || pendingRequest.IsElicited):
		return errcode.Errorf(
			errcode.Forbidden,
			"an agent may not approve its own request; an operator must open %s or run `printherd approve %s`",
			pendingRequest.URL,
			pendingRequest.RequestID,
		)
	}
	return nil
}

// handleFormResponse applies an operator's elicitation response, and returns the request's outcome. Only the local MCP
// server has permission to send such a response.
func (b *broker) handleFormResponse(
	ctx context.Context,
	response brokerapi.ElicitationResponse,
) (operation.Outcome, error) {
	claimedRequest, err := b.requests.claimRequest(ctx, response.RequestID, func(pendingRequest *request) error {
		if !pendingRequest.isRequestedBy(resolveCaller(bus.UserLocalMCP, access.Caller{})) ||
			!pendingRequest.IsElicited {
			return errcode.Errorf(
				errcode.Forbidden,
				"the local MCP server did not start an elicitation for request %s", pendingRequest.RequestID,
			)
		}
		return nil
	})
	if err != nil {
		return operation.Outcome{}, err
	}
	return b.resolveRequest(ctx, claimedRequest, response.Approve, "user (form)")
}

// resolveRequest runs claimedRequest if isApproved and otherwise declines it, on behalf of decidedBy. It notifies the
// callers that wait for the request, and returns the outcome.
func (b *broker) resolveRequest(
	ctx context.Context,
	claimedRequest *request,
	isApproved bool,
	decidedBy string,
) (outcome operation.Outcome, err error) {
	call := claimedRequest.Call
	if !isApproved {
		call.AuditEntry.DecidedBy = decidedBy
		b.log.appendEntry(call.AuditEntry, brokerapi.DecisionDenied)
		b.requests.publishDecision(claimedRequest, brokerapi.DecisionDenied)
		claimedRequest.finish(
			operation.Outcome{},
			errcode.Errorf(errcode.Denied, "%s declined the request; the operation was not executed", decidedBy),
		)
		return operation.Outcome{Status: operation.StatusDeclined, RequestID: claimedRequest.RequestID}, nil
	}
	defer func() { claimedRequest.finish(outcome, err) }()
	// The farm may have restarted under a stricter policy since the request opened.
	if result := evaluatePolicy(
		b.Policy,
		call.Authorization,
		call.AuditEntry.Class,
		call.Planned.Plan,
	); result.mode == access.ModeOff {
		b.requests.publishDecision(claimedRequest, brokerapi.DecisionOff)
		return operation.Outcome{}, b.log.recordError(call.AuditEntry, result.toPolicyOffError())
	}
	if claimedRequest.AlarmID != "" {
		b.alarmApprovals.recordApproval(ctx, claimedRequest, decidedBy)
	}
	b.requests.publishDecision(claimedRequest, brokerapi.DecisionApproved)
	outcome, err = b.executeCall(ctx, call, brokerapi.DecisionApproved, decidedBy)
	if err != nil && claimedRequest.AlarmID != "" {
		return outcome, errcode.Errorf(
			errcode.CodeOf(err),
			"Approved, and the watch service retries until the printer confirms the command. The first attempt "+
				"failed: %v",
			err,
		)
	}
	return outcome, err
}
