package connectors

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/printherd/printherd/bus/printer"
)

// NewConnectionError returns a ConnectionError with state and a message built from format and args.
func NewConnectionError(state printer.ConnectionState, format string, args ...any) error {
	return &ConnectionError{ConnectionState: state, Message: fmt.Sprintf(format, args...)}
}

// LoadCertPool reads the PEM certificates at path, an entry's ca_file. It returns nil if path is empty.
func LoadCertPool(path string) (*x509.CertPool, error) {
	if path == "" {
		return nil, nil
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("ca_file: %w", err)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(data) {
		return nil, fmt.Errorf("ca_file: %s contains no PEM certificate", path)
	}
	return pool, nil
}

// ErrStalled is the context cause of a transfer that exceeded one of its TransferTimeouts.
var ErrStalled = errors.New("the transfer stalled and timed out")

// TransferTimeouts limits the time without progress, so that a slow transfer has no total timeout.
type TransferTimeouts struct {
	// StallTimeout is the maximum time between two reads.
	StallTimeout time.Duration
	// ResponseTimeout is the maximum time after the last byte, while the printer stores or parses the file.
	ResponseTimeout time.Duration
}

// NewDefaultTransferTimeouts returns timeouts that allow a transfer rate of 50 KB/s and a response delay of several
// minutes.
func NewDefaultTransferTimeouts() TransferTimeouts {
	return TransferTimeouts{StallTimeout: time.Minute, ResponseTimeout: 6 * time.Minute}
}

// WatchProgress returns a child context of parent that is cancelled with ErrStalled when a timeout elapses without a
// read from a reader that wrapReader returned.
func (t TransferTimeouts) WatchProgress(
	parent context.Context,
) (ctx context.Context, wrapReader func(io.Reader) io.Reader, stop func()) {
	ctx, cancel := context.WithCancelCause(parent)
	timer := time.AfterFunc(t.StallTimeout, func() { cancel(ErrStalled) })
	wrapReader = func(r io.Reader) io.Reader { return progressReader{r, t, timer} }
	return ctx, wrapReader, func() {
		timer.Stop()
		cancel(nil)
	}
}

type progressReader struct {
	io.Reader
	timeouts TransferTimeouts
	timer    *time.Timer
}

func (r progressReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if errors.Is(err, io.EOF) {
		r.timer.Reset(r.timeouts.ResponseTimeout)
	} else {
		r.timer.Reset(r.timeouts.StallTimeout)
	}
	return n, err
}

// PreferContextCause returns the cause of ctx if it is done, and err otherwise. After a cancellation, err describes
// only the closed socket.
func PreferContextCause(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// DiscoveredPrinter is a printer found by network discovery. Every field is untrusted text.
type DiscoveredPrinter struct {
	Name, Kind, Address, Serial, Model string
	// Note describes the setup that is required before the printer can be added.
	Note string
}
