package broker

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/token"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/ratelimit"
)

const (
	// maxCallsInFlight limits each caller's concurrent calls, so that excess calls are rejected instead of queued ahead
	// of other callers.
	maxCallsInFlight = 128
	callSlotDuration = 50 * time.Millisecond
)

// validatedCall holds a call's validated arguments and plan: all the data needed to run the call immediately or after
// approval.
type validatedCall struct {
	Caller        access.Caller        `json:"caller"`
	Authorization authorizationContext `json:"standing"`
	Args          wire.RawJSON         `json:"args"`
	Planned       operation.PlanResult `json:"planned"`
	// AuditEntry is the template for the call's entries in the action log.
	AuditEntry brokerapi.AuditEntry `json:"action"`
}

// isEssential reports whether the call must proceed when the disk has failed.
func (c validatedCall) isEssential() bool {
	return c.Planned.Plan.IsEssential || isStopOnlyPlan(c.AuditEntry.Class, c.Planned.Plan)
}

// resolveCaller returns the caller of a call that user forwarded. It trusts only the fields of claimedCaller that user
// can authenticate.
func resolveCaller(user bus.User, claimedCaller access.Caller) access.Caller {
	switch {
	case user == bus.UserWeb:
		return access.Caller{Name: claimedCaller.Name, Role: claimedCaller.Role}
	case user == bus.UserMCP && claimedCaller.Role == access.RoleViewer:
		return access.Caller{Name: claimedCaller.Name, Role: access.RoleViewer}
	case user == bus.UserMCP:
		return access.Caller{Name: claimedCaller.Name, Role: access.RoleAgent}
	case user == bus.UserLocalMCP:
		return access.Caller{Name: access.LocalCaller, Role: access.RoleAgent, AllowDirs: claimedCaller.AllowDirs}
	case user.IsExtension():
		return access.Caller{Name: "bus:" + string(user), Role: access.RoleAgent}
	case user == bus.UserWatch:
		return access.Caller{Name: string(user), Role: access.RoleWatch}
	default:
		return access.Caller{Name: string(user), Role: access.RoleService}
	}
}

func (b *broker) handleCall(ctx context.Context, call operation.Call) (wire.RawJSON, error) {
	caller := resolveCaller(bus.User(bus.LastSubjectToken(ctx)), call.Caller)
	response, err := b.processCall(ctx, caller, call)
	if err != nil {
		b.rejectionRateLimiter.Throttle(ctx, caller.Name)
	}
	return response, err
}

// acquireCallSlot waits for a concurrency slot of the caller in auditEntry, unless the call might stop a printer. It
// returns the function that releases the slot.
func (b *broker) acquireCallSlot(ctx context.Context, auditEntry brokerapi.AuditEntry) (release func(), err error) {
	if auditEntry.Class.IsStop() || auditEntry.Operation == approveOperation {
		return func() {}, nil
	}
	release, err = b.callLimiter.Acquire(ctx, auditEntry.Caller)
	if errors.Is(err, ratelimit.ErrLimitExceeded) {
		return nil, errcode.Errorf(
			errcode.RateLimited,
			"%s has reached the limit of %d calls in flight; retry after a call completes",
			auditEntry.Caller,
			maxCallsInFlight,
		)
	}
	return release, err
}

func (b *broker) processCall(ctx context.Context, caller access.Caller, call operation.Call) (wire.RawJSON, error) {
	auditEntry := brokerapi.AuditEntry{
		Operation: call.Operation,
		Caller:    caller.Name,
		Role:      caller.Role,
		InputHash: computeInputHash(call.Args),
	}
	op, err := b.catalog.findOperation(call.Operation)
	if err != nil {
		return nil, b.log.recordError(auditEntry, err)
	}
	auditEntry.Class = op.spec.Class
	release, err := b.acquireCallSlot(ctx, auditEntry)
	if err != nil {
		return nil, b.log.recordError(auditEntry, err)
	}
	defer release()
	validator, err := op.getValidator()
	if err != nil {
		return nil, b.log.recordError(auditEntry, err)
	}
	args, printerID, err := validator.validateArguments(call.Args)
	if wire.IsValidName(printerID) {
		auditEntry.PrinterID = printerID
	}
	if err != nil {
		return nil, b.log.recordError(auditEntry, err)
	}

	checkedCall := validatedCall{
		Caller:        caller,
		Authorization: authorizationContext{Role: caller.Role},
		Args:          args,
		AuditEntry:    auditEntry,
	}
	if auditEntry.Class == access.ClassRead {
		return b.runRead(ctx, op, checkedCall)
	}
	var outcome operation.Outcome
	if call.Operation == approveOperation {
		outcome, err = b.handleApprove(ctx, checkedCall)
	} else {
		outcome, err = b.runGated(ctx, op, checkedCall, call)
	}
	if err != nil {
		return nil, err
	}
	return wire.Marshal(outcome)
}

func (b *broker) runRead(ctx context.Context, op *catalogEntry, checkedCall validatedCall) (wire.RawJSON, error) {
	result, err := b.invokeOperation(ctx, op, checkedCall, nil)
	if err != nil {
		return nil, b.log.recordError(checkedCall.AuditEntry, err)
	}
	checkedCall.AuditEntry.Summary = "answered"
	b.log.appendRateLimitedEntry(checkedCall.AuditEntry, brokerapi.DecisionRead)
	return result, nil
}

// runGated plans checkedCall with op, and then rejects it, runs it or opens an approval request for it. It returns the
// outcome.
func (b *broker) runGated(
	ctx context.Context,
	op *catalogEntry,
	checkedCall validatedCall,
	call operation.Call,
) (operation.Outcome, error) {
	class := checkedCall.AuditEntry.Class
	role := checkedCall.Caller.Role
	if role == access.RoleWatch {
		checkedCall.Authorization.IsAgentReported = call.Reporter != ""
		checkedCall.Authorization.IsHazard = call.IsHazard
	}
	if !canAttempt(checkedCall.Authorization, class) {
		return operation.Outcome{}, b.log.recordError(
			checkedCall.AuditEntry,
			errcode.Errorf(
				errcode.Forbidden,
				"the role %s may not call %s; use an agent or operator token",
				role,
				call.Operation,
			),
		)
	}
	// Reject a class that is off for the entire farm before planning, so that a planning error does not mask the policy
	// rejection.
	if farmResult := evaluatePolicy(
		b.Policy,
		checkedCall.Authorization,
		class,
		operation.Plan{},
	); farmResult.mode == access.ModeOff {
		return operation.Outcome{}, b.log.recordError(checkedCall.AuditEntry, farmResult.toPolicyOffError())
	}
	if err := b.planCall(ctx, op, &checkedCall); err != nil {
		return operation.Outcome{}, b.log.recordError(checkedCall.AuditEntry, err)
	}
	if role == access.RoleWatch {
		if err := checkWatchPlan(call, checkedCall.Planned.Plan); err != nil {
			return operation.Outcome{}, b.log.recordError(checkedCall.AuditEntry, err)
		}
	}
	switch result := evaluatePolicy(b.Policy, checkedCall.Authorization, class, checkedCall.Planned.Plan); {
	case result.mode == access.ModeOff:
		return operation.Outcome{}, b.log.recordError(checkedCall.AuditEntry, result.toPolicyOffError())
	case result.mode == access.ModeAsk && role == access.RoleWatch:
		return b.requestWatchApproval(ctx, checkedCall, call)
	case result.mode == access.ModeAsk:
		return b.requests.openRequest(ctx, checkedCall, "", b.PublicURL)
	case role == access.RoleOperator:
		return b.executeCall(ctx, checkedCall, brokerapi.DecisionAllowed, checkedCall.Caller.Name)
	default:
		return b.executeCall(ctx, checkedCall, brokerapi.DecisionAllowed, policyActor)
	}
}

func (b *broker) planCall(ctx context.Context, op *catalogEntry, checkedCall *validatedCall) error {
	response, err := b.invokeOperation(ctx, op, *checkedCall, nil)
	if err != nil {
		return err
	}
	if err := wire.Unmarshal(response, &checkedCall.Planned); err != nil || checkedCall.Planned.Plan.Question == "" {
		return errcode.Errorf(
			errcode.Internal,
			"service %s returned an invalid plan for %s; expected a JSON plan with a non-empty question",
			op.service, op.spec.Name,
		)
	}
	plan := &checkedCall.Planned.Plan
	checkedCall.AuditEntry.Summary = plan.Question
	if len(plan.Commands) > 0 {
		checkedCall.AuditEntry.PrinterID = plan.Commands[0].PrinterID
	} else if len(plan.PrinterIDs) == 1 {
		checkedCall.AuditEntry.PrinterID = plan.PrinterIDs[0]
	}
	return checkPlan(op.service, plan)
}

// policyActor is the DecidedBy value when no operator decided. It is reserved, so no token has this name.
const policyActor = "policy"

// executeCall logs the permitted checkedCall with decision and decidedBy, signs its commands, invokes its service and
// returns the outcome.
func (b *broker) executeCall(
	ctx context.Context,
	checkedCall validatedCall,
	decision brokerapi.Decision,
	decidedBy string,
) (operation.Outcome, error) {
	checkedCall.AuditEntry.DecidedBy = decidedBy
	op, err := b.catalog.findOperation(checkedCall.AuditEntry.Operation)
	if err != nil {
		return operation.Outcome{}, b.log.recordError(checkedCall.AuditEntry, err)
	}
	if err := b.log.commitEntry(checkedCall.AuditEntry, decision, checkedCall.isEssential()); err != nil {
		return operation.Outcome{}, err
	}
	grant, err := b.buildGrant(checkedCall, decidedBy)
	if err != nil {
		return operation.Outcome{}, b.log.recordError(checkedCall.AuditEntry, err)
	}
	result, err := b.invokeOperation(ctx, op, checkedCall, &grant)
	if err != nil {
		checkedCall.AuditEntry.Summary = err.Error()
		b.log.appendEntry(checkedCall.AuditEntry, brokerapi.DecisionFailed)
		return operation.Outcome{}, err
	}
	return operation.Outcome{Status: operation.StatusDone, Result: result}, nil
}

func (b *broker) buildGrant(checkedCall validatedCall, decidedBy string) (operation.Grant, error) {
	grant := operation.Grant{Caller: checkedCall.Caller, DecidedBy: decidedBy}
	actor, now := checkedCall.Caller.Role, time.Now()
	if decidedBy != policyActor {
		actor = access.RoleOperator
		for _, release := range checkedCall.Planned.Plan.JobAuthorizations {
			signedAuthorization, err := b.signAuthorization(release, decidedBy, now)
			if err != nil {
				return grant, err
			}
			grant.JobAuthorizations = append(grant.JobAuthorizations, signedAuthorization)
		}
	}
	for _, command := range checkedCall.Planned.Plan.Commands {
		signedCommand, err := token.Sign(b.signingKey, command, actor, now)
		if err != nil {
			return grant, err
		}
		grant.Commands = append(grant.Commands, signedCommand)
	}
	return grant, nil
}

func (b *broker) invokeOperation(
	ctx context.Context,
	op *catalogEntry,
	checkedCall validatedCall,
	grant *operation.Grant,
) (wire.RawJSON, error) {
	invocation := operation.Invocation{
		Operation: op.spec.Name,
		Caller:    checkedCall.Caller,
		Args:      checkedCall.Args,
		Grant:     grant,
		PlanState: checkedCall.Planned.PlanState,
	}
	if op.localHandler != nil {
		return op.localHandler(ctx, invocation)
	}
	response, err := operation.Invoke.WithToken(string(op.service)).Request(ctx, b.conn, invocation)
	// The gateways forward a response without parsing it, so it must be one line of valid JSON.
	if err == nil && op.service.IsExtension() && response.Format() != nil {
		return nil, errcode.Errorf(
			errcode.Internal,
			"service %s returned a response to %s that is not valid JSON",
			op.service, op.spec.Name,
		)
	}
	return response, err
}

// computeInputHash returns the hexadecimal SHA-256 of args in the canonical form of RFC 8785, so that whitespace and
// member order do not affect it.
func computeInputHash(args wire.RawJSON) string {
	canonical := args.Clone()
	if len(args) == 0 {
		canonical = wire.RawJSON("{}")
	} else if len(args) > maxArgumentBytes || canonical.Canonicalize() != nil {
		canonical = args
	}
	sum := sha256.Sum256(canonical)
	return hex.EncodeToString(sum[:])
}
