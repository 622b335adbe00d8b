//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"regexp"
	"sync"
	"time"

	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/sample"
)

type soakCommand struct {
	PrinterCount int           `name:"printers" default:"1000" help:"Half Bambu and half Klipper."`
	Duration     time.Duration `name:"for" default:"30m" help:"A print takes three minutes, after heating."`
	Retention    time.Duration `name:"keep" default:"5m" help:"Retention of the history and the action log, so that a short run models a year. 0 is unlimited."`
}

func (c *soakCommand) Validate() error {
	return cmp.Or(validateMinimum("printers", c.PrinterCount, 2), validateMinimum("for", c.Duration, time.Minute))
}

func (c *soakCommand) Run(b *bench) error {
	printers, err := startSimulators(c.PrinterCount/2, c.PrinterCount-c.PrinterCount/2, false)
	defer printers.stop()
	if err != nil {
		return err
	}
	f, err := b.startFarm(
		printers,
		fmt.Sprintf("retention: {history_days: %[1]v, log_days: %[1]v}\n", c.Retention.Hours()/24),
	)
	if err != nil {
		return err
	}
	defer f.stop()
	samplePrint := sample.Print{LayerCount: 10, Duration: 3 * time.Minute}
	bambuFileID, bambuErr := f.addFile("part.gcode.3mf", samplePrint.EncodeBambu())
	klipperFileID, klipperErr := f.addFile("part.gcode", samplePrint.EncodeKlipper())
	if err := cmp.Or(bambuErr, klipperErr); err != nil {
		return err
	}

	ctx, stop := context.WithCancel(b.ctx)
	var workerGroup sync.WaitGroup
	defer workerGroup.Wait()
	defer stop()
	runPeriodically := func(interval time.Duration, task func()) {
		workerGroup.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(interval) {
				task()
			}
		})
	}
	runPeriodically(2*time.Second, func() {
		simulateOperator(f, printers, queueapi.JobSubmitInput{
			FileID:             bambuFileID,
			AlternativeFileIDs: []string{klipperFileID},
			CopyCount:          10,
			Color:              "any",
		})
	})
	runPeriodically(time.Second, func() { printers.networks[rand.IntN(c.PrinterCount)].CloseConnections() })
	runPeriodically(time.Second, func() {
		_, _, _ = f.callTool(
			"printer_list",
			wire.None{},
		), f.callOperation(
			"job_list",
			nil,
		), f.callOperation(
			"alarm_list",
			nil,
		)
	})

	fmt.Println("| Minute | Resident MB | Goroutines | Descriptors | Disk MB | Good parts |\n|--:|--:|--:|--:|--:|--:|")
	const rowCount = 10
	for row := 1; row <= rowCount; row++ {
		if err := cmp.Or(
			b.sleep(c.Duration/rowCount),
			f.checkAlive(),
			printResourceRow(f, (c.Duration*time.Duration(row)/rowCount).Minutes()),
		); err != nil {
			return err
		}
	}
	for _, machine := range printers.machines {
		for _, start := range machine.Starts() {
			if start.WasPlateOccupied || start.WasBusy {
				return fmt.Errorf("a print started on an occupied plate: %+v", start)
			}
		}
	}
	return nil
}

// simulateOperator submits job to f until 50 jobs are waiting, and clears the plates of ended prints on printers.
func simulateOperator(f *farm, printers loadSource, job queueapi.JobSubmitInput) {
	status, _ := queueapi.QueueStatusOp.Call(f.ctx, f.client, queueapi.QueueStatusInput{})
	for waitingCount := status.WaitingJobCount; waitingCount < 50; waitingCount++ {
		_ = f.callOperation("job_submit", job)
	}
	for i, printerStatus := range status.Printers {
		input := queueapi.PlateClearInput{PrinterID: printerStatus.PrinterID, PrintID: printerStatus.PrintID}
		if printerStatus.CurrentAttempt != nil &&
			(printerStatus.CurrentAttempt.State == queueapi.AttemptFinished ||
				printerStatus.CurrentAttempt.State == queueapi.AttemptUnobserved) {
			input.GoodPartCount = new(1)
		} else if printerStatus.PlateState != queueapi.PlateUnknown {
			continue
		}
		printers.machines[i].RemovePart()
		_ = f.callOperation("plate_clear", input)
	}
}

func printResourceRow(f *farm, minute float64) error {
	metricsText, scrapeErr := f.client.Do(f.ctx, http.MethodGet, "/metrics", nil, 0)
	stat, statErr := f.proc.Stat()
	descriptorCount, descriptorErr := f.proc.FileDescriptorsLen()
	var diskBytes int64
	_ = filepath.WalkDir(f.getDataDir(), func(_ string, entry fs.DirEntry, _ error) error {
		if entry != nil {
			if info, err := entry.Info(); err == nil {
				diskBytes += info.Size()
			}
		}
		return nil
	})
	getMetricValue := func(name string) string {
		return string(regexp.MustCompile(`(?s)^.*\n`+name+` (\S+).*`).ReplaceAll(metricsText, []byte("$1")))
	}
	fmt.Printf(
		"| %.3g | %d | %.10s | %d | %.1f | %.10s |\n",
		minute,
		stat.ResidentMemory()/1e6,
		getMetricValue(`go_goroutines\S*`),
		descriptorCount,
		float64(diskBytes)/1e6,
		getMetricValue(`printherd_parts_total\{result="good"\}`),
	)
	return cmp.Or(scrapeErr, statErr, descriptorErr)
}
