package ui

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/skip2/go-qrcode"

	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/services/web/viewmodel"
)

type rackLabel struct {
	*viewmodel.Printer
	// Path is the SVG path of a QR code of ModuleCount by ModuleCount modules.
	Path        string
	ModuleCount int
}

type labelsData struct {
	Labels  []rackLabel
	BaseURL string
	Paging  pagination
}

func (w *wall) buildLabelsPage(r *http.Request) (page, error) {
	w.Farm.Refresh(r.Context(), viewmodel.DepthPending)
	data := labelsData{BaseURL: w.PublicURL}
	printerFilter := r.FormValue("only")
	printers := slices.DeleteFunc(slices.Clone(w.Farm.Snapshot().Printers), func(p viewmodel.Printer) bool {
		return printerFilter != "" && !printer.IsNamed(p.ID, p.Groups, printerFilter)
	})
	printers, data.Paging = paginate(r, "offset", printers)
	for _, p := range printers {
		code, err := qrcode.New(w.PublicURL+"/rack/"+p.ID, qrcode.Medium)
		if err != nil {
			return page{}, err
		}
		modules := code.Bitmap()
		data.Labels = append(data.Labels, rackLabel{&p, buildQRPath(modules), len(modules)})
	}
	return page{Title: "Rack labels", Name: "labels", Tab: "settings", Data: data}, nil
}

// buildQRPath returns an SVG path with one rectangle for each horizontal run of dark modules.
func buildQRPath(modules [][]bool) string {
	var path strings.Builder
	for y, row := range modules {
		for x := 0; x < len(row); x++ {
			runStart := x
			for x < len(row) && row[x] {
				x++
			}
			if x > runStart {
				fmt.Fprintf(&path, "M%d %dH%dv1H%[1]dz", runStart, y, x)
			}
		}
	}
	return path.String()
}
