package mcpgateway

import (
	"context"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/wire"
)

const (
	promptKey = "approval"
	// maxOpenPrompts limits the size of openPrompts. It is well below the stdio server's worker count, because each
	// open prompt can occupy a worker.
	maxOpenPrompts = 32
	// linkApprovalTimeout is how long a call waits for approval after the user accepts the link. The request remains
	// pending afterwards.
	linkApprovalTimeout = 20 * time.Second
)

// prompt is an approval request that this gateway presented to a user.
type prompt struct {
	toolName       string
	callerName     string
	isForm         bool
	pendingOutcome operation.Outcome
}

// openPrompts holds the prompts by request ID, so that a response is accepted only for an open prompt, and only once.
type openPrompts struct {
	mu   sync.Mutex
	byID map[string]prompt
}

func (o *openPrompts) addPrompt(approvalPrompt prompt) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.byID == nil {
		o.byID = map[string]prompt{}
	}
	maps.DeleteFunc(
		o.byID,
		func(_ string, existing prompt) bool { return time.Now().After(existing.pendingOutcome.ExpiresAt) },
	)
	if len(o.byID) >= maxOpenPrompts {
		return false
	}
	o.byID[approvalPrompt.pendingOutcome.RequestID] = approvalPrompt
	return true
}

func (o *openPrompts) removePrompt(id, tool, caller string) (prompt, bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	approvalPrompt, isOpen := o.byID[id]
	if !isOpen || approvalPrompt.toolName != tool || approvalPrompt.callerName != caller {
		return prompt{}, false
	}
	delete(o.byID, id)
	return approvalPrompt, true
}

// detectClientModes returns the elicitation modes that the client declared. An empty capability means forms.
func detectClientModes(ctx context.Context) (supportsForm, supportsURL, isModern bool) {
	var capability *mcp.ElicitationCapability
	if info := server.RequestProtocolInfoFromContext(ctx); info != nil && info.Modern {
		isModern = true
		if info.ClientCapabilities != nil {
			capability = info.ClientCapabilities.Elicitation
		}
	} else if session, hasClientInfo := server.ClientSessionFromContext(ctx).(server.SessionWithClientInfo); hasClientInfo {
		capability = session.GetClientCapabilities().Elicitation
	}
	if capability == nil {
		return false, false, isModern
	}
	return capability.Form != nil || capability.URL == nil, capability.URL != nil, isModern
}

// elicitApproval presents pending, the request from a call of tool, to the client's user, and returns the result of the
// call. Only a local server trusts a form response to come from the user. An HTTP client could forge the response, so
// an HTTP client receives a link instead.
func (g *Gateway) elicitApproval(
	ctx context.Context,
	tool string,
	pending operation.Outcome,
) (*mcp.CallToolResult, error) {
	supportsForm, supportsURL, isModern := detectClientModes(ctx)
	caller := g.resolveCaller(ctx)
	approvalPrompt := prompt{
		toolName:       tool,
		callerName:     caller.Name,
		isForm:         supportsForm && caller.Name == access.LocalCaller,
		pendingOutcome: pending,
	}
	if g.conn == nil || (!approvalPrompt.isForm && !supportsURL) {
		return newOutcomeResult(ctx, pending, nil)
	}
	if _, err := brokerapi.DisableSelfApproval.Request(
		ctx,
		g.conn,
		brokerapi.RequestRef{RequestID: pending.RequestID, Caller: caller},
	); err != nil {
		return nil, err
	}
	if !g.prompts.addPrompt(approvalPrompt) {
		return newOutcomeResult(ctx, pending, nil)
	}
	if isModern {
		return server.NewInputRequestBuilder(pending.RequestID).
				Elicit(promptKey, approvalPrompt.buildParams()).
				ToolResult(),
			nil
	}
	// mcp-go can also perform the elicitation round trip for older clients, but without a deadline.
	elicitCtx, cancel := context.WithDeadline(ctx, pending.ExpiresAt)
	defer cancel()
	response, _ := g.server.RequestElicitation(elicitCtx, mcp.ElicitationRequest{
		Method: string(mcp.MethodElicitationCreate),
		Params: approvalPrompt.buildParams(),
	})
	g.prompts.removePrompt(pending.RequestID, tool, caller.Name)
	outcome, err := g.applyResponse(ctx, approvalPrompt, response)
	return newOutcomeResult(ctx, outcome, err)
}

func (p prompt) buildParams() mcp.ElicitationParams {
	message := strings.Join(append([]string{p.pendingOutcome.Question}, p.pendingOutcome.Details...), "\n")
	if !p.isForm {
		return mcp.ElicitationParams{
			Mode:          mcp.ElicitationModeURL,
			Message:       message,
			ElicitationID: p.pendingOutcome.RequestID,
			URL:           p.pendingOutcome.ApproveURL,
		}
	}
	return mcp.ElicitationParams{Message: message, RequestedSchema: wire.RawJSON(
		`{"type":"object","properties":{"approve":{"type":"boolean","title":"Approve","description":"Run exactly this, once.","default":true}}}`,
	)}
}

// resumeCall applies the elicitation response in request, the repeated call of a client that uses the 2026 revision of
// MCP, and returns the result of the call.
func (g *Gateway) resumeCall(ctx context.Context, request mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	approvalPrompt, isOpen := g.prompts.removePrompt(
		request.Params.RequestState,
		request.Params.Name,
		g.resolveCaller(ctx).Name,
	)
	if !isOpen {
		return nil, errcode.Errorf(
			errcode.Expired,
			"requestState: %.64q does not identify an open prompt; repeat the call without requestState",
			request.Params.RequestState,
		)
	}
	outcome, err := g.applyResponse(
		ctx,
		approvalPrompt,
		server.ElicitationResponse(request.Params.InputResponses, promptKey),
	)
	return newOutcomeResult(ctx, outcome, err)
}

// applyResponse approves or declines the request of approvalPrompt according to response, and returns the outcome.
// Without a response, the request remains pending for an operator, and the agent cannot approve it.
func (g *Gateway) applyResponse(
	ctx context.Context,
	approvalPrompt prompt,
	response *mcp.ElicitationResult,
) (operation.Outcome, error) {
	id := approvalPrompt.pendingOutcome.RequestID
	if response == nil ||
		(response.Action != mcp.ElicitationResponseActionAccept &&
			response.Action != mcp.ElicitationResponseActionDecline) {
		return approvalPrompt.pendingOutcome, nil
	}
	fields, _ := response.Content.(map[string]any)
	approveValue, hasApproveField := fields["approve"]
	isAccepted := response.Action == mcp.ElicitationResponseActionAccept && (!hasApproveField || approveValue == true)

	ctx, cancel := context.WithTimeout(ctx, operation.CallTimeout)
	defer cancel()
	var outcome operation.Outcome
	var err error
	switch {
	case approvalPrompt.isForm:
		outcome, err = brokerapi.SubmitElicitationResponse.Request(
			ctx,
			g.conn,
			brokerapi.ElicitationResponse{RequestID: id, Approve: isAccepted},
		)
	case isAccepted:
		ctx, cancel := context.WithTimeout(ctx, linkApprovalTimeout)
		defer cancel()
		return brokerapi.AwaitRequest.Request(
			ctx,
			g.conn,
			brokerapi.RequestRef{RequestID: id, Caller: g.resolveCaller(ctx)},
		)
	default:
		var declined operation.TypedOutcome[wire.RawJSON]
		declined, err = brokerapi.ApproveOp.Call(
			ctx,
			operation.BusClient{Conn: g.conn, Caller: g.resolveCaller(ctx)},
			brokerapi.ApproveInput{RequestID: id},
		)
		outcome = declined.Outcome
	}
	if errcode.CodeOf(err) == errcode.Conflict {
		// An operator has already decided the request.
		return brokerapi.AwaitRequest.Request(
			ctx,
			g.conn,
			brokerapi.RequestRef{RequestID: id, Caller: g.resolveCaller(ctx)},
		)
	}
	if outcome.Status == operation.StatusDeclined {
		return outcome, errcode.Errorf(
			errcode.Denied,
			"the user declined; operation %s did not run. Do not repeat the request unless the user instructs you to",
			approvalPrompt.toolName,
		)
	}
	return outcome, err
}

func newOutcomeResult(ctx context.Context, outcome operation.Outcome, err error) (*mcp.CallToolResult, error) {
	if err != nil {
		return nil, err
	}
	response, err := wire.Marshal(outcome)
	return newSuccessResult(ctx, response), err
}
