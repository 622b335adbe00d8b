package supervisor_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/connectorsapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/connectors/simulator"
)

// Another supervisor that acquired the printer while this supervisor was disconnected may have sent the same start
// command.
func TestStartIsNotSentAfterAnotherSupervisorWritesRecord(t *testing.T) {
	t.Parallel()
	base := bustest.Start(t, bustest.Options{})
	result := make(chan error, 1)
	p := newFarmWithBase(base, func(err error) error {
		result <- err
		return nil
	}).printers[1]
	p.sendCommand("", p.signCommand(printer.CommandUpload, "attempt1"))
	records, err := base.Connect(
		bus.UserConnectors,
	).JS.KeyValue(
		context.Background(),
		connectorsapi.PrinterRecordsBucket,
	)
	if err != nil {
		t.Fatal(err)
	}
	mustGet(
		records.PutString(context.Background(), p.entry.ID, `{"writer": "other", "start": {"attempt": "attempt1"}}`),
	)

	p.sendCommand(errcode.OutcomeUnknown, p.signCommand(printer.CommandStart, "attempt1"))
	if err := <-result; !errors.Is(err, store.ErrStale) || len(p.Starts()) > 0 {
		t.Errorf("Run returned %v after %d starts, expected ErrStale and no start", err, len(p.Starts()))
	}
}

func TestMonitoredCommandTimesOutOnlyAfterConnectorLoss(t *testing.T) {
	t.Parallel()
	f := newFarm(t)
	p := f.printers[1]
	p.InjectFault(simulator.StalledUpload)
	signed := p.signCommand(printer.CommandUpload, "attempt1")
	result := make(chan error, 1)
	f.conn.Go(func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, time.Hour)
		defer cancel()
		_, err := signed.SendMonitored(ctx, f.conn)
		result <- err
	})
	select {
	case err := <-result:
		t.Fatalf("an upload in progress returned %v", err)
	case <-time.After(5 * time.Second):
	}
	f.supervisorConn.Load().NATS.Close() // like kill -9: no response is sent
	if err := <-result; errcode.CodeOf(err) != errcode.Timeout {
		t.Errorf("the lost upload returned %v, expected a timeout", err)
	}
}
