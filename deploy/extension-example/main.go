// Command extension-example adds two tools to a farm, as the extension "quiet": one lists the printers that exceed the
// quiet speed, and one reduces a printer's speed.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"

	"github.com/printherd/printherd/bus/credential"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run() error {
	if len(os.Args) != 2 {
		return fmt.Errorf(
			"expected 1 argument, actual %d; pass the credential file from: printherd bus credential ext-quiet",
			len(os.Args)-1,
		)
	}
	credential, err := credential.ReadFile(os.Args[1])
	if err != nil {
		return err
	}
	conn, err := credential.Connect(slog.Default())
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	return serveOperations(ctx, conn)
}
