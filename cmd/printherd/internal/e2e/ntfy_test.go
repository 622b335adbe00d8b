package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/connectors/simulator"
	"github.com/printherd/printherd/internal/testenv"
)

type ntfyMessage struct {
	Title      string `json:"title"`
	Message    string `json:"message"`
	Click      string `json:"click"`
	Priority   int    `json:"priority"`
	Attachment struct {
		Type string `json:"type"`
	} `json:"attachment"`
}

// startNtfy runs a real ntfy server that accepts dailyLimit messages, and returns the URL of a topic.
func startNtfy(t *testing.T, dailyLimit int) (topicURL string) {
	address := findFreeAddress(t)
	server := startProcess(
		t,
		testenv.RequireProgram(t, "ntfy"),
		"serve",
		"--config",
		writeTempFile(t, "server.yml", nil),
		"--listen-http",
		address,
		"--base-url",
		"http://"+address,
		"--attachment-cache-dir",
		t.TempDir(),
		"--visitor-message-daily-limit",
		fmt.Sprint(dailyLimit),
		"--visitor-request-limit-burst",
		"100000",
	)
	server.waitForOutput(t, "Listening on")
	return "http://" + address + "/farm"
}

func pollNtfy(t *testing.T, topicURL string) (messages []ntfyMessage) {
	response, err := http.Get(topicURL + "/json?poll=1")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	for decoder := json.NewDecoder(response.Body); decoder.More(); {
		var message ntfyMessage
		if err := decoder.Decode(&message); err != nil {
			t.Fatal(err)
		}
		messages = append(messages, message)
	}
	return messages
}

func TestNtfyDeliversStopAndItsQuotaStopsHeartbeat(t *testing.T) {
	t.Parallel()
	topicURL := startNtfy(t, 1)
	var heartbeatCount atomic.Int64
	heartbeatServer := httptest.NewServer(
		http.HandlerFunc(func(http.ResponseWriter, *http.Request) { heartbeatCount.Add(1) }),
	)
	defer heartbeatServer.Close()
	printers := simulatorSet{startSimulator(t, "bay-1", "P1S", 1), startSimulator(t, "bay-2", "P1S", 1)}
	printers[0].BeginMidPrint(simulator.NewSampleJob("part.gcode", 1000), 10)
	const configFormat = "notify: {digest_at: 'off', heartbeat: {url: '%s', every: 1s}, channels: [{kind: ntfy, " +
		"url: '%s'}]}\n"
	f := serveFarm(
		t,
		printers,
		fmt.Sprintf(configFormat, heartbeatServer.URL, topicURL),
		"--public-url",
		"http://farm.test",
	)
	f.waitForState("bay-1", printer.StatePrinting)

	printers[0].InjectFault(simulator.Smoke)
	bustest.WaitUntil(t, "ntfy has the STOP", func() bool { return len(pollNtfy(t, topicURL)) > 0 })
	message := pollNtfy(t, topicURL)[0]
	if message.Title != "STOP on bay-1: The printer reports smoke" || message.Priority != 5 ||
		!strings.Contains(message.Message, "\nNext: ") ||
		message.Click != "http://farm.test/printers/bay-1" ||
		message.Attachment.Type != "image/jpeg" {
		t.Errorf("the message is %+v", message)
	}

	printers[1].InjectFault(simulator.HeaterDamaged)
	f.process.waitForOutput(t, "daily message quota reached")
	f.process.waitForOutput(t, "no channel has delivered a STOP")
	countWhileUndelivered := heartbeatCount.Load()
	for _, alarm := range f.mustCall[watchapi.AlarmList]("alarm_list", wire.None{}).Alarms {
		f.mustRun[watchapi.AlarmAck]("alarm_ack", watchapi.AlarmRef{AlarmID: alarm.ID})
	}
	bustest.WaitUntil(t, "the heartbeat resumes", func() bool { return heartbeatCount.Load() > countWhileUndelivered })
}
