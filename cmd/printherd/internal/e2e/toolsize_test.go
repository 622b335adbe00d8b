package e2e

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/printherd/printherd/internal/skills"
)

func listTools(t *testing.T, flags ...string) []mcp.Tool {
	toolList, err := connectMCPClient(
		t,
		newStdioTransport(t, append(flags, "--data", t.TempDir())...),
		protocol2025,
		nil,
	).ListTools(t.Context(), mcp.ListToolsRequest{})
	if err != nil {
		t.Fatal(err)
	}
	return toolList.Tools
}

// Every client loads the entire tool list into its model's context.
func TestToolListSizeIsBounded(t *testing.T) {
	t.Parallel()
	tools, isToolName := listTools(t), map[string]bool{}
	for i, tool := range tools {
		tools[i].OutputSchema = mcp.ToolOutputSchema{}
		tools[i].RawOutputSchema = nil
		isToolName[tool.Name] = true
	}
	encoded, err := json.Marshal(tools)
	t.Logf("%d tools in %d bytes", len(tools), len(encoded))
	if err != nil || len(encoded) >= 80_000 || len(tools) >= 100 || !isToolName["project_open"] ||
		!isToolName["job_submit"] {
		t.Errorf(
			"%d tools take %d bytes without output schemas (%v); the limits are 100 and 80,000",
			len(tools),
			len(encoded),
			err,
		)
	}
	for _, skill := range skills.LoadAll() {
		for _, quoted := range regexp.MustCompile("`[a-z_]+`").FindAllString(skill.Steps, -1) {
			if !isToolName[strings.Trim(quoted, "`")] {
				t.Errorf("the skill %s uses %s, which is not a tool", skill.Name, quoted)
			}
		}
	}
	if subset := listTools(t, "--tools", "mesh_*,diagnose"); len(subset) != 5 {
		t.Errorf("--tools offered %d tools, not the four mesh tools and diagnose", len(subset))
	}
}
