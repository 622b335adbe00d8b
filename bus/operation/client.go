package operation

import (
	"context"
	"fmt"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/wire"
)

// Client sends calls to the broker, over the bus or over HTTP.
type Client interface {
	// Send returns the result of a read operation, and the Outcome of a gated operation.
	Send(ctx context.Context, call Call) (wire.RawJSON, error)
}

// BusClient is a Client on a bus connection. If Caller is empty, the broker attributes the calls to the connection's
// service.
type BusClient struct {
	Conn   *bus.Conn
	Caller access.Caller
}

// Send implements Client, and sets call.Caller. It fails with errcode.Timeout after CallTimeout.
func (c BusClient) Send(ctx context.Context, call Call) (wire.RawJSON, error) {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	call.Caller = c.Caller
	return Calls.WithToken(string(c.Conn.User)).Request(ctx, c.Conn, call)
}

// ReadOp is the name of a read operation, typed with its input and its result.
type ReadOp[In, Out any] string

// Declare returns the operation with handle as its handler. It sets spec.Name.
func (o ReadOp[In, Out]) Declare(spec Spec, handle func(context.Context, access.Caller, In) (Out, error)) Operation {
	spec.Name = string(o)
	return NewRead(spec, handle)
}

// NewCall returns the Call that runs the operation on input.
func (o ReadOp[In, Out]) NewCall(input In) (Call, error) {
	return NewCall(string(o), input)
}

// Call runs the operation with input through client, and returns its result.
func (o ReadOp[In, Out]) Call(ctx context.Context, client Client, input In) (Out, error) {
	return CallByName[Out](ctx, client, string(o), input)
}

// GatedOp is the name of a gated operation, typed with its input and its result.
type GatedOp[In, Out any] string

// Declare returns the operation with its plan and run functions, as NewGated does. It sets spec.Name.
func (o GatedOp[In, Out]) Declare[State any](
	spec Spec,
	plan func(context.Context, access.Caller, In) (Plan, State, error),
	run func(context.Context, Grant, In, State) (Out, error),
) Operation {
	spec.Name = string(o)
	return NewGated(spec, plan, run)
}

// Call runs the operation with input through client, and returns its outcome. A call that needs approval is not an
// error: check the Status.
func (o GatedOp[In, Out]) Call(ctx context.Context, client Client, input In) (TypedOutcome[Out], error) {
	outcome, err := CallByName[Outcome](ctx, client, string(o), input)
	if err != nil {
		return TypedOutcome[Out]{}, err
	}
	return o.DecodeOutcome(outcome)
}

// DecodeOutcome decodes the result in an outcome of this operation.
func (o GatedOp[In, Out]) DecodeOutcome(outcome Outcome) (TypedOutcome[Out], error) {
	typed := TypedOutcome[Out]{Outcome: outcome}
	if len(outcome.Result) == 0 {
		return typed, nil
	}
	if err := wire.Unmarshal(outcome.Result, &typed.Value); err != nil {
		return typed, fmt.Errorf("decode the result of %s: %w", o, err)
	}
	return typed, nil
}

// TypedOutcome is an Outcome with its decoded result. Value is the zero value unless Status is StatusDone.
type TypedOutcome[Out any] struct {
	Outcome
	Value Out
}

// NewCall returns the Call that runs the operation with this name on input.
func NewCall[In any](name string, input In) (Call, error) {
	args, err := wire.Marshal(input)
	if err != nil {
		return Call{}, fmt.Errorf("encode the arguments of %s: %w", name, err)
	}
	return Call{Operation: name, Args: args}, nil
}

// CallByName runs the operation called name with input through client, and returns the decoded response. It is for an
// operation that has no ReadOp or GatedOp, such as another extension's. Response is Outcome for a gated operation.
func CallByName[Response, In any](ctx context.Context, client Client, name string, input In) (Response, error) {
	var response Response
	call, err := NewCall(name, input)
	if err != nil {
		return response, err
	}
	encoded, err := client.Send(ctx, call)
	if err != nil {
		return response, err
	}
	if err := wire.Unmarshal(encoded, &response); err != nil {
		return response, fmt.Errorf("decode the response of %s: %w", name, err)
	}
	return response, nil
}
