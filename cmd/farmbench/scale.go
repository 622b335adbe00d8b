//go:build linux

package main

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/natsserver"
	"github.com/printherd/printherd/bus/telemetry"
)

type scaleCommand struct {
	PrinterCounts []int `name:"printers" default:"5,1000,5000" help:"Farms of half Bambu and half Klipper. One of up to 10 is idle, and the others print."`
}

func (c *scaleCommand) Validate() error {
	return validateMinimum("printers", slices.Min(append(c.PrinterCounts, 1)), 1)
}

func (c *scaleCommand) Run(b *bench) error {
	fmt.Println(
		"| Printers | Reports/s | Of a core | Resident MB | All connected, s | Scrape, ms | Layer changes | Lost " +
			"|\n|---|--:|--:|--:|--:|--:|--:|--:|",
	)
	for _, printerCount := range c.PrinterCounts {
		if err := measureScale(b, printerCount); err != nil {
			return fmt.Errorf("measure a farm of %d printers: %w", printerCount, err)
		}
	}
	return nil
}

func measureScale(b *bench, printerCount int) error {
	printers, err := startSimulators(printerCount-printerCount/2, printerCount/2, false)
	defer printers.stop()
	if err != nil {
		return err
	}
	label := "idle"
	if printerCount > 10 {
		label = "printing"
		printers.beginPrinting()
	}
	f, err := b.startFarm(printers, "")
	if err != nil {
		return err
	}
	defer f.stop()
	warmupErr := b.sleep(5 * time.Second)
	// Read the layers from the same subjects as the watch service. This additional subscriber is included in the
	// measured cost.
	conn, err := natsserver.ConnectLocal(f.getDataDir(), bus.UserMetrics, slog.Default())
	if err != nil {
		return err
	}
	defer conn.Close()
	var layerChangeCount, lostLayerCount atomic.Int64
	layerByPrinter := map[string]int{}
	_, watchErr := new(telemetry.Source).WatchPrinters(b.ctx, conn, func(change *telemetry.Change) {
		if previousLayer, layer := layerByPrinter[change.ID], change.Sample.LayerNumber; previousLayer > 0 &&
			layer > previousLayer {
			layerChangeCount.Add(1)
			lostLayerCount.Add(int64(layer - previousLayer - 1))
		}
		layerByPrinter[change.ID] = max(layerByPrinter[change.ID], change.Sample.LayerNumber)
	})
	usage, usageErr := b.measureUsage(f.process, printers)
	scrapeMS, scrapeErr := measureMedianMS(5, func() error { return f.sendGetRequest("/metrics") })
	if err := cmp.Or(
		warmupErr,
		watchErr,
		usageErr,
		scrapeErr,
		f.checkAllPrintersReporting(30*time.Second),
	); err != nil {
		return err
	}
	fmt.Printf(
		"| %d %s | %.0f | %.1f%% | %.0f | %.1f | %.0f | %d | %d |\n",
		printerCount,
		label,
		usage.reportsPerSecond,
		100*usage.cores,
		usage.residentMB,
		f.connectLatency.Seconds(),
		scrapeMS,
		layerChangeCount.Load(),
		lostLayerCount.Load(),
	)
	return nil
}
