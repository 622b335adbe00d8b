package mcpgateway

import (
	"context"
	"fmt"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/printherd/printherd/bus/api/fleetapi"
	"github.com/printherd/printherd/bus/api/knowledgeapi"
	"github.com/printherd/printherd/bus/api/slicerapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/docs"
	"github.com/printherd/printherd/internal/skills"
)

const (
	scheme      = "printherd://"
	alarmsURI   = scheme + "alarms"
	printersURI = scheme + "printers/"
	jsonType    = "application/json"
)

// addResources exposes read operations as resources. Each read calls the operation with the client's identity, so the
// read is authorized and logged.
func (g *Gateway) addResources() {
	addStaticResource := func(path, name, mimeType string) {
		g.server.AddResource(mcp.NewResource(scheme+path, name, mcp.WithMIMEType(mimeType)), g.readResource)
	}
	addStaticResource("alarms", "The active alarms", jsonType)
	addStaticResource("skills", "The skills, which are also prompts", jsonType)
	addStaticResource("settings/reference", "Slicer settings and their meanings", "text/markdown")
	addStaticResource("settings/schema", "The JSON Schema of overrides", "application/schema+json")
	addStaticResource("settings/catalog", "Slicer settings with their bounds and edit rules", jsonType)
	for _, page := range docs.ListPages() {
		addStaticResource("docs/"+page.ID, "Manual: "+page.Title, "text/markdown")
	}
	for path, name := range map[string]string{
		"docs/{id}":                "A page of the manual",
		"settings/reference/{key}": "One slicer setting",
		"knowledge/{kind}":         "The ids of a kind: filament, printer, failure, alarm or guide",
		"knowledge/{kind}/{id}":    "An entry of the knowledge base, with its sources",
		"skills/{id}":              "One skill",
		"printers/{id}":            "A printer's live status",
	} {
		g.server.AddResourceTemplate(mcp.NewResourceTemplate(scheme+path, name), g.readResource)
	}
}

// resolveURI returns the operation call for uri, which must match a resource or a template.
func resolveURI(uri string) (operation.Call, error) {
	resourceType, subpath, _ := strings.Cut(strings.TrimPrefix(uri, scheme), "/")
	kind, id, _ := strings.Cut(subpath, "/")
	switch {
	case resourceType == "alarms":
		return watchapi.AlarmListOp.NewCall(watchapi.AlarmListInput{})
	case resourceType == "printers":
		return fleetapi.PrinterStatusOp.NewCall(printer.Ref{PrinterID: subpath})
	case resourceType == "settings" && id != "":
		return slicerapi.SettingsExplainOp.NewCall(slicerapi.SettingRef{Key: id})
	case resourceType == "knowledge":
		return knowledgeapi.KnowledgeGetOp.NewCall(knowledgeapi.KnowledgeRef{Kind: kind, ID: id})
	}
	return knowledgeapi.KnowledgeGetOp.NewCall(knowledgeapi.KnowledgeRef{
		Kind: map[string]string{"docs": "doc", "skills": "skill", "settings": "settings"}[resourceType],
		ID:   subpath,
	})
}

func (g *Gateway) readResource(ctx context.Context, request mcp.ReadResourceRequest) ([]mcp.ResourceContents, error) {
	call, err := resolveURI(request.Params.URI)
	if err != nil {
		return nil, err
	}
	call.Caller = g.resolveCaller(ctx)
	response, err := g.farm.SendWithProgress(ctx, call, nil)
	// The arguments derive from the URI, so invalid arguments also mean that the resource does not exist.
	if code := errcode.CodeOf(err); code == errcode.NotFound || code == errcode.InvalidInput {
		return nil, fmt.Errorf("%w: %w", server.ErrResourceNotFound, err)
	}
	if err != nil {
		return nil, err
	}
	contents := mcp.TextResourceContents{URI: request.Params.URI, MIMEType: jsonType, Text: string(response)}
	var entry knowledgeapi.Knowledge
	if call.Operation == string(knowledgeapi.KnowledgeGetOp) && wire.Unmarshal(response, &entry) == nil &&
		entry.Text != "" {
		contents.MIMEType = entry.MIMEType
		contents.Text = entry.Text
	}
	return []mcp.ResourceContents{contents}, nil
}

func (g *Gateway) addPrompts() {
	const argumentName = "request"
	for _, skill := range skills.LoadAll() {
		prompt := mcp.NewPrompt(
			skill.Name,
			mcp.WithPromptDescription(skill.Description),
			mcp.WithArgument(argumentName, mcp.ArgumentDescription(skill.ArgumentHint)),
		)
		g.server.AddPrompt(prompt, func(_ context.Context, request mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
			text := mcp.NewTextContent(skill.FormatPrompt(request.Params.Arguments[argumentName]))
			return mcp.NewGetPromptResult(
				skill.Description,
				[]mcp.PromptMessage{mcp.NewPromptMessage(mcp.RoleUser, text)},
			), nil
		})
	}
}
