package brokerapi

import (
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/wire"
)

// The operations of the broker service that other packages call.
const (
	ApproveOp      operation.GatedOp[ApproveInput, wire.RawJSON] = "approve"
	ApprovalListOp operation.ReadOp[wire.None, ApprovalList]     = "approval_list"
	PolicyGetOp    operation.ReadOp[wire.None, access.Policy]    = "policy_get"
	ActionLogOp    operation.ReadOp[ActionLogInput, ActionLog]   = "action_log"
)
