package ui

import (
	"fmt"
	"html/template"
	"net/http"

	"github.com/printherd/printherd/bus/api/historyapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/internal/detection/chart"
	"github.com/printherd/printherd/services/web/viewmodel"
)

type printerData struct {
	Printer  *viewmodel.Printer
	Watch    section[watchapi.WatchStatus]
	Timeline section[historyapi.Timeline]
}

// renderPrinterView returns the rendered view viewPrefix for the printer in the path of r, and that printer.
func (w *wall) renderPrinterView(r *http.Request, viewPrefix string) (viewSnapshot, *viewmodel.Printer, error) {
	w.Farm.Refresh(r.Context(), viewmodel.DepthQueue)
	id := r.PathValue("id")
	p, err := w.Farm.SnapshotPrinter(id).FindPrinter(id)
	if err != nil {
		return viewSnapshot{}, nil, err
	}
	return w.viewCache.renderView(viewPrefix + p.ID), p, nil
}

func (w *wall) buildPrinterPage(r *http.Request) (page, error) {
	view, p, err := w.renderPrinterView(r, viewPrinter)
	if err != nil {
		return page{}, err
	}
	return page{Title: p.ID, Name: "printer", Tab: "farm", LiveView: view, Data: printerData{
		Printer: p,
		Watch: w.readSection(
			r.Context(),
			watchapi.WatchStatusOp,
			watchapi.WatchStatusInput{PrinterID: p.ID, IncludeSignals: true},
		),
		Timeline: w.readSection(r.Context(), historyapi.PrinterTimelineOp, historyapi.TimelineInput{PrinterID: p.ID}),
	}}, nil
}

func (w *wall) buildRackPage(r *http.Request) (page, error) {
	view, _, err := w.renderPrinterView(r, viewRack)
	return page{Title: r.PathValue("id"), Name: "rack", Tab: "farm", LiveView: view}, err
}

// printerControls is a printer's status without telemetry, so that a new sample does not render its forms again.
type printerControls struct {
	printer.Status
	QueueStatus queueapi.PrinterQueueStatus
}

func newPrinterControls(p *viewmodel.Printer) printerControls {
	c := printerControls{p.Status, p.QueueStatus}
	c.QueueStatus.PrintHours = float64(int(c.QueueStatus.PrintHours))
	return c
}

// CanExecute reports whether the printer is online and supports the command kind.
func (c printerControls) CanExecute(kind printer.CommandKind) bool {
	return c.State != printer.StateOffline && c.Supports(kind)
}

func renderSignalChart(signal watchapi.Signal) template.HTML {
	convertPoints := func(values []watchapi.LayerValue) (points []chart.Point) {
		for _, v := range values {
			points = append(points, chart.Point{X: v[0], Y: v[1]})
		}
		return points
	}
	c := chart.Chart{
		Title:      signal.Name,
		XLabel:     "layer",
		YLabel:     signal.Unit,
		Values:     convertPoints(signal.Points),
		Projection: convertPoints(signal.Projection),
		Tolerance:  signal.Tolerance,
	}
	c.Projection = clipProjection(c)
	if signal.Source != "" {
		c.Title += ", reported by " + signal.Source
	}
	for _, mark := range signal.Marks {
		c.Marks = append(c.Marks, chart.Mark{
			X:      float64(mark.LayerNumber),
			IsStop: mark.Level == watchapi.LevelStop,
			Label:  fmt.Sprint("at layer ", mark.LayerNumber),
		})
	}
	return template.HTML(c.SVG()) // SVG escapes all text
}

// clipProjection returns the projection of c clipped at twice the maximum of its values and tolerance, because a steep
// projection would compress the measured values.
func clipProjection(c chart.Chart) []chart.Point {
	var maxY float64
	if c.Tolerance != nil {
		maxY = 2 * *c.Tolerance
	}
	for _, point := range c.Values {
		maxY = max(maxY, 2*point.Y)
	}
	if len(c.Projection) != 2 || c.Projection[0].Y >= maxY || c.Projection[1].Y <= maxY {
		return c.Projection
	}
	start, end := c.Projection[0], c.Projection[1]
	return []chart.Point{start, {X: start.X + (end.X-start.X)*(maxY-start.Y)/(end.Y-start.Y), Y: maxY}}
}
