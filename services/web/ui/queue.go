package ui

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/services/web/viewmodel"
)

// maxFileOptions is the maximum number of stored files, newest first, that the job form lists.
const maxFileOptions = 200

type queueData struct {
	queueapi.JobList
	State       string
	Paging      pagination
	StoredFiles section[libraryapi.FileList]
	Targets     []string
}

func (w *wall) buildQueuePage(r *http.Request) (page, error) {
	view := w.viewCache.renderView(viewQueue)
	data := queueData{State: cmp.Or(r.FormValue("state"), "open"), Targets: listTargets(w.Farm.Snapshot())}
	var err error
	data.JobList, err = w.callRead(r.Context(), queueapi.JobListOp, queueapi.JobListInput{
		State:  data.State,
		Limit:  rowsPerPage,
		Offset: parseOffset(r, "offset"),
	})
	data.Paging = newPagination(r, "offset", data.TotalCount)
	data.StoredFiles = w.readSection(
		r.Context(),
		libraryapi.FileListOp,
		libraryapi.FileListInput{Limit: maxFileOptions},
	)
	return page{Title: "Queue", Name: "queue", Tab: "queue", LiveView: view, Data: data}, err
}

// listTargets returns the group names in snapshot followed by its printer IDs.
func listTargets(snapshot viewmodel.FarmSnapshot) []string {
	var groups, printers []string
	for _, p := range snapshot.Printers {
		groups = append(groups, p.Groups...)
		printers = append(printers, p.ID)
	}
	slices.SortFunc(groups, viewmodel.CompareNames)
	return append(slices.Compact(groups), printers...)
}

func (w *wall) buildJobPage(r *http.Request) (page, error) {
	view := w.viewCache.renderView(viewQueue)
	job, err := w.callRead(r.Context(), queueapi.JobGetOp, queueapi.JobRef{JobID: r.PathValue("id")})
	slices.Reverse(job.Attempts)
	return page{Title: job.Name, Name: "job", Tab: "queue", LiveView: view, Data: job}, err
}
