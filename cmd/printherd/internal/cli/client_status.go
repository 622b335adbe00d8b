package cli

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/api/webapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/cmd/printherd/internal/terminal"
)

type statusCommand struct {
	Printers           []string `arg:"" optional:"" name:"printer" help:"Only these printers or groups."`
	Watch              bool     `short:"w" xor:"mode" help:"Refresh continuously, until Ctrl-C."`
	Check              bool     `xor:"mode" help:"Exit with 6 if anything needs an operator."`
	clientCommandFlags `embed:""`
}

func (c *statusCommand) Help() string {
	return "Examples:\n\n\tprintherd status --watch\n\tprintherd status rack-a --json"
}

func (c *statusCommand) Run(ctx context.Context, streams *console) error {
	return c.runSession(streams, func(session clientSession) error {
		overview, err := c.fetchOverview(ctx, session)
		if err != nil {
			return err
		}
		if c.Watch {
			c.watchStatus(ctx, session)
			return nil
		}
		err = session.printResponse(overview, func(out io.Writer) {
			fmt.Fprintln(out, strings.Join(session.renderer.RenderStatusLines(overview, 0), "\n"))
		})
		needsOperator := slices.ContainsFunc(
			overview.Printers,
			func(p webapi.PrinterOverview) bool { return p.NeedsOperator },
		)
		if err == nil && c.Check &&
			(needsOperator ||
				len(overview.Alarms)+len(overview.Requests)+len(overview.LateJobs)+
					len(overview.UnresponsiveServices) > 0) {
			return &exitError{status: ExitNeedsOperator}
		}
		return err
	})
}

func (c *statusCommand) fetchOverview(ctx context.Context, session clientSession) (webapi.Overview, error) {
	overview, err := session.client.CallRoute[webapi.Overview](ctx, http.MethodGet, webapi.OverviewPath)
	if err != nil || len(c.Printers) == 0 {
		return overview, err
	}
	for _, name := range c.Printers {
		if !slices.ContainsFunc(
			overview.Printers,
			func(p webapi.PrinterOverview) bool { return printer.IsNamed(p.ID, p.Groups, name) },
		) {
			return overview, errcode.Errorf(
				errcode.NotFound,
				"unknown printer or group %q; `printherd status` lists the printers",
				name,
			)
		}
	}
	overview.Printers = slices.DeleteFunc(
		overview.Printers,
		func(p webapi.PrinterOverview) bool { return !printer.IsNamed(p.ID, p.Groups, c.Printers...) },
	)
	overview.Alarms = slices.DeleteFunc(overview.Alarms, func(a watchapi.Alarm) bool {
		return !slices.ContainsFunc(
			overview.Printers,
			func(p webapi.PrinterOverview) bool { return a.AffectsPrinter(p.ID) },
		)
	})
	return overview, nil
}

// watchStatus polls the overview through session every second until ctx is done, and tolerates a farm restart. It
// redraws a terminal, and otherwise prints each change.
func (c *statusCommand) watchStatus(ctx context.Context, session clientSession) {
	for previousText := ""; ; {
		columnCount, rowCount := terminal.GetSize(session.Out)
		overview, err := c.fetchOverview(ctx, session)
		if ctx.Err() != nil {
			return
		}
		lines := session.renderer.RenderStatusLines(overview, columnCount)
		response := any(overview)
		if err != nil {
			lines, response = []string{
				terminal.Red.Apply(session.Out, terminal.SanitizeLine(err.Error())),
			}, errcode.Failure{
				Error: errcode.AsError(err),
			}
		}
		text := strings.Join(lines, "\n") + "\n\n"
		if session.isJSON {
			encoded, _ := wire.Marshal(response)
			text = terminal.Sanitize(string(encoded)) + "\n"
		} else if rowCount > 2 {
			if len(lines) >= rowCount {
				lines = append(
					lines[:rowCount-2],
					fmt.Sprintf("and %d more; name a group to see it", len(lines)-rowCount+2),
				)
			}
			text = "\x1b[H" + strings.Join(lines, "\x1b[K\n") + "\x1b[K\n\x1b[J"
		}
		if text != previousText {
			fmt.Fprint(session.Out, text)
		}
		previousText = text
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
	}
}

type alarmsCommand struct {
	AckAlarmIDs        []string      `name:"ack" placeholder:"ID" env:"-" help:"Acknowledge these alarms, which stops their escalation."`
	PrinterID          string        `name:"printer" placeholder:"ID" help:"Only this printer's."`
	ClearedWithin      time.Duration `name:"past" placeholder:"12h" help:"Also those that cleared within this time."`
	clientCommandFlags `embed:""`
}

func (c *alarmsCommand) Help() string {
	return "Examples:\n\n\tprintherd alarms --past 14h\n\tprintherd alarms --ack k3vq7hd2mwxa"
}

func (c *alarmsCommand) Run(ctx context.Context, streams *console) error {
	return c.runSession(streams, func(session clientSession) error {
		if len(c.AckAlarmIDs) > 0 {
			return session.forEachName(c.AckAlarmIDs, func(id string) error {
				return session.callGated(
					ctx,
					watchapi.AlarmAckOp,
					watchapi.AlarmRef{AlarmID: id},
					func(watchapi.AlarmAck) { session.printLinef("Acknowledged %s.", id) },
				)
			})
		}
		input := watchapi.AlarmListInput{PrinterID: c.PrinterID, Limit: 1000}
		if c.ClearedWithin > 0 {
			input.Since = time.Now().Add(-c.ClearedWithin)
		}
		return session.callRead(ctx, watchapi.AlarmListOp, input, session.renderer.PrintAlarms)
	})
}
