//go:build linux

package main

import (
	"cmp"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/historyapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/natsserver"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/sample"
)

type operationsCommand struct {
	PrinterCount   int `name:"printers" default:"1000" help:"The large farm's printers, which are idle."`
	JobCount       int `name:"jobs" default:"10000" help:"Its waiting jobs."`
	FileCount      int `name:"files" default:"10000" help:"Its stored files."`
	PastPrintCount int `name:"history" default:"365000" help:"Its past prints, spread over a year."`
}

func (c *operationsCommand) Validate() error {
	return cmp.Or(
		validateMinimum("printers", c.PrinterCount, 2),
		validateMinimum("jobs", c.JobCount, 4),
		validateMinimum("files", c.FileCount, 2),
		validateMinimum("history", c.PastPrintCount, 0),
	)
}

func (c *operationsCommand) Run(b *bench) error {
	for _, scenario := range slices.Compact([]operationsCommand{
		{PrinterCount: 6, JobCount: 20, FileCount: 20, PastPrintCount: 100},
		*c,
	}) {
		if err := scenario.measureFarm(b); err != nil {
			return err
		}
	}
	return nil
}

func (c *operationsCommand) measureFarm(b *bench) error {
	printers, err := startSimulators(c.PrinterCount/2, c.PrinterCount-c.PrinterCount/2, false)
	defer printers.stop()
	if err != nil {
		return err
	}
	supplier := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer supplier.Close()
	// Configure staffed hours that include the current time, because the queue keeps some printers idle outside staffed
	// hours.
	hour := time.Now().Hour()
	f, err := b.startFarm(
		printers,
		fmt.Sprintf(
			"queue: {staffed_hours: [mon-sun %02d:00-%02d:00]}\ninventory: {order_webhook: {url: %q}}\n",
			hour,
			(hour+10)%24,
			supplier.URL,
		),
	)
	if err != nil {
		return err
	}
	defer func() { f.stop() }()
	startTime := time.Now()
	if err := c.populateFarm(f); err != nil {
		return err
	}
	populateDuration := time.Since(startTime)
	f.stop()
	if err := f.start(); err != nil {
		return fmt.Errorf("restart the farm in %s: %w", f.dir, err)
	}
	fmt.Printf("\n%d printers, %d jobs, %d files, %d history rows: filled in %.0f s, ready %.1f s after kill -9\n\n",
		c.PrinterCount, c.JobCount, c.FileCount, c.PastPrintCount, populateDuration.Seconds(), f.readyLatency.Seconds())
	if err := cmp.Or(measureOperations(f, printers), measureViews(f)); err != nil {
		return err
	}
	latenciesMS, err := measureClearToUpload(f, printers, min(200, c.PrinterCount/2, c.JobCount/4))
	if err != nil {
		return err
	}
	stat, err := f.proc.Stat()
	fmt.Printf(
		"\nFrom calling plate_clear to the upload's beginning: median %.1f ms, 99th percentile %.1f ms, of %d. "+
			"Resident: %d MB\n",
		computeQuantile(latenciesMS, 0.5),
		computeQuantile(latenciesMS, 0.99),
		len(latenciesMS),
		stat.ResidentMemory()/1e6,
	)
	return err
}

func (c *operationsCommand) populateFarm(f *farm) error {
	fileIDs := make([]string, c.FileCount)
	var group errgroup.Group
	group.SetLimit(8)
	for i := range fileIDs {
		group.Go(func() (err error) {
			samplePrint := sample.Print{
				Name:       fmt.Sprint("part-", i),
				LayerCount: 3,
				Duration:   time.Duration(30+i*7919%600) * time.Minute,
				Color:      []string{"#00AE42", "#FFFFFF", "#000000"}[i%3],
			}
			if i%2 == 0 {
				fileIDs[i], err = f.addFile(samplePrint.Name+".gcode.3mf", samplePrint.EncodeBambu())
			} else {
				fileIDs[i], err = f.addFile(samplePrint.Name+".gcode", samplePrint.EncodeKlipper())
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	random := rand.New(rand.NewPCG(1, 1))
	for i := range c.JobCount {
		due := time.Now().Add(time.Duration(24+random.IntN(96)) * time.Hour).Format(time.RFC3339)
		group.Go(func() error {
			return f.callOperation("job_submit", queueapi.JobSubmitInput{FileID: fileIDs[i%len(fileIDs)], Due: due})
		})
	}
	return cmp.Or(group.Wait(), c.writeHistory(f))
}

// writeHistory publishes PastPrintCount synthetic attempts to f, spread over one year.
func (c *operationsCommand) writeHistory(f *farm) error {
	conn, err := natsserver.ConnectLocal(f.getDataDir(), bus.UserQueue, slog.Default())
	if err != nil {
		return err
	}
	defer conn.Close()
	for i := range c.PastPrintCount {
		closedAt := time.Now().
			Add(-time.Duration(float64(365*24*time.Hour) * float64(c.PastPrintCount-i) / float64(c.PastPrintCount)))
		attemptJSON, _ := wire.Marshal(queueapi.Attempt{
			ID:            wire.NewID(),
			JobID:         wire.NewID(),
			Name:          "part",
			PrinterID:     fmt.Sprintf("p%04d", i%c.PrinterCount),
			State:         queueapi.AttemptFinished,
			PartCount:     1,
			GoodPartCount: new(1),
			StartedAt:     closedAt.Add(-4 * time.Hour),
			EndedAt:       closedAt.Add(-time.Hour),
			ClosedAt:      closedAt,
			DurationS:     new(10800.0),
			FilamentG:     new(50.0),
			Cost:          new(1.0),
		})
		if _, err := conn.JS.PublishAsync(
			string(historyapi.HistoryRows.WithToken(fmt.Sprintf("p%04d", i%c.PrinterCount))),
			attemptJSON,
			jetstream.WithStallWait(time.Minute),
		); err != nil {
			return err
		}
	}
	<-conn.JS.PublishAsyncComplete()
	return nil
}

// measureClearToUpload returns the latency in f from plate_clear to the start of the upload, for the first printerCount
// of printers. It uses the Bambu printers, which get no pre-staged file. An upload starts when the connector opens its
// FTPS connection.
func measureClearToUpload(f *farm, printers loadSource, printerCount int) (latenciesMS []float64, _ error) {
	for i, printer := range printers.entries[:printerCount] {
		_, initialCount := printers.networks[i].CountConnections()
		startTime := time.Now()
		clearResult := make(chan error, 1)
		go func() { clearResult <- f.callOperation("plate_clear", queueapi.PlateClearInput{PrinterID: printer.ID}) }()
		err := f.waitUntil(10*time.Second, 200*time.Microsecond, func() error {
			if _, acceptedCount := printers.networks[i].CountConnections(); acceptedCount == initialCount {
				return fmt.Errorf("no upload to %s started: the printer accepted no new connection", printer.ID)
			}
			return nil
		})
		latenciesMS = append(latenciesMS, getElapsedMS(startTime))
		if err := cmp.Or(<-clearResult, err, f.sleep(100*time.Millisecond)); err != nil {
			return nil, err
		}
	}
	return latenciesMS, nil
}
