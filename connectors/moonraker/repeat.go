package moonraker

import (
	"context"
	"errors"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
)

// Klipper runs G-code requests one at a time, in the order of arrival, and a request that waits for its G-code lock is
// indistinguishable from one that was lost. A barrier distinguishes them: it is a later no-op request, whose response
// proves that every earlier request has either run or been lost.

// barrierScript is the no-op G-code of a barrier: it sets a line number, which Klipper ignores.
const barrierScript = "M110"

// errSuperseded fails a call that still had no response when a later G-code request received its response.
var errSuperseded = errors.New("the request has no response, although a later G-code request has completed")

// isGCodeMethod reports whether method waits for the G-code lock. The start method is excluded, because some vendors'
// firmware handles it outside Klipper.
func isGCodeMethod(method string) bool {
	switch method {
	case scriptMethod, "printer.print.pause", "printer.print.resume", "printer.print.cancel":
		return true
	}
	return false
}

// failSupersededCalls fails the G-code calls that were sent before completed. s.stateMu must be held.
func (s *session) failSupersededCalls(completed *rpcCall) {
	s.tracker.isGCodeQueueUnknown = false
	for id, earlier := range s.pendingCalls {
		if id < completed.id && isGCodeMethod(earlier.method) {
			delete(s.pendingCalls, id)
			close(earlier.done)
		}
	}
}

// mayHaveQueuedGCode reports whether a request of this or an earlier connection may be waiting for the G-code lock.
func (s *session) mayHaveQueuedGCode() bool {
	s.stateMu.Lock()
	defer s.stateMu.Unlock()
	for _, pending := range s.pendingCalls {
		if isGCodeMethod(pending.method) {
			return true
		}
	}
	return s.tracker.isGCodeQueueUnknown
}

// synchronizeState runs barrier, and then queries the state that results from all earlier requests.
func (s *session) synchronizeState(ctx context.Context, barrier string) error {
	if err := s.runScript(ctx, barrier); err != nil {
		return err
	}
	return s.queryState(ctx)
}

// queryState refreshes every subscribed object, for a command that may already have had an effect.
func (s *session) queryState(ctx context.Context) error {
	if err := s.refreshObjects(ctx, buildFieldSelection(s.copyTracker().features.objects)); err != nil {
		return errcode.Errorf(
			errcode.OutcomeUnknown,
			"%s did not report its state during the command: %v. Check the printer's state before you retry.",
			s.id,
			err,
		)
	}
	return nil
}

// execution is one run of a command, which the repeats of that command share.
type execution struct {
	transitionCount int // the tracker's count of print state transitions when the execution began
	done            chan struct{}
	err             error // set before done is closed
}

func (e *execution) waitForResult(ctx context.Context, kind printer.CommandKind) error {
	select {
	case <-e.done:
		return e.err
	case <-ctx.Done():
		return errcode.Errorf(
			errcode.OutcomeUnknown,
			"An earlier %s command is still in flight (%v). Check the printer's state before you retry.", kind,
			ctx.Err(),
		)
	}
}

// commandFunc executes a command. If isRepeat is set, an earlier execution may have had its effect.
type commandFunc func(ctx context.Context, isRepeat bool) error

// executeOnce calls execute, unless a command of the same kind is in flight. In that case it sends only barrier, and
// returns the earlier command's result. It still calls execute if that result is errcode.OutcomeUnknown, or if the
// print has started, ended, paused or resumed between the two commands.
func (s *session) executeOnce(
	ctx context.Context,
	kind printer.CommandKind,
	barrier string,
	execute commandFunc,
) error {
	current, isOwner := s.acquireExecution(kind)
	isRepeat := !isOwner
	if isRepeat {
		isSameRequest := current.transitionCount == s.copyTracker().transitionCount
		if err := s.runScript(ctx, barrier); err != nil {
			return err
		}
		err := current.waitForResult(ctx, kind)
		if (isSameRequest && errcode.CodeOf(err) != errcode.OutcomeUnknown) || ctx.Err() != nil {
			return err
		}
		current, isOwner = s.acquireExecution(kind)
	}
	if !isOwner {
		return current.waitForResult(ctx, kind)
	}
	defer close(current.done)
	defer s.withStateLock(func(*stateTracker) {
		delete(s.executions, kind)
		s.triggerPoll() // restoreIdleTimeout waits for a pause to finish
	})
	current.err = execute(ctx, isRepeat)
	return current.err
}

// findExecution returns the execution of kind that is in flight, or nil.
func (s *session) findExecution(kind printer.CommandKind) *execution {
	s.stateMu.Lock()
	defer s.stateMu.Unlock()
	return s.executions[kind]
}

// acquireExecution returns the execution of kind that is in flight, or registers a new one for the caller to own.
func (s *session) acquireExecution(kind printer.CommandKind) (current *execution, isOwner bool) {
	s.stateMu.Lock()
	defer s.stateMu.Unlock()
	inFlight := s.executions[kind]
	if inFlight != nil {
		return inFlight, false
	}
	if s.executions == nil {
		s.executions = map[printer.CommandKind]*execution{}
	}
	s.executions[kind] = &execution{transitionCount: s.tracker.transitionCount, done: make(chan struct{})}
	return s.executions[kind], true
}
