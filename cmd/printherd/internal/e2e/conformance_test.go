package e2e

import (
	"bytes"
	"io"
	"math"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/testenv"
)

func TestRecoveryCasesThroughMCP(t *testing.T) {
	t.Parallel()
	var cases []struct {
		Tool       string         `json:"tool"`
		Arguments  wire.RawJSON   `json:"arguments"`
		Result     map[string]any `json:"result"`
		ErrorField string         `json:"error_field"`
	}
	text, err := os.ReadFile(testenv.RequireCorpusPath(t, "recovery-cases.json"))
	if err != nil || wire.Unmarshal(text, &cases) != nil || len(cases) != 60 {
		t.Fatalf("read %d cases: %v", len(cases), err)
	}
	mcpConn := connectMCPClient(t, newStdioTransport(t, "--data", t.TempDir()), protocol2025, nil)
	for i, test := range cases {
		response, err := mcpConn.tryCallTool(test.Tool, test.Arguments)
		if test.ErrorField != "" {
			if err == nil || !strings.Contains(err.Error(), test.ErrorField) {
				t.Errorf("case %d: %v does not name %s", i, err, test.ErrorField)
			}
			continue
		}
		var result map[string]any
		if err != nil || wire.Unmarshal(response, &result) != nil {
			t.Fatalf("case %d: %v", i, err)
		}
		for field, expected := range test.Result {
			actual, isPresent := result[field]
			actualNumber, isNumber := actual.(float64)
			expectedNumber, _ := expected.(float64)
			if !isPresent ||
				(actual != expected &&
					(!isNumber || expected == nil ||
						math.Abs(actualNumber-expectedNumber) > getRoundingTolerance(field)+
							1e-9*math.Abs(expectedNumber))) {
				t.Errorf("case %d: %s is %v, expected %v", i, field, actual, expected)
			}
		}
	}
}

// getRoundingTolerance returns one unit in the last decimal place of field, because a tie can round in either
// direction.
func getRoundingTolerance(field string) float64 {
	switch {
	case field == "trend_slope_mm_per_layer":
		return 1.01e-6
	case strings.Contains(field, "deviation_mm"), strings.Contains(field, "fraction"):
		return 1.01e-4
	default:
		return 1.01e-3
	}
}

func runChecker(t *testing.T, program string, args ...string) string {
	t.Helper()
	command := exec.Command(testenv.RequireProgram(t, program), args...)
	command.Dir = t.TempDir()
	command.Env = append(os.Environ(), "HOME="+command.Dir)
	output, err := command.CombinedOutput()
	if err != nil {
		t.Errorf("%s %v: %v\n%.3000s", program, args, err, output)
	}
	return string(output)
}

func TestMCPInspectorListsAndCallsTools(t *testing.T) {
	t.Parallel()
	testenv.RequireProgram(t, "mcp-inspector")
	f := serveFarm(t, simulatorSet{startSimulator(t, "bay-1", "P1S", 1)}, "")
	for _, target := range [][]string{
		{buildBinary(t), "mcp", "-e", "PRINTHERD_DATA=" + f.dataDir},
		{f.url + "/mcp", "--header", "Authorization: Bearer " + f.agent.Token},
	} {
		for _, protocolEra := range []string{"legacy", "modern"} {
			for expected, method := range map[string][]string{
				`"early_stop_trend_alarm"`: {"tools/list", "--strict"},
				`"model": "`: {
					"tools/call",
					"--tool-name",
					"printer_status",
					"--tool-arg",
					"printer=bay-1",
				},
			} {
				args := slices.Concat(
					[]string{"--cli"},
					target,
					[]string{"--protocol-era", protocolEra, "--method"},
					method,
				)
				if output := runChecker(t, "mcp-inspector", args...); !strings.Contains(output, expected) {
					t.Errorf("%v: no %s in %.2000s", args, expected, output)
				}
			}
		}
	}
}

func TestMCPConformanceScenarios(t *testing.T) {
	t.Parallel()
	testenv.RequireProgram(t, "conformance")
	f := serveFarm(t, nil, "")
	// The suite cannot send a token, so a proxy adds one and preserves Host and Origin.
	target, _ := url.Parse(f.url)
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		FlushInterval: -1,
		Rewrite: func(request *httputil.ProxyRequest) {
			request.SetURL(target)
			// httputil.ReverseProxy drops a streamed response that starts while it is still reading the request body.
			if body, _ := io.ReadAll(request.In.Body); len(body) > 0 {
				request.Out.Body = io.NopCloser(bytes.NewReader(body))
			}
			request.Out.Host = request.In.Host
			request.Out.Header.Set("Authorization", "Bearer "+f.agent.Token)
		},
	})
	defer proxy.Close()
	capabilities := connectMCPClient(t, newHTTPTransport(f, f.agent.Token), protocol2025, nil).GetServerCapabilities()
	for scenario, isApplicable := range map[string]bool{
		"server-initialize":           true,
		"ping":                        true,
		"server-sse-multiple-streams": true,
		"dns-rebinding-protection":    true,
		"tools-list":                  capabilities.Tools != nil,
		"prompts-list":                capabilities.Prompts != nil,
		"resources-list":              capabilities.Resources != nil,
		"resources-subscribe":         capabilities.Resources != nil && capabilities.Resources.Subscribe,
		"resources-unsubscribe":       capabilities.Resources != nil && capabilities.Resources.Subscribe,
		"logging-set-level":           capabilities.Logging != nil,
		"completion-complete":         capabilities.Completions != nil,
	} {
		if isApplicable &&
			!strings.Contains(
				runChecker(t, "conformance", "server", "--url", proxy.URL+"/mcp", "--scenario", scenario),
				" 0 failed",
			) {
			t.Errorf("%s did not pass", scenario)
		}
	}
}
