package probe

import (
	"context"
	"encoding/json"
	"io"
	"math"
	"sync"
	"time"

	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/internal/config"
)

// Line is one line of a recording.
type Line struct {
	Seconds float64 `json:"t"`
	// Direction is send, recv, or note for the end of a connection.
	Direction string          `json:"dir"`
	Message   json.RawMessage `json:"msg"`
}

// Record connects to the printer in entry with driver, writes its scrubbed status traffic to out as JSON lines until
// ctx is done, and returns the number of messages received. It reconnects, because a lost connection may be the fault
// being recorded, but returns the error if no report was ever received.
func Record(
	ctx context.Context,
	driver connectors.Driver,
	entry config.Printer,
	out io.Writer,
) (receivedCount int, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var mu sync.Mutex
	startTime := time.Now()
	encoder := json.NewEncoder(out)
	scrubber := newScrubber(entry)
	writeLine := func(direction string, message []byte) {
		mu.Lock()
		defer mu.Unlock()
		if direction == "recv" {
			receivedCount++
		}
		line := Line{math.Round(time.Since(startTime).Seconds()*1000) / 1000, direction, scrubber.scrubMessage(message)}
		if encodeErr := encoder.Encode(line); encodeErr != nil {
			err = encodeErr
			cancel()
		}
	}
	deps := new(stepRecorder).newDependencies()
	deps.OnMessage = func(isOutgoing bool, message []byte) {
		writeLine(map[bool]string{true: "send", false: "recv"}[isOutgoing], message)
	}
	connector, err := driver.New(entry, deps)
	if err != nil {
		return 0, err
	}
	for hasReceivedReport := false; ; {
		serveErr := connector.Serve(ctx, func(*connectors.Report, printer.TelemetrySample) { hasReceivedReport = true })
		if ctx.Err() != nil {
			return receivedCount, err
		}
		if !hasReceivedReport {
			return receivedCount, serveErr
		}
		note, _ := json.Marshal(map[string]string{"message": serveErr.Error()}) // cannot fail for a map of strings
		writeLine("note", note)
		select {
		case <-ctx.Done():
		case <-time.After(5 * time.Second):
		}
	}
}
