package queue

import (
	"context"
	"slices"
	"time"

	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/token"
	"github.com/printherd/printherd/services/queue/internal/plate"
)

const (
	// uploadTimeout is the upper bound on an upload's duration. The connectors service aborts a stalled upload earlier.
	uploadTimeout    = 12 * time.Hour
	authorizeTimeout = 5 * time.Second
	commandTimeout   = 2 * time.Minute
	// maxStartDuration is how long a start command can be in flight after its intent is stored. The last resend is at
	// plate.ConfirmTimeout.
	maxStartDuration = plate.ConfirmTimeout + authorizeTimeout + token.TTL + commandTimeout
	// retryDelay is the delay before a printer is retried, during which another printer can claim its job.
	retryDelay = 3 * time.Second
)

// sendError records whether a failed command's token was sent. If wasSent is true, a copy may still reach the
// connector, regardless of this request's result.
type sendError struct {
	error
	wasSent bool
}

// executeCommand obtains a token for request from the broker, sends the command and waits up to timeout for its result.
// It returns wasSent false if it obtained no token. The lock must not be held.
func (q *queue) executeCommand(
	ctx context.Context,
	request brokerapi.CommandTokenRequest,
	timeout time.Duration,
) (result printer.CommandResult, wasSent bool, err error) {
	authorizeCtx, cancel := context.WithTimeout(ctx, authorizeTimeout)
	defer cancel()
	signedCommand, err := brokerapi.Authorize.Request(authorizeCtx, q.conn, request)
	if err != nil {
		return result, false, err
	}
	sendCtx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	result, err = signedCommand.SendMonitored(sendCtx, q.conn)
	return result, true, err
}

// sendCommandAsync runs executeCommand with request and timeout for p in the background, and then calls onComplete with
// the lock held.
func (q *queue) sendCommandAsync(
	p *printerState,
	request brokerapi.CommandTokenRequest,
	timeout time.Duration,
	onComplete func(ctx context.Context, result printer.CommandResult, sendErr *sendError),
) {
	q.conn.Go(func(ctx context.Context) {
		result, wasSent, err := q.executeCommand(ctx, request, timeout)
		if ctx.Err() != nil {
			return
		}
		defer q.lock(ctx)()
		q.dirtyPrinters[p] = true
		if err == nil {
			onComplete(ctx, result, nil)
			return
		}
		p.retryAt, p.lastErrorMessage = time.Now().Add(retryDelay), err.Error()
		onComplete(ctx, result, &sendError{err, wasSent})
	})
}

func (q *queue) buildCommandRequest(a plate.Attempt, kind printer.CommandKind) brokerapi.CommandTokenRequest {
	request := brokerapi.CommandTokenRequest{
		JobID:              a.JobID,
		NeedsAuthorization: a.IsPrivileged,
		Command: printer.Command{
			PrinterID:     a.PrinterID,
			Kind:          kind,
			AttemptID:     a.ID,
			FileID:        a.FileID,
			Title:         a.Name,
			Format:        a.Format,
			PlateNumber:   a.PlateNumber,
			SimulatorOnly: a.IsSimulatorOnly,
		},
	}
	if kind == printer.CommandStart {
		request.Command.PrintID = a.PreviousPrintID
		request.Command.Slots = a.Slots
	}
	if jobEntry := q.jobs[a.JobID]; jobEntry != nil {
		request.Authorization = jobEntry.Authorization
		if jobEntry.Model != nil {
			request.SourceFileID = jobEntry.FileID
		}
	}
	return request
}

func (q *queue) sendUpload(p *printerState, a plate.Attempt) {
	p.isUploading = true
	q.activeUploadCount++
	q.sendCommandAsync(
		p,
		q.buildCommandRequest(a, printer.CommandUpload),
		uploadTimeout,
		func(ctx context.Context, _ printer.CommandResult, sendErr *sendError) {
			p.isUploading = false
			q.activeUploadCount--
			q.markBlockedPrintersDirty()
			next := p.record
			switch {
			case next.Next == nil || next.Next.ID != a.ID:
				// The attempt was dropped during the upload, which is not a printer failure.
				p.retryAt, p.lastErrorMessage = time.Time{}, ""
			case sendErr == nil:
				stagedAttempt := *next.Next
				stagedAttempt.State = queueapi.AttemptStaged
				next.Next = &stagedAttempt
				p.lastErrorMessage = ""
				// The start intent follows immediately. After an earlier crash, the connector still has a record of the
				// upload.
				if stagedAttempt.IsClaimed {
					q.applyRecord(p, next)
				}
			case sendErr.wasSent && p.isAvailable() && errcode.CodeOf(sendErr.error) != errcode.Timeout &&
				errcode.CodeOf(sendErr.error) != errcode.Unavailable:
				next = next.DropNext().RecordFailure("upload: " + sendErr.Error())
			default:
				next = next.DropNext()
			}
			_ = q.commitRecord(ctx, p, next)
		},
	)
}

// sendStart sends the start command for a to p. isResend means that the command may have been sent before, so a send
// failure now does not prove that no print was started.
func (q *queue) sendStart(p *printerState, a plate.Attempt, isResend bool) {
	p.needsResend = false
	q.sendCommandAsync(
		p,
		q.buildCommandRequest(a, printer.CommandStart),
		commandTimeout,
		func(ctx context.Context, _ printer.CommandResult, sendErr *sendError) {
			current, found := p.record.FindAttemptByID(a.ID)
			if sendErr == nil || !found || !current.IsUnconfirmed() || p.abortedAttemptID == a.ID {
				return
			}
			switch code := errcode.CodeOf(sendErr.error); {
			case !sendErr.wasSent && !isResend:
				_ = q.commitRecord(ctx, p, p.record.RejectStart(a.ID, sendErr.Error(), time.Now().UTC()))
			// Any other rejection, such as for a used token, applies only to this request and not to an earlier send of
			// the command.
			case code == errcode.NotStarted:
				next := p.record.RejectStart(a.ID, sendErr.Error(), time.Now().UTC())
				if p.isAvailable() {
					next = next.RecordFailure("start: " + sendErr.Error())
				}
				_ = q.commitRecord(ctx, p, next)
			default:
				// The connector responds to a duplicate start command without forwarding it to the printer, so a resend
				// is safe.
				p.needsResend = code != errcode.OutcomeUnknown
				current.Message = sendErr.Error()
				_ = q.commitRecord(ctx, p, p.record.WithAttempt(current))
			}
		},
	)
}

// resendStart resends to p the start command for a, which did not reach the connector because of a restart or a lost
// message, unless the job or the printer has changed since the intent was stored.
func (q *queue) resendStart(p *printerState, a plate.Attempt) {
	jobEntry := q.jobs[a.JobID]
	if jobEntry == nil || !jobEntry.IsOpen() || jobEntry.HoldReason != "" || jobEntry.Revision != a.Revision ||
		p.abortedAttemptID == a.ID ||
		p.record.OutOfServiceReason != "" {
		return
	}
	if p.isSafetyBlocked() {
		p.isBlocked = true
		return
	}
	if variant := jobEntry.FindCompatibility(&p.Target).Variant; variant != nil && variant.File.ID == a.FileID {
		q.sendStart(p, a, true)
	}
}

func buildDiscardRequest(printerID, attemptID string) brokerapi.CommandTokenRequest {
	return brokerapi.CommandTokenRequest{Command: printer.Command{
		PrinterID: printerID,
		Kind:      printer.CommandDiscard,
		AttemptID: attemptID,
	}}
}

func (q *queue) sendDiscard(p *printerState, attemptID string) {
	p.isDiscarding = true
	q.sendCommandAsync(
		p,
		buildDiscardRequest(p.ID, attemptID),
		commandTimeout,
		func(ctx context.Context, _ printer.CommandResult, sendErr *sendError) {
			p.isDiscarding = false
			if i := slices.Index(
				p.record.PendingDiscards,
				attemptID,
			); i >= 0 &&
				(sendErr == nil || errcode.CodeOf(sendErr.error) == errcode.Conflict) {
				next := p.record
				next.PendingDiscards = slices.Delete(slices.Clone(next.PendingDiscards), i, i+1)
				_ = q.commitRecord(ctx, p, next)
			}
		},
	)
}
