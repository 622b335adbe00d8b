package e2e

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/connectors/simulator"
	"github.com/printherd/printherd/internal/sample"
)

func (c mcpClient) readResourceText(uri string) (string, error) {
	result, err := c.ReadResource(c.t.Context(), mcp.ReadResourceRequest{Params: mcp.ReadResourceParams{URI: uri}})
	if err != nil {
		return "", err
	}
	return result.Contents[0].(mcp.TextResourceContents).Text, nil
}

func TestResourcesAndPrompts(t *testing.T) {
	t.Parallel()
	f := serveFarm(t, simulatorSet{startSimulator(t, "bay-1", "", 1)}, "")
	mcpConn := connectMCPClient(t, newHTTPTransport(f, f.agent.Token), protocol2026, nil)
	f.waitForState("bay-1", printer.StateIdle)
	expected := map[string]string{
		"printers/bay-1":                `"state":"idle"`,
		"docs/watch":                    "spool_short",
		"settings/reference/wall_loops": `"max":`,
		"settings/schema":               `"wall_loops":{"type":"integer"`,
		"knowledge/filament/petg":       "nozzle_c: [220, 240, 270]",
		"knowledge/alarm/lost_steps":    "layer-shift",
		"knowledge/failure":             "warping",
		"skills/fill-order":             "job_submit",
	}
	resourceList, err := mcpConn.ListResources(t.Context(), mcp.ListResourcesRequest{})
	if err != nil || len(resourceList.Resources) < 15 {
		t.Fatalf("%+v, %v", resourceList, err)
	}
	for _, resource := range resourceList.Resources {
		expected[strings.TrimPrefix(resource.URI, "printherd://")] += ""
	}
	for path, expectedText := range expected {
		if text, err := mcpConn.readResourceText(
			"printherd://" + path,
		); text == "" ||
			!strings.Contains(text, expectedText) {
			t.Errorf("%s is %.300q, %v; expected %s in it", path, text, err, expectedText)
		}
	}
	for path, hint := range map[string]string{
		"printers/bay-9":    "printer_list",
		"docs/nothing":      "watch",
		"knowledge/spell/x": "filament",
	} {
		if _, err := mcpConn.readResourceText(
			"printherd://" + path,
		); !errors.Is(err, mcp.ErrInvalidParams) ||
			!strings.Contains(err.Error(), hint) {
			t.Errorf("%s returned %v, expected the code -32602 and a hint of %s", path, err, hint)
		}
	}
	if log := string(
		f.mustCall[wire.RawJSON]("action_log", bustest.Args{"limit": 1}),
	); !strings.Contains(
		log,
		`"role":"agent"`,
	) {
		t.Errorf("the last read was logged as %s", log)
	}
	prompt, err := mcpConn.GetPrompt(t.Context(), mcp.GetPromptRequest{Params: mcp.GetPromptParams{
		Name:      "rescue-print",
		Arguments: map[string]string{"request": "bay-1 at layer 80"},
	}})
	if err != nil {
		t.Fatal(err)
	}
	if text := mcp.GetTextFromContent(
		prompt.Messages[0].Content,
	); !strings.Contains(text, "resume_plan") ||
		!strings.Contains(text, "layer 80") {
		t.Errorf("the prompt is %s", text)
	}
}

// subscribeToResources subscribes to uris over mcpTransport with protocolVersion. takeNotification reports whether uri
// was notified since the previous call for it.
func subscribeToResources(
	t *testing.T,
	mcpTransport transport.Interface,
	protocolVersion string,
	uris ...string,
) (takeNotification func(uri string) bool) {
	mcpConn := connectMCPClient(t, mcpTransport, protocolVersion, nil)
	var mu sync.Mutex
	received := map[any]bool{}
	mcpConn.OnNotification(func(n mcp.JSONRPCNotification) {
		mu.Lock()
		defer mu.Unlock()
		received[n.Method] = true
		if n.Method == mcp.MethodNotificationResourceUpdated {
			uri, _ := n.Params.AdditionalFields["uri"].(string)
			received[uri] = true
			if !slices.Contains(uris, uri) ||
				(protocolVersion == protocol2026 && n.Params.Meta[mcp.MetaKeySubscriptionID] == nil) {
				t.Errorf("unexpected notification %+v", n)
			}
		}
	})
	takeNotification = func(key string) bool {
		mu.Lock()
		defer mu.Unlock()
		defer delete(received, key)
		return received[key]
	}
	if protocolVersion == protocol2026 {
		stop, err := mcpConn.ListenAsync(t.Context(), mcp.SubscriptionFilter{ResourceSubscriptions: uris}, nil)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(stop)
		bustest.WaitUntil(
			t,
			"the subscription is acknowledged",
			func() bool { return takeNotification(mcp.MethodNotificationSubscriptionsAcknowledged) },
		)
		return takeNotification
	}
	for _, uri := range uris {
		//nolint:staticcheck // clients of the 2025 protocol subscribe this way
		if err := mcpConn.Subscribe(
			t.Context(),
			mcp.SubscribeRequest{Params: mcp.SubscribeParams{URI: uri}},
		); err != nil {
			t.Fatal(err)
		}
	}
	return takeNotification
}

// The alarm is not synthetic: the simulator starts a leftover file after a power cycle.
func TestSubscribersAreNotifiedOfLeftoverFile(t *testing.T) {
	t.Parallel()
	printers := simulatorSet{startSimulator(t, "bay-1", "", 1), startSimulator(t, "bay-2", "P1S", 1)}
	f := serveFarm(t, printers, "", "--policy", writeTempFile(t, "policy.json", []byte(`{"watch_may_pause": true}`)))
	f.waitForState("bay-1", printer.StateIdle)
	//nolint:staticcheck // clients of the 2025 protocol listen this way
	streamingTransport, err := transport.NewStreamableHTTP(
		f.url+"/mcp",
		transport.WithContinuousListening(),
		transport.WithHTTPHeaders(map[string]string{"Authorization": "Bearer " + f.agent.Token}),
	)
	if err != nil {
		t.Fatal(err)
	}
	uris := []string{"printherd://alarms", "printherd://printers/bay-1"}
	clients := map[string]func(string) bool{
		"stdio, 2025": subscribeToResources(t, newStdioTransport(t, "--data", f.dataDir), protocol2025, uris...),
		"stdio, 2026": subscribeToResources(t, newStdioTransport(t, "--data", f.dataDir), protocol2026, uris...),
		"HTTP, 2025":  subscribeToResources(t, streamingTransport, protocol2025, uris...),
		"HTTP, 2026":  subscribeToResources(t, newHTTPTransport(f, f.agent.Token), protocol2026, uris...),
	}
	f.waitForState("bay-2", printer.StateIdle)
	for _, printer := range printers {
		printer.StoreFile("bracket-ph0abcdefgh2345.gcode", sample.Print{}.EncodeKlipper())
		printer.InjectFault(simulator.LeftoverFile)
		printer.PowerCycle()
		bustest.WaitUntil(t, "the watch pauses the leftover file on "+printer.entry.ID, func() bool {
			return slices.ContainsFunc(
				f.mustCall[watchapi.AlarmList]("alarm_list", nil).Alarms,
				func(alarm watchapi.Alarm) bool {
					return alarm.PrinterID == printer.entry.ID && alarm.Code == "leftover_file_started" &&
						(alarm.Pause == watchapi.PauseSent || alarm.Pause == watchapi.PauseConfirmed)
				},
			)
		})
	}
	for name, takeNotification := range clients {
		for _, uri := range uris {
			bustest.WaitUntil(t, name+" is notified of "+uri, func() bool { return takeNotification(uri) })
		}
	}
}
