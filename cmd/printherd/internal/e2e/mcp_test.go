package e2e

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/sample"
	"github.com/printherd/printherd/internal/testenv"
)

const (
	protocol2025 = "2025-11-25"
	protocol2026 = "2026-07-28"
)

// mcpClient is an MCP client of the built binary.
type mcpClient struct {
	t testing.TB
	*client.Client
}

// elicitationHandler simulates the user's response to an elicitation request.
type elicitationHandler func(mcp.ElicitationParams) (mcp.ElicitationResponseAction, error)

func (handler elicitationHandler) Elicit(
	_ context.Context,
	request mcp.ElicitationRequest,
) (*mcp.ElicitationResult, error) {
	action, err := handler(request.Params)
	return &mcp.ElicitationResult{Action: action}, err
}

func connectMCPClient(
	t testing.TB,
	mcpTransport transport.Interface,
	protocolVersion string,
	handler elicitationHandler,
) mcpClient {
	t.Helper()
	options := []client.ClientOption{client.WithProtocolVersion(protocolVersion)}
	var initRequest mcp.InitializeRequest
	initRequest.Params.ProtocolVersion = protocolVersion
	initRequest.Params.ClientInfo = mcp.Implementation{Name: "test", Version: "1"}
	if handler != nil {
		initRequest.Params.Capabilities.Elicitation = &mcp.ElicitationCapability{Form: &struct{}{}, URL: &struct{}{}}
		options = append(
			options,
			client.WithElicitationHandler(handler),
			client.WithClientCapabilities(initRequest.Params.Capabilities),
		)
	}
	mcpConn := mcpClient{t, client.NewClient(mcpTransport, options...)}
	t.Cleanup(func() { _ = mcpConn.Close() })
	if err := mcpConn.Start(context.Background()); err != nil {
		t.Fatal(err)
	}
	if reply, err := mcpConn.Initialize(
		context.Background(),
		initRequest,
	); err != nil ||
		reply.ProtocolVersion != protocolVersion {
		t.Fatalf("initialize for %s: %+v, %v", protocolVersion, reply, err)
	}
	return mcpConn
}

func newStdioTransport(t testing.TB, args ...string) transport.Interface {
	return transport.NewStdio(buildBinary(t), nil, append([]string{"mcp"}, args...)...)
}

func newHTTPTransport(f *servedFarm, token string) transport.Interface {
	mcpTransport, err := transport.NewStreamableHTTP(
		f.url+"/mcp",
		transport.WithHTTPHeaders(map[string]string{"Authorization": "Bearer " + token}),
	)
	if err != nil {
		f.t.Fatal(err)
	}
	return mcpTransport
}

// tryCallTool calls tool with args, and returns the structured content or the farm's error. It checks that the text
// content equals the structured content.
func (c mcpClient) tryCallTool(tool string, args any) (wire.RawJSON, error) {
	c.t.Helper()
	result, err := c.CallTool(
		context.Background(),
		mcp.CallToolRequest{Params: mcp.CallToolParams{Name: tool, Arguments: args}},
	)
	if err != nil {
		c.t.Fatalf("%s: %v", tool, err)
	}
	text := wire.RawJSON(mcp.GetTextFromContent(result.Content[0]))
	if result.IsError {
		var failure errcode.Failure
		if err := wire.Unmarshal(text, &failure); err != nil {
			c.t.Fatalf("%s: %s", tool, text)
		}
		return nil, failure.Error
	}
	structured, _ := wire.Marshal(result.StructuredContent)
	if canonical := wire.RawJSON(
		structured,
	); canonical.Canonicalize() != nil || text.Canonicalize() != nil ||
		string(canonical) != string(text) {
		c.t.Fatalf("%s: the text %s is not the structured content %s", tool, text, structured)
	}
	return text, nil
}

func (c mcpClient) mustCallTool(tool string, args any) (outcome operation.Outcome) {
	c.t.Helper()
	response, err := c.tryCallTool(tool, args)
	if err != nil || wire.Unmarshal(response, &outcome) != nil {
		c.t.Fatalf("%s: %v", tool, err)
	}
	return outcome
}

// runPrintUntilStop submits fileID through mcpConn, prints it on target, raises a STOP and approves the pause, then
// checks the action log and the metrics of f. resolveApproval turns the outcome of an agent's call into its final
// outcome.
func runPrintUntilStop(
	t *testing.T,
	f *servedFarm,
	mcpConn mcpClient,
	target simulatedPrinter,
	fileID string,
	resolveApproval func(operation.Outcome) operation.Outcome,
) {
	id := target.entry.ID
	f.waitForState(id, printer.StateIdle)
	job := mustDecodeResult[queueapi.Job](
		t,
		resolveApproval(mcpConn.mustCallTool("job_submit", queueapi.JobSubmitInput{FileID: fileID})),
	)
	if detail := f.mustCall[queueapi.JobDetail](
		"job_get",
		queueapi.JobRef{JobID: job.JobID},
	); !strings.Contains(detail.WaitingReason, "plate") ||
		len(target.Starts()) > 0 {
		t.Fatalf("before the plate was cleared: %+v", detail)
	}
	mustDecodeResult[queueapi.PlateClearResult](
		t,
		resolveApproval(mcpConn.mustCallTool("plate_clear", queueapi.PlateClearInput{PrinterID: id})),
	)
	var layers []int
	bustest.WaitUntil(t, "three layers have been seen", func() bool {
		if status := f.getPrinter(
			id,
		); status.State == printer.StatePrinting && status.LayerNumber > 0 &&
			!slices.Contains(layers, status.LayerNumber) {
			layers = append(layers, status.LayerNumber)
		}
		return len(layers) == 3
	})
	target.SetSpeed(1)

	var alarms watchapi.AlarmList
	for layer := 1; len(alarms.Alarms) == 0 || alarms.Alarms[0].Level != watchapi.LevelStop; layer++ {
		if layer > 110 {
			t.Fatalf("no STOP: %+v", alarms)
		}
		mcpConn.mustCallTool("watch_report", watchapi.Measurement{
			PrinterID:   id,
			Signal:      "warp",
			LayerNumber: layer,
			ValueMM:     0.005 * float64(layer),
			ToleranceMM: 0.5,
		})
		alarms = f.mustCall[watchapi.AlarmList]("alarm_list", nil)
	}
	var pendingApprovals brokerapi.ApprovalList
	bustest.WaitUntil(t, "the watch requests a pause", func() bool {
		pendingApprovals = f.mustCall[brokerapi.ApprovalList]("approval_list", nil)
		return len(pendingApprovals.Requests) == 1
	})
	if _, err := mcpConn.tryCallTool("approve", brokerapi.ApproveInput{
		RequestID: pendingApprovals.Requests[0].RequestID,
		Approve:   true,
	}); errcode.CodeOf(err) != errcode.Forbidden || f.getPrinter(id).State != printer.StatePrinting {
		t.Fatalf("expected Forbidden when the agent approves the watch's request, actual %v", err)
	}
	f.mustRunCLI("approve", pendingApprovals.Requests[0].RequestID)
	f.waitForState(id, printer.StatePaused)
	if starts := target.Starts(); len(starts) != 1 || !slices.IsSorted(layers) {
		t.Errorf("starts %+v, layers %v", starts, layers)
	}

	var steps []string
	for _, entry := range slices.Backward(
		f.mustCall[brokerapi.ActionLog]("action_log", brokerapi.ActionLogInput{Limit: 1000, SkipReads: true}).Entries,
	) {
		steps = append(steps, entry.Operation+" "+string(entry.Decision))
	}
	for _, step := range []string{
		"file_add allowed",
		"job_submit pending",
		"job_submit approved",
		"plate_clear approved",
		"dispatch_upload approved",
		"dispatch_start approved",
		"watch_report allowed",
		"printer_pause pending",
		"approve denied",
		"printer_pause approved",
	} {
		if !slices.Contains(steps, step) {
			t.Errorf("the log lacks %q: %q", step, slices.Compact(steps))
		}
	}
	f.mustRunCLI("log", "verify")
	metricsText, err := f.newClient(access.RoleViewer).Do(t.Context(), http.MethodGet, "/metrics", nil, 0)
	for _, series := range []string{
		`printherd_printers{state="paused"} 1`,
		`printherd_queue_jobs{state="printing"} 1`,
		`printherd_approvals_total{decision="approved"} 3`,
		`printherd_printer_commands_total{kind="start",process="main",result="ok"} 1`,
		`level="STOP"} 1`,
		`printherd_slice`,
	} {
		if !strings.Contains(string(metricsText), series) {
			t.Errorf("the metrics lack %s (%v)", series, err)
		}
	}
}

func newOperatorApprover(t *testing.T, f *servedFarm, mcpConn mcpClient) func(operation.Outcome) operation.Outcome {
	return func(outcome operation.Outcome) operation.Outcome {
		approval := brokerapi.ApproveInput{RequestID: outcome.RequestID, Approve: true}
		if _, err := mcpConn.tryCallTool(
			"approve",
			approval,
		); outcome.Status != operation.StatusApprovalRequired ||
			errcode.CodeOf(err) != errcode.Forbidden {
			t.Fatalf("the agent received %+v, and its self-approval returned %v", outcome, err)
		}
		return f.mustCall[operation.Outcome]("approve", approval)
	}
}

func TestKlipperPipelineFromSTLToPause(t *testing.T) {
	t.Parallel()
	testenv.RequireProgram(t, "prusa-slicer")
	model := writeTempFile(t, "cube.stl", sample.EncodeSTL(sample.NewModel("sample:cube-20")))
	if os.Getenv("PRINTHERD_TESTDATA") != "" {
		model = testenv.RequireCorpusPath(t, "files", "mesh", "binary-xyz-cube.stl")
	}
	target := startSimulator(t, "klipper", "", 100)
	f := serveFarm(t, simulatorSet{target}, "", "--allow-dir", filepath.Dir(model))
	// Connect with the operator's token, which /mcp must restrict to the agent role.
	mcpConn := connectMCPClient(t, newHTTPTransport(f, f.operator.Token), protocol2026, nil)
	addedFile := mustDecodeResult[libraryapi.InspectedFile](
		t,
		mcpConn.mustCallTool("file_add", libraryapi.FileAddInput{Path: model}),
	)
	f.waitForState("klipper", printer.StateIdle)
	sliceResult := mustDecodeResult[struct {
		Engine string `json:"engine"`
		FileID string `json:"file_id"`
	}](t, mcpConn.mustCallTool("slice", bustest.Args{"model": addedFile.FileID, "printer": "klipper", "wait_s": 300}))
	if !strings.EqualFold(sliceResult.Engine, "PrusaSlicer") {
		t.Fatalf("sliced: %+v", sliceResult)
	}
	runPrintUntilStop(t, f, mcpConn, target, sliceResult.FileID, newOperatorApprover(t, f, mcpConn))
}

func TestBambuPipelineFromSliced3MFToPause(t *testing.T) {
	t.Parallel()
	path := testenv.RequireCorpusPath(t, "files", "sliced", "bambu-a1mini.gcode.3mf")
	printer := startSimulator(t, "bambu", "A1 mini", 100)
	f := serveFarm(t, simulatorSet{printer}, "", "--allow-dir", filepath.Dir(path))
	mcpConn := connectMCPClient(t, newHTTPTransport(f, f.agent.Token), protocol2025, nil)
	runPrintUntilStop(
		t,
		f,
		mcpConn,
		printer,
		mustDecodeResult[libraryapi.InspectedFile](
			t,
			mcpConn.mustCallTool("file_add", libraryapi.FileAddInput{Path: path}),
		).FileID,
		newOperatorApprover(t, f, mcpConn),
	)
}

func TestApprovalByElicitationOverStdio(t *testing.T) {
	for _, protocolVersion := range []string{protocol2025, protocol2026} {
		t.Run(protocolVersion, func(t *testing.T) {
			t.Parallel()
			path := writeTempFile(t, "part.gcode.3mf", sample.Print{LayerCount: 100}.EncodeBambu())
			target := startSimulator(t, "bambu", "P1S", 60)
			f := serveFarm(t, simulatorSet{target}, "")
			var formCount atomic.Int32
			mcpConn := connectMCPClient(
				t,
				newStdioTransport(t, "--data", f.dataDir, "--allow-dir", filepath.Dir(path)),
				protocolVersion,
				func(params mcp.ElicitationParams) (mcp.ElicitationResponseAction, error) {
					if params.URL != "" || strings.Contains(params.Message, "Cancel") {
						return mcp.ElicitationResponseActionDecline, nil
					}
					formCount.Add(1)
					return mcp.ElicitationResponseActionAccept, nil
				},
			)
			fileID := mustDecodeResult[libraryapi.InspectedFile](
				t,
				mcpConn.mustCallTool("file_add", libraryapi.FileAddInput{Path: path}),
			).FileID
			runPrintUntilStop(
				t,
				f,
				mcpConn,
				target,
				fileID,
				func(outcome operation.Outcome) operation.Outcome { return outcome },
			)
			if _, err := mcpConn.tryCallTool(
				"printer_cancel",
				printer.Ref{PrinterID: "bambu"},
			); errcode.CodeOf(err) != errcode.Denied || formCount.Load() != 2 ||
				f.getPrinter("bambu").State != printer.StatePaused {
				t.Errorf("after %d forms, a declined cancel returned %v", formCount.Load(), err)
			}
		})
	}
}

func TestFailedElicitationDoesNotAllowSelfApproval(t *testing.T) {
	t.Parallel()
	f := serveFarm(
		t,
		simulatorSet{startSimulator(t, "bay", "", 1)},
		"",
		"--policy",
		writeTempFile(t, "policy.json", []byte(`{"client_may_approve": true}`)),
	)
	mcpConn := connectMCPClient(
		t,
		newStdioTransport(t, "--data", f.dataDir),
		protocol2025,
		func(mcp.ElicitationParams) (mcp.ElicitationResponseAction, error) {
			return "", errors.New("cannot display the form")
		},
	)
	mustDecodeResult[queueapi.PlateClearResult](
		t,
		newOperatorApprover(
			t,
			f,
			mcpConn,
		)(
			mcpConn.mustCallTool("plate_clear", queueapi.PlateClearInput{PrinterID: "bay"}),
		),
	)
}

func TestHTTPApprovalRequiresLink(t *testing.T) {
	t.Parallel()
	f := serveFarm(t, simulatorSet{startSimulator(t, "bay", "", 1)}, "")
	for _, protocolVersion := range []string{protocol2025, protocol2026} {
		mcpConn := connectMCPClient(
			t,
			newHTTPTransport(f, f.agent.Token),
			protocolVersion,
			func(params mcp.ElicitationParams) (mcp.ElicitationResponseAction, error) {
				// The client accepts the elicitation, and the operator who opens the link declines the approval
				// request.
				id, isLink := strings.CutPrefix(params.URL, f.url+"/approvals/")
				if !isLink {
					t.Errorf("%s: expected an approval link, actual %+v", protocolVersion, params)
				}
				f.mustCall[operation.Outcome]("approve", brokerapi.ApproveInput{RequestID: id})
				return mcp.ElicitationResponseActionAccept, nil
			},
		)
		if _, err := mcpConn.tryCallTool(
			"plate_clear",
			queueapi.PlateClearInput{PrinterID: "bay"},
		); errcode.CodeOf(
			err,
		) != errcode.Denied {
			t.Errorf("%s: %v", protocolVersion, err)
		}
	}
	// Send a response to an elicitation that the server never requested.
	forgingClient := connectMCPClient(t, newHTTPTransport(f, f.agent.Token), protocol2026, nil)
	forgedParams := mcp.CallToolParams{Name: "plate_clear", Arguments: queueapi.PlateClearInput{PrinterID: "bay"}}
	forgedParams.RequestState = forgingClient.mustCallTool("plate_clear", forgedParams.Arguments).RequestID
	forgedParams.InputResponses = mcp.InputResponses{
		"approval": mcp.InputResponse{Elicitation: &mcp.ElicitationResult{Action: mcp.ElicitationResponseActionAccept}},
	}
	if result, err := forgingClient.CallTool(
		t.Context(),
		mcp.CallToolRequest{Params: forgedParams},
	); err != nil || !result.IsError ||
		f.getPrinter("bay").PlateState != queueapi.PlateUnknown {
		t.Errorf("a forged response returned %+v, %v", result, err)
	}
}

func TestHTTPServerChecksTokenHostAndOrigin(t *testing.T) {
	t.Parallel()
	f := serveFarm(t, nil, "", "--allowed-host", "farm.example")
	for _, test := range []struct {
		path, token, host, origin string
		expected                  int
	}{
		{"/api/v1/printer_list", f.agent.Token, "", "", http.StatusOK},
		{"/api/v1/printer_list", f.agent.Token, "farm.example", "https://farm.example", http.StatusOK},
		{"/api/v1/printer_list", "", "", "", http.StatusUnauthorized},
		{"/api/v1/printer_status", f.agent.Token, "", "", http.StatusBadRequest},
		{"/mcp", "phk_wrong", "", "", http.StatusUnauthorized},
		{"/mcp", f.agent.Token, "rebound.example", "", http.StatusForbidden},
		{"/mcp", f.agent.Token, "", "http://other.example", http.StatusForbidden},
		{"/mcp", f.agent.Token, "", "http://127.0.0.1:1", http.StatusForbidden},
	} {
		request, _ := http.NewRequest(http.MethodPost, f.url+test.path, strings.NewReader("{}"))
		request.Host = test.host
		request.Header = http.Header{"Authorization": {"Bearer " + test.token}, "Origin": {test.origin}}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		if response.StatusCode != test.expected {
			t.Errorf("%+v: actual %d", test, response.StatusCode)
		}
	}
}
