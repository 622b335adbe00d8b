package bambu

import (
	"time"

	"github.com/printherd/printherd/connectors"
)

// ShortenTimeouts reduces the timeouts of p that tests wait for. They remain well above the simulator's report
// interval.
func ShortenTimeouts(p connectors.Printer) {
	t := &p.(*Printer).timing
	t.reportTimeout = 6 * time.Second
	t.firstReportTimeout = 6 * time.Second
	t.pingInterval = time.Second
	t.replyTimeout = 3 * time.Second
}

// SetTransferTimeouts sets the stall and response timeouts of uploads to p to the values in t.
func SetTransferTimeouts(p connectors.Printer, t connectors.TransferTimeouts) {
	p.(*Printer).timing.transferTimeouts = t
}

// SetFTPUser sets the FTP user of p to name.
func SetFTPUser(p connectors.Printer, name string) { p.(*Printer).ftpUser = name }
