package supervisor

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/printherd/printherd/bus/printer"
)

func (p *managedPrinter) scheduleCleanup() {
	p.updateAndPublish(func() { p.spawnTask(p.saveAndDeleteDueFiles) })
}

// saveAndDeleteDueFiles saves the record and deletes the files that are marked for deletion. Some printers start a
// leftover file at power-on.
func (p *managedPrinter) saveAndDeleteDueFiles() {
	p.saveWithRetry()
	if _, saved := p.getSnapshot(); !slices.ContainsFunc(
		saved.Files,
		func(f remoteFile) bool { return f.IsDeletionDue },
	) {
		return
	}
	ctx, release, err := p.acquireTransferLock(p.ctx, printer.CommandDiscard, "")
	if err != nil {
		return
	}
	defer release()
	var delays []time.Duration
	status, saved := p.getSnapshot()
	for _, file := range saved.Files {
		// A reconnection or the end of the print triggers another cleanup.
		if !file.IsDeletionDue || status.State == printer.StateOffline ||
			(status.State.IsBusy() && strings.Contains(status.Print.Name, file.AttemptID)) {
			continue
		}
		if delay := p.deleteFile(ctx, file); delay > 0 {
			delays = append(delays, delay)
		}
	}
	if len(delays) > 0 {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.cleanupTimer == nil {
			p.cleanupTimer = time.AfterFunc(slices.Min(delays), p.scheduleCleanup)
		}
		p.cleanupTimer.Reset(slices.Min(delays))
	}
}

// deleteFile deletes file, and returns the delay until the next attempt, or 0 if none is needed.
func (p *managedPrinter) deleteFile(ctx context.Context, file remoteFile) time.Duration {
	_, saved := p.getSnapshot()
	delay := max(time.Until(file.NextDeletionAt), time.Until(saved.DeletionBackoff.RetryAt))
	if delay > 0 {
		return delay
	}
	removeCtx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	now := time.Now().UTC()
	err := p.printer.Remove(removeCtx, file.Name)
	if err != nil && ctx.Err() != nil {
		return 0
	}
	defer p.updateAndPublish(func() { p.spawnTask(p.saveWithRetry) })
	if err != nil {
		backoff := saved.DeletionBackoff.addFailure(time.Now().UTC())
		p.supervisor.conn.Log.Warn("could not delete a file from a printer; retrying later",
			"printer", p.config.ID, "file", file.Name, "retry_at", backoff.RetryAt, "error", err)
		p.updateAndPublish(func() {
			// withFile moves file to the end of the record's file list, so that a failed deletion does not block the
			// others
			p.record = p.record.withFile(file)
			p.record.DeletionBackoff = backoff
		})
		return backoff.RetryAt.Sub(backoff.FailedAt)
	}
	next, shouldRepeat := file.recordDeletion(now)
	p.updateAndPublish(func() {
		p.record = p.record.withoutFile(file.AttemptID)
		p.record.DeletionBackoff = deletionBackoff{}
		if shouldRepeat {
			p.record = p.record.withFile(next)
		}
	})
	if shouldRepeat {
		return next.NextDeletionAt.Sub(now)
	}
	return 0
}
