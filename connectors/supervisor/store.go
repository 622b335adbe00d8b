package supervisor

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/store"
)

// storedRecord is a record with its store revision.
type storedRecord = store.Entry[record]

// getFinalRecord returns the record of a stopped managedPrinter, for its replacement.
func (p *managedPrinter) getFinalRecord() storedRecord {
	p.saveMu.Lock()
	defer p.saveMu.Unlock()
	_, latest := p.getSnapshot()
	return storedRecord{Value: latest, Revision: p.revision}
}

// updateRecord applies edit to the record and saves it.
func (p *managedPrinter) updateRecord(ctx context.Context, edit func(record) record) error {
	p.updateAndPublish(func() { p.record = edit(p.record) })
	return p.saveRecord(ctx)
}

// saveRecord writes the record, unless another supervisor has written it since this one read it.
func (p *managedPrinter) saveRecord(ctx context.Context) error {
	if p.recordKey == "" {
		return nil
	}
	p.saveMu.Lock()
	defer p.saveMu.Unlock()
	s := p.supervisor
	_, latest := p.getSnapshot()
	latest.WriterID = s.lease.Holder
	if reflect.DeepEqual(&latest, p.lastWrittenRecord) {
		return nil
	}
	// A write that returns an error may still have been stored.
	p.lastWrittenRecord = nil
	// A published change should be stored even if the supervisor is stopping, but may delay the shutdown by at most 3
	// seconds.
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(p.ctx, func() {
		select {
		case <-ctx.Done():
		case <-time.After(3 * time.Second):
			cancel()
		}
	})()
	for {
		revision, err := s.records.CompareAndSwap(ctx, p.recordKey, latest, p.revision)
		if err == nil {
			p.revision, p.lastWrittenRecord = revision, &latest
		}
		if errcode.CodeOf(err) != errcode.Conflict {
			return err
		}
		current, revision, err := s.records.GetWithRevision(ctx, p.recordKey)
		if err != nil {
			return err
		}
		// A write by this supervisor whose response was lost also increments the revision.
		if current.WriterID != latest.WriterID {
			err := fmt.Errorf("another connector wrote the record of %s: %w", p.config.ID, store.ErrStale)
			s.lease.Resign(err)
			return err
		}
		p.revision = revision
	}
}

// saveWithRetry saves the record, and retries until it succeeds or p.ctx is done. Only one task retries at a time.
func (p *managedPrinter) saveWithRetry() {
	err := p.saveRecord(p.ctx)
	if err == nil || !p.isRetryingSave.CompareAndSwap(false, true) {
		return
	}
	defer p.isRetryingSave.Store(false)
	p.supervisor.conn.Log.Error("could not save a printer's record; retrying", "printer", p.config.ID, "error", err)
	for err != nil {
		select {
		case <-p.ctx.Done():
			return
		case <-time.After(operation.HeartbeatInterval):
			err = p.saveRecord(p.ctx)
		}
	}
}
