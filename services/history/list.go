package history

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/historyapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/dateparse"
)

// fetchTimezone returns the queue's time zone. The queue may run on another machine, with another configuration.
func (s *service) fetchTimezone(ctx context.Context) (*time.Location, error) {
	name, err := queueapi.GetQueueTimezone.Request(ctx, s.conn, wire.None{})
	if err != nil {
		return nil, err
	}
	return time.LoadLocation(name)
}

func (s *service) parsePeriod(ctx context.Context, in historyapi.HistoryInput) (since, until time.Time, err error) {
	since, until = time.Now().AddDate(0, 0, -7), time.Now()
	if in.Since == "" && in.Until == "" {
		return since, until, nil
	}
	zone, err := s.fetchTimezone(ctx)
	if err != nil {
		return since, until, err
	}
	dateReader := dateparse.NewReader(zone, in.Since, in.Until)
	if in.Until != "" {
		parsed, err := dateReader.Read(in.Until)
		if err != nil {
			return since, until, errcode.Errorf(errcode.InvalidInput, "until: %v", err)
		}
		until = parsed.Time
		if parsed.IsDateOnly {
			until = until.AddDate(0, 0, 1).Add(-time.Nanosecond)
		}
		if until.Before(since) {
			since = until.AddDate(0, 0, -7)
		}
	}
	if in.Since != "" {
		parsed, err := dateReader.Read(in.Since)
		if err != nil {
			return since, until, errcode.Errorf(errcode.InvalidInput, "since: %v", err)
		}
		since = parsed.Time
	}
	if since.After(until) {
		return since, until, errcode.Errorf(
			errcode.InvalidInput,
			"since must be before until; actual since %s, until %s",
			since.Format(time.RFC3339),
			until.Format(time.RFC3339),
		)
	}
	return since, until, nil
}

func (s *service) listAttempts(
	ctx context.Context,
	_ access.Caller,
	in historyapi.HistoryInput,
) (history historyapi.History, _ error) {
	since, until, err := s.parsePeriod(ctx, in)
	if err != nil {
		return history, err
	}
	printerCount, err := s.countPrinters(ctx, in.PrinterID)
	if err != nil {
		return history, err
	}
	var attempts []queueapi.Attempt
	partCount := 0
	err = s.readAttempts(ctx, in.PrinterID, since, until, func(a queueapi.Attempt) {
		if in.Order != "" && a.Order != in.Order {
			return
		}
		// Only the newest attempts are kept, so that memory use does not grow with the period.
		attempts = append(attempts, a)
		if len(attempts) > 2*in.Limit+256 {
			attempts = attempts[:min(len(attempts), sortFirstPage(attempts, in.Limit)+1)]
		}
		if a.State != queueapi.AttemptNotStarted {
			partCount += a.PartCount
			addToTotals(&history, a)
		}
	})
	if err != nil {
		return history, err
	}
	history.Since, history.Until = since.UTC(), until.UTC()
	if pageLength := sortFirstPage(attempts, in.Limit); pageLength < len(attempts) {
		history.NextUntil = attempts[pageLength].ClosedAt.Format(time.RFC3339Nano)
		attempts = attempts[:pageLength]
	}
	if partCount > 0 {
		history.Yield = new(float64(history.GoodPartCount) / float64(partCount))
	}
	history.Utilization = min(
		1,
		history.PrintHours/(float64(max(1, printerCount))*max(time.Second, until.Sub(since)).Hours()),
	)
	if in.AsCSV {
		history.CSV = formatCSV(attempts)
	} else {
		history.Attempts = attempts
	}
	return history, nil
}

// countPrinters returns the number of printers that printerID selects; an empty printerID selects all printers. A
// removed printer can be selected while it has attempts.
func (s *service) countPrinters(ctx context.Context, printerID string) (int, error) {
	if printerID == "" {
		return len(s.printerCache.Printers()), nil
	}
	if _, err := s.printerCache.Printer(printerID); err == nil {
		return 1, nil
	}
	hasAttempts, err := s.hasAttempts(ctx, printerID)
	if err == nil && !hasAttempts {
		err = errcode.Errorf(
			errcode.NotFound,
			"printer: no printer has the id %q; printer_list returns the ids",
			printerID,
		)
	}
	return 1, err
}

// sortFirstPage sorts attempts, newest first, and returns the length of the first page. The page cursor is a timestamp,
// so the page extends beyond limit to include all attempts with the same ClosedAt.
func sortFirstPage(attempts []queueapi.Attempt, limit int) int {
	slices.SortFunc(attempts, func(a, b queueapi.Attempt) int {
		return cmp.Or(b.ClosedAt.Compare(a.ClosedAt), b.StartedAt.Compare(a.StartedAt), cmp.Compare(a.ID, b.ID))
	})
	pageLength := min(limit, len(attempts))
	for pageLength < len(attempts) && attempts[pageLength].ClosedAt.Equal(attempts[pageLength-1].ClosedAt) {
		pageLength++
	}
	return pageLength
}

func addToTotals(history *historyapi.History, a queueapi.Attempt) {
	history.PrintCount++
	history.GoodPartCount += getValueOrZero(a.GoodPartCount)
	history.PrintHours += getValueOrZero(a.DurationS) / 3600
	history.FilamentG += getValueOrZero(a.FilamentG)
	history.Cost += getValueOrZero(a.Cost)
	if a.DurationS == nil {
		history.UnobservedPrintCount++
	}
}

func getValueOrZero[T int | float64](value *T) T {
	if value == nil {
		return 0
	}
	return *value
}
