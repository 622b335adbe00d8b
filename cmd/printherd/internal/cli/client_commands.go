package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/httpclient"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/cmd/printherd/internal/output"
	"github.com/printherd/printherd/cmd/printherd/internal/terminal"
)

type clientCommands struct {
	Status  statusCommand  `cmd:"" group:"Every day" help:"Show what needs an operator, and each printer's state."`
	Submit  submitCommand  `cmd:"" group:"Every day" help:"Upload a file and queue it."`
	Import  importCommand  `cmd:"" group:"Every day" help:"Queue the jobs of a spreadsheet, saved as CSV."`
	Queue   queueCommand   `cmd:"" group:"Every day" help:"List the jobs, or hold, release or cancel some."`
	Plan    planCommand    `cmd:"" group:"Every day" help:"Forecast when each job will be printed."`
	Approve approveCommand `cmd:"" group:"Every day" help:"Approve or decline pending requests."`
	Clear   clearCommand   `cmd:"" group:"Every day" help:"Mark a plate as clear, so that the next print may start."`
	Pause   pauseCommand   `cmd:"" group:"Every day" help:"Pause prints."`
	Resume  resumeCommand  `cmd:"" group:"Every day" help:"Resume paused prints."`
	Cancel  cancelCommand  `cmd:"" group:"Every day" help:"Cancel running prints irreversibly."`
	Alarms  alarmsCommand  `cmd:"" group:"Every day" help:"List the alarms, or acknowledge some."`
	Service serviceCommand `cmd:"" group:"Every day" help:"Take printers out of service, or return them."`
	History historyCommand `cmd:"" group:"Every day" help:"List past prints with their yield and cost."`
	Slice   sliceCommand   `cmd:"" group:"Every day" help:"Slice a model on the farm."`
	Login   loginCommand   `cmd:"" group:"Every day" help:"Print a one-time link, and its QR code, that signs a browser in to the wall."`

	Init       initCommand       `cmd:"" help:"Write an initial configuration and policy."`
	Completion completionCommand `cmd:"" help:"Print a completion script for bash, zsh or fish."`
}

// ExitAwaitsApproval, ExitNotPermitted, ExitUnreachable and ExitNeedsOperator are exit statuses of the client commands.
// The other statuses are 0 for success, 1 for any other failure, and 2 for a usage error.
const (
	ExitAwaitsApproval = 3
	ExitNotPermitted   = 4
	ExitUnreachable    = 5
	ExitNeedsOperator  = 6
)

// clientCommandFlags are the flags of every command that calls a farm.
type clientCommandFlags struct {
	JSON        bool `name:"json" help:"Print the response as JSON."`
	clientFlags `embed:""`
}

// clientSession holds the HTTP client and the output settings of one command invocation.
type clientSession struct {
	*console
	client   *httpclient.Client
	isJSON   bool
	renderer output.Renderer
}

// runSession calls run with a new clientSession on streams, and maps its error to an exit status.
func (f clientCommandFlags) runSession(streams *console, run func(clientSession) error) (err error) {
	session := clientSession{console: streams, isJSON: f.JSON, renderer: output.NewRenderer(streams.Out)}
	session.client, err = f.newClient()
	if err == nil {
		err = run(session)
	}
	if _, hasStatus := errors.AsType[*exitError](err); err == nil || hasStatus {
		return err
	}
	if f.JSON {
		_ = printJSON(streams.Out, errcode.Failure{Error: errcode.AsError(err)})
	}
	status := 1
	switch errcode.CodeOf(err) {
	case errcode.Unauthorized, errcode.Forbidden, errcode.PolicyOff, errcode.Denied:
		status = ExitNotPermitted
	case errcode.Unavailable, errcode.Timeout:
		status = ExitUnreachable
	default:
	}
	return &exitError{status, session.renderer.ReplaceTerms(err.Error())}
}

// printLinef prints a line built from format and args, unless --json is set.
func (s clientSession) printLinef(format string, args ...any) {
	if !s.isJSON {
		s.renderer.PrintLinef(format, args...)
	}
}

// printResponse prints response as JSON if --json is set, and otherwise calls printText.
func (s clientSession) printResponse(response any, printText func(io.Writer)) error {
	if s.isJSON {
		return printJSON(s.Out, response)
	}
	printText(s.Out)
	return nil
}

// callRead calls the read operation op with input, and prints its response with printText, or as JSON if --json is set.
func (s clientSession) callRead[In, Out any](
	ctx context.Context,
	op operation.ReadOp[In, Out],
	input In,
	printText func(Out),
) error {
	// The JSON output is the server's response, including fields that this version does not declare.
	response, err := operation.ReadOp[In, wire.RawJSON](op).Call(ctx, s.client, input)
	var out Out
	if err == nil {
		err = wire.Unmarshal(response, &out)
	}
	if err != nil {
		return err
	}
	return s.printResponse(response, func(io.Writer) { printText(out) })
}

// callGated calls the gated operation op with input, and prints its result with printText, or as JSON if --json is set.
func (s clientSession) callGated[In, Out any](
	ctx context.Context,
	op operation.GatedOp[In, Out],
	input In,
	printText func(Out),
) error {
	outcome, err := op.Call(ctx, s.client, input)
	out, err := s.unwrapOutcome(outcome, err)
	if err != nil {
		return err
	}
	return s.printResponse(outcome.Outcome, func(io.Writer) { printText(out) })
}

// unwrapOutcome returns outcome.Value and callErr, the results of a gated call. If the call needs approval, it prints
// the request and returns an exitError.
func (s clientSession) unwrapOutcome[Out any](outcome operation.TypedOutcome[Out], callErr error) (Out, error) {
	if callErr != nil || outcome.Status != operation.StatusApprovalRequired {
		return outcome.Value, callErr
	}
	_ = s.printResponse(outcome.Outcome, func(io.Writer) {
		s.printLinef("A person must approve this: %s", outcome.Question)
		s.printLinef("Open %s, or run: printherd approve %s", outcome.ApproveURL, outcome.RequestID)
	})
	return outcome.Value, &exitError{status: ExitAwaitsApproval}
}

// forEachName calls action for each of names and continues after an error, so that one offline printer does not block
// pausing the others. It returns the last error and prints the earlier errors.
func (s clientSession) forEachName(names []string, action func(string) error) (lastErr error) {
	for _, name := range names {
		if err := action(name); err != nil {
			if lastErr != nil && lastErr.Error() != "" {
				fmt.Fprintln(s.Err, "printherd:", terminal.Sanitize(s.renderer.ReplaceTerms(lastErr.Error())))
			}
			lastErr = err
		}
	}
	return lastErr
}
