package e2e

import (
	"bytes"
	"sync/atomic"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/printer"
)

// Clients reject a result that violates its tool's output schema, so this validates every tool that is callable on the
// demo.
func TestResultsMatchOutputSchemas(t *testing.T) {
	t.Parallel()
	f := runFarm(t, "demo", "--speed", "300")
	bustest.WaitUntil(
		t,
		"a print has finished",
		func() bool { return f.getPrinter("bay-1").Print.Outcome == printer.PrintFinished },
	)
	job := f.mustCall[queueapi.JobList]("job_list", nil).Jobs[0]
	catalog, err := f.operator.FetchCatalog(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	mcpConn := connectMCPClient(t, newHTTPTransport(f, f.agent.Token), protocol2025, nil)
	f.mustRun[queueapi.PlateClearResult]("plate_clear", queueapi.PlateClearInput{PrinterID: "bay-1"})
	checkedCount := 0
	for _, spec := range catalog.Operations {
		document, _ := jsonschema.UnmarshalJSON(bytes.NewReader(spec.Output))
		compiler := jsonschema.NewCompiler()
		_ = compiler.AddResource("urn:output", document)
		schema := compiler.MustCompile("urn:output")
		for _, args := range []bustest.Args{
			{},
			{"printer": "bay-1"},
			{"printer": "bay-4"},
			{"file_id": job.FileID},
			{"path": "sample:cube-20"},
			{"query": "warp"},
			{"symptom": "warping"},
			{"job_id": job.JobID, "wait_s": 0},
			{"job_id": job.JobID},
		} {
			if spec.Name == "job_wait" && len(args) == 1 {
				continue
			}
			if response, err := mcpConn.tryCallTool(spec.Name, args); err == nil {
				value, _ := jsonschema.UnmarshalJSON(bytes.NewReader(response))
				checkedCount++
				if schema.Validate(value) != nil {
					t.Errorf("%s %v: %v", spec.Name, args, schema.Validate(value))
				}
			}
		}
	}
	if checkedCount < 50 {
		t.Errorf("only %d results were checked", checkedCount)
	}

	var progressCount atomic.Int32
	mcpConn.OnNotification(func(notification mcp.JSONRPCNotification) {
		if notification.Method == "notifications/progress" {
			progressCount.Add(1)
		}
	})
	waitParams := mcp.CallToolParams{
		Name:      "job_wait",
		Arguments: bustest.Args{"job_id": job.JobID, "wait_s": 1},
		Meta:      &mcp.Meta{ProgressToken: "wait"},
	}
	if _, err := mcpConn.CallTool(
		t.Context(),
		mcp.CallToolRequest{Params: waitParams},
	); err != nil ||
		progressCount.Load() == 0 {
		t.Errorf("job_wait sent %d progress notifications: %v", progressCount.Load(), err)
	}
}
