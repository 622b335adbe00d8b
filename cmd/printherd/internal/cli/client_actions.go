package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/fleetapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/cmd/printherd/internal/terminal"
	"github.com/printherd/printherd/internal/textformat"
)

type approveCommand struct {
	RequestID          string `arg:"" name:"request" optional:"" help:"The request's id. Without one, the pending requests are listed, and a terminal prompts for each."`
	Decline            bool   `env:"-" help:"Decline the request instead."`
	clientCommandFlags `embed:""`
}

func (c *approveCommand) Help() string {
	return "Examples:\n\n\tprintherd approve\n\tprintherd approve k3vq7hd2mwxa --decline"
}

func (c *approveCommand) Run(ctx context.Context, streams *console) error {
	return c.runSession(streams, func(session clientSession) error {
		if c.RequestID == "" && c.Decline {
			return &exitError{2, "--decline requires a request id; `printherd approve` lists them"}
		}
		if c.RequestID == "" && session.isJSON {
			return session.callRead(ctx, brokerapi.ApprovalListOp, wire.None{}, func(brokerapi.ApprovalList) {})
		}
		approvalList, err := brokerapi.ApprovalListOp.Call(ctx, session.client, wire.None{})
		if err != nil {
			return err
		}
		if c.RequestID != "" {
			if i := slices.IndexFunc(
				approvalList.Requests,
				func(r brokerapi.ApprovalRequest) bool { return r.RequestID == c.RequestID },
			); i >= 0 &&
				!session.isJSON {
				session.renderer.PrintApprovalRequest(approvalList.Requests[i])
			}
			return session.submitDecision(ctx, c.RequestID, !c.Decline)
		}
		if len(approvalList.Requests) == 0 {
			session.printLinef("No request is waiting.")
		}
		for _, request := range approvalList.Requests {
			session.renderer.PrintApprovalRequest(request)
			if terminal.IsTerminal(session.In) {
				err = errors.Join(err, session.promptForApproval(ctx, request))
			}
			session.printLinef("")
			if ctx.Err() != nil {
				break
			}
		}
		return err
	})
}

func (s clientSession) promptForApproval(ctx context.Context, request brokerapi.ApprovalRequest) error {
	response, err := promptLine(ctx, s.console, "Approve? [y]es, [n]o, or Enter to leave it waiting:")
	if err != nil || (!isAffirmative(response) && response != "n" && response != "no") {
		return err
	}
	return s.submitDecision(ctx, request.RequestID, isAffirmative(response))
}

func (s clientSession) submitDecision(ctx context.Context, id string, isApproved bool) error {
	return s.callGated(
		ctx,
		brokerapi.ApproveOp,
		brokerapi.ApproveInput{RequestID: id, Approve: isApproved},
		func(result wire.RawJSON) {
			var commandResult printer.CommandResult
			_ = wire.Unmarshal(result, &commandResult) // the result of another operation type leaves commandResult zero
			switch {
			case !isApproved:
				s.printLinef("Declined. Nothing was done.")
			case commandResult.IsPending:
				s.printLinef(
					"Approved. %s has not confirmed the command yet; `printherd status` shows when it does.",
					commandResult.PrinterID,
				)
			default:
				s.printLinef("Approved, and done.")
			}
		},
	)
}

type printersArg struct {
	PrinterIDs         []string `arg:"" name:"printer" help:"One or more printers' ids."`
	clientCommandFlags `embed:""`
}

type clearCommand struct {
	printersArg   `embed:""`
	GoodPartCount *int `name:"good" placeholder:"N" env:"-" help:"How many of the plate's parts are good. By default, all after a finish and none after a failure. Required after an unobserved end or unhandled STOP."`
}

func (c *clearCommand) Help() string {
	return "Inspect the plate first: a print may start on it immediately.\n\nExamples:\n\n\tprintherd clear bay-1 " +
		"bay-2\n\tprintherd clear bay-3 --good 10"
}

func (c *clearCommand) Run(ctx context.Context, streams *console) error {
	return c.runSession(streams, func(session clientSession) error {
		return session.forEachName(c.PrinterIDs, func(id string) error {
			return session.callGated(
				ctx,
				queueapi.PlateClearOp,
				queueapi.PlateClearInput{PrinterID: id, GoodPartCount: c.GoodPartCount},
				func(result queueapi.PlateClearResult) {
					goodPartsSuffix := ""
					if result.GoodPartCount > 0 || c.GoodPartCount != nil {
						goodPartsSuffix = ", with " + textformat.FormatCount(result.GoodPartCount, "good part")
					}
					session.printLinef(
						"The plate of %s is clear%s; it %s.",
						id,
						goodPartsSuffix,
						session.renderer.ReplaceTerms(strings.TrimSuffix(result.NextAction, ".")),
					)
				},
			)
		})
	})
}

func (a *printersArg) sendPrinterCommand(
	ctx context.Context,
	streams *console,
	op operation.GatedOp[printer.Ref, printer.CommandResult],
) error {
	return a.runSession(streams, func(session clientSession) error {
		return session.forEachName(a.PrinterIDs, func(id string) error {
			return session.callGated(ctx, op, printer.Ref{PrinterID: id}, func(result printer.CommandResult) {
				if result.IsPending {
					session.printLinef("%s has the command, and has yet to carry it out.", id)
				} else {
					session.printLinef("%s is %s.", id, result.State)
				}
			})
		})
	})
}

type pauseCommand struct {
	printersArg `embed:""`
}

func (c *pauseCommand) Help() string { return "Example:\n\n\tprintherd pause bay-1 bay-4" }

func (c *pauseCommand) Run(ctx context.Context, streams *console) error {
	return c.sendPrinterCommand(ctx, streams, fleetapi.PrinterPauseOp)
}

type resumeCommand struct {
	printersArg `embed:""`
}

func (c *resumeCommand) Help() string { return "Example:\n\n\tprintherd resume bay-1" }

func (c *resumeCommand) Run(ctx context.Context, streams *console) error {
	return c.sendPrinterCommand(ctx, streams, fleetapi.PrinterResumeOp)
}

type cancelCommand struct {
	printersArg      `embed:""`
	SkipConfirmation bool `name:"yes" short:"y" help:"Skip the confirmation prompt on a terminal."`
}

func (c *cancelCommand) Help() string {
	return "To drop a job's waiting copies instead, use `printherd queue --cancel JOB`.\n\nExample:\n\n\tprintherd " +
		"cancel bay-1"
}

func (c *cancelCommand) Run(ctx context.Context, streams *console) error {
	if !c.SkipConfirmation && terminal.IsTerminal(streams.In) {
		response, err := promptLine(
			ctx,
			streams,
			fmt.Sprintf("Cancel the print on %s for good? [y/N]", strings.Join(c.PrinterIDs, ", ")),
		)
		if err != nil {
			return err
		} else if !isAffirmative(response) {
			return fmt.Errorf("confirmation declined; no print was cancelled on %s", strings.Join(c.PrinterIDs, ", "))
		}
	}
	return c.sendPrinterCommand(ctx, streams, fleetapi.PrinterCancelOp)
}
