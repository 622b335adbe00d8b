package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/printherd/printherd/bus/api/historyapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/cmd/printherd/internal/terminal"
)

type queueCommand struct {
	State              string   `default:"open" enum:"open,all,waiting,held,printing,printed,done,cancelled" help:"Which jobs to list: ${enum}."`
	Order              string   `placeholder:"REF" help:"Only the jobs of this order."`
	Limit              int      `default:"100" help:"Maximum jobs to list."`
	HoldJobIDs         []string `name:"hold" placeholder:"JOB" xor:"change" env:"-" help:"Hold these jobs."`
	ReleaseJobIDs      []string `name:"release" placeholder:"JOB" xor:"change" env:"-" help:"Release these jobs."`
	CancelJobIDs       []string `name:"cancel" placeholder:"JOB" xor:"change" env:"-" help:"Cancel the copies of these jobs that have not started."`
	clientCommandFlags `embed:""`
}

func (c *queueCommand) Help() string {
	return "Examples:\n\n\tprintherd queue\n\tprintherd queue --release k3vq7hd2mwxa"
}

func (c *queueCommand) Run(ctx context.Context, streams *console) error {
	return c.runSession(streams, func(session clientSession) error {
		for op, jobIDs := range map[operation.GatedOp[queueapi.JobRef, queueapi.Job]][]string{
			queueapi.JobHoldOp:    c.HoldJobIDs,
			queueapi.JobReleaseOp: c.ReleaseJobIDs,
			queueapi.JobCancelOp:  c.CancelJobIDs,
		} {
			if len(jobIDs) > 0 {
				return session.forEachName(jobIDs, func(id string) error {
					return session.callGated(ctx, op, queueapi.JobRef{JobID: id}, func(job queueapi.Job) {
						session.printLinef(
							"%s is %s. %s",
							job.Name,
							job.State,
							session.renderer.ReplaceTerms(job.WaitingReason),
						)
					})
				})
			}
		}
		jobList, err := c.fetchJobs(ctx, session)
		if err != nil {
			return err
		}
		return session.printResponse(
			jobList,
			func(io.Writer) { session.renderer.PrintJobs(jobList.Jobs, jobList.TotalCount) },
		)
	})
}

// fetchJobs requests pages of job_list through session until it has --limit jobs or none remain, and returns them as
// one list.
func (c *queueCommand) fetchJobs(ctx context.Context, session clientSession) (result queueapi.JobList, _ error) {
	const pageLimit = 1000
	for {
		input := queueapi.JobListInput{
			State:  c.State,
			Order:  c.Order,
			Offset: len(result.Jobs),
			Limit:  min(c.Limit-len(result.Jobs), pageLimit),
		}
		page, err := queueapi.JobListOp.Call(ctx, session.client, input)
		result = queueapi.JobList{Jobs: append(result.Jobs, page.Jobs...), TotalCount: page.TotalCount}
		if err != nil || len(page.Jobs) == 0 || len(result.Jobs) >= min(c.Limit, result.TotalCount) {
			return result, err
		}
	}
}

type importCommand struct {
	File               string `arg:"" type:"existingfile" help:"A CSV with the column file (a stored file's name or id), and any of copies, parts_per_plate, plate, printers, priority, due, name, order, material, color and key."`
	Encoding           string `default:"utf-8" help:"The file's encoding, such as windows-1252 or shift_jis. Not needed with a byte order mark."`
	Hold               bool   `help:"Hold the jobs until they are released."`
	IdempotencyKey     string `name:"key" help:"Repeating the command with the same key creates no duplicates."`
	clientCommandFlags `embed:""`
}

func (c *importCommand) Help() string {
	return "Example:\n\n\tprintherd import orders.csv --key 2027-03-05 --hold"
}

func (c *importCommand) Run(ctx context.Context, streams *console) error {
	return c.runSession(streams, func(session clientSession) error {
		text, err := c.readCSV()
		if err != nil {
			return fmt.Errorf("%s: %w", c.File, err)
		}
		return session.callGated(ctx, queueapi.JobImportOp, queueapi.JobImportInput{
			CSV:            text,
			Hold:           c.Hold,
			IdempotencyKey: c.IdempotencyKey,
		}, func(result queueapi.JobImportResult) {
			session.renderer.PrintJobs(result.Jobs, len(result.Jobs))
			if len(result.IgnoredColumns) > 0 {
				session.printLinef("These columns were ignored: %q.", result.IgnoredColumns)
			}
		})
	})
}

func (c *importCommand) readCSV() (string, error) {
	charset, err := htmlindex.Get(c.Encoding)
	if err != nil {
		return "", fmt.Errorf(
			"--encoding: %q is not a known encoding; expected a name such as windows-1252 or shift_jis",
			c.Encoding,
		)
	}
	if info, err := os.Stat(c.File); err == nil && info.Size() > 2<<20 {
		return "", fmt.Errorf("file of %d bytes exceeds the limit of 1,000,000 characters; split the file", info.Size())
	}
	data, err := os.ReadFile(c.File)
	if err != nil {
		return "", err
	}
	var decoder transform.Transformer = charset.NewDecoder()
	if charset == unicode.UTF8 {
		decoder = transform.Nop // preserves invalid bytes, so that utf8.Valid detects them
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(decoder), data)
	if err != nil || !utf8.Valid(data) {
		return "", fmt.Errorf(
			"file is not UTF-8 text after decoding as %q; save the file as CSV UTF-8, or pass its encoding, such "+
				"as --encoding windows-1252",
			c.Encoding,
		)
	}
	return string(data), nil
}

type planCommand struct {
	LateOnly           bool `name:"late" help:"Only the jobs that miss their due date."`
	Limit              int  `default:"100" help:"Maximum jobs to list."`
	clientCommandFlags `embed:""`
}

func (c *planCommand) Help() string { return "Example:\n\n\tprintherd plan --late" }

func (c *planCommand) Run(ctx context.Context, streams *console) error {
	return c.runSession(streams, func(session clientSession) error {
		return session.callRead(
			ctx,
			queueapi.QueuePlanOp,
			queueapi.QueuePlanInput{LateOnly: c.LateOnly, Limit: c.Limit},
			session.renderer.PrintPlan,
		)
	})
}

type historyCommand struct {
	Since              string `placeholder:"DATE" help:"By default, seven days ago."`
	Until              string `placeholder:"DATE" help:"By default, now."`
	PrinterID          string `name:"printer" short:"p" placeholder:"ID" help:"Only this printer's."`
	Order              string `placeholder:"REF" help:"Only this order's."`
	Limit              int    `default:"50" help:"Maximum prints to list. Ignored with --csv."`
	CSV                bool   `name:"csv" help:"Print CSV, for a spreadsheet."`
	clientCommandFlags `embed:""`
}

func (c *historyCommand) Help() string {
	return "Examples:\n\n\tprintherd history --printer bay-1\n\tprintherd history --since 2027-03-01 --csv > march.csv"
}

func (c *historyCommand) Run(ctx context.Context, streams *console) error {
	input := historyapi.HistoryInput{
		Since:     c.Since,
		Until:     c.Until,
		PrinterID: c.PrinterID,
		Order:     c.Order,
		Limit:     c.Limit,
	}
	if c.CSV && c.JSON {
		return &exitError{2, "--csv and --json are mutually exclusive"}
	}
	return c.runSession(streams, func(session clientSession) error {
		if c.CSV {
			return historyapi.ExportHistory(input, func(page historyapi.HistoryInput) (historyapi.History, error) {
				return historyapi.HistoryListOp.Call(ctx, session.client, page)
			}, func(rows string) { fmt.Fprint(session.Out, terminal.Sanitize(strings.ReplaceAll(rows, "\r\n", "\n"))) })
		}
		return session.callRead(ctx, historyapi.HistoryListOp, input, session.renderer.PrintHistory)
	})
}
