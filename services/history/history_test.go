package history

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/historyapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/telemetry"
	"github.com/printherd/printherd/bus/wire"
)

type fixture struct{ *bustest.Farm }

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startFixture returns a fixture that runs the service without printers, with a fake queue whose time zone is
// Asia/Tokyo.
func startFixture(t *testing.T) fixture {
	t.Parallel()
	farm := bustest.Start(t, bustest.Options{})
	getTimezone := func(context.Context, wire.None) (string, error) { return "Asia/Tokyo", nil }
	requireNoError(t, queueapi.GetQueueTimezone.Handle(farm.Connect(bus.UserQueue), getTimezone))
	farm.Run(
		bus.UserHistory,
		func(ctx context.Context, conn *bus.Conn) error { return Run(ctx, conn, new(telemetry.Source)) },
	)
	return fixture{farm}
}

// appendAttempts writes a finished attempt of the printer "a" for each of closeTimes as the queue does, with its index
// as its id.
func (f fixture) appendAttempts(closeTimes ...time.Time) {
	js := f.Connect(bus.UserQueue).JS
	streamConfig := jetstream.StreamConfig{
		Name:     historyapi.HistoryStream,
		Subjects: []string{string(historyapi.HistoryRows)},
	}
	_, err := js.CreateOrUpdateStream(f.T.Context(), streamConfig)
	requireNoError(f.T, err)
	for i, closedAt := range closeTimes {
		row, err := wire.Marshal(queueapi.Attempt{
			ID:        fmt.Sprint(i),
			PrinterID: "a",
			State:     queueapi.AttemptFinished,
			ClosedAt:  closedAt,
		})
		requireNoError(f.T, err)
		_, err = js.PublishAsync(string(historyapi.HistoryRows.WithToken("a")), row)
		requireNoError(f.T, err)
	}
	<-js.PublishAsyncComplete()
}

func TestWalkHistoryVisitsEachRowOnceWithBoundedReads(t *testing.T) {
	f := startFixture(t)
	random := rand.New(rand.NewPCG(1, 2))
	closedAt := time.Now().AddDate(-3, 0, 0)
	var closeTimes []time.Time
	for range 600 {
		// Some rows have equal timestamps, and there are occasional gaps of one month.
		closedAt = closedAt.Add(time.Duration(random.IntN(3)) * (time.Hour + time.Nanosecond))
		if random.IntN(100) == 0 {
			closedAt = closedAt.AddDate(0, 1, 0)
		}
		closeTimes = append(closeTimes, closedAt)
	}
	f.appendAttempts(closeTimes...)

	visitCounts, readCount := map[string]int{}, 0
	requireNoError(t, historyapi.WalkHistory(historyapi.HistoryInput{Since: "2000-01-01", Limit: 20},
		func(in historyapi.HistoryInput) (historyapi.History, error) {
			return f.Viewer.MustCall[historyapi.History]("history_list", in), nil
		},
		func(page historyapi.History) {
			readCount += page.PrintCount
			for _, a := range page.Attempts {
				visitCounts[a.ID]++
			}
		}))
	for i := range closeTimes {
		if visitCount := visitCounts[fmt.Sprint(i)]; visitCount != 1 {
			t.Errorf("expected row %d to be visited once, actual %d times", i, visitCount)
		}
	}
	// Requesting the entire remaining period for each page would read each row 15 times.
	if readCount > 6*len(closeTimes) {
		t.Errorf("expected at most 6 reads per row, actual %d reads for %d rows", readCount, len(closeTimes))
	}
}

func TestDateRangeIncludesLastSecondOfDay(t *testing.T) {
	f := startFixture(t)
	midnight := time.Date(2026, 3, 5, 15, 0, 0, 0, time.UTC) // in the queue's time zone
	f.appendAttempts(midnight.Add(-time.Millisecond), midnight)
	if actual := f.Viewer.MustCall[historyapi.History](
		"history_list",
		historyapi.HistoryInput{Since: "2026-03-05", Until: "2026-03-05"},
	); actual.PrintCount != 1 ||
		actual.Attempts[0].ID != "0" {
		t.Errorf("%+v", actual)
	}
}

func TestDuplicateRowIsCountedOnce(t *testing.T) {
	f := startFixture(t)
	closedAt := time.Now().Add(-time.Hour)
	f.appendAttempts(closedAt, closedAt)
	f.appendAttempts(closedAt, closedAt)
	actual, err := historyapi.CountOutcomes.Request(t.Context(), f.Connect(bus.UserQueue), closedAt)
	if expected := (queueapi.OutcomeCounts{FinishedCount: 2}); err != nil || actual != expected {
		t.Errorf("expected %+v, actual %+v and error %v", expected, actual, err)
	}
}

func TestRemovedPrinterIsListedOnlyIfItHasAttempts(t *testing.T) {
	f := startFixture(t)
	if actual := f.Viewer.MustCall[historyapi.History]("history_list", nil).PrintCount; actual != 0 {
		t.Errorf("expected no prints before the stream exists, actual %d", actual)
	}
	f.appendAttempts(time.Now().Add(-time.Hour))
	if actual := f.Viewer.MustCall[historyapi.History](
		"history_list",
		historyapi.HistoryInput{PrinterID: "a"},
	).PrintCount; actual != 1 {
		t.Errorf("expected 1 print, actual %d", actual)
	}
	for _, printerID := range []string{"b", "*"} {
		f.Viewer.ExpectError(errcode.NotFound, "history_list", historyapi.HistoryInput{PrinterID: printerID})
	}
}
