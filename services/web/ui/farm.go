package ui

import (
	"cmp"
	"hash/fnv"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/internal/textformat"
	"github.com/printherd/printherd/services/web/viewmodel"
)

const (
	// maxSmallFarmSize is the maximum number of printers that are shown as large tiles in a single group.
	maxSmallFarmSize = 12
	maxFinishingNext = 5
)

type farmData struct {
	Groups      []printerGroup
	IsSmallFarm bool
}

type printerGroup struct {
	Name     string
	Printers []*viewmodel.Printer
}

func (w *wall) buildFarmPage(r *http.Request) (page, error) {
	w.Farm.Refresh(r.Context(), viewmodel.DepthQueue)
	view := w.viewCache.renderView(viewFarm)
	return page{
		Title:    "Farm",
		Name:     "farm",
		Tab:      "farm",
		LiveView: view,
		Data:     farmData{groupPrinters(view.FarmSnapshot), len(view.FarmSnapshot.Printers) <= maxSmallFarmSize},
	}, nil
}

func (w *wall) buildTVPage(r *http.Request) (page, error) {
	p, err := w.buildFarmPage(r)
	p.Tab = "tv"
	return p, err
}

// groupPrinters returns the printers of snapshot grouped by their first configured group, or by model if they have
// none.
func groupPrinters(snapshot viewmodel.FarmSnapshot) (groups []printerGroup) {
	byName := map[string][]*viewmodel.Printer{}
	for i := range snapshot.Printers {
		p := &snapshot.Printers[i]
		name := cmp.Or(cmp.Or(p.Groups...), p.Model, "Other printers")
		if len(snapshot.Printers) <= maxSmallFarmSize {
			name = "All printers"
		}
		byName[name] = append(byName[name], p)
	}
	for _, name := range slices.SortedFunc(maps.Keys(byName), viewmodel.CompareNames) {
		groups = append(groups, printerGroup{name, byName[name]})
	}
	return groups
}

// tile holds only the displayed values, rounded, so that most telemetry samples do not change it.
type tile struct {
	ID, Model, Summary string
	DisplayState       viewmodel.DisplayState
	Level              watchapi.AlarmLevel
	// Category is the counter that includes the printer.
	Category string
	// IsWorking is independent of Category: a print can continue during an alarm.
	IsWorking     bool
	IsBusy        bool
	IsLocked      bool
	Percent       int
	RemainingTime string
	EndsAt        time.Time
	LastSeenAt    time.Time
	// IsLarge is set in a small farm, where tiles also show the model and the swatches.
	IsLarge  bool
	Swatches [4]string
}

func newTile(p *viewmodel.Printer, isLarge bool) tile {
	t := tile{
		ID:           p.ID,
		IsLarge:      isLarge,
		Model:        p.Model,
		Summary:      p.Summary(),
		DisplayState: p.DisplayState(),
		Level:        p.Level,
		Category:     classifyPrinter(p),
		IsBusy:       p.State.IsBusy(),
		IsLocked:     p.IsLocked(),
		EndsAt:       p.EndsAt(),
	}
	t.IsWorking = t.Category == "busy" || t.DisplayState == viewmodel.Printing || t.DisplayState == viewmodel.Preparing
	if t.IsBusy {
		t.Percent = textformat.ToPercent(p.Sample.Progress)
	}
	if !t.EndsAt.IsZero() {
		t.RemainingTime = textformat.FormatDuration(p.Sample.RemainingS)
	}
	if t.DisplayState == viewmodel.Offline {
		t.LastSeenAt = p.LastSeenAt()
	}
	for i, filament := range p.Filaments[:min(len(p.Filaments), len(t.Swatches))] {
		t.Swatches[i] = filament.Color
	}
	return t
}

func classifyPrinter(p *viewmodel.Printer) string {
	switch state := p.DisplayState(); {
	case p.NeedsAttention():
		return "help"
	case p.IsClearable():
		return "plate"
	case p.State.IsBusy(), state == viewmodel.Starting, state == viewmodel.Ending, state == viewmodel.Uploading:
		return "busy"
	}
	return "idle"
}

// printerCounts counts printers by tile category.
type printerCounts struct {
	Index                                                            int
	TotalCount, BusyCount, IdleCount, ClearableCount, AttentionCount int
	WaitingJobCount                                                  int
}

func (c *printerCounts) addTile(p tile) {
	c.TotalCount++
	if p.IsWorking {
		c.BusyCount++
	}
	switch p.Category {
	case "help":
		c.AttentionCount++
	case "plate":
		c.ClearableCount++
	case "idle":
		c.IdleCount++
	}
}

// ComputeBusyPercent returns BusyCount as a percentage of TotalCount.
func (c printerCounts) ComputeBusyPercent() int { return 100 * c.BusyCount / max(c.TotalCount, 1) }

type idleGroup struct {
	Reason   string
	Printers []string
}

type forecastPanel struct {
	FinishingNext []tile
	IdleGroups    []idleGroup
}

func buildFarmFragments(snapshot viewmodel.FarmSnapshot) []fragmentSpec {
	specs := make([]fragmentSpec, 0, len(snapshot.Printers)+16)
	farmCounts := printerCounts{WaitingJobCount: snapshot.WaitingJobCount}
	layoutHash := fnv.New64a()
	var forecast forecastPanel
	printersByIdleReason := map[string][]string{}
	for i, g := range groupPrinters(snapshot) {
		groupCounts := printerCounts{Index: i}
		_, _ = io.WriteString(layoutHash, g.Name+"\n")
		for _, p := range g.Printers {
			t := newTile(p, len(snapshot.Printers) <= maxSmallFarmSize)
			specs = append(specs, fragmentSpec{"tile", p.ID, t})
			_, _ = io.WriteString(layoutHash, p.ID+" ")
			farmCounts.addTile(t)
			groupCounts.addTile(t)
			if !t.EndsAt.IsZero() {
				forecast.FinishingNext = append(forecast.FinishingNext, t)
			}
			if reason := p.IdleReason(); p.State == printer.StateIdle && t.Category != "busy" && reason != "" {
				printersByIdleReason[reason] = append(printersByIdleReason[reason], p.ID)
			}
		}
		specs = append(specs, fragmentSpec{"tally", strconv.Itoa(i), groupCounts})
	}
	slices.SortStableFunc(forecast.FinishingNext, func(a, b tile) int { return a.EndsAt.Compare(b.EndsAt) })
	forecast.FinishingNext = slices.Clone(forecast.FinishingNext[:min(len(forecast.FinishingNext), maxFinishingNext)])
	for reason, printers := range printersByIdleReason {
		forecast.IdleGroups = append(forecast.IdleGroups, idleGroup{reason, printers})
	}
	slices.SortFunc(forecast.IdleGroups, func(a, b idleGroup) int {
		return cmp.Or(cmp.Compare(len(b.Printers), len(a.Printers)), cmp.Compare(a.Reason, b.Reason))
	})
	return append(specs,
		fragmentSpec{template: "counters", data: farmCounts}, fragmentSpec{
			template: "attention",
			data:     buildAttentionPanel(snapshot, nil),
		},
		fragmentSpec{template: "outlook", data: forecast}, newReloadTrigger(layoutHash.Sum64()))
}
