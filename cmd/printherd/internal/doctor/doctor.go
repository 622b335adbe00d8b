// Package doctor checks a farm's setup. It sends no printer command and modifies no farm state. Each warning or failure
// includes the next step.
package doctor

import (
	"fmt"
	"io"
	"log/slog"
	"strings"

	"github.com/printherd/printherd/bus/token"
	"github.com/printherd/printherd/cmd/printherd/internal/terminal"
	"github.com/printherd/printherd/internal/config"
)

// maxClockSkew is the maximum tolerated clock difference, a fraction of the TTL of a command token.
const maxClockSkew = token.TTL / 4

const (
	severityOK      = "ok"
	severityWarning = "warning"
	severityFailed  = "FAILED"
)

// Checker runs checks and writes each finding to Out immediately.
type Checker struct {
	Out     io.Writer
	DataDir string
	Config  config.Config
	Kinds   config.PrinterKinds
	// FailedCount is the number of findings with severityFailed.
	FailedCount int
}

func (c *Checker) reportFinding(severity, subject, format string, args ...any) {
	if severity == severityFailed {
		c.FailedCount++
	}
	text := strings.ReplaceAll(terminal.Sanitize(fmt.Sprintf(format, args...)), "\n", "\n"+strings.Repeat(" ", 24))
	fmt.Fprintf(c.Out, "%-8s %-14s %s\n", severity, subject, text)
}

// newDiscardLogger returns the logger for a check's connections, whose errors are reported as findings instead.
func newDiscardLogger() *slog.Logger { return slog.New(slog.DiscardHandler) }
