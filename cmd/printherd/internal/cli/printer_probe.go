package cli

import (
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/printherd/printherd/cmd/printherd/app"
	"github.com/printherd/printherd/cmd/printherd/internal/output"
	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/connectors/probe"
	"github.com/printherd/printherd/internal/config"
)

var nonAlphanumericPattern = regexp.MustCompile(`[^A-Za-z0-9]+`)

type printerCheckCommand struct {
	IDs []string `arg:"" optional:"" name:"id" help:"The printers to check. By default, all."`

	printerListFlag `embed:""`
	dataFlag        `embed:""`
}

func (c *printerCheckCommand) Run(ctx context.Context, streams *console) error {
	printers, err := c.selectPrinters(c.IDs)
	if err != nil {
		return err
	}
	results := probePrinters(ctx, c.getDataDir(), printers)
	failedCount := 0
	renderer := output.NewRenderer(streams.Out)
	for i, result := range results {
		if _, hasFailed := result.FindFailure(); hasFailed {
			failedCount++
		}
		renderer.PrintProbeResult(printers[i].ID, result, len(printers) == 1)
	}
	if failedCount > 0 {
		return fmt.Errorf("%d of %d printers failed the check", failedCount, len(printers))
	}
	return nil
}

func probePrinters(ctx context.Context, dataDir string, printers []config.Printer) []probe.Result {
	var group errgroup.Group
	group.SetLimit(32)
	results := make([]probe.Result, len(printers))
	drivers := app.NewDrivers()
	for i, p := range printers {
		group.Go(func() error {
			results[i] = probe.Check(ctx, *drivers.Find(p.Kind), app.ApplyExportedPin(dataDir, p))
			return nil
		})
	}
	_ = group.Wait() // each probe records its failure in results
	return results
}

type printerRecordCommand struct {
	ID       string        `arg:"" help:"The printer."`
	Output   string        `short:"o" type:"path" placeholder:"FILE" help:"The output file. By default, ID.jsonl. An existing file is never replaced."`
	Duration time.Duration `name:"for" default:"10m" help:"How long to record. Ctrl-C stops early."`

	printerListFlag `embed:""`
	dataFlag        `embed:""`
}

func (c *printerRecordCommand) Run(ctx context.Context, streams *console) error {
	printers, err := c.selectPrinters([]string{c.ID})
	if err != nil {
		return err
	}
	path := cmp.Or(c.Output, c.ID+".jsonl")
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return fmt.Errorf("%w; pass a different file with --output", err)
	}
	fmt.Fprintf(streams.Err, "Recording %s for %s. Ctrl-C ends it sooner.\n", c.ID, c.Duration)
	ctx, cancel := context.WithTimeout(ctx, c.Duration)
	defer cancel()
	messageCount, err := probe.Record(
		ctx,
		*app.NewDrivers().Find(printers[0].Kind),
		app.ApplyExportedPin(c.getDataDir(), printers[0]),
		file,
	)
	err = errors.Join(err, file.Close())
	if messageCount == 0 {
		return errors.Join(
			cmp.Or(err, fmt.Errorf("no message received from printer %s; run: printherd printer check %[1]s", c.ID)),
			os.Remove(path),
		)
	}
	fmt.Fprintf(streams.Out, "Saved %d messages in %s. Read it before you share it.\n", messageCount, path)
	return err
}

type printerDiscoverCommand struct {
	Duration time.Duration `name:"for" default:"20s" help:"How long to listen. A printer announces itself every 5 to 10 seconds."`
}

func (c *printerDiscoverCommand) Run(ctx context.Context, streams *console) error {
	const maxPrinterCount = 10_000
	fmt.Fprintf(streams.Err, "Listening for %s...\n", c.Duration)
	ctx, cancel := context.WithTimeout(ctx, c.Duration)
	defer cancel()
	var mu sync.Mutex
	printersByAddress := map[string]connectors.DiscoveredPrinter{}
	var discoveryGroup sync.WaitGroup
	for _, driver := range app.NewDrivers() {
		if driver.Discover == nil {
			continue
		}
		discoveryGroup.Go(func() {
			err := driver.Discover(ctx, func(printer connectors.DiscoveredPrinter) {
				mu.Lock()
				defer mu.Unlock()
				if len(printersByAddress) < maxPrinterCount {
					printersByAddress[printer.Address] = printer
				}
			})
			if err != nil {
				streams.Log.Warn(err.Error())
			}
		})
	}
	discoveryGroup.Wait()
	if len(printersByAddress) == 0 {
		return fmt.Errorf(
			"no printer announcement was received within %s. Announcements do not cross subnets or container "+
				"bridges, and Moonraker requires a [zeroconf] section; add printers by address instead",
			c.Duration,
		)
	}
	fmt.Fprintf(
		streams.Err,
		"Found %d. Save the list, fill in the access codes, and run: printherd printer import FILE\n",
		len(printersByAddress),
	)
	return writeDiscoveredCSV(streams.Out, printersByAddress)
}

// writeDiscoveredCSV writes printersByAddress to out as CSV. It restricts announced names and serials to id characters,
// which prevents spreadsheet formula injection.
func writeDiscoveredCSV(out io.Writer, printersByAddress map[string]connectors.DiscoveredPrinter) error {
	sanitizeID := func(text string) string {
		text = nonAlphanumericPattern.ReplaceAllString(text, "-")
		return strings.Trim(text[:min(len(text), 48)], "-")
	}
	rows := [][]string{{"id", "kind", "host", "serial", "access_code", "seen_as", "note"}}
	countByID := map[string]int{}
	for _, address := range slices.Sorted(maps.Keys(printersByAddress)) {
		p := printersByAddress[address]
		id := strings.ToLower(cmp.Or(sanitizeID(p.Name), p.Kind))
		countByID[id]++
		if countByID[id] > 1 {
			id = fmt.Sprint(id, "_", countByID[id])
		}
		rows = append(rows, []string{id, p.Kind, address, sanitizeID(p.Serial), "", p.Model, p.Note})
	}
	return csv.NewWriter(out).WriteAll(rows)
}
