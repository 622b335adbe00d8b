package queue

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/dateparse"
	"github.com/printherd/printherd/internal/fileformat/csvtable"
	"github.com/printherd/printherd/internal/sample"
	"github.com/printherd/printherd/internal/textformat"
	"github.com/printherd/printherd/services/queue/internal/job"
)

const maxImportedJobs = 1000

func listImportColumns() []csvtable.Column {
	return []csvtable.Column{
		{Name: "file", Aliases: []string{"file_id", "file name", "filename"}},
		{Name: "copies", Aliases: []string{"quantity", "qty", "count", "amount"}},
		{Name: "parts_per_plate", Aliases: []string{"per plate"}},
		{Name: "plate"},
		{Name: "printers", Aliases: []string{"printer", "group", "groups"}},
		{Name: "priority", Aliases: []string{"prio"}},
		{Name: "due", Aliases: []string{"due date", "deadline", "due by"}},
		{Name: "name", Aliases: []string{"job", "job name", "title"}},
		{
			Name:    "order",
			Aliases: []string{"order id", "order number", "order no", "order ref", "order reference", "reference"},
		},
		{Name: "material"},
		{Name: "color", Aliases: []string{"colour"}},
		{Name: "key", Aliases: []string{"idempotency_key"}},
	}
}

type importBatch struct {
	Jobs           []job.Job `json:"jobs"`
	IgnoredColumns []string  `json:"ignored"`
}

func (q *queue) planImport(
	ctx context.Context,
	caller access.Caller,
	in queueapi.JobImportInput,
) (plan operation.Plan, batch importBatch, _ error) {
	table, err := csvtable.Read(strings.NewReader(in.CSV), listImportColumns()...)
	switch {
	case err != nil:
		return plan, batch, newInvalidInputError("csv: %v", err)
	case len(table.Rows) == 0 || len(table.Rows) > maxImportedJobs:
		return plan, batch, newInvalidInputError(
			"csv: the table has %d data rows; expected 1 to %d",
			len(table.Rows),
			maxImportedJobs,
		)
	}
	for _, header := range table.IgnoredHeaders {
		// The value of an ignored column can be corrected later, except for the copies column: the job could finish
		// with the default of one copy before the correction.
		if name := strings.ToLower(
			header,
		); table.Rows[0].GetText("copies") == "" &&
			(textformat.IsLikelyTypo(name, "copies") || textformat.IsLikelyTypo(name, "quantity")) {
			return plan, batch, newInvalidInputError(
				"csv: the column %q is a likely misspelling of copies; rename or remove the column",
				header,
			)
		}
	}
	var dueDates []string
	for _, row := range table.Rows {
		dueDates = append(dueDates, row.GetText("due"))
	}
	dateReader := dateparse.NewReader(q.calendar.Location, dueDates...)
	fileIDsByName := map[string]string{}
	totalCopies := 0
	targetsAnyPrinter := false
	var rowErrors []error
	draftIDs := map[string]bool{}
	for i, row := range table.Rows {
		submission, err := q.parseImportRow(ctx, row, fileIDsByName)
		if err != nil {
			rowErrors = append(rowErrors, err)
			continue
		}
		submission.Hold = in.Hold
		if submission.IdempotencyKey == "" && in.IdempotencyKey != "" {
			submission.IdempotencyKey = fmt.Sprintf("%s#%d", in.IdempotencyKey, i)
		}
		draft, err := q.buildDraft(ctx, caller, submission, dateReader)
		if err == nil && draftIDs[draft.ID] {
			err = newInvalidInputError("key: %.64q duplicates an earlier row", submission.IdempotencyKey)
		}
		if err != nil {
			rowErrors = append(rowErrors, row.Errorf("%v", err))
			continue
		}
		draftIDs[draft.ID] = true
		batch.Jobs = append(batch.Jobs, draft)
		totalCopies += draft.CopyCount
		targetsAnyPrinter = targetsAnyPrinter || len(draft.Printers) == 0
		plan.PrinterIDs = append(plan.PrinterIDs, draft.Printers...)
		plan.Details = append(
			plan.Details,
			fmt.Sprintf(
				"%s of %q (file %s) in %s on %s.%s",
				job.FormatCopies(draft.CopyCount),
				draft.Name,
				abbreviateFileID(draft.FileID),
				cmp.Or(draft.DescribeFilaments(), "any filament"),
				draft.DescribePrinters(),
				draft.DescribePrivilegedCommands()+q.formatOverdueWarning(&draft),
			),
		)
		if !in.Hold {
			plan.JobAuthorizations = append(plan.JobAuthorizations, draft.BuildAuthorization())
		}
	}
	if len(rowErrors) > 0 {
		return plan, batch, newInvalidInputError("csv: no jobs were queued. %v", config.JoinErrors(rowErrors))
	}
	if targetsAnyPrinter {
		// The farm-wide policy mode also applies.
		plan.PrinterIDs = append(plan.PrinterIDs, "")
	}
	slices.Sort(plan.PrinterIDs)
	plan.PrinterIDs = slices.Compact(plan.PrinterIDs)
	batch.IgnoredColumns = table.IgnoredHeaders
	plan.Question = fmt.Sprintf(
		"Queue and release these %d jobs, %s in all, to start without asking again?",
		len(batch.Jobs),
		job.FormatCopies(totalCopies),
	)
	if in.Hold {
		plan.Question = fmt.Sprintf("Queue these %d jobs, held until a person releases them?", len(batch.Jobs))
	} else if slices.ContainsFunc(batch.Jobs, func(j job.Job) bool { return j.DescribePrivilegedCommands() != "" }) {
		plan.Question += " Some change a printer's saved configuration or run a program on it."
	}
	if slices.ContainsFunc(batch.Jobs, func(j job.Job) bool { return q.formatOverdueWarning(&j) != "" }) {
		plan.Question += " Some have a due date that has passed."
	}
	return plan, batch, nil
}

// abbreviateFileID returns the first 12 characters of fileID if it is a SHA-256, and a sample's ID unchanged.
func abbreviateFileID(fileID string) string {
	if strings.HasPrefix(fileID, sample.Prefix) {
		return fileID
	}
	return fmt.Sprintf("%.12s", fileID)
}

func (q *queue) parseImportRow(
	ctx context.Context,
	row csvtable.Row,
	fileIDsByName map[string]string,
) (in queueapi.JobSubmitInput, err error) {
	in = queueapi.JobSubmitInput{
		CopyCount:      1,
		PartsPerPlate:  1,
		Due:            row.GetText("due"),
		Name:           fmt.Sprintf("%.200s", row.GetText("name")),
		Order:          fmt.Sprintf("%.200s", row.GetText("order")),
		Material:       row.GetText("material"),
		Color:          row.GetText("color"),
		IdempotencyKey: row.GetText("key"),
		Printers:       config.SplitList(row.GetText("printers")),
	}
	for _, field := range []struct {
		column             string
		destination        *int
		minValue, maxValue int
	}{
		{"copies", &in.CopyCount, 1, 100_000},
		{"parts_per_plate", &in.PartsPerPlate, 1, 10_000},
		{"plate", &in.PlateNumber, 1, 1000},
		{"priority", &in.Priority, -1000, 1000},
	} {
		if row.GetText(field.column) == "" {
			continue
		}
		*field.destination, err = row.ParseInteger(field.column)
		if err != nil {
			return in, err
		}
		if *field.destination < field.minValue || *field.destination > field.maxValue {
			return in, row.Errorf(
				"%s: %d is outside the range %d to %d",
				field.column,
				*field.destination,
				field.minValue,
				field.maxValue,
			)
		}
	}
	name := row.GetText("file")
	if fileIDsByName[name] == "" {
		fileIDsByName[name], err = q.resolveFileName(ctx, name)
		if err != nil {
			return in, row.Errorf("file: %v", err)
		}
	}
	in.FileID = fileIDsByName[name]
	return in, nil
}

// resolveFileName returns the file ID for name. It rejects a name that several files have, to avoid printing the wrong
// revision.
func (q *queue) resolveFileName(ctx context.Context, name string) (string, error) {
	if name == "" {
		return "", newInvalidInputError("value is empty; expected a file name or file_id from file_list")
	}
	id := strings.ToLower(name)
	if file, err := libraryapi.DescribeFile.Request(
		ctx,
		q.conn,
		id,
	); err == nil ||
		strings.HasPrefix(id, sample.Prefix) {
		return file.ID, err
	}
	matches, err := libraryapi.FileListOp.Call(
		ctx,
		operation.BusClient{Conn: q.conn},
		libraryapi.FileListInput{Name: name, Limit: 1},
	)
	if err != nil {
		return "", err
	}
	switch matches.TotalCount {
	case 0:
		return "", newInvalidInputError(
			"no stored file is named %q; add the file with file_add, or use a name from file_list",
			name,
		)
	case 1:
		return matches.Files[0].FileID, nil
	default:
		return "", newInvalidInputError(
			"%d stored files are named %q; specify a file_id, such as %s",
			matches.TotalCount,
			name,
			matches.Files[0].FileID,
		)
	}
}

func (q *queue) runImport(
	ctx context.Context,
	grant operation.Grant,
	_ queueapi.JobImportInput,
	batch importBatch,
) (queueapi.JobImportResult, error) {
	result := queueapi.JobImportResult{IgnoredColumns: batch.IgnoredColumns}
	for i, draft := range batch.Jobs {
		queuedJob, err := q.enqueueJob(ctx, grant, draft)
		if err != nil {
			return result, fmt.Errorf(
				"queue job %q: the first %d jobs were queued before this error: %w",
				draft.Name,
				i,
				err,
			)
		}
		result.Jobs = append(result.Jobs, queuedJob)
		bus.ReportProgress(ctx, float64(i+1)/float64(len(batch.Jobs)), "queueing")
	}
	return result, nil
}
