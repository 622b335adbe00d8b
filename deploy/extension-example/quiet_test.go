package main

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/token"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/connectors/moonraker"
	"github.com/printherd/printherd/connectors/moonraker/sim"
	"github.com/printherd/printherd/connectors/simulator"
	"github.com/printherd/printherd/connectors/supervisor"
	"github.com/printherd/printherd/internal/config"
)

func TestExtensionCommandRequiresApproval(t *testing.T) {
	target, err := sim.New(sim.Options{ID: "bay-1", Speed: 1})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(target.Close)
	target.BeginMidPrint(simulator.NewSampleJob("part.gcode", 500), 3)
	farm := bustest.Start(t, bustest.Options{
		Extensions: []string{"quiet"},
		Policy:     `{"printers": {"bay-1": {"start": "allow"}}}`,
	})
	farm.Run(bus.UserConnectors, func(ctx context.Context, conn *bus.Conn) error {
		return supervisor.Run(ctx, conn, supervisor.Options{
			Drivers:  connectors.Drivers{moonraker.NewDriver()},
			Printers: []config.Printer{target.Config()},
		})
	})
	farm.Run(bus.ExtensionUser("quiet"), serveOperations)
	countListedPrinters := func() int {
		return len(
			farm.Agent.MustCall[printerListResult]("ext_quiet_list", wire.None{}).Printers,
		)
	}
	bustest.WaitUntil(t, "the print is listed", func() bool { return countListedPrinters() == 1 })

	unsigned := token.SignedCommand{Command: printer.Command{
		PrinterID:    "bay-1",
		Kind:         printer.CommandSpeed,
		SpeedPercent: quietSpeedPercent,
	}}
	if _, err := unsigned.Send(
		t.Context(),
		farm.Connect(bus.ExtensionUser("quiet")),
	); errcode.CodeOf(
		err,
	) != errcode.BadToken {
		t.Fatalf("command without a token: expected BadToken, actual %v", err)
	}
	request := farm.Agent.ExpectApprovalRequest("ext_quiet_slow", printer.Ref{PrinterID: "bay-1"})
	if speed := target.State().SpeedPercent; speed == quietSpeedPercent {
		t.Fatal("the speed changed before approval")
	}
	farm.Operator.MustRun[printer.CommandResult](
		"approve",
		bustest.Args{"request_id": request.RequestID, "approve": true},
	)
	bustest.WaitUntil(
		t,
		"the speed is quietPercent",
		func() bool { return target.State().SpeedPercent == quietSpeedPercent && countListedPrinters() == 0 },
	)
	if log := string(
		farm.Operator.MustCall[wire.RawJSON]("action_log", bustest.Args{"limit": 200}),
	); !strings.Contains(
		log,
		"ext_quiet_slow",
	) {
		t.Errorf("expected ext_quiet_slow in the action log, actual %s", log)
	}
}

// TestPlainNATSClientRegistersTool uses only the subjects that the manual documents, without the typed helpers.
func TestPlainNATSClientRegistersTool(t *testing.T) {
	farm := bustest.Start(t, bustest.Options{Extensions: []string{"scale"}})
	client := farm.Connect(bus.ExtensionUser("scale")).NATS
	if _, err := client.Subscribe(
		"invoke.ext-scale",
		func(call *nats.Msg) { _ = call.Respond([]byte(`{"grams": 412}`)) },
	); err != nil {
		t.Fatal(err)
	}
	for name, expectedCode := range map[string]errcode.Code{
		"printer_pause":  errcode.InvalidInput,
		"ext_scale_read": "",
	} {
		registration := `{"operations": [{"name": "` + name + `", "description": "Weigh the spool.", "class": "read",
			"input_schema": {"type": "object", "additionalProperties": false}, "output_schema": {"type": "object"}}]}`
		reply, err := client.Request("register.ext-scale", []byte(registration), time.Minute)
		if err != nil || reply.Header.Get("Printherd-Error") != string(expectedCode) {
			t.Fatalf("registering %s returned %+v, %v", name, reply, err)
		}
	}
	if actual := farm.Agent.MustCall[map[string]int]("ext_scale_read", wire.None{}); actual["grams"] != 412 {
		t.Errorf("expected 412 grams, actual %v", actual)
	}
	farm.Agent.ExpectError(errcode.InvalidInput, "ext_scale_read", bustest.Args{"unknown": 1})
}
