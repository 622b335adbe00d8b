package operation

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/token"
	"github.com/printherd/printherd/bus/wire"
)

// Spec declares an operation. The MCP tool, the HTTP route, `printherd call` and the reference page are generated from
// it.
type Spec struct {
	Name        string       `json:"name"`
	Description string       `json:"description"`
	Class       access.Class `json:"class"`
	// Destructive is set if the operation can destroy a print or a record.
	Destructive bool `json:"destructive,omitempty"`
	// Idempotent is set if repeating the operation has no further effect. Every read operation is idempotent.
	Idempotent bool `json:"idempotent,omitempty"`
	// OpenWorld is set if the operation has effects outside the farm, such as an order.
	OpenWorld bool `json:"open_world,omitempty"`

	// NewRead and NewGated set the schemas. Output describes the result, without the enclosing Outcome.
	Input  wire.RawJSON `json:"input_schema"`
	Output wire.RawJSON `json:"output_schema"`
}

// Plan describes the effects that a gated operation would have. Creating it has no side effects.
type Plan struct {
	// Question is a one-line yes-or-no prompt for an operator. It is also the summary in the action log.
	Question string   `json:"question"`
	Details  []string `json:"details,omitempty"`
	// PrinterIDs lists the printers whose policy entries apply, in addition to those of Commands.
	PrinterIDs []string `json:"printers,omitempty"`
	// Commands are the exact printer calls. Each is authorized by its own class, and receives a token.
	Commands []printer.Command `json:"commands,omitempty"`
	// AlwaysNeedsApproval requires approval for an agent's call even if the policy allows the class.
	AlwaysNeedsApproval bool `json:"always_ask,omitempty"`
	// JobAuthorizations are the job authorizations that an operator's approval would grant. Only the queue may set
	// them.
	JobAuthorizations []token.JobAuthorization `json:"releases,omitempty"`
	// IsEssential lets the call run when the action log cannot be written. Only the watch service may set IsEssential.
	IsEssential bool `json:"essential,omitempty"`
	// FileID identifies the file whose thumbnail is displayed with Question.
	FileID string `json:"file_id,omitempty"`
}

// Grant is the broker's permission to run a Plan.
type Grant struct {
	Caller access.Caller `json:"caller"`
	// DecidedBy is "policy", or the name of the approver.
	DecidedBy string `json:"decided_by"`
	// Commands are Plan.Commands, in order, with their tokens. Send each command at most once.
	Commands []token.SignedCommand `json:"commands,omitempty"`
	// JobAuthorizations are Plan.JobAuthorizations with the broker's signature. They are set if an operator made or
	// approved the call.
	JobAuthorizations []token.SignedJobAuthorization `json:"releases,omitempty"`
}

// Invocation is the broker's request to the service that implements an operation. Args are already validated. Without a
// Grant, a read responds with its result and a gated operation with a PlanResult. With a Grant, a gated operation runs
// and responds with its result.
type Invocation struct {
	Operation string        `json:"operation"`
	Caller    access.Caller `json:"caller"`
	Args      wire.RawJSON  `json:"args"`
	Grant     *Grant        `json:"grant,omitempty"`
	PlanState wire.RawJSON  `json:"bound,omitzero"`
}

// PlanResult is a Plan with the state that the service resolved during planning. The broker returns PlanState in the
// Invocation that runs the plan.
type PlanResult struct {
	Plan      Plan         `json:"plan"`
	PlanState wire.RawJSON `json:"bound,omitzero"`
}

// Operation is a Spec with its handler.
type Operation struct {
	Spec   Spec
	Invoke func(context.Context, Invocation) (wire.RawJSON, error)
}

// NewRead returns an operation without side effects, which spec describes and handle serves. See DeriveSchema for the
// tags of In and Out.
func NewRead[In, Out any](spec Spec, handle func(context.Context, access.Caller, In) (Out, error)) Operation {
	spec.Class, spec.Idempotent = access.ClassRead, true
	return newOperation[In, Out](spec, func(ctx context.Context, call Invocation, input In) (any, error) {
		return handle(ctx, call.Caller, input)
	})
}

// NewGated returns an operation, described by spec, that the policy must authorize. plan validates the input and
// describes the effects, without side effects. run executes, possibly minutes later and after a restart, on the State
// that plan resolved, so it performs what was approved even if the input would now resolve differently. State must be a
// wire type, and may be wire.None.
func NewGated[In, State, Out any](
	spec Spec,
	plan func(context.Context, access.Caller, In) (Plan, State, error),
	run func(context.Context, Grant, In, State) (Out, error),
) Operation {
	return newOperation[In, Out](spec, func(ctx context.Context, call Invocation, input In) (any, error) {
		if call.Grant == nil {
			newPlan, state, err := plan(ctx, call.Caller, input)
			if err != nil {
				return nil, err
			}
			encoded, err := wire.Marshal(state)
			return PlanResult{Plan: newPlan, PlanState: encoded}, err
		}
		var state State
		if err := wire.Unmarshal(call.PlanState, &state); err != nil {
			return nil, fmt.Errorf("decode the plan state of operation %s: %w", spec.Name, err)
		}
		return run(ctx, *call.Grant, input, state)
	})
}

func newOperation[In, Out any](spec Spec, handle func(context.Context, Invocation, In) (any, error)) Operation {
	spec.Input, spec.Output = EncodeSchema(DeriveSchema[In](true)), EncodeSchema(DeriveSchema[Out](false))
	return Operation{Spec: spec, Invoke: func(ctx context.Context, call Invocation) (wire.RawJSON, error) {
		var input In
		if err := wire.Unmarshal(call.Args, &input); err != nil {
			return nil, errcode.Errorf(errcode.InvalidInput, "Invalid input: %v", err)
		}
		output, err := handle(ctx, call, input)
		if err != nil {
			return nil, err
		}
		return wire.Marshal(output)
	}}
}

// EncodeSchema returns the JSON of schema, a result of DeriveSchema, whose encoding cannot fail.
func EncodeSchema(schema *jsonschema.Schema) wire.RawJSON {
	encoded, err := json.Marshal(schema)
	if err != nil {
		panic(fmt.Sprintf("operation: encode a JSON schema of type %q: %v", schema.Type, err))
	}
	return encoded
}
