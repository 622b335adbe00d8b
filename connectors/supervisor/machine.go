package supervisor

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/internal/concurrent"
	"github.com/printherd/printherd/internal/config"
)

// machine identifies the physical printer that a record belongs to. It is zero in a legacy record,
// which was stored under its printer id by a version without machine identity.
type machine struct {
	// ID is printer.Status.MachineID. For an adopted legacy record it is the record's key, which is also
	// the key of the machine's legacy entry in inventoryapi.LoadedFilaments.
	ID string `json:"id"`
	// Locator is the result of buildLocator for the machine's latest configuration entry.
	Locator   string `json:"locator"`
	HasSerial bool   `json:"has_serial,omitempty"`
	// Identity is connectors.Report.Identity, once HasReported is set. A different value, including an empty one,
	// indicates a different machine. An equal value does not prove that the machine is the same, since a cloned system
	// image reports the same value.
	Identity    string `json:"identity,omitempty"`
	HasReported bool   `json:"has_reported,omitempty"`
	// LocatedAt orders the machines that have had the same Locator.
	LocatedAt time.Time `json:"located_at,omitzero"`
}

// buildLocator returns the entry's serial, which its connector verifies, or else its normalized address.
// An address includes site, because two sites can use the same private address range.
func buildLocator(entry config.Printer, site string) string {
	if entry.VerifiedSerial() != "" {
		return fmt.Sprintf("%s serial %s", entry.Kind, strings.ToUpper(entry.VerifiedSerial()))
	}
	return fmt.Sprintf("%s address %s at %s", entry.Kind, normalizeAddress(entry.Address()), site)
}

// normalizeAddress returns the lower-case host, explicit port and path of the URL address.
func normalizeAddress(address string) string {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" {
		return strings.ToLower(address)
	}
	port := parsed.Port()
	switch {
	case port != "":
	case parsed.Scheme == "https":
		port = "443"
	default:
		port = "80"
	}
	hostname := strings.TrimSuffix(strings.ToLower(parsed.Hostname()), ".")
	return net.JoinHostPort(hostname, port) + strings.TrimRight(parsed.Path, "/")
}

// deriveMachineID is deterministic, so an ID that was published before its record was stored survives a crash.
// generation distinguishes successive machines with the same locator.
func deriveMachineID(locator string, generation int) string {
	sum := sha256.Sum256([]byte(locator + "\n" + strconv.Itoa(generation)))
	return "m" + hex.EncodeToString(sum[:10])
}

// parseAttemptID returns the attempt id in jobName if connectors.BuildRemoteName built it, and otherwise "".
func parseAttemptID(jobName string) string {
	_, suffix, hasMark := strings.CutLast(jobName, printer.AttemptMark)
	if !hasMark {
		return ""
	}
	attemptID, _, _ := strings.Cut(suffix, ".")
	return attemptID
}

// checkIdentity reports whether report is from the machine of p.record. If it is not, or p has no machine yet, p
// discards all reports until the supervisor replaces it. p.mu must be held.
func (p *managedPrinter) checkIdentity(report *connectors.Report) bool {
	recorded := p.record.Machine
	switch {
	case p.unidentifiedReport != nil:
		return false
	case report == nil || report.State == printer.StateOffline || p.config.VerifiedSerial() != "":
		return true
	case recorded.HasReported && report.Identity == recorded.Identity:
		return true
	case recorded.ID != "" && !recorded.HasReported:
		p.record.Machine.Identity = report.Identity
		p.record.Machine.HasReported = true
		p.spawnTask(p.saveWithRetry)
		return true
	}
	p.unidentifiedReport = new(*report)
	p.isConnected = false
	p.report.State = printer.StateOffline
	p.report.ConnectionState = printer.ConnectionConnecting
	p.report.Message = "The machine at its address is being identified."
	p.publishStatus()
	concurrent.SignalNonBlocking(p.supervisor.identifyRequests)
	return false
}
