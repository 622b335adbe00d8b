package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/printherd/printherd/cmd/printherd/app"
	"github.com/printherd/printherd/cmd/printherd/internal/output"
	"github.com/printherd/printherd/internal/config"
)

type printerCommands struct {
	Printer struct {
		Add      printerAddCommand      `cmd:"" help:"Add one printer to the configuration."`
		Import   printerImportCommand   `cmd:"" help:"Add the printers of a spreadsheet, saved as CSV."`
		Discover printerDiscoverCommand `cmd:"" help:"Listen for printers on this network, and print them as CSV for import."`
		Check    printerCheckCommand    `cmd:"" help:"Test each connection step of printers, and report the first failure."`
		Record   printerRecordCommand   `cmd:"" help:"Save a printer's traffic for a bug report, without credentials or identifiers."`
	} `cmd:"" help:"Add, find and check printers."`
	Sim simCommand `cmd:"" help:"Run simulated printers alone, and print their configuration."`
}

type printerListFlag struct {
	ConfigPath string `name:"config" type:"path" placeholder:"FILE" default:"printherd.yaml" help:"The configuration. By default, printherd.yaml in this directory."`
}

func listPrinterKinds() config.PrinterKinds { return app.NewDrivers().ListKinds() }

type printerImportCommand struct {
	File   string `arg:"" type:"existingfile" help:"The CSV file. Its header names the columns: id, kind, host, serial, access_code, url, api_key, model, nozzle_mm, groups."`
	DryRun bool   `help:"Show what would be added, and change nothing."`

	printerListFlag `embed:""`
}

func (c *printerImportCommand) Run(_ context.Context, streams *console) error {
	file, err := os.Open(c.File)
	if err != nil {
		return err
	}
	defer file.Close()
	printers, ignoredColumns, err := config.ReadPrinters(file, listPrinterKinds())
	if len(ignoredColumns) > 0 {
		fmt.Fprintf(streams.Err, "These columns are not read: %q\n", ignoredColumns)
	}
	if err != nil {
		return fmt.Errorf("%s: no printer was added:\n%w", c.File, err)
	}
	existingPrinters, err := config.ListPrinters(c.ConfigPath, listPrinterKinds())
	if err != nil {
		return err
	}
	newPrinters, err := config.FilterNewPrinters(existingPrinters, printers)
	if err != nil {
		return fmt.Errorf("%s: no printer was added; to change a printer, edit %s:\n%w", c.File, c.ConfigPath, err)
	}
	action := "Added"
	if c.DryRun {
		action = "Would add"
	} else if len(newPrinters) > 0 {
		if err := config.AddPrinters(c.ConfigPath, newPrinters, listPrinterKinds()); err != nil {
			return err
		}
	}
	renderer := output.NewRenderer(streams.Out)
	renderer.PrintPrinters(newPrinters)
	existingSuffix := ""
	if len(newPrinters) < len(printers) {
		existingSuffix = "; the rest were there already"
	}
	renderer.PrintLinef(
		"%s %d of %d printers%s. Try them with: printherd printer check",
		action,
		len(newPrinters),
		len(printers),
		existingSuffix,
	)
	return nil
}

// selectPrinters returns the configured printers that match ids, or all of them if ids is empty.
func (f printerListFlag) selectPrinters(ids []string) ([]config.Printer, error) {
	farmConfig, err := config.Load(f.ConfigPath, listPrinterKinds())
	if err != nil {
		return nil, err
	}
	if len(farmConfig.Printers) == 0 {
		return nil, errors.New(f.ConfigPath + " lists no printers; add a printer with: printherd printer add")
	}
	for _, id := range ids {
		if !slices.ContainsFunc(farmConfig.Printers, func(p config.Printer) bool { return p.ID == id }) {
			return nil, fmt.Errorf(
				"%s lists no printer %q; expected the id of an entry under printers",
				f.ConfigPath,
				id,
			)
		}
	}
	return slices.DeleteFunc(
		farmConfig.Printers,
		func(p config.Printer) bool { return len(ids) > 0 && !slices.Contains(ids, p.ID) },
	), nil
}
