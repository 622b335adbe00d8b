package watch

import (
	"context"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/fleetapi"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
)

// alarmClient is an operation.Client whose calls identify the alarm that they respond to.
type alarmClient struct {
	conn     *bus.Conn
	alarmID  string
	printID  string
	reporter string
	isHazard bool
}

func (c alarmClient) Send(ctx context.Context, call operation.Call) (wire.RawJSON, error) {
	call.AlarmID = c.alarmID
	call.PrintID = c.printID
	call.Reporter = c.reporter
	call.IsHazard = c.isHazard
	return operation.BusClient{Conn: c.conn}.Send(ctx, call)
}

// findStopOperation returns the operation that sends kind, which is a pause, a safe stop or an emergency stop.
func findStopOperation(kind printer.CommandKind) operation.GatedOp[printer.Ref, printer.CommandResult] {
	switch kind {
	case printer.CommandSafeStop:
		return fleetapi.PrinterSafeStopOp
	case printer.CommandEmergencyStop:
		return fleetapi.PrinterEmergencyStopOp
	default:
		return fleetapi.PrinterPauseOp
	}
}
