package broker

import (
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
)

// authorizationContext contains the inputs of a decision other than the policy and the plan.
type authorizationContext struct {
	Role access.Role `json:"role"`
	// IsAgentReported is set for a STOP that is based on an agent's report.
	IsAgentReported bool `json:"on_agent_report,omitempty"`
	// IsHazard is set for the watch service's response to a hazard.
	IsHazard bool `json:"hazard,omitempty"`
}

// policyResult is a mode, with the class and the printer that determined it.
type policyResult struct {
	mode      access.Mode
	class     access.Class
	printerID string
}

// canAttempt reports whether auth may call a gated operation of class under any policy.
func canAttempt(auth authorizationContext, class access.Class) bool {
	switch auth.Role {
	case access.RoleOperator, access.RoleAgent:
		return true
	case access.RoleWatch:
		return class == access.ClassPause || (class == access.ClassCancel && auth.IsHazard)
	case access.RoleService:
		return class == access.ClassSlice
	default:
		return false
	}
}

// evaluatePolicy returns the strictest result that policy gives auth for class on each printer of plan, and for each
// command's own class.
func evaluatePolicy(
	policy access.Policy,
	auth authorizationContext,
	class access.Class,
	plan operation.Plan,
) policyResult {
	strictestResult := policyResult{mode: access.ModeAllow, class: class}
	evaluateClass := func(class access.Class, printerID string) {
		if mode := resolveMode(
			policy,
			auth,
			class,
			printerID,
		); strictestResult.mode.Stricter(
			mode,
		) != strictestResult.mode {
			strictestResult = policyResult{mode, class, printerID}
		}
	}
	for _, printerID := range plan.PrinterIDs {
		evaluateClass(class, printerID)
	}
	for _, command := range plan.Commands {
		evaluateClass(class, command.PrinterID)
		evaluateClass(command.Kind.Class(), command.PrinterID)
	}
	if len(plan.PrinterIDs)+len(plan.Commands) == 0 {
		evaluateClass(class, "")
	}
	if plan.AlwaysNeedsApproval && auth.Role != access.RoleOperator {
		strictestResult.mode = strictestResult.mode.Stricter(access.ModeAsk)
	}
	return strictestResult
}

func resolveMode(policy access.Policy, auth authorizationContext, class access.Class, printerID string) access.Mode {
	mode := policy.Mode(class, printerID)
	switch {
	case !canAttempt(auth, class):
		return access.ModeOff
	case auth.Role == access.RoleAgent, auth.Role == access.RoleWatch && auth.IsAgentReported:
		return mode
	case auth.Role == access.RoleWatch && auth.IsHazard && !policy.CanWatchStopHazard(printerID):
		return access.ModeAsk
	case auth.Role == access.RoleWatch && !auth.IsHazard && !policy.CanWatchPause(printerID):
		return access.ModeAsk
	case mode == access.ModeOff && !class.IsStop():
		return access.ModeOff
	default:
		return access.ModeAllow
	}
}

func (r policyResult) toPolicyOffError() error {
	if r.printerID == "" {
		return errcode.Errorf(
			errcode.PolicyOff,
			"class %q is set to off in the policy; only the farm owner can edit the policy file",
			r.class,
		)
	}
	return errcode.Errorf(
		errcode.PolicyOff,
		"class %q is set to off for printer %s in the policy; only the farm owner can edit the policy file",
		r.class,
		r.printerID,
	)
}

// isStopOnlyPlan reports whether class is a stop class and plan contains only stop commands, at least one.
func isStopOnlyPlan(class access.Class, plan operation.Plan) bool {
	for _, command := range plan.Commands {
		if !command.Kind.Class().IsStop() {
			return false
		}
	}
	return class.IsStop() && len(plan.Commands) > 0
}
