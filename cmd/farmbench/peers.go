//go:build linux

package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/connectors/moonraker"
)

type peersCommand struct {
	FDMMonster   string   `name:"fdm-monster" type:"existingdir" placeholder:"DIR" help:"Where npm has installed @fdm-monster/server. Without it only printherd is measured."`
	Node         string   `default:"node" help:"The Node.js that it was installed with."`
	PrinterCount int      `name:"printers" default:"500" help:"Printers of each kind, measured sequentially."`
	Kinds        []string `default:"bambu,moonraker" enum:"bambu,moonraker" help:"The kinds of printer."`
	Source       string   `placeholder:"COMMAND" help:"Another load source, instead of the built-in simulators."`
}

func (c *peersCommand) Validate() error {
	if c.FDMMonster == "" {
		return validateMinimum("printers", c.PrinterCount, 1)
	}
	if _, err := os.Stat(filepath.Join(c.FDMMonster, fdmMonsterEntryPoint)); err != nil {
		return fmt.Errorf(
			"--fdm-monster: FDM Monster is not installed in %s (see docs/performance.md): %w", c.FDMMonster,
			err,
		)
	}
	_, err := exec.LookPath(c.Node)
	return cmp.Or(err, validateMinimum("printers", c.PrinterCount, 1))
}

func (c *peersCommand) Run(b *bench) error {
	fmt.Println(
		"| Printers | Program | Reports/s | µs of CPU a report | Resident MB | All statuses, HTTP ms | MCP ms " +
			"|\n|---|---|--:|--:|--:|--:|--:|",
	)
	for _, kind := range c.Kinds {
		if err := c.comparePrograms(b, kind); err != nil {
			return fmt.Errorf("compare the programs with %s printers: %w", kind, err)
		}
	}
	return nil
}

func (c *peersCommand) startLoadSource(b *bench, kind string) (loadSource, error) {
	bambuCount, moonrakerCount := c.PrinterCount, 0
	if kind == moonraker.Kind {
		bambuCount, moonrakerCount = moonrakerCount, bambuCount
	}
	if c.Source != "" {
		return b.startExternalSource(strings.Fields(c.Source), bambuCount, moonrakerCount)
	}
	printers, err := startSimulators(bambuCount, moonrakerCount, true)
	printers.beginPrinting()
	return printers, err
}

func (c *peersCommand) comparePrograms(b *bench, kind string) error {
	printers, err := c.startLoadSource(b, kind)
	defer printers.stop()
	if err != nil {
		return err
	}
	f, err := b.startFarm(printers, "")
	if err != nil {
		return err
	}
	warmupErr := b.sleep(5 * time.Second)
	printherdUsage, usageErr := b.measureUsage(f.process, printers)
	httpMS, httpErr := measureMedianMS(21, func() error { return f.callOperation("printer_list", nil) })
	mcpMS, mcpErr := measureMedianMS(21, func() error { return f.callTool("printer_list", wire.None{}) })
	reportingErr := f.checkAllPrintersReporting(3 * time.Second)
	f.stop()
	if err := cmp.Or(warmupErr, usageErr, httpErr, mcpErr, reportingErr); err != nil {
		return err
	}
	printRow := func(program string, usage resourceUsage, httpMS float64, mcpMS string) {
		fmt.Printf(
			"| %d %s | %s | %.0f | %.0f | %.0f | %.1f | %s |\n",
			len(printers.entries),
			kind,
			program,
			usage.reportsPerSecond,
			usage.microsPerReport,
			usage.residentMB,
			httpMS,
			mcpMS,
		)
	}
	printRow("printherd", printherdUsage, httpMS, fmt.Sprintf("%.1f", mcpMS))
	if c.FDMMonster == "" {
		return nil
	}
	peerUsage, peerHTTPMS, err := (&fdmMonster{bench: b, nodePath: c.Node, installDir: c.FDMMonster}).measurePeer(
		printers,
	)
	if err != nil {
		return fmt.Errorf("measure FDM Monster: %w", err)
	}
	printRow("FDM Monster", peerUsage, peerHTTPMS, "")
	fmt.Printf(
		"| | Ratio, with both statuses against its HTTP | | %.1fx | %.1fx | %.0fx | %.0fx |\n",
		peerUsage.microsPerReport/printherdUsage.microsPerReport,
		peerUsage.residentMB/printherdUsage.residentMB,
		peerHTTPMS/httpMS,
		peerHTTPMS/mcpMS,
	)
	return nil
}
