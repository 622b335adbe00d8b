package library

import (
	"context"
	"time"

	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
)

const (
	// retentionStartDelay is the delay before the first retention pass, in which the library registers and the queue
	// starts. A deletion needs both services.
	retentionStartDelay = time.Minute
	retentionInterval   = time.Hour
)

// runRetentionLoop deletes the files that are older than l.Retention, every retentionInterval.
func (l *library) runRetentionLoop(ctx context.Context) {
	for delay := retentionStartDelay; ; delay = retentionInterval {
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay):
		}
		if err := l.deleteFilesBefore(ctx, time.Now().Add(-l.Retention)); err != nil && ctx.Err() == nil {
			l.conn.Log.Warn("retention.files_days: failed to delete expired files; will retry", "error", err)
		}
	}
}

// deleteFilesBefore deletes the files added before cutoff, except those that a job needs. It calls file_delete through
// the broker, so that the policy applies and each deletion is logged.
func (l *library) deleteFilesBefore(ctx context.Context, cutoff time.Time) error {
	for _, id := range l.listIDsAddedBefore(cutoff) {
		// The file may have been deleted, and added again, since it was listed.
		if file, err := l.getFile(id); err != nil || !file.AddedAt.Before(cutoff) {
			continue
		}
		_, err := libraryapi.FileDeleteOp.Call(ctx, operation.BusClient{Conn: l.conn}, libraryapi.FileRef{FileID: id})
		if code := errcode.CodeOf(err); err != nil && code != errcode.Conflict && code != errcode.NotFound {
			return err
		}
	}
	return nil
}

// listIDsAddedBefore returns the IDs of the files that were added before cutoff, oldest first.
func (c *catalog) listIDsAddedBefore(cutoff time.Time) (ids []string) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, e := range c.byAge {
		if !e.AddedAt.Before(cutoff) {
			break
		}
		ids = append(ids, e.ID)
	}
	return ids
}
