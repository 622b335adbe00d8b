package fleetapi

import (
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
)

// The operations of the fleet service that other packages call.
const (
	PrinterListOp          operation.ReadOp[PrinterListInput, PrinterList]       = "printer_list"
	PrinterStatusOp        operation.ReadOp[printer.Ref, PrinterDetail]          = "printer_status"
	PrinterPauseOp         operation.GatedOp[printer.Ref, printer.CommandResult] = "printer_pause"
	PrinterResumeOp        operation.GatedOp[printer.Ref, printer.CommandResult] = "printer_resume"
	PrinterCancelOp        operation.GatedOp[printer.Ref, printer.CommandResult] = "printer_cancel"
	PrinterSafeStopOp      operation.GatedOp[printer.Ref, printer.CommandResult] = "printer_safe_stop"
	PrinterEmergencyStopOp operation.GatedOp[printer.Ref, printer.CommandResult] = "printer_emergency_stop"
)
