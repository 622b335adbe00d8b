package historyapi

import (
	"strings"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/printer"
)

// HistoryStream holds the closed attempts. The queue appends to it, and the history service reads it.
const HistoryStream = "HISTORY"

const (
	// HistoryRows is the subject of HistoryStream, by printer id. A crash of the queue can repeat a printer's latest
	// rows.
	HistoryRows bus.Topic[queueapi.Attempt] = "history.*"
	// CountOutcomes responds with the outcome counts of the attempts closed since the timestamp in the request. Its
	// subject has three tokens, so that it does not match HistoryRows.
	CountOutcomes bus.Endpoint[time.Time, queueapi.OutcomeCounts] = "history.query.outcomes"
)

// Timeline is the result of printer_timeline.
type Timeline struct {
	Events []TimelineEvent `json:"events" doc:"Newest first."`
}

// TimelineEvent is one call, print or alarm of a printer.
type TimelineEvent struct {
	Time  time.Time `json:"time"`
	Kind  string    `json:"kind" enum:"call,print,alarm"`
	Actor string    `json:"actor,omitempty"`
	Text  string    `json:"text" doc:"May contain untrusted text."`
}

// HistoryInput is the input of history_list.
type HistoryInput struct {
	Since     string `json:"since,omitempty" maxlen:"64" doc:"A date or time; default seven days ago."`
	Until     string `json:"until,omitempty" maxlen:"64" doc:"A date or time; default now. Pass next_until for the next page."`
	PrinterID string `json:"printer,omitempty" maxlen:"64"`
	Order     string `json:"order,omitempty" maxlen:"200"`
	Limit     int    `json:"limit,omitempty" min:"1" max:"10000" default:"50"`
	AsCSV     bool   `json:"csv,omitempty" doc:"Return the rows as CSV text instead."`
}

// History is the result of history_list. The totals cover the entire period, not only this page.
type History struct {
	Attempts             []queueapi.Attempt `json:"attempts" doc:"Newest first. Prints that were cleared together stay on one page, even beyond limit."`
	CSV                  string             `json:"csv,omitempty"`
	NextUntil            string             `json:"next_until,omitempty"`
	Since                time.Time          `json:"since"`
	Until                time.Time          `json:"until"`
	PrintCount           int                `json:"prints"`
	GoodPartCount        int                `json:"good_parts"`
	Yield                *float64           `json:"yield,omitempty" doc:"Good parts over parts printed, from 0 to 1."`
	PrintHours           float64            `json:"print_hours" doc:"Of the prints whose end was observed."`
	UnobservedPrintCount int                `json:"unobserved_prints" doc:"Prints whose time is unknown, and not counted."`
	Utilization          float64            `json:"utilization" doc:"print_hours over the printers' hours in the period, from 0 to 1."`
	FilamentG            float64            `json:"filament_g"`
	Cost                 float64            `json:"cost"`
}

// WalkHistory calls visitPage for every page of the period in input, newest first. listPage calls history_list.
//
// The cost of a response is proportional to its period, because of the totals. Each request after the first therefore
// covers only about the time span of the previous full page.
func WalkHistory(input HistoryInput, listPage func(HistoryInput) (History, error), visitPage func(History)) error {
	const maxSpan = 100 * 365 * 24 * time.Hour
	page, err := listPage(input)
	for start, span := page.Since, time.Hour; err == nil; page, err = listPage(input) {
		visitPage(page)
		until := page.Since.Add(-time.Nanosecond)
		if page.NextUntil != "" {
			until, err = time.Parse(time.RFC3339Nano, page.NextUntil)
			if err != nil {
				return err
			}
			span = min(page.Until.Sub(until), maxSpan)
		} else {
			span = min(2*span, maxSpan)
			if until.Before(start) {
				return nil
			}
		}
		input.Since, input.Until = until.Add(-min(span, until.Sub(start))).
			Format(time.RFC3339Nano),
			until.Format(
				time.RFC3339Nano,
			)
	}
	return err
}

// ExportHistory fetches the entire period in input with listPage, and passes it to writeText as one CSV.
func ExportHistory(input HistoryInput, listPage func(HistoryInput) (History, error), writeText func(string)) error {
	input.AsCSV, input.Limit = true, 10000
	isFirstPage := true
	return WalkHistory(input, listPage, func(page History) {
		if !isFirstPage {
			_, page.CSV, _ = strings.Cut(page.CSV, "\n")
		}
		writeText(page.CSV)
		isFirstPage = false
	})
}

// TimelineInput is the input of printer_timeline.
type TimelineInput struct {
	printer.Ref
	Limit int `json:"limit,omitempty" min:"1" max:"500" default:"50"`
}
