package supervisor

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"sync/atomic"
	"time"

	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/connectors"
)

// transferOperation is the upload, start or deletion in progress, if there is one.
type transferOperation struct {
	kind      printer.CommandKind
	attemptID string
	cancel    context.CancelFunc
}

// acquireTransferLock blocks until it holds the printer's transfer semaphore or ctx is done, and records kind and
// attemptID as the active transfer. It returns lockCtx, which is cancelled when release is called or the printer stops.
func (p *managedPrinter) acquireTransferLock(
	ctx context.Context,
	kind printer.CommandKind,
	attemptID string,
) (lockCtx context.Context, release func(), err error) {
	select {
	case p.transferSemaphore <- struct{}{}:
	case <-ctx.Done():
		return nil, nil, newRefusedError(
			"%s has another transfer in progress; retry after that transfer completes",
			p.config.ID,
		)
	}
	// Later changes to the record would not be passed to the managedPrinter that replaces this one.
	if p.ctx.Err() != nil {
		<-p.transferSemaphore
		return nil, nil, errcode.Errorf(errcode.Unavailable, "the connector of %s is stopping", p.config.ID)
	}
	lockCtx, cancel := context.WithCancel(ctx)
	unregister := context.AfterFunc(p.ctx, cancel)
	p.setActiveTransfer(transferOperation{kind, attemptID, cancel})
	return lockCtx, func() {
		p.setActiveTransfer(transferOperation{})
		unregister()
		cancel()
		<-p.transferSemaphore
	}, nil
}

func (p *managedPrinter) setActiveTransfer(operation transferOperation) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.activeTransfer = operation
}

func (p *managedPrinter) handleUpload(ctx context.Context, command printer.Command) error {
	// The queue sends one upload per printer, so an earlier upload has been abandoned by its caller, unless the current
	// one is a late request for an aborted attempt.
	p.updateAndPublish(func() {
		if p.activeTransfer.kind == printer.CommandUpload && !p.record.isAttemptAborted(command.AttemptID) {
			p.activeTransfer.cancel()
		}
	})
	ctx, release, err := p.acquireTransferLock(ctx, command.Kind, command.AttemptID)
	if err != nil {
		return err
	}
	defer release()
	status, saved := p.getSnapshot()
	file, hasFile := saved.findFile(command.AttemptID)
	switch err := checkReachable(status); {
	case err != nil:
		return err
	case saved.isAttemptAborted(command.AttemptID):
		return newRefusedError("attempt %.64q was aborted", command.AttemptID)
	case command.SimulatorOnly && !status.IsSimulated:
		return newRefusedError("file %.64q is a sample, which only simulated printers accept", command.FileID)
	case status.State.IsBusy() && !status.CanStage:
		return newRefusedError("%s is %s, and accepts no file upload in that state", status.ID, status.State)
	case hasFile && file.IsComplete && !file.IsDeletionDue && file.FileID == command.FileID:
		return nil
	}
	// The file is first recorded as due for deletion, so that a crash leaves no untracked file.
	file = remoteFile{
		AttemptID:     command.AttemptID,
		FileID:        command.FileID,
		Name:          connectors.BuildRemoteName(command.Title, command.AttemptID),
		IsDeletionDue: true,
	}
	if err := p.updateRecord(ctx, func(r record) record { return r.withFile(file) }); err != nil {
		return err
	}
	wasRead, err := p.transferFile(ctx, file)
	if err != nil {
		if !wasRead && !hasFile { // the printer received no byte, so a deletion would only dial a failing service again
			// if this save fails, saveAndDeleteDueFiles saves the record
			_ = p.updateRecord(ctx, func(r record) record { return r.withoutFile(file.AttemptID) })
		}
		p.scheduleCleanup()
		return err
	}
	if saved.DeletionBackoff.FailureCount > 0 {
		defer p.scheduleCleanup()
	}
	return p.updateRecord(ctx, func(r record) record {
		r.DeletionBackoff = deletionBackoff{}
		file.IsComplete, file.IsDeletionDue = true, r.isAttemptAborted(file.AttemptID)
		return r.withFile(file)
	})
}

// transferFile uploads file, and returns whether the connector read any of its content, which it does only once
// connected.
func (p *managedPrinter) transferFile(ctx context.Context, file remoteFile) (wasRead bool, err error) {
	object, err := store.ReadObject(ctx, p.supervisor.conn, libraryapi.FileStore, file.FileID)
	if err != nil {
		return false, err
	}
	startTime := time.Now()
	content := &verifyingReader{
		source:         object,
		digest:         sha256.New(),
		expectedSHA256: file.FileID,
		remainingBytes: object.SizeBytes,
	}
	if err := p.printer.Upload(ctx, connectors.File{
		Name:      file.Name,
		SHA256:    file.FileID,
		SizeBytes: object.SizeBytes,
		Content:   content,
	}); err != nil {
		return content.wasRead.Load(), err
	}
	p.supervisor.uploadDuration.Observe(time.Since(startTime).Seconds())
	p.supervisor.uploadedBytes.Add(float64(object.SizeBytes))
	return true, nil
}

// verifyingReader returns an error instead of the last bytes of source unless its hash is expectedSHA256.
type verifyingReader struct {
	source         io.Reader
	digest         hash.Hash
	expectedSHA256 string
	remainingBytes int64
	wasRead        atomic.Bool
}

func (r *verifyingReader) Read(p []byte) (int, error) {
	r.wasRead.Store(true)
	n, err := r.source.Read(p)
	r.digest.Write(p[:n])
	r.remainingBytes -= int64(n)
	if (r.remainingBytes <= 0 || errors.Is(err, io.EOF)) && hex.EncodeToString(r.digest.Sum(nil)) != r.expectedSHA256 {
		return 0, fmt.Errorf(
			"the stored file does not match its SHA-256 %.64s; add the file to the library again",
			r.expectedSHA256,
		)
	}
	return n, err
}

// handleDiscard aborts attemptID permanently. After it returns, no start command of that attempt is in flight or can be
// sent. It fails with errcode.Conflict if the printer has reported the print.
func (p *managedPrinter) handleDiscard(ctx context.Context, attemptID string) error {
	// Abort before acquiring the transfer lock, which a start command of the attempt may hold or be waiting for.
	p.updateAndPublish(func() {
		p.record = p.record.withAbortedAttempt(attemptID, time.Now().UTC())
		if p.activeTransfer.attemptID == attemptID && p.activeTransfer.cancel != nil {
			p.activeTransfer.cancel()
		}
	})
	ctx, release, err := p.acquireTransferLock(ctx, printer.CommandDiscard, "")
	if err != nil {
		return err
	}
	defer release()
	defer p.scheduleCleanup()
	if err := p.saveRecord(ctx); err != nil {
		return err
	}
	if _, saved := p.getSnapshot(); saved.Start.AttemptID == attemptID && saved.Start.HasBegun {
		return errcode.Errorf(errcode.Conflict, "%s has already started attempt %.64q", p.config.ID, attemptID)
	}
	return nil
}
