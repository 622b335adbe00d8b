//go:build linux

package main

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/fleetapi"
	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/httpclient"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/storage/apitoken"
)

// farm is a `printherd serve` subprocess with every service enabled.
type farm struct {
	*bench
	*process
	dir          string
	printerCount int
	client       *httpclient.Client
	// readyLatency and connectLatency are measured from process start.
	readyLatency, connectLatency time.Duration
}

func (b *bench) startFarm(printers loadSource, extraConfig string) (*farm, error) {
	dir, dirErr := os.MkdirTemp(b.scratchDir, "farm-")
	configYAML, encodeErr := config.EncodePrinters(printers.entries)
	if err := cmp.Or(
		dirErr,
		encodeErr,
		os.WriteFile(filepath.Join(dir, "printherd.yaml"), append(configYAML, extraConfig...), 0o600),
	); err != nil {
		return nil, err
	}
	f := &farm{bench: b, dir: dir, printerCount: len(printers.entries)}
	if err := cmp.Or(
		os.Mkdir(f.getInboxDir(), 0o700),
		os.WriteFile(filepath.Join(dir, "policy.json"), []byte(`{"classes": {"buy": "ask"}}`), 0o600),
	); err != nil {
		return nil, err
	}
	return f, f.start()
}

func (f *farm) getDataDir() string { return filepath.Join(f.dir, "data") }

// getInboxDir returns the directory that is passed to --allow-dir.
func (f *farm) getInboxDir() string { return filepath.Join(f.dir, "inbox") }

func (f *farm) start() (err error) {
	port, err := findFreePort()
	if err != nil {
		return err
	}
	startTime := time.Now()
	address := fmt.Sprint("127.0.0.1:", port)
	f.process, err = f.startProcess(
		f.dir,
		nil,
		f.Binary,
		"serve",
		"--data",
		f.getDataDir(),
		"--listen",
		address,
		"--allow-dir",
		f.getInboxDir(),
	)
	if err != nil {
		return err
	}
	f.client = &httpclient.Client{
		URL:  "http://" + address,
		HTTP: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 300}},
	}
	err = f.waitUntil(
		2*time.Minute,
		10*time.Millisecond,
		func() error { return cmp.Or(f.checkAlive(), f.sendGetRequest("/healthz")) },
	)
	token, _ := os.ReadFile(apitoken.GetTokenPath(f.getDataDir(), string(access.RoleOperator)))
	f.client.Token = strings.TrimSpace(string(token))
	f.readyLatency = time.Since(startTime)
	if err == nil {
		err = f.waitUntil(
			2*time.Minute,
			250*time.Millisecond,
			func() error { return cmp.Or(f.checkAlive(), f.checkAllPrintersReporting(time.Minute)) },
		)
	}
	f.connectLatency = time.Since(startTime)
	if err != nil {
		f.stop()
	}
	return err
}

func (f *farm) sendGetRequest(path string) error {
	_, err := f.client.Do(f.ctx, http.MethodGet, path, nil, 0)
	return err
}

func (f *farm) callOperation(operation string, args any) error {
	_, err := f.sendCall(operation, args)
	return err
}

func (f *farm) sendCall(operationName string, args any) (wire.RawJSON, error) {
	encoded, err := wire.Marshal(args)
	if err != nil {
		return nil, err
	}
	return f.client.Send(f.ctx, operation.Call{Operation: operationName, Args: encoded})
}

// checkAllPrintersReporting returns an error unless every printer has a reading no older than maxReadingAge.
func (f *farm) checkAllPrintersReporting(maxReadingAge time.Duration) error {
	printerList, err := fleetapi.PrinterListOp.Call(f.ctx, f.client, fleetapi.PrinterListInput{})
	reportingCount := 0
	for _, target := range printerList.Printers {
		if target.State != printer.StateOffline && target.ReadingAgeS != nil &&
			*target.ReadingAgeS <= maxReadingAge.Seconds() {
			reportingCount++
		}
	}
	if err == nil && reportingCount < f.printerCount {
		err = fmt.Errorf("printherd has recent telemetry from only %d of %d printers", reportingCount, f.printerCount)
	}
	return err
}

func (f *farm) callTool(tool string, args any) error {
	_, err := f.sendToolCall(tool, args)
	return err
}

// sendToolCall calls tool with args in one stateless request of the 2026 revision of MCP, and returns the complete
// response.
func (f *farm) sendToolCall(tool string, args any) (wire.RawJSON, error) {
	const revision = "2026-07-28"
	body, _ := wire.Marshal(map[string]any{
		"jsonrpc": "2.0",
		"id":      1,
		"method":  "tools/call",
		"params": map[string]any{"name": tool, "arguments": args, "_meta": map[string]any{
			"io.modelcontextprotocol/protocolVersion":    revision,
			"io.modelcontextprotocol/clientCapabilities": wire.None{},
			"io.modelcontextprotocol/clientInfo":         map[string]string{"name": "farmbench", "version": "1"},
		}},
	})
	request, _ := http.NewRequestWithContext(f.ctx, http.MethodPost, f.client.URL+"/mcp", bytes.NewReader(body))
	request.Header = http.Header{
		"Authorization":        {"Bearer " + f.client.Token},
		"Content-Type":         {"application/json"},
		"Accept":               {"application/json, text/event-stream"},
		"Mcp-Protocol-Version": {revision},
		"Mcp-Method":           {"tools/call"},
		"Mcp-Name":             {tool},
	}
	response, err := f.client.HTTP.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	responseBody, err := io.ReadAll(response.Body)
	if err == nil && !bytes.Contains(responseBody, []byte(`"structuredContent"`)) {
		err = fmt.Errorf("MCP response of tool %s has no structuredContent: %.300s", tool, responseBody)
	}
	return responseBody, err
}

// addFile uploads content under name and returns the file id.
func (f *farm) addFile(name string, content []byte) (string, error) {
	var response struct {
		Result libraryapi.InspectedFile `json:"result"`
	}
	responseBody, err := f.client.Upload(f.ctx, name, bytes.NewReader(content), int64(len(content)))
	if err == nil {
		err = wire.Unmarshal(responseBody, &response)
	}
	return response.Result.FileID, err
}
