package fleet_test

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/fleetapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/telemetry"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/connectors/bambu"
	bambusim "github.com/printherd/printherd/connectors/bambu/sim"
	"github.com/printherd/printherd/connectors/moonraker"
	klippersim "github.com/printherd/printherd/connectors/moonraker/sim"
	"github.com/printherd/printherd/connectors/simulator"
	"github.com/printherd/printherd/connectors/supervisor"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/services/fleet"
)

type fixture struct {
	*bustest.Farm
	p1s, voron *simulator.Machine
}

func startFixture(t *testing.T, policy string) fixture {
	t.Parallel()
	p1s, err := bambusim.New(bambusim.Options{ID: "p1s"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p1s.Close)
	voron, err := klippersim.New(klippersim.Options{ID: "voron", Model: "Voron_v2_300"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(voron.Close)
	groupedConfig := voron.Config()
	groupedConfig.Groups = []string{"Back room"}
	f := fixture{bustest.Start(t, bustest.Options{Policy: policy}), p1s.Machine, voron.Machine}
	f.Run(bus.UserConnectors, func(ctx context.Context, conn *bus.Conn) error {
		return supervisor.Run(ctx, conn, supervisor.Options{
			Drivers:  connectors.Drivers{bambu.NewDriver(), moonraker.NewDriver()},
			Printers: []config.Printer{p1s.Config(), groupedConfig},
		})
	})
	f.Run(bus.UserFleet, func(ctx context.Context, conn *bus.Conn) error {
		return fleet.Run(ctx, conn, new(telemetry.Source))
	})
	f.waitForState("p1s", printer.StateIdle)
	f.waitForState("voron", printer.StateIdle)
	return f
}

func newPrinterArgs(printerID string, pairs ...any) bustest.Args {
	args := bustest.Args{"printer": printerID}
	for pair := range slices.Chunk(pairs, 2) {
		args[pair[0].(string)] = pair[1]
	}
	return args
}

func (f fixture) waitForStatus(
	printerID string,
	condition func(fleetapi.PrinterDetail) bool,
) (p fleetapi.PrinterDetail) {
	f.T.Helper()
	bustest.WaitUntil(f.T, "the printer changes", func() bool {
		p = f.Viewer.MustCall[fleetapi.PrinterDetail]("printer_status", newPrinterArgs(printerID))
		return condition(p)
	})
	return p
}

func (f fixture) waitForState(printerID string, state printer.State) fleetapi.PrinterDetail {
	f.T.Helper()
	return f.waitForStatus(printerID, func(p fleetapi.PrinterDetail) bool { return p.State == state })
}

func (f fixture) startPrint(machine *simulator.Machine, printerID string) {
	job := simulator.NewSampleJob("bracket.gcode", 80)
	job.Objects = []string{"LEFT", "RIGHT"}
	machine.BeginMidPrint(job, 30)
	f.waitForState(printerID, printer.StatePrinting)
}

func TestListAndStatus(t *testing.T) {
	f := startFixture(t, "")
	f.startPrint(f.p1s, "p1s")
	summaries := f.Viewer.MustCall[fleetapi.PrinterList]("printer_list", bustest.Args{}).Printers
	if len(summaries) != 2 {
		t.Fatal(summaries)
	}
	if p := summaries[0]; p.Model != "P1S" || p.PlateState != queueapi.PlateOccupied || p.LayerNumber != 30 ||
		p.TotalLayerCount != 80 ||
		p.NozzleTargetC != 220 ||
		p.RemainingS < 1400 ||
		p.ReadingAgeS == nil ||
		p.PrintName != "bracket.gcode" ||
		p.Filaments[0].Color != "#FFFFFF" {
		t.Errorf("%+v", p)
	}
	if p := summaries[1]; p.Kind != "moonraker" || p.Model != "Voron_v2_300" || p.PlateState != queueapi.PlateUnknown ||
		p.NozzleMM != 0.4 ||
		p.Filaments[0].Material != "PLA" {
		t.Errorf("%+v", p)
	}
	for _, filter := range []bustest.Args{{"group": "back room"}, {"state": "idle"}} {
		if actual := f.Viewer.MustCall[fleetapi.PrinterList](
			"printer_list",
			filter,
		).Printers; len(actual) != 1 ||
			actual[0].ID != "voron" {
			t.Errorf("%v: %+v", filter, actual)
		}
	}
	f.Viewer.ExpectError(errcode.NotFound, "printer_list", bustest.Args{"group": "attic"})
	f.Viewer.ExpectError(errcode.NotFound, "printer_status", newPrinterArgs("unknown"))
	for _, id := range []string{"p1s", "voron"} {
		if snapshot := f.Agent.MustCall[fleetapi.PrinterSnapshot](
			"printer_snapshot",
			newPrinterArgs(id),
		); snapshot.Image.MIMEType != "image/jpeg" {
			t.Errorf("%s: %s", id, snapshot.Image.MIMEType)
		}
	}
	f.voron.InjectFault(simulator.LinkDrop)
	if p := f.waitForState(
		"voron",
		printer.StateOffline,
	); p.ConnectionState != printer.ConnectionUnreachable ||
		!strings.Contains(
			f.Operator.ExpectError(errcode.Refused, "printer_pause", newPrinterArgs("voron")),
			"offline",
		) {
		t.Errorf("%+v", p)
	}
}

func TestApprovalIsBoundToPrint(t *testing.T) {
	f := startFixture(t, "")
	f.startPrint(f.p1s, "p1s")
	request := f.Agent.ExpectApprovalRequest("printer_cancel", newPrinterArgs("p1s"))
	if !strings.Contains(request.Question, "Cancel the print on p1s") ||
		!strings.Contains(strings.Join(request.Details, " "), `"bracket.gcode", at layer 30 of 80`) {
		t.Errorf("%+v", request)
	}
	f.p1s.BeginMidPrint(simulator.NewSampleJob("another.gcode", 9), 1)
	f.waitForStatus("p1s", func(p fleetapi.PrinterDetail) bool { return p.PrintName == "another.gcode" })
	f.Operator.ExpectError(
		errcode.BadToken,
		"approve",
		brokerapi.ApproveInput{RequestID: request.RequestID, Approve: true},
	)
	if actual := f.p1s.Commands(); len(actual) > 0 {
		t.Fatal(actual)
	}
}

func TestAgentResumesOnlyOwnPauseWithoutStopAlarm(t *testing.T) {
	f := startFixture(t, `{"printers": {"voron": {"pause": "allow", "start": "allow"}}}`)
	var isStopActive atomic.Bool
	if err := watchapi.ListActiveAlarms.Handle(
		f.Connect(bus.UserWatch),
		func(context.Context, wire.None) (alarmList watchapi.AlarmList, _ error) {
			if isStopActive.Load() {
				alarmList.Alarms = []watchapi.Alarm{{PrinterID: "voron", Level: watchapi.LevelStop}}
			}
			return alarmList, nil
		},
	); err != nil {
		t.Fatal(err)
	}
	f.startPrint(f.voron, "voron")
	runOperation := func(caller bustest.Caller, operationName string, state printer.State) {
		t.Helper()
		caller.MustRun[printer.CommandResult](operationName, newPrinterArgs("voron"))
		f.waitForState("voron", state)
	}
	runOperation(f.Agent, "printer_pause", printer.StatePaused)
	runOperation(f.Agent, "printer_resume", printer.StatePrinting)

	runOperation(f.Agent, "printer_pause", printer.StatePaused)
	isStopActive.Store(true)
	f.Agent.ExpectApprovalRequest("printer_resume", newPrinterArgs("voron"))
	isStopActive.Store(false)
	runOperation(f.Operator, "printer_pause", printer.StatePaused) // an operator's pause supersedes the agent's
	f.waitForStatus("voron", func(p fleetapi.PrinterDetail) bool { return p.Print.PausedBy == access.RoleOperator })
	f.Agent.ExpectApprovalRequest("printer_resume", newPrinterArgs("voron"))
	runOperation(f.Operator, "printer_resume", printer.StatePrinting)

	f.voron.Pause()
	f.waitForState("voron", printer.StatePaused)
	// A redundant pause by the agent must not attribute the pause at the machine to the agent.
	runOperation(f.Agent, "printer_pause", printer.StatePaused)
	f.Agent.ExpectApprovalRequest("printer_resume", newPrinterArgs("voron"))
}

func TestControlOperationsSendCommands(t *testing.T) {
	f := startFixture(t, "")
	runOperation := func(operationName string, pairs ...any) {
		t.Helper()
		f.Operator.MustRun[printer.CommandResult](operationName, newPrinterArgs("voron", pairs...))
	}
	runOperation("printer_set_temperature", "heater", "bed", "celsius", 70)
	runOperation("printer_gcode", "gcode", " m117  Back at 9")
	runOperation("printer_load_filament")
	runOperation("printer_unload_filament")
	f.startPrint(f.voron, "voron")
	runOperation("printer_set_speed", "percent", 80)
	runOperation("printer_skip_object", "object", "LEFT")
	runOperation("printer_emergency_stop")
	f.waitForState("voron", printer.StateError)
	runOperation("printer_restart")
	f.waitForState("voron", printer.StateIdle)
	expected := []string{
		"M140 S70",
		"M117 Back at 9",
		"LOAD_FILAMENT",
		"UNLOAD_FILAMENT",
		"M220 S80",
		"EXCLUDE_OBJECT NAME=LEFT",
		"emergency_stop",
		"firmware_restart",
	}
	if actual := f.voron.Commands(); !slices.Equal(actual, expected) {
		t.Fatal(actual)
	}
}

func TestInvalidCommandIsRejectedBeforeApprovalRequest(t *testing.T) {
	f := startFixture(t, "")
	for _, line := range []string{
		"M112",
		"SAVE_CONFIG",
		"G1 Z-5",
		"M107\nM112",
		"M106 S256",
		"M221 S500",
		"M117 {x}",
		"M117 a;b",
		"G28 Z",
		"M107 M112",
		"",
	} {
		f.Agent.ExpectError(errcode.InvalidInput, "printer_gcode", newPrinterArgs("voron", "gcode", line))
	}
	f.Agent.ExpectError(
		errcode.InvalidInput,
		"printer_set_temperature",
		newPrinterArgs("p1s", "heater", "bed", "celsius", 110),
	)
	f.Agent.ExpectError(errcode.Unsupported, "printer_restart", newPrinterArgs("p1s"))
	f.Agent.ExpectError(errcode.Refused, "printer_pause", newPrinterArgs("p1s"))
	f.Agent.ExpectError(errcode.Refused, "printer_gcode", newPrinterArgs("voron", "gcode", "G28"))

	plates, err := queueapi.Plates.Open(t.Context(), f.Connect(bus.UserQueue), 0)
	if err != nil || plates.Put(t.Context(), "voron", queueapi.PlateSummary{PlateState: queueapi.PlateClear}) != nil {
		t.Fatal(err)
	}
	f.waitForStatus("voron", func(p fleetapi.PrinterDetail) bool { return p.PlateState == queueapi.PlateClear })
	f.Agent.ExpectApprovalRequest("printer_gcode", newPrinterArgs("voron", "gcode", "G28"))
	f.startPrint(f.p1s, "p1s")
	if message := f.Agent.ExpectError(
		errcode.InvalidInput,
		"printer_set_speed",
		newPrinterArgs("p1s", "percent", 80),
	); !strings.Contains(
		message,
		"[50 100 124 166]",
	) {
		t.Error(message)
	}
}
