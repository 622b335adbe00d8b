package main

import (
	"context"
	"fmt"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/telemetry"
	"github.com/printherd/printherd/bus/wire"
)

// quietSpeedPercent is the speed override that ext_quiet_slow sets. Both printer families support the value.
const quietSpeedPercent = 50

type printerListResult struct {
	Printers []string `json:"printers"`
}

func serveOperations(ctx context.Context, conn *bus.Conn) error {
	printerCache, err := new(telemetry.Source).WatchPrinters(ctx, conn, nil)
	if err != nil {
		return err
	}
	listOp := operation.NewRead(
		operation.Spec{
			Name:        "ext_quiet_list",
			Description: "The printers that are printing faster than quiet speed.",
		},
		func(context.Context, access.Caller, wire.None) (result printerListResult, err error) {
			for _, p := range printerCache.Printers() {
				if p.State == printer.StatePrinting && p.SpeedPercent != quietSpeedPercent {
					result.Printers = append(result.Printers, p.ID)
				}
			}
			return result, nil
		},
	)

	// The plan contains the exact command. The broker requests an operator's approval, and signs only that command.
	planSlowdown := func(_ context.Context, _ access.Caller, input printer.Ref) (operation.Plan, wire.None, error) {
		p, err := printerCache.Printer(input.PrinterID)
		if err == nil && !p.Print.IsRunning() {
			err = errcode.Errorf(errcode.Conflict, "printer: %s is not printing", p.ID)
		}
		return operation.Plan{
			Question: fmt.Sprintf("Slow %s to %d%% for the rest of its print?", p.ID, quietSpeedPercent),
			Commands: []printer.Command{{
				PrinterID:    p.ID,
				Kind:         printer.CommandSpeed,
				PrintID:      p.Print.ID,
				SpeedPercent: quietSpeedPercent,
			}},
		}, wire.None{}, err
	}
	runSlowdown := func(ctx context.Context, grant operation.Grant, _ printer.Ref, _ wire.None) (printer.CommandResult, error) {
		return grant.Commands[0].Send(ctx, conn)
	}
	slowOp := operation.NewGated(operation.Spec{
		Name:        "ext_quiet_slow",
		Class:       access.ClassStart,
		Description: "Slow a running print to quiet speed.",
	}, planSlowdown, runSlowdown)
	return operation.Serve(ctx, conn, listOp, slowOp)
}
