package cli

import (
	"context"
	"strings"

	"github.com/printherd/printherd/bus/api/queueapi"
)

type serviceCommand struct {
	printersArg     `embed:""`
	ReturnToService bool   `name:"return" xor:"direction" required:"" env:"-" help:"Return it to service, as after a hazard or three failures."`
	OutOfService    bool   `name:"out" xor:"direction" required:"" env:"-" help:"Take it out of service. A running print continues."`
	Reason          string `env:"-" help:"Why it is out of service."`
}

func (c *serviceCommand) Help() string {
	return "Inspect the printer before you return it: a print may start on it immediately.\n\n" +
		"Examples:\n\n\tprintherd service --return bay-1\n\tprintherd service --out bay-2 --reason 'new belt'"
}

func (c *serviceCommand) Run(ctx context.Context, streams *console) error {
	return c.runSession(streams, func(session clientSession) error {
		return session.forEachName(c.PrinterIDs, func(id string) error {
			input := queueapi.PrinterServiceInput{PrinterID: id, InService: &c.ReturnToService, Reason: c.Reason}
			return session.callGated(ctx, queueapi.PrinterServiceOp, input, func(status queueapi.PrinterQueueStatus) {
				switch {
				case c.OutOfService:
					session.printLinef("%s is out of service.", id)
				case status.IdleReason == "":
					session.printLinef("%s is in service.", id)
				default:
					session.printLinef(
						"%s is in service. %s.",
						id,
						session.renderer.ReplaceTerms(strings.TrimSuffix(status.IdleReason, ".")),
					)
				}
			})
		})
	})
}
