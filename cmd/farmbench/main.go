//go:build linux

// Command farmbench runs `printherd serve` in a subprocess, loads it with simulators in this process, and prints its
// resource usage and latencies. Run it from the checkout, as docs/performance.md describes.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
)

// bench holds the options and state that all measurements share.
type bench struct {
	Binary string        `type:"existingfile" help:"The printherd to measure. By default it is built from this checkout."`
	Window time.Duration `default:"10s" help:"The length of each of the three windows over which CPU is measured."`

	ctx        context.Context
	scratchDir string
}

func main() {
	var cli struct {
		Bench      bench             `embed:""`
		Peers      peersCommand      `cmd:"" help:"CPU, memory and status latency beside FDM Monster."`
		Scale      scaleCommand      `cmd:"" help:"Five idle printers, and 1,000 and 5,000 busy ones."`
		Operations operationsCommand `cmd:"" help:"Operations through HTTP, MCP and the command line, on a small farm and a large one."`
		Flood      floodCommand      `cmd:"" help:"A pause while one token floods the farm with calls, requests or uploads."`
		Soak       soakCommand       `cmd:"" help:"Jobs cycling, connections dropping and clients calling, for half an hour."`
		Flooder    flooderCommand    `cmd:"" hidden:""`
	}
	kongCtx := kong.Parse(&cli)
	kongCtx.FatalIfErrorf(cli.Bench.run(kongCtx))
}

// validateMinimum returns an error if the value of flag is below minimum, where the measurement would be meaningless.
func validateMinimum[T int | time.Duration](flag string, value, minimum T) error {
	if value < minimum {
		return fmt.Errorf("--%s must be at least %v, actual %v", flag, minimum, value)
	}
	return nil
}

func (b *bench) run(kongCtx *kong.Context) (err error) {
	if err := validateMinimum("window", b.Window, time.Second); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	b.scratchDir, err = os.MkdirTemp("", "farmbench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(b.scratchDir)
	b.ctx = ctx
	if b.Binary == "" {
		b.Binary = filepath.Join(b.scratchDir, "printherd")
		buildCommand := exec.CommandContext(ctx, "go", "build", "-o", b.Binary, "./cmd/printherd")
		buildCommand.Env = append(os.Environ(), "CGO_ENABLED=0")
		if output, err := buildCommand.CombinedOutput(); err != nil {
			return fmt.Errorf(
				"build printherd (run farmbench from the repository root, or pass --binary): %w\n%s",
				err,
				output,
			)
		}
	}
	return kongCtx.Run(b)
}

func (b *bench) sleep(d time.Duration) error {
	select {
	case <-b.ctx.Done():
		return b.ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// waitUntil calls check every pollInterval until check returns nil. It returns the last error after timeout, or
// errProcessExited immediately.
func (b *bench) waitUntil(timeout, pollInterval time.Duration, check func() error) error {
	for deadline := time.Now().Add(timeout); ; {
		err := check()
		if err == nil || errors.Is(err, errProcessExited) || time.Now().After(deadline) ||
			b.sleep(pollInterval) != nil {
			return err
		}
	}
}
