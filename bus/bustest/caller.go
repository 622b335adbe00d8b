package bustest

import (
	"context"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/wire"
)

// Args is shorthand for a call's arguments. Any value that encodes as a JSON object is accepted.
type Args = map[string]any

// Caller calls operations through the broker under one name and role.
type Caller struct {
	farm     *Farm
	identity access.Caller
}

// NewCaller returns a Caller with name and role.
func (f *Farm) NewCaller(name string, role access.Role) Caller {
	return Caller{f, access.Caller{Name: name, Role: role}}
}

// TryCall calls operationName with args, and returns the response or the error without failing the test.
func (c Caller) TryCall(operationName string, args any) (wire.RawJSON, error) {
	return operation.CallByName[wire.RawJSON](
		context.Background(),
		operation.BusClient{Conn: c.farm.Web, Caller: c.identity},
		operationName,
		args,
	)
}

// ExpectError calls operation with args, which must fail with code, and returns the error message.
func (c Caller) ExpectError(code errcode.Code, operation string, args any) string {
	c.farm.T.Helper()
	response, err := c.TryCall(operation, args)
	if errcode.CodeOf(err) != code {
		c.farm.T.Fatalf(
			"%s: expected the error %s, actual %s %v %s",
			operation,
			code,
			errcode.CodeOf(err),
			err,
			response,
		)
	}
	return err.Error()
}

// ExpectApprovalRequest calls operationName with args, which must need approval, and returns the outcome.
func (c Caller) ExpectApprovalRequest(operationName string, args any) operation.Outcome {
	c.farm.T.Helper()
	outcome := c.MustCall[operation.Outcome](operationName, args)
	if outcome.Status != operation.StatusApprovalRequired {
		c.farm.T.Fatalf("%s: expected approval_required, actual %s %s", operationName, outcome.Status, outcome.Result)
	}
	return outcome
}

// MustCall calls operation with args, which must succeed, and returns its complete response, decoded.
func (c Caller) MustCall[Out any](operation string, args any) (out Out) {
	c.farm.T.Helper()
	response, err := c.TryCall(operation, args)
	if err == nil {
		err = wire.Unmarshal(response, &out)
	}
	if err != nil {
		c.farm.T.Fatalf("%s: %s: %v", operation, errcode.CodeOf(err), err)
	}
	return out
}

// MustRun calls the gated operation operationName with args, which must run without approval, and returns its decoded
// result.
func (c Caller) MustRun[Out any](operationName string, args any) (out Out) {
	c.farm.T.Helper()
	outcome := c.MustCall[operation.Outcome](operationName, args)
	if outcome.Status != operation.StatusDone {
		c.farm.T.Fatalf("%s: expected done, actual %s: %s", operationName, outcome.Status, outcome.Question)
	}
	if err := wire.Unmarshal(outcome.Result, &out); err != nil {
		c.farm.T.Fatalf("%s: %v", operationName, err)
	}
	return out
}

// SendCall sends call with the encoded args on conn, and returns the decoded response. Unlike a Caller it lets a test
// set any field of the call and use any bus user.
func SendCall[Response any](ctx context.Context, conn *bus.Conn, call operation.Call, args any) (Response, error) {
	var response Response
	encodedArgs, err := wire.Marshal(args)
	if err != nil {
		return response, err
	}
	call.Args = encodedArgs
	encoded, err := operation.BusClient{Conn: conn, Caller: call.Caller}.Send(ctx, call)
	if err != nil {
		return response, err
	}
	return response, wire.Unmarshal(encoded, &response)
}
