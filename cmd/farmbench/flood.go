//go:build linux

package main

import (
	"bytes"
	"cmp"
	"encoding/json/v2"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/printherd/printherd/bus/api/fleetapi"
	"github.com/printherd/printherd/bus/printer"
)

type floodCommand struct {
	PrinterCount    int `name:"printers" default:"1000" help:"Half Bambu and half Klipper. A fifth of them, up to 50, are paused in each flood."`
	ConnectionCount int `name:"connections" default:"200" help:"Each sends its next call on receiving a response."`
}

func (c *floodCommand) Validate() error {
	return cmp.Or(validateMinimum("printers", c.PrinterCount, 10), validateMinimum("connections", c.ConnectionCount, 1))
}

// Run measures an operator's pause latency while an agent sends calls at the maximum rate.
func (c *floodCommand) Run(b *bench) error {
	printers, err := startSimulators(c.PrinterCount/2, c.PrinterCount-c.PrinterCount/2, false)
	defer printers.stop()
	if err != nil {
		return err
	}
	printers.beginPrinting()
	f, err := b.startFarm(printers, "")
	if err != nil {
		return err
	}
	defer f.stop()

	fmt.Println(
		"| Flood | Answered/s | Refused/s | A refusal, ms | A pause, ms | The slowest pause " +
			"|\n|---|--:|--:|--:|--:|--:|",
	)
	for i, kind := range []string{"none", "printer_status", "printer_list", "requests", "uploads"} {
		// Pause an equal number of Bambu and Klipper printers.
		countPerKind := min(25, c.PrinterCount/10)
		targets := slices.Concat(
			printers.entries[i*countPerKind:][:countPerKind],
			printers.entries[c.PrinterCount/2+i*countPerKind:][:countPerKind],
		)
		var pauseLatenciesMS []float64
		result, err := c.runDuringFlood(f, kind, func() error {
			for _, target := range targets {
				startTime := time.Now()
				if _, err := fleetapi.PrinterPauseOp.Call(
					f.ctx,
					f.client,
					printer.Ref{PrinterID: target.ID},
				); err != nil {
					return err
				}
				pauseLatenciesMS = append(pauseLatenciesMS, getElapsedMS(startTime))
				time.Sleep(100 * time.Millisecond)
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("flood benchmark %s: %w", kind, err)
		}
		fmt.Printf(
			"| %s | %.0f | %.0f | %.0f | %.1f | %.0f |\n",
			kind,
			result.SucceededPerS,
			result.RejectedPerS,
			result.RejectionMS,
			computeQuantile(pauseLatenciesMS, 0.5),
			computeQuantile(pauseLatenciesMS, 1),
		)
	}
	return nil
}

// runDuringFlood calls action while a subprocess floods f with requests of kind, and returns the subprocess's result.
// The separate process keeps the flood from delaying the simulators or distorting the pause latencies.
func (c *floodCommand) runDuringFlood(f *farm, kind string, action func() error) (result floodResult, err error) {
	var output bytes.Buffer
	command := exec.CommandContext(
		f.ctx,
		"/proc/self/exe",
		"--binary",
		f.Binary,
		"flooder",
		kind,
		f.client.URL,
		fmt.Sprint(c.ConnectionCount),
	)
	command.Env = append(os.Environ(), "PRINTHERD_TOKEN="+f.client.Token)
	command.Stdout = &output
	command.Stderr = os.Stderr
	flooder := &process{command: command}
	if err := flooder.start(); err != nil {
		return result, err
	}
	err = f.sleep(2 * time.Second)
	if err == nil {
		err = action()
	}
	_ = command.Process.Signal(os.Interrupt)
	<-flooder.exited
	// Wait for in-flight requests to drain, so that they do not affect the next flood.
	return result, cmp.Or(err, json.Unmarshal(output.Bytes(), &result), f.sleep(2*time.Second))
}
