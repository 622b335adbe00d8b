package natsserver

import (
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
)

// serverLog passes the server's warnings and errors to slog, and keeps the reason for a failed start.
type serverLog struct {
	log   *slog.Logger
	fatal atomic.Pointer[string]
	// writeFailed is set when a store has stopped accepting writes, which the server reports only in its log.
	writeFailed atomic.Bool
}

func (*serverLog) Noticef(string, ...any) {}
func (*serverLog) Debugf(string, ...any)  {}
func (*serverLog) Tracef(string, ...any)  {}

func (l *serverLog) Warnf(format string, args ...any) {
	// The passwords exist only in memory, derived from the key; hashing them would protect nothing.
	if !strings.HasPrefix(format, "Plaintext passwords") {
		l.log.Warn(fmt.Sprintf(format, args...))
	}
}

func (l *serverLog) Errorf(format string, args ...any) {
	line := fmt.Sprintf(format, args...)
	if strings.Contains(strings.ToLower(line), "critical write error") {
		l.writeFailed.Store(true)
	}
	l.log.Error(line)
}

func (l *serverLog) Fatalf(format string, args ...any) {
	l.fatal.Store(new(fmt.Sprintf(format, args...)))
	l.Errorf(format, args...)
}
