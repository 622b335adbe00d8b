package watch

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/printherd/printherd/bus/api/connectorsapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/bus/wire"
)

const (
	snapshotTimeout = 10 * time.Second
	// maxSnapshotBytes limits the total size of the stored snapshots, and allows for several thousand images. Above the
	// limit, the oldest are evicted before clearedAlarmRetention elapses.
	maxSnapshotBytes = 256 << 20
)

// trimSnapshots purges the oldest quarter of the snapshots if their total size exceeds maxBytes.
func (s *service) trimSnapshots(ctx context.Context, maxBytes uint64) error {
	stream, err := s.conn.JS.Stream(ctx, store.Bucket[wire.Image](watchapi.SnapshotsBucket).Stream())
	if err != nil {
		return err
	}
	if state := stream.CachedInfo().State; state.Bytes > maxBytes {
		return stream.Purge(ctx, jetstream.WithPurgeSequence(state.FirstSeq+1+state.Msgs/4))
	}
	return nil
}

func (s *service) takeSnapshot(
	ctx context.Context,
	p *watchedPrinter,
	a *alarm,
	printerID string,
	done chan<- struct{},
) {
	defer close(done)
	ctx, cancel := context.WithTimeout(ctx, snapshotTimeout)
	defer cancel()
	image, err := connectorsapi.GetSnapshot.WithToken(printerID).Request(ctx, s.conn, wire.None{})
	if err == nil {
		err = s.snapshots.Put(ctx, a.ID, image)
	}
	if err != nil {
		s.conn.Log.Info("failed to capture alarm snapshot", "printer", printerID, "error", err)
		return
	}
	if err := s.trimSnapshots(ctx, maxSnapshotBytes); err != nil {
		s.conn.Log.Warn("failed to purge the oldest alarm snapshots", "error", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	a.HasSnapshot, a.needsPublish = true, true
	s.applyAlarmEffects(p, time.Now())
}

func (s *service) getSnapshot(ctx context.Context, id string) (wire.Image, error) {
	s.mu.Lock()
	_, a, err := s.findAlarm(id)
	var snapshotDone chan struct{}
	if err == nil {
		snapshotDone = a.snapshotDone
	}
	s.mu.Unlock()
	if err != nil {
		return wire.Image{}, err
	}
	if snapshotDone != nil {
		select {
		case <-snapshotDone:
		case <-ctx.Done():
		}
	}
	image, found, err := s.snapshots.Get(ctx, id)
	if err == nil && !found {
		err = errcode.Errorf(
			errcode.NotFound,
			"alarm_id: alarm %s has no snapshot; printer_snapshot takes a new snapshot if the printer has a camera",
			id,
		)
	}
	return image, err
}
