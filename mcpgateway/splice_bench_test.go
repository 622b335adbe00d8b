package mcpgateway

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/server"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/wire"
)

// fixedFarm has one operation, which returns response.
type fixedFarm struct{ response wire.RawJSON }

func (fixedFarm) FetchCatalog(context.Context) (operation.Catalog, error) {
	object := wire.RawJSON(`{"type":"object"}`)
	return operation.Catalog{Operations: []operation.Spec{{
		Name:   "list",
		Class:  access.ClassRead,
		Input:  object,
		Output: object,
	}}}, nil
}

func (f fixedFarm) SendWithProgress(context.Context, operation.Call, func(bus.Progress)) (wire.RawJSON, error) {
	return f.response, nil
}

// BenchmarkLargeResponse measures a tool call over HTTP whose result lists 1,000 printers.
func BenchmarkLargeResponse(b *testing.B) {
	const printer = `{"id":"bay-1","kind":"bambu","model":"P1S","state":"printing","health":"ok","plate":"occupied",` +
		`"nozzle_c":219.8,"bed_c":60.1,"progress":0.42,"filaments":[{"slot":"A1","material":"PLA","color":"#FF6A13"}]}`
	const call = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"list"}}`
	farm := fixedFarm{wire.RawJSON(`{"printers":[` + strings.Repeat(printer+",", 999) + printer + `]}`)}
	gateway := New(farm, Options{Log: slog.New(slog.DiscardHandler)})
	plainHandler := server.NewStreamableHTTPServer(gateway.server, server.WithStateLess(true))
	runVariant := func(name string, handler http.Handler) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				request := httptest.NewRequestWithContext(b.Context(), http.MethodPost, "/mcp", strings.NewReader(call))
				request.Header.Set("Content-Type", "application/json")
				recorder := httptest.NewRecorder()
				handler.ServeHTTP(recorder, request)
				if recorder.Body.Len() < 2*len(farm.response) {
					b.Fatalf("expected the result as text and as structured content, actual %.200s", recorder.Body)
				}
			}
		})
	}
	runVariant("plain", plainHandler)
	runVariant("optimized", withSplicing(plainHandler))
}
