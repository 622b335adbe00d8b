// Package history serves the closed attempts that the queue appends to historyapi.HistoryStream: their list, statistics
// and CSV export, and a printer's timeline. It is stateless, so several instances may run.
package history

import (
	"context"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/historyapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/telemetry"
)

type service struct {
	conn         *bus.Conn
	printerCache *telemetry.PrinterCache
}

// Run runs the history service on the telemetry of source until ctx is done.
func Run(ctx context.Context, conn *bus.Conn, source *telemetry.Source) error {
	printerCache, err := source.WatchPrinters(ctx, conn, nil)
	if err != nil {
		return err
	}
	s := &service{conn: conn, printerCache: printerCache}
	if err := historyapi.CountOutcomes.Handle(conn, s.countOutcomes); err != nil {
		return err
	}
	return operation.Serve(
		ctx,
		conn,
		historyapi.HistoryListOp.Declare(
			operation.Spec{
				Description: "List prints whose plates were cleared, with time, grams and cost, and the period's " +
					"yield and utilization.",
			},
			s.listAttempts,
		),
		historyapi.PrinterTimelineOp.Declare(
			operation.Spec{Description: "One printer's prints, alarms and commands, with their callers."},
			s.getTimeline,
		),
	)
}

func (s *service) countOutcomes(ctx context.Context, since time.Time) (queueapi.OutcomeCounts, error) {
	var counts queueapi.OutcomeCounts
	err := s.readAttempts(
		ctx,
		"",
		since,
		time.Now(),
		func(attempt queueapi.Attempt) { counts.AddAttempt(attempt, since) },
	)
	return counts, err
}
