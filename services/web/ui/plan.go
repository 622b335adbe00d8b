package ui

import (
	"cmp"
	"net/http"
	"strconv"
	"time"

	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/services/web/viewmodel"
)

type planData struct {
	queueapi.QueuePlan
	WindowHours int
	Ticks       []timelineSpan
	Lanes       []timelineLane

	LanePaging, JobPaging pagination
}

type timelineLane struct {
	PrinterID string
	Spans     []timelineSpan
}

// timelineSpan is the position and width of a run, in percent of the timeline's width.
type timelineSpan struct {
	queueapi.PlannedRun
	X, Width float64
}

func (w *wall) buildPlanPage(r *http.Request) (page, error) {
	hours, _ := strconv.Atoi(r.FormValue("hours"))
	hours = cmp.Or(hours, 24)
	w.Farm.Refresh(r.Context(), viewmodel.DepthPending)
	printers, lanePaging := paginate(r, "printers", w.Farm.Snapshot().Printers)
	in := queueapi.QueuePlanInput{Limit: rowsPerPage, Offset: parseOffset(r, "offset")}
	// in.HorizonHours stays zero if there are no printers: with an empty printer filter, the response would include all
	// runs.
	for _, p := range printers {
		in.HorizonHours, in.Printers = hours, append(in.Printers, p.ID)
	}
	plan, err := w.callRead(r.Context(), queueapi.QueuePlanOp, in)
	if err != nil {
		return page{}, err
	}
	data := buildTimeline(plan, in.Printers, time.Now(), hours)
	data.LanePaging, data.JobPaging = lanePaging, newPagination(r, "offset", plan.TotalCount)
	return page{Title: "Plan", Name: "plan", Tab: "plan", Data: data}, nil
}

// buildTimeline returns the timeline of plan for the given hours from now, with one lane for each of printerIDs. The
// lane of a printer without runs is empty.
func buildTimeline(plan queueapi.QueuePlan, printerIDs []string, now time.Time, hours int) planData {
	data := planData{QueuePlan: plan, WindowHours: hours}
	window := time.Duration(hours) * time.Hour
	toPercent := func(t time.Time) float64 { return 100 * min(max(float64(t.Sub(now))/float64(window), 0), 1) }
	for step, t := window/8, now.Truncate(min(window/8, time.Hour)); ; {
		t = t.Add(step)
		if toPercent(t) > 94 {
			break
		}
		data.Ticks = append(data.Ticks, timelineSpan{StartAt: t, X: toPercent(t)})
	}
	spansByPrinter := map[string][]timelineSpan{}
	for _, run := range plan.Runs {
		spansByPrinter[run.PrinterID] = append(spansByPrinter[run.PrinterID], timelineSpan{
			run,
			toPercent(run.StartAt),
			max(toPercent(run.EndAt)-toPercent(run.StartAt), 0.3),
		})
	}
	for _, printerID := range printerIDs {
		data.Lanes = append(data.Lanes, timelineLane{printerID, spansByPrinter[printerID]})
	}
	return data
}
