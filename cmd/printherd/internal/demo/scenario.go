package demo

import (
	"context"
	"fmt"
	"io"
	"math"
	"sync"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/telemetry"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/cmd/printherd/app"
	"github.com/printherd/printherd/cmd/printherd/internal/terminal"
	"github.com/printherd/printherd/internal/sample"
)

const driftingPrinterID = "bay-4"

// runScenario submits the sample jobs to f, whose simulators run at speed, clears three plates, and publishes simulated
// gauge measurements of a warping corner until ctx is done.
func runScenario(ctx context.Context, f *app.Farm, conn *bus.Conn, speed float64) error {
	gaugeConn, err := f.Connect(bus.UserGauge)
	if err != nil {
		return err
	}
	defer gaugeConn.Close()
	lastMeasuredLayer := 0
	printerCache, err := new(telemetry.Source).WatchPrinters(ctx, conn, func(change *telemetry.Change) {
		if layer := change.Sample.LayerNumber; change.ID == driftingPrinterID &&
			change.State == printer.StatePrinting &&
			change.Sample.TotalLayerCount == vaseLayerCount &&
			layer != lastMeasuredLayer {
			lastMeasuredLayer = layer
			warpMM := 0.04 + 0.005*float64(layer) + 0.01*math.Sin(1.7*float64(layer))
			watchapi.Measurements.Publish(gaugeConn, watchapi.Measurement{
				PrinterID:   change.ID,
				Signal:      "warp",
				LayerNumber: layer,
				ValueMM:     math.Round(1000*warpMM) / 1000,
				ToleranceMM: 0.5,
			})
		}
	})
	if err != nil {
		return err
	}
	if err := submitSampleJobs(ctx, conn, speed); err != nil {
		return err
	}
	for _, id := range []string{driftingPrinterID, "bay-1", "bay-2"} {
		if err := clearPlateWhenIdle(ctx, conn, printerCache, id); err != nil {
			return err
		}
	}
	<-ctx.Done()
	return nil
}

func newOperatorClient(conn *bus.Conn) operation.BusClient {
	return operation.BusClient{Conn: conn, Caller: access.Caller{Name: "demo", Role: access.RoleOperator}}
}

func clearPlateWhenIdle(ctx context.Context, conn *bus.Conn, printerCache *telemetry.PrinterCache, id string) error {
	for {
		if target, _ := printerCache.Printer(id); target.State == printer.StateIdle {
			// In a reused data directory, the call returns Conflict until the previous run's attempt is closed.
			if _, err := queueapi.PlateClearOp.Call(
				ctx,
				newOperatorClient(conn),
				queueapi.PlateClearInput{PrinterID: id, GoodPartCount: new(0)},
			); errcode.CodeOf(
				err,
			) != errcode.Conflict {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(50 * time.Millisecond):
		}
	}
}

const vaseLayerCount = 600

func submitSampleJobs(ctx context.Context, conn *bus.Conn, speed float64) error {
	// The vase's duration scales with speed, so it takes five real minutes and the operator has time to respond to its
	// alarm.
	vase := sample.Print{
		Name:       "vase",
		Material:   "PETG",
		Color:      Red,
		LayerCount: vaseLayerCount,
		Duration:   time.Duration(speed * float64(5*time.Minute)),
	}
	bracket := sample.Print{Name: "bracket", Color: Black, LayerCount: 40, Duration: 12 * time.Minute}
	hook := sample.Print{Name: "hook", Material: "TPU", Color: White, LayerCount: 60, Duration: 25 * time.Minute}
	a1Bracket := bracket
	a1Bracket.PrinterModel = "Bambu Lab A1"
	alternativeFileID, err := AddFile(ctx, conn, "bracket-a1.gcode.3mf", a1Bracket.EncodeBambu())
	if err != nil {
		return err
	}
	for _, sampleJob := range []struct {
		name    string
		content []byte
		job     queueapi.JobSubmitInput
	}{
		{"vase.gcode", vase.EncodeKlipper(), queueapi.JobSubmitInput{Printers: []string{driftingPrinterID}}},
		{
			"bracket.gcode.3mf",
			bracket.EncodeBambu(),
			queueapi.JobSubmitInput{AlternativeFileIDs: []string{alternativeFileID}, CopyCount: 8, Order: "demo-1"},
		},
		{"hook.gcode.3mf", hook.EncodeBambu(), queueapi.JobSubmitInput{CopyCount: 2, Order: "demo-2"}},
	} {
		sampleJob.job.FileID, err = AddFile(ctx, conn, sampleJob.name, sampleJob.content)
		if err != nil {
			return err
		}
		sampleJob.job.IdempotencyKey = "demo " + sampleJob.job.FileID
		if _, err := queueapi.JobSubmitOp.Call(ctx, newOperatorClient(conn), sampleJob.job); err != nil {
			return err
		}
	}
	return nil
}

// AddFile stores content in the library under name, and returns its file id. conn must be allowed to upload.
func AddFile(ctx context.Context, conn *bus.Conn, name string, content []byte) (fileID string, _ error) {
	uploads, err := libraryapi.OpenUploads(ctx, conn)
	if err != nil {
		return "", err
	}
	in := libraryapi.FileAddInput{UploadID: wire.NewID(), Name: name}
	if _, err := uploads.PutBytes(ctx, in.UploadID, content); err != nil {
		return "", err
	}
	outcome, err := libraryapi.FileAddOp.Call(ctx, newOperatorClient(conn), in)
	return outcome.Value.FileID, err
}

// PrintEvents writes alarms, approvals and printer changes to out until ctx is done. formatCommand returns the command
// line for a suggested action.
func PrintEvents(ctx context.Context, conn *bus.Conn, out io.Writer, formatCommand func(string) string) error {
	var mu sync.Mutex
	lastMessages := map[string]string{}
	// printIfChanged skips a message that equals the previous one for subject.
	printIfChanged := func(subject, format string, args ...any) {
		mu.Lock()
		defer mu.Unlock()
		if message := terminal.Sanitize(fmt.Sprintf(format, args...)); lastMessages[subject] != message {
			lastMessages[subject] = message
			fmt.Fprintf(out, "%s  %s\n", time.Now().Format(time.TimeOnly), message)
		}
	}
	levels := map[string]watchapi.AlarmLevel{}
	if err := watchapi.Alarms.Subscribe(ctx, conn, func(alarm watchapi.Alarm) {
		if !alarm.ClearedAt.IsZero() {
			printIfChanged(alarm.ID, "%s  the alarm %s has cleared", alarm.PrinterID, alarm.Code)
		} else if levels[alarm.ID] != alarm.Level {
			levels[alarm.ID] = alarm.Level
			printIfChanged(alarm.ID, "%s  %s: %s", alarm.PrinterID, alarm.Level, alarm.Message)
		}
	}); err != nil {
		return err
	}
	if err := brokerapi.Approvals.Subscribe(ctx, conn, func(event brokerapi.ApprovalEvent) {
		if request := event.Request; event.Decision == brokerapi.DecisionPending {
			printIfChanged(
				request.RequestID,
				"%s asks: %s\n          To say yes: %s",
				request.Caller,
				request.Question,
				formatCommand("approve "+request.RequestID),
			)
		} else {
			printIfChanged(request.RequestID, "%s: %s", event.Decision, request.Question)
		}
	}); err != nil {
		return err
	}
	_, err := new(telemetry.Source).WatchPrinters(ctx, conn, func(change *telemetry.Change) {
		const layersPerLine = 20
		switch layer := change.Sample.LayerNumber; {
		case change.ConnectionState == printer.ConnectionConnecting:
		case change.State == printer.StatePrinting && layer >= layersPerLine:
			printIfChanged(
				change.ID,
				"%s  layer %d of %d",
				change.ID,
				layer/layersPerLine*layersPerLine,
				change.Sample.TotalLayerCount,
			)
		case change.State.IsBusy():
			printIfChanged(change.ID, "%s  %s %s", change.ID, change.State, change.Print.Name)
		case change.Print.Outcome != "":
			printIfChanged(
				change.ID,
				"%s  %s. Take the part off, then: %s",
				change.ID,
				change.Print.Outcome,
				formatCommand("clear "+change.ID),
			)
		case !change.Print.IsRunning():
			printIfChanged(change.ID, "%s  %s", change.ID, change.State)
		}
	})
	<-ctx.Done()
	return err
}
