// Command printherd runs a mixed Bambu Lab and Klipper print farm.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/printherd/printherd/cmd/printherd/internal/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// After the first signal, a second one terminates the process immediately.
	context.AfterFunc(ctx, stop)
	os.Exit(cli.Run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
