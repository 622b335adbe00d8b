// Package demo runs a farm of five simulated printers, with sample jobs and one print whose measured deviation
// increases.
package demo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/cmd/printherd/app"
	"github.com/printherd/printherd/cmd/printherd/internal/paths"
	"github.com/printherd/printherd/connectors/simulator"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/storage/datadir"
)

// DefaultSpeed is the default ratio of simulated time to real time.
const DefaultSpeed = 30

// Farm is a running farm and its simulators.
type Farm struct {
	*app.Farm
	simulators []simulator.Simulator
}

// Start starts the simulators at speed, and returns a running farm that reaches them through the real drivers. It
// replaces options.ConfigYAML.
func Start(ctx context.Context, options app.Options, speed float64) (_ *Farm, err error) {
	f := &Farm{}
	defer func() {
		if err != nil {
			f.closeSimulators()
		}
	}()
	f.simulators, err = startSimulators(speed)
	if err != nil {
		return nil, err
	}
	var entries []config.Printer
	for _, simulator := range f.simulators {
		entries = append(entries, simulator.Entry)
	}
	options.ConfigYAML, err = config.EncodePrinters(entries)
	if err != nil {
		return nil, err
	}
	f.Farm, err = app.Start(ctx, options)
	if err != nil {
		return nil, err
	}
	f.StartTask(
		bus.UserWeb,
		func(ctx context.Context, conn *bus.Conn) error { return runScenario(ctx, f.Farm, conn, speed) },
	)
	return f, nil
}

// Wait waits for the farm to stop, and then closes the simulators.
func (f *Farm) Wait() error {
	defer f.closeSimulators()
	return f.Farm.Wait()
}

// Stop stops the farm, and then closes the simulators.
func (f *Farm) Stop() {
	f.Farm.Stop()
	f.closeSimulators()
}

func (f *Farm) closeSimulators() {
	for _, simulator := range f.simulators {
		simulator.Close()
	}
}

// PrepareDataDir marks dir as a demo data directory, and first empties it if shouldReset is true. Otherwise it rejects
// a real farm's directory, because the demo clears plates and queues jobs.
func PrepareDataDir(dir string, shouldReset bool) error {
	markerPath := filepath.Join(dir, "demo")
	if paths.HasFarmData(dir) && !shouldReset {
		if _, err := os.Stat(markerPath); err != nil {
			return fmt.Errorf("--data: %s belongs to a real farm; use a separate directory for the demo", dir)
		}
	}
	unlock, err := datadir.Lock(dir)
	if err != nil {
		return err
	}
	unlock()
	if shouldReset {
		if err := errors.Join(os.RemoveAll(dir), datadir.Prepare(dir)); err != nil {
			return err
		}
	}
	return datadir.WriteFile(markerPath, nil)
}
