package mcpgateway

import (
	"bytes"
	"context"
	"encoding/base64"
	"path"
	"slices"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/wire"
)

func (g *Gateway) buildTools(specs []operation.Spec) (tools []server.ServerTool) {
	for _, spec := range specs {
		matchesToolName := func(pattern string) bool {
			matched, _ := path.Match(pattern, spec.Name)
			return matched
		}
		if len(g.Tools) > 0 && !slices.ContainsFunc(g.Tools, matchesToolName) {
			continue
		}
		tool := mcp.NewToolWithRawSchema(spec.Name, spec.Description, spec.Input)
		tool.RawOutputSchema = spec.Output
		tool.Annotations = mcp.ToolAnnotation{
			ReadOnlyHint: new(spec.Class == access.ClassRead), DestructiveHint: new(spec.Destructive),
			IdempotentHint: new(spec.Idempotent), OpenWorldHint: new(spec.OpenWorld),
		}
		tools = append(tools, server.ServerTool{
			Tool: tool,
			Handler: func(ctx context.Context, request mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				result, err := g.callTool(ctx, spec, request)
				if err != nil {
					result = newErrorResult(err)
				}
				if g.Warning != "" {
					result.Content = append(result.Content, mcp.NewTextContent(g.Warning))
				}
				return result, nil
			},
		})
	}
	return tools
}

func (g *Gateway) resolveCaller(ctx context.Context) access.Caller {
	if g.conn != nil && g.conn.User == bus.UserLocalMCP {
		return access.Caller{Name: access.LocalCaller, AllowDirs: g.AllowDirs}
	}
	return access.CallerFromContext(ctx).AsAgent()
}

func (g *Gateway) callTool(
	ctx context.Context,
	spec operation.Spec,
	request mcp.CallToolRequest,
) (*mcp.CallToolResult, error) {
	if request.Params.RequestState != "" {
		return g.resumeCall(ctx, request)
	}
	args, err := encodeArguments(request)
	if err != nil {
		return nil, errcode.Errorf(errcode.InvalidInput, "Invalid input: %v", err)
	}
	response, err := g.farm.SendWithProgress(ctx, operation.Call{
		Operation: spec.Name,
		Args:      args,
		Caller:    g.resolveCaller(ctx),
	}, g.newProgressForwarder(ctx, request))
	if err != nil {
		return nil, err
	}
	var outcome operation.Outcome
	if spec.Class != access.ClassRead && wire.Unmarshal(response, &outcome) == nil &&
		outcome.Status == operation.StatusApprovalRequired {
		return g.elicitApproval(ctx, spec.Name, outcome)
	}
	return newSuccessResult(ctx, response), nil
}

// newProgressForwarder returns a callback that forwards only increasing progress values, as MCP requires. It returns
// nil if request has no progress token.
func (g *Gateway) newProgressForwarder(ctx context.Context, request mcp.CallToolRequest) func(bus.Progress) {
	if request.Params.Meta == nil || request.Params.Meta.ProgressToken == nil {
		return nil
	}
	lastFraction := -1.0
	return func(report bus.Progress) {
		if report.Fraction > lastFraction {
			lastFraction = report.Fraction
			_ = g.server.SendNotificationToClient(ctx, "notifications/progress", map[string]any{
				"progressToken": request.Params.Meta.ProgressToken,
				"progress":      report.Fraction,
				"total":         1,
				"message":       report.Message,
			})
		}
	}
}

func newSuccessResult(ctx context.Context, response wire.RawJSON) *mcp.CallToolResult {
	response, image := extractImage(response)
	text, structured := deferResult(ctx, response)
	result := &mcp.CallToolResult{Content: []mcp.Content{mcp.NewTextContent(text)}, StructuredContent: structured}
	if image != nil {
		result.Content = append(
			result.Content,
			mcp.NewImageContent(base64.StdEncoding.EncodeToString(image.Data), image.MIMEType),
		)
	}
	return result
}

// extractImage removes the image from response, or from its result member, and returns the image separately. Encoded as
// JSON text, the image would only consume the model's context.
func extractImage(response wire.RawJSON) (wire.RawJSON, *wire.Image) {
	var members map[string]wire.RawJSON
	if !bytes.Contains(response, []byte(`"image":{`)) || wire.Unmarshal(response, &members) != nil {
		return response, nil
	}
	var image *wire.Image
	if wire.Unmarshal(members["image"], &image) == nil && image != nil {
		delete(members, "image")
	} else {
		members["result"], image = extractImage(members["result"])
		if image == nil {
			return response, nil
		}
	}
	stripped, _ := wire.Marshal(members)
	return stripped, image
}

// newErrorResult returns a tool result that reports err. It omits structured content, which clients would validate
// against the tool's output schema.
func newErrorResult(err error) *mcp.CallToolResult {
	body, _ := wire.Marshal(errcode.Failure{Error: errcode.AsError(err)})
	return mcp.NewToolResultError(string(body))
}
