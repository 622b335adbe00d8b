package bus_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/bus/telemetry"
	"github.com/printherd/printherd/bus/wire"
)

func TestUserPermissionsAreEnforced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		farm := bustest.Start(t, bustest.Options{ExpectRefusals: true, Extensions: []string{"x"}})
		if _, err := store.Bucket[wire.RawJSON](
			queueapi.PlateRecordsBucket,
		).Open(t.Context(), farm.Connect(bus.UserQueue), 0); err != nil {
			t.Fatal(err)
		}
		for _, user := range []bus.User{
			bus.UserMCP,
			bus.UserLocalMCP,
			bus.UserWorker,
			bus.UserGauge,
			bus.UserFleet,
			bus.ExtensionUser("x"),
		} {
			conn := farm.Connect(user)
			_, impersonateErr := operation.Calls.WithToken(string(bus.UserWeb)).
				Request(t.Context(), conn, operation.Call{Operation: "policy_get"})
			_, tokenErr := brokerapi.Authorize.Request(
				t.Context(),
				conn,
				brokerapi.CommandTokenRequest{Command: printer.Command{Kind: printer.CommandDiscard}},
			)
			_, clearPlateErr := conn.JS.Publish(t.Context(), "$KV.bays.bay-1", []byte(`{"plate":"clear"}`))
			if impersonateErr == nil || tokenErr == nil || clearPlateErr == nil {
				t.Errorf(
					"%s: impersonating the web service: %v; getting a token: %v; clearing a plate: %v",
					user,
					impersonateErr,
					tokenErr,
					clearPlateErr,
				)
			}
		}
	})
}

func TestReplySubjectMustBeInbox(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		farm := bustest.Start(t, bustest.Options{})
		var receivedCount atomic.Int32
		if err := brokerapi.Approvals.Subscribe(
			t.Context(),
			farm.Web,
			func(brokerapi.ApprovalEvent) { receivedCount.Add(1) },
		); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		if err := farm.Connect(
			bus.UserMCP,
		).NATS.PublishRequest(
			string(brokerapi.GetCatalog),
			string(brokerapi.Approvals),
			[]byte("{}"),
		); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Second)
		if receivedCount.Load() != 0 {
			t.Error("the broker responded on a subject that its caller may not publish to")
		}
	})
}

func TestTelemetryResyncsAfterGapAndExpiresUnresponsiveSite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		farm := bustest.Start(t, bustest.Options{})
		supervisorConn := farm.Connect(bus.UserConnectors)
		var seq atomic.Uint64
		var state atomic.Value
		state.Store(printer.StateIdle)
		publishFrame := func(frame telemetry.Frame) {
			frame.Site, frame.Seq = "site", seq.Add(1)
			telemetry.Frames.Publish(supervisorConn, frame)
		}
		if err := telemetry.Resync.Subscribe(t.Context(), supervisorConn, func(wire.None) {
			publishFrame(telemetry.Frame{Updates: []telemetry.Update{{
				ID:     "p",
				Status: &printer.Status{ID: "p", State: state.Load().(printer.State)},
			}}})
			publishFrame(telemetry.Frame{PrinterIDs: &[]string{"p"}})
		}); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		cache, err := new(telemetry.Source).WatchPrinters(ctx, farm.Web, nil)
		if err != nil {
			t.Fatal(err)
		}
		var states []string
		recordState := func(delay time.Duration) {
			time.Sleep(delay)
			printer, _ := cache.Printer("p")
			states = append(states, fmt.Sprint(printer.State))
		}
		recordState(0)
		state.Store(printer.StatePrinting)
		seq.Add(1) // Skip a sequence number, to simulate the loss of the frame that carries the changed state.
		publishFrame(telemetry.Frame{})
		recordState(time.Second)
		recordState(25 * time.Second)
		if expected := []string{"idle", "printing", "offline"}; !slices.Equal(states, expected) {
			t.Errorf("actual %q, expected %q", states, expected)
		}
	})
}
