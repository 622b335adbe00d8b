// Package connectors defines the interface that a printer family implements. Package supervisor implements the shared
// behavior: it verifies and consumes tokens, reconnects, assigns print ids, deletes finished files and publishes
// telemetry. A family implements only its protocol, and never accesses the bus.
package connectors

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"regexp"
	"strings"

	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
)

var unsafeNamePattern = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

// Dependencies holds the callbacks and resources that the supervisor provides to one printer's connector.
type Dependencies struct {
	Log *slog.Logger
	// LoadState and SaveState persist small values for this printer across restarts, such as a pinned certificate.
	LoadState func(key string) string
	SaveState func(ctx context.Context, key, value string) error

	// OnStep, if set, is called at the start of each connection step, for `printer check`.
	OnStep func(name string)
	// OnMessage, if set, is called with each message of the status connection, for `printer record`. It may be called
	// concurrently.
	OnMessage func(isOutgoing bool, message []byte)
}

// ReportStep calls OnStep with step, if OnStep is set.
func (d Dependencies) ReportStep(step string) {
	if d.OnStep != nil {
		d.OnStep(step)
	}
}

// TraceMessage passes isOutgoing and message to OnMessage, if it is set. OnMessage must not retain message.
func (d Dependencies) TraceMessage(isOutgoing bool, message []byte) {
	if d.OnMessage != nil {
		d.OnMessage(isOutgoing, message)
	}
}

// Printer is the client of one machine. Its methods may be called concurrently.
//
// A command is sent at most once and never retried. An error with errcode.Refused, errcode.Unsupported or
// errcode.InvalidInput guarantees that it had no effect; after any other error the outcome is unknown. nil means only
// that the printer accepted it: the supervisor confirms it from the reported state. A command may block while the
// printer is in a heat wait.
type Printer interface {
	// Describe returns the state that is available without a connection, such as the capabilities and the model.
	Describe() printer.DeviceState
	// Serve maintains one connection and calls observer with each state, starting when the complete state has been
	// received. It returns when ctx is done or the connection fails, and leaves no goroutine running. A ConnectionError
	// classifies the failure; any other error counts as unreachable.
	Serve(ctx context.Context, observer Observer) error

	// Control executes pause, resume, cancel, safe stop and the other commands that the capabilities list. The farm
	// retries a pause or a stop until the state confirms it, so both must be idempotent.
	Control(ctx context.Context, command printer.Command) error
}

// FileTransfer is a Printer that can receive and start files. The supervisor runs only one of its methods at a time. A
// Printer without it must set Capabilities.NoFileTransfer.
type FileTransfer interface {
	// Upload stores file and verifies that the stored copy is complete.
	Upload(ctx context.Context, file File) error
	// Start checks again that the printer is idle, and starts the uploaded file called name.
	Start(ctx context.Context, name string, command printer.Command) error
	// Remove deletes the uploaded file called name. It returns nil if the file does not exist.
	Remove(ctx context.Context, name string) error
}

// Camera is a Printer that can capture an image.
type Camera interface {
	TakeSnapshot(ctx context.Context) (wire.Image, error)
}

// Storage is a Printer that transfers files over a separate connection.
type Storage interface {
	// CheckStorage tests that connection without modifying any file.
	CheckStorage(ctx context.Context) error
}

// Observer receives a printer's latest state. Calls are serialized, and must not block. report is nil when only sample
// may have changed; otherwise the supervisor retains report, including its slices. The supervisor sets
// sample.TimestampMS.
type Observer func(report *Report, sample printer.TelemetrySample)

// Report is the part of a printer's state that changes infrequently.
type Report struct {
	printer.DeviceState
	Job Job
	// Identity is the value that distinguishes the machine from others, such as a serial number. It is empty if the
	// machine reports none.
	Identity string
}

// ErrAlreadyPaused is Control's result for a pause that arrived after a macro or an operator at the machine had paused
// the print.
var ErrAlreadyPaused = errors.New("the print was already paused")

// Job is the current or most recent print, as the printer reports it.
type Job struct {
	// Name is the file name or job name. For an uploaded file it must contain the name that was passed to Upload.
	Name string
	// Outcome is set once the printer reports how the print ended, and may persist for days. A print that is no longer
	// busy and has no outcome is recorded as unknown after a few seconds. Outcome must belong to this job: firmware may
	// report a new name with the previous print's outcome.
	Outcome printer.PrintOutcome
	Message string
}

// File is a file to upload.
type File struct {
	// Name is a result of BuildRemoteName, and has no extension: the connector appends one.
	Name string
	// SHA256 is in lower-case hex. The last read of Content fails if its hash differs.
	SHA256    string
	SizeBytes int64
	Content   io.Reader
}

// ConnectionError is a classified connection failure. Message describes the remedy.
type ConnectionError struct {
	ConnectionState printer.ConnectionState
	Message         string
}

func (e *ConnectionError) Error() string { return e.Message }

// BuildRemoteName returns the name of an attempt's file on the printer, built from title and attemptID in at most 60
// characters that every family accepts. The name identifies the print, also after a restart.
func BuildRemoteName(title, attemptID string) string {
	stem, _, _ := strings.Cut(title, ".")
	stem = strings.Trim(unsafeNamePattern.ReplaceAllString(stem, "_"), "_-")
	if stem == "" {
		stem = "print"
	}
	return stem[:min(len(stem), 40)] + printer.AttemptMark + attemptID
}
