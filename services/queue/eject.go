package queue

import (
	"context"
	"slices"
	"time"

	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/internal/config"
)

const (
	ejectTimeout   = 30 * time.Minute
	autoEjectActor = "auto-eject"
)

func (q *queue) findEjectConfig(p *printerState) (config.Eject, bool) {
	i := slices.IndexFunc(
		q.Eject,
		func(ejectConfig config.Eject) bool { return p.isListedIn(ejectConfig.Printers...) },
	)
	if i < 0 || !p.Supports(printer.CommandEject) {
		return config.Eject{}, false
	}
	return q.Eject[i], p.record.EjectionCount < q.Eject[i].MaxCycles
}

// ejectIfReady runs the configured eject G-code on p once for a finished attempt of a job, after the bed has cooled. If
// the command is interrupted or fails, the plate stays occupied until an operator clears it.
func (q *queue) ejectIfReady(ctx context.Context, p *printerState) {
	ejectConfig, isEnabled := q.findEjectConfig(p)
	onPlate := p.record.OnPlate
	if !isEnabled || !p.isAvailable() || len(onPlate) != 1 || !onPlate[0].HasJob() ||
		onPlate[0].State != queueapi.AttemptFinished ||
		p.record.EjectedPrintID == p.record.PrintID ||
		onPlate[0].StopAlarmCode != "" {
		return
	}
	// Until the STOP alarms are checked, the print may be an undetected failure.
	if p.alarmCheckedAttemptID != onPlate[0].ID {
		p.isBlocked = true
		return
	}
	if latest, err := q.printerCache.Printer(
		p.ID,
	); err != nil || latest.Sample.BedC >= ejectConfig.BelowC ||
		latest.Sample.BedTargetC >= ejectConfig.BelowC {
		p.isBlocked = true
		return
	}
	next := p.record
	next.EjectionCount++
	next.EjectedPrintID = next.PrintID
	if q.commitRecord(ctx, p, next) != nil {
		p.isBlocked = true
		return
	}
	p.isEjecting = true
	command := printer.Command{
		PrinterID: p.ID,
		Kind:      printer.CommandEject,
		PrintID:   next.PrintID,
		GCode:     ejectConfig.GCode,
	}
	q.sendCommandAsync(
		p,
		brokerapi.CommandTokenRequest{Command: command},
		ejectTimeout,
		func(ctx context.Context, result printer.CommandResult, sendErr *sendError) {
			p.isEjecting = false
			if sendErr == nil && !result.IsPending {
				_, _ = q.clearPlate(ctx, p, command.PrintID, nil, autoEjectActor)
			}
		},
	)
}
