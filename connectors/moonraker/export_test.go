package moonraker

import (
	"time"

	"github.com/printherd/printherd/connectors"
)

// ShortenDelays shortens the delays of p that no test's result depends on.
func ShortenDelays(p connectors.Printer) {
	t := &p.(*Printer).timing
	t.refreshInterval = time.Second
	t.klippyPollInterval = 200 * time.Millisecond
	t.startDelay = 300 * time.Millisecond
	t.historyDelay = 200 * time.Millisecond
}

// ShortenTimeouts shortens the timeouts of p that a test waits for.
func ShortenTimeouts(p connectors.Printer) {
	t := &p.(*Printer).timing
	t.queryTimeout = 4 * time.Second
	t.klippyReconnectTimeout = time.Second
}

// SetTransferTimeouts sets the transfer timeouts of p to t.
func SetTransferTimeouts(p connectors.Printer, t connectors.TransferTimeouts) {
	p.(*Printer).timing.transferTimeouts = t
}
