package ui

import (
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/historyapi"
	"github.com/printherd/printherd/bus/api/notifyapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/services/web/viewmodel"
)

type approvalData struct {
	// Request is nil if the request is not pending. FinalEntry is then its last action log entry, if that is recent.
	Request    *brokerapi.ApprovalRequest
	FinalEntry *brokerapi.AuditEntry
}

func (w *wall) buildApprovalPage(r *http.Request) (page, error) {
	id := r.PathValue("id")
	if !wire.IsValidName(id) {
		return page{}, errcode.Errorf(errcode.NotFound, "The request ID %.64q in the URL is invalid.", id)
	}
	w.Farm.Refresh(r.Context(), viewmodel.DepthPending)
	view := w.viewCache.renderView(viewApproval + id)
	var data approvalData
	approvalList, err := w.callRead(r.Context(), brokerapi.ApprovalListOp, wire.None{})
	if i := slices.IndexFunc(
		approvalList.Requests,
		func(request brokerapi.ApprovalRequest) bool { return request.RequestID == id },
	); i >= 0 {
		data.Request = &approvalList.Requests[i]
	} else {
		entries := w.readSection(
			r.Context(),
			brokerapi.ActionLogOp,
			brokerapi.ActionLogInput{Limit: 1000, SkipReads: true},
		).Value.Entries
		isFinalEntry := func(a brokerapi.AuditEntry) bool {
			return a.RequestID == id && a.Operation != string(brokerapi.ApproveOp) &&
				a.Decision != brokerapi.DecisionPending
		}
		if i := slices.IndexFunc(entries, isFinalEntry); i >= 0 {
			data.FinalEntry = &entries[i]
		}
	}
	return page{Title: "Approval", Name: "approval", Tab: "farm", LiveView: view, Data: data}, err
}

type historyData struct {
	historyapi.History
	Filter historyapi.HistoryInput
}

func parseHistoryFilter(r *http.Request) historyapi.HistoryInput {
	return historyapi.HistoryInput{
		Since:     r.FormValue("since"),
		Until:     r.FormValue("until"),
		PrinterID: r.FormValue("printer"),
		Order:     r.FormValue("order"),
		Limit:     rowsPerPage,
	}
}

func (w *wall) buildHistoryPage(r *http.Request) (page, error) {
	history, err := w.callRead(r.Context(), historyapi.HistoryListOp, parseHistoryFilter(r))
	return page{
		Title: "History",
		Name:  "history",
		Tab:   "history",
		Data:  historyData{history, parseHistoryFilter(r)},
	}, err
}

func (w *wall) serveHistoryCSV(out http.ResponseWriter, r *http.Request) error {
	hasStarted := false
	err := historyapi.ExportHistory(
		parseHistoryFilter(r),
		func(in historyapi.HistoryInput) (historyapi.History, error) {
			return w.callRead(r.Context(), historyapi.HistoryListOp, in)
		},
		func(rows string) {
			if !hasStarted {
				out.Header().Set("Content-Type", "text/csv; charset=utf-8")
				out.Header().Set("Content-Disposition", `attachment; filename="printherd-history.csv"`)
				// The byte order mark identifies the text as UTF-8 to spreadsheet programs.
				_, _ = io.WriteString(out, "\uFEFF")
			}
			hasStarted = true
			_, _ = io.WriteString(out, rows)
		},
	)
	if err != nil && hasStarted {
		// Aborting the response is the only way to report to the browser that rows are missing.
		panic(http.ErrAbortHandler)
	}
	return err
}

type nightData struct {
	Digest section[notifyapi.Digest]
	Plan   section[queueapi.NightPlan]
}

func (w *wall) buildNightPage(r *http.Request) (page, error) {
	return page{Title: "Night", Name: "night", Tab: "night", Data: nightData{
		w.readSection(r.Context(), notifyapi.NightDigestOp, notifyapi.DigestInput{}),
		w.readSection(r.Context(), queueapi.NightPlanOp, wire.None{}),
	}}, nil
}

type logData struct {
	Entries        []brokerapi.AuditEntry
	Filter         brokerapi.ActionLogInput
	NextPageCursor string
}

func (w *wall) buildLogPage(r *http.Request) (page, error) {
	data := logData{Filter: brokerapi.ActionLogInput{
		Limit:     rowsPerPage,
		PrinterID: r.FormValue("printer"),
		SkipReads: r.FormValue("reads") == "",
	}}
	if before := r.FormValue("before"); before != "" && data.Filter.Before.UnmarshalText([]byte(before)) != nil {
		return page{}, errcode.Errorf(
			errcode.InvalidInput,
			"before: %q is invalid; expected an RFC 3339 time such as 2027-03-05T17:00:00Z",
			before,
		)
	}
	log, err := w.callRead(r.Context(), brokerapi.ActionLogOp, data.Filter)
	data.Entries = log.Entries
	if len(log.Entries) == rowsPerPage {
		data.NextPageCursor = log.Entries[rowsPerPage-1].Time.Format(time.RFC3339Nano)
	}
	return page{Title: "Action log", Name: "log", Tab: "log", Data: data}, err
}

type settingsData struct {
	Themes  []string
	BaseURL string
}

func (w *wall) buildSettingsPage(r *http.Request) (page, error) {
	themes, err := w.Themes.ListNames(r.Context())
	return page{Title: "Settings", Name: "settings", Tab: "settings", Data: settingsData{themes, w.PublicURL}}, err
}
