package mcpgateway_test

import (
	"context"
	"encoding/json/v2"
	"log/slog"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/mcpgateway"
)

// echoFarm has one operation, which reports progress and then returns the echoFarm as JSON.
type echoFarm struct {
	Names []string `json:"names"`
}

func (echoFarm) FetchCatalog(context.Context) (operation.Catalog, error) {
	object := wire.RawJSON(`{"type":"object"}`)
	return operation.Catalog{Operations: []operation.Spec{{
		Name:   "names",
		Class:  access.ClassRead,
		Input:  object,
		Output: object,
	}}}, nil
}

func (f echoFarm) SendWithProgress(
	_ context.Context,
	_ operation.Call,
	progress func(bus.Progress),
) (wire.RawJSON, error) {
	if progress != nil {
		progress(bus.Progress{Fraction: 0.5})
	}
	return wire.Marshal(f)
}

func TestResultOfAnySizeIsCompleteInTextAndStructuredContent(t *testing.T) {
	for _, size := range []int{1, 100_000} {
		farm := echoFarm{[]string{strings.Repeat("a \"name\" \\ with\n[\"<marks>\"] é\u2028%s", size)}}
		expected, _ := wire.Marshal(farm)
		httpServer := httptest.NewServer(
			mcpgateway.New(farm, mcpgateway.Options{Log: slog.New(slog.DiscardHandler)}).NewHandler(t.Context()),
		)
		t.Cleanup(httpServer.Close)
		for _, revision := range []string{"2025-11-25", "2026-07-28"} {
			// A progress token changes the response to an event stream.
			for _, meta := range []*mcp.Meta{nil, {ProgressToken: "p"}} {
				result := callNamesTool(t, httpServer.URL, revision, meta)
				var structured echoFarm
				encoded, _ := json.Marshal(result.StructuredContent)
				if err := json.Unmarshal(
					encoded,
					&structured,
				); err != nil || len(structured.Names) != 1 ||
					structured.Names[0] != farm.Names[0] {
					t.Errorf("size %d, %s: actual structured content %.100s, %v", size, revision, encoded, err)
				}
				if text := mcp.GetTextFromContent(result.Content[0]); text != string(expected) {
					t.Errorf("size %d, %s: actual text %.100s", size, revision, text)
				}
			}
		}
	}
}

func callNamesTool(t *testing.T, url, revision string, meta *mcp.Meta) *mcp.CallToolResult {
	httpTransport, err := transport.NewStreamableHTTP(url)
	if err != nil {
		t.Fatal(err)
	}
	mcpClient := client.NewClient(httpTransport, client.WithProtocolVersion(revision))
	defer mcpClient.Close()
	if initResult, err := mcpClient.Initialize(
		t.Context(),
		mcp.InitializeRequest{Params: mcp.InitializeParams{ProtocolVersion: revision}},
	); err != nil ||
		initResult.ProtocolVersion != revision {
		t.Fatalf("initialize for %s: %+v, %v", revision, initResult, err)
	}
	result, err := mcpClient.CallTool(
		t.Context(),
		mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "names", Meta: meta}},
	)
	if err != nil {
		t.Fatal(err)
	}
	return result
}
