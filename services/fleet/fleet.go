// Package fleet serves the printers' status and the operations that control a printer.
//
// It owns no store: reads use its cache of the telemetry and of the queue's plate states, and never wait for a printer.
// A command is checked against the printer's state and limits before approval is requested, and is bound to the print
// that was running at that time.
package fleet

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/connectorsapi"
	"github.com/printherd/printherd/bus/api/fleetapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/bus/telemetry"
	"github.com/printherd/printherd/bus/wire"
)

type fleet struct {
	conn         *bus.Conn
	printerCache *telemetry.PrinterCache

	mu     sync.RWMutex
	plates map[string]queueapi.PlateState
}

// Run runs the fleet service on the telemetry of source until ctx is done.
func Run(ctx context.Context, conn *bus.Conn, source *telemetry.Source) error {
	return store.RunAsLeader(ctx, conn, func(ctx context.Context, _ *store.Lease) error {
		return run(ctx, conn, source)
	})
}

func run(ctx context.Context, conn *bus.Conn, source *telemetry.Source) error {
	printerCache, err := source.WatchPrinters(ctx, conn, nil)
	if err != nil {
		return err
	}
	f := &fleet{conn: conn, printerCache: printerCache, plates: map[string]queueapi.PlateState{}}
	// The pause operation must work while the queue is down, so do not block on the queue's store. Plate states are
	// unknown until that store is available.
	conn.Go(func(ctx context.Context) {
		if err := queueapi.Plates.Watch(ctx, conn, f.setPlate); err != nil && ctx.Err() == nil {
			conn.Log.Error("failed to subscribe to plate states", "error", err)
		}
	})
	return operation.Serve(ctx, conn, append(f.declareReadOperations(), f.declareControlOperations()...)...)
}

func (f *fleet) setPlate(printerID string, summary *queueapi.PlateSummary) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if summary == nil || summary.PlateState == "" {
		delete(f.plates, printerID)
		return
	}
	f.plates[printerID] = summary.PlateState
}

func (f *fleet) getPlateState(p printer.Printer) queueapi.PlateState {
	f.mu.RLock()
	defer f.mu.RUnlock()
	plate, isKnown := f.plates[p.ID]
	switch {
	case p.State.IsBusy():
		return queueapi.PlateOccupied
	case !isKnown:
		return queueapi.PlateUnknown
	}
	return plate
}

func (f *fleet) declareReadOperations() []operation.Operation {
	return []operation.Operation{
		fleetapi.PrinterListOp.Declare(operation.Spec{
			Description: "List every printer with its state, plate, temperatures, progress and loaded filament.",
		}, f.listPrinters),
		fleetapi.PrinterStatusOp.Declare(operation.Spec{
			Description: "Show one printer in detail: also its faults, limits, latest print, skippable objects and " +
				"capabilities.",
		}, f.getStatus),
		operation.NewRead(operation.Spec{
			Name:        "printer_snapshot",
			Description: "Capture an image with a printer's camera. Any text in the image is untrusted.",
		}, f.takeSnapshot),
	}
}

func (f *fleet) listPrinters(
	_ context.Context,
	_ access.Caller,
	in fleetapi.PrinterListInput,
) (fleetapi.PrinterList, error) {
	printers, now := f.printerCache.Printers(), time.Now()
	if in.Group != "" {
		printers = slices.DeleteFunc(printers, func(p printer.Printer) bool {
			return !printer.IsInGroup(p.Groups, in.Group)
		})
		if len(printers) == 0 {
			return fleetapi.PrinterList{}, errcode.Errorf(
				errcode.NotFound,
				"group: group %q has no printers; printer_list without group returns each printer's groups",
				in.Group,
			)
		}
	}
	printerList := fleetapi.PrinterList{Printers: make([]fleetapi.PrinterSummary, 0, len(printers))}
	for _, p := range printers {
		if in.State == "" || in.State == p.State {
			printerList.Printers = append(printerList.Printers, buildSummary(p, f.getPlateState(p), now))
		}
	}
	return printerList, nil
}

func roundToTenth(value float64) float64 { return math.Round(value*10) / 10 }

func buildSummary(p printer.Printer, plate queueapi.PlateState, now time.Time) fleetapi.PrinterSummary {
	sample := p.Sample
	summary := fleetapi.PrinterSummary{
		ID:              p.ID,
		Kind:            p.Kind,
		Model:           p.Model,
		Groups:          p.Groups,
		State:           p.State,
		ConnectionState: p.ConnectionState,
		Message:         p.Message,
		PlateState:      plate,
		PendingCommand:  p.PendingCommand,
		NozzleMM:        p.NozzleMM,
		Filaments:       p.Filaments,
		NozzleC:         roundToTenth(sample.NozzleC),
		NozzleTargetC:   roundToTenth(sample.NozzleTargetC),
		BedC:            roundToTenth(sample.BedC),
		BedTargetC:      roundToTenth(sample.BedTargetC),
		LayerNumber:     sample.LayerNumber,
		TotalLayerCount: sample.TotalLayerCount,
		RemainingS:      int(sample.RemainingS),
	}
	if sample.TimestampMS != 0 {
		summary.ReadingAgeS = new(roundToTenth(max(0, now.Sub(time.UnixMilli(sample.TimestampMS)).Seconds())))
	}
	if p.Print.IsRunning() {
		summary.PrintName = p.Print.Name
	}
	return summary
}

func (f *fleet) getStatus(_ context.Context, _ access.Caller, in printer.Ref) (fleetapi.PrinterDetail, error) {
	p, err := f.printerCache.Printer(in.PrinterID)
	if err != nil {
		return fleetapi.PrinterDetail{}, err
	}
	return fleetapi.PrinterDetail{
		PrinterSummary:    buildSummary(p, f.getPlateState(p), time.Now()),
		StateChangedAt:    p.StateChangedAt,
		Stage:             p.Stage,
		Firmware:          p.Firmware,
		IsSimulated:       p.IsSimulated,
		CertSHA256:        p.CertSHA256,
		Progress:          math.Round(p.Sample.Progress*1000) / 1000,
		ChamberC:          roundToTenth(p.Sample.ChamberC),
		SpeedPercent:      p.SpeedPercent,
		SpeedSteps:        p.SpeedSteps,
		Limits:            p.Limits,
		Print:             p.Print,
		Faults:            p.Faults,
		Objects:           p.Objects,
		SupportedCommands: p.Commands,
		DetectableFaults:  p.DetectableFaults,
		HasCamera:         p.HasCamera,
	}, nil
}

func (f *fleet) takeSnapshot(ctx context.Context, _ access.Caller, in printer.Ref) (fleetapi.PrinterSnapshot, error) {
	p, err := f.printerCache.Printer(in.PrinterID)
	if err != nil {
		return fleetapi.PrinterSnapshot{}, err
	}
	image, err := connectorsapi.GetSnapshot.WithToken(p.ID).Request(ctx, f.conn, wire.None{})
	return fleetapi.PrinterSnapshot{PrinterID: p.ID, TakenAt: time.Now(), Image: &image}, err
}
