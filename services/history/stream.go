package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/printherd/printherd/bus/api/historyapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/bus/wire"
)

const (
	fetchBatchSize = 2000
	fetchTimeout   = 10 * time.Second
)

// openStream returns nil without an error if the queue has not created the stream yet.
func (s *service) openStream(ctx context.Context) (jetstream.Stream, error) {
	stream, err := store.RetryRequest(ctx, s.conn, func(ctx context.Context) (jetstream.Stream, error) {
		return s.conn.JS.Stream(ctx, historyapi.HistoryStream)
	})
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, nil //nolint:nilnil // a missing stream is an empty history
	}
	return stream, err
}

// hasAttempts reports whether the stream has a row for printerID.
func (s *service) hasAttempts(ctx context.Context, printerID string) (bool, error) {
	if !wire.IsValidName(printerID) {
		return false, nil
	}
	stream, err := s.openStream(ctx)
	if stream == nil {
		return false, store.WrapError("read the history", err)
	}
	_, err = store.RetryRequest(ctx, s.conn, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return stream.GetLastMsgForSubject(ctx, string(historyapi.HistoryRows.WithToken(printerID)))
	})
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return false, nil
	}
	return err == nil, store.WrapError("read the history", err)
}

// readAttempts calls visit once for each attempt closed from since to until, oldest first. An empty printerID selects
// all printers.
func (s *service) readAttempts(
	ctx context.Context,
	printerID string,
	since, until time.Time,
	visit func(queueapi.Attempt),
) error {
	stream, err := s.openStream(ctx)
	if stream == nil {
		return store.WrapError("read the history", err)
	}
	consumer, release, err := store.CreateEphemeralConsumer(ctx, s.conn, stream, jetstream.ConsumerConfig{
		FilterSubject: string(historyapi.HistoryRows.WithToken(cmp.Or(printerID, "*"))),
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy,
		OptStartSeq:   s.findFirstSequence(ctx, stream, since),
	})
	if err != nil {
		return store.WrapError("read the history", err)
	}
	defer release()
	filter := duplicateFilter{}
	err = s.fetchRows(ctx, consumer, until, func(attempt queueapi.Attempt) {
		if !attempt.ClosedAt.Before(since) && filter.add(attempt) {
			visit(attempt)
		}
	})
	return store.WrapError("read the history", err)
}

// fetchRows calls visit for each pending row of consumer that was closed by until. It stops after a batch whose last
// row is later.
func (s *service) fetchRows(
	ctx context.Context,
	consumer jetstream.Consumer,
	until time.Time,
	visit func(queueapi.Attempt),
) error {
	totalCount := int(consumer.CachedInfo().NumPending)
	for readCount := 0; readCount < totalCount; {
		batch, err := consumer.Fetch(min(totalCount-readCount, fetchBatchSize), jetstream.FetchMaxWait(fetchTimeout))
		if err != nil {
			return err
		}
		previousCount, isPastEnd := readCount, false
		for msg := range batch.Messages() {
			readCount++
			var attempt queueapi.Attempt
			if err := wire.Unmarshal(msg.Data(), &attempt); err != nil {
				return err
			}
			isPastEnd = attempt.ClosedAt.After(until)
			if !isPastEnd {
				visit(attempt)
			}
		}
		if err := cmp.Or(batch.Error(), ctx.Err()); err != nil || isPastEnd {
			return err
		}
		if readCount == previousCount {
			return s.checkAllRowsRead(ctx, consumer, readCount)
		}
	}
	return nil
}

// checkAllRowsRead is called after an empty batch from consumer. It returns nil if the rows after the first readCount
// have expired, and an error if rows were lost in delivery.
func (s *service) checkAllRowsRead(ctx context.Context, consumer jetstream.Consumer, readCount int) error {
	info, err := store.RetryRequest(ctx, s.conn, consumer.Info)
	if err == nil && (info.NumPending > 0 || info.Delivered.Consumer > uint64(readCount)) {
		return fmt.Errorf(
			"incomplete history read: received %d of %d rows; retry the call",
			readCount,
			info.Delivered.Consumer+info.NumPending,
		)
	}
	return err
}

// findFirstSequence returns the sequence number in stream of the first row closed at or after since. It performs a
// binary search on the rows' ClosedAt, which unlike the stream's timestamps is preserved by a restore.
func (s *service) findFirstSequence(ctx context.Context, stream jetstream.Stream, since time.Time) uint64 {
	state := stream.CachedInfo().State
	earlierCount := sort.Search(int(state.Msgs), func(i int) bool {
		row, err := store.RetryRequest(ctx, s.conn, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
			return stream.GetMsg(ctx, state.FirstSeq+uint64(i))
		})
		// An unreadable row counts as recent, which only lowers the first sequence number.
		var attempt queueapi.Attempt
		return err != nil || wire.Unmarshal(row.Data, &attempt) != nil || !attempt.ClosedAt.Before(since)
	})
	return max(1, state.FirstSeq+uint64(earlierCount))
}

// duplicateFilter maps a printer ID to its attempts with the latest ClosedAt. After a crash the queue can append a
// printer's latest rows a second time.
type duplicateFilter map[string]latestAttempts

type latestAttempts struct {
	closedAt time.Time
	ids      []string
}

// add records attempt, and reports whether it is new.
func (f duplicateFilter) add(attempt queueapi.Attempt) bool {
	latest := f[attempt.PrinterID]
	if attempt.ClosedAt.After(latest.closedAt) {
		latest = latestAttempts{closedAt: attempt.ClosedAt, ids: latest.ids[:0]}
	}
	if slices.Contains(latest.ids, attempt.ID) {
		return false
	}
	latest.ids = append(latest.ids, attempt.ID)
	f[attempt.PrinterID] = latest
	return true
}
