package ui

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/services/web/viewmodel"
)

// The values of viewSnapshot.View. A value that ends in a colon is a prefix that is followed by an ID.
const (
	viewMenu     = "menu"
	viewFarm     = "farm"
	viewQueue    = "queue"
	viewPrinter  = "printer:"
	viewRack     = "rack:"
	viewApproval = "approval:"
)

// selectDepth returns the snapshot depth that the view name requires.
func selectDepth(name string) viewmodel.Depth {
	switch {
	case name == viewFarm:
		return viewmodel.DepthForecast
	case strings.HasPrefix(name, viewPrinter), strings.HasPrefix(name, viewRack):
		return viewmodel.DepthQueue
	}
	return viewmodel.DepthPending
}

// takeSnapshot returns a snapshot of farm with only the printers that the view name shows.
func takeSnapshot(name string, farm *viewmodel.Farm) viewmodel.FarmSnapshot {
	if name == viewFarm {
		return farm.Snapshot()
	}
	_, id, _ := strings.Cut(name, ":")
	return farm.SnapshotPrinter(id)
}

// buildFragments returns the fragment specs of the view name for snapshot.
func buildFragments(name string, snapshot viewmodel.FarmSnapshot) []fragmentSpec {
	pendingCount := len(snapshot.Requests)
	for _, alarm := range snapshot.Alarms {
		if alarm.AckedAt.IsZero() && !alarm.HasOpenRequest() {
			pendingCount++
		}
	}
	specs := []fragmentSpec{{template: "badge", data: pendingCount}}
	kind, id, _ := strings.Cut(name, ":")
	switch strings.TrimSuffix(name, id) {
	case viewFarm:
		return append(specs, buildFarmFragments(snapshot)...)
	case viewQueue:
		return append(specs, newReloadTrigger(snapshot.QueueChangeCount))
	case viewApproval:
		return append(
			specs,
			newReloadTrigger(
				slices.ContainsFunc(
					snapshot.Requests,
					func(r brokerapi.ApprovalRequest) bool { return r.RequestID == id },
				),
			),
		)
	case viewPrinter, viewRack:
		p, err := snapshot.FindPrinter(id)
		if err != nil {
			return append(specs, newReloadTrigger("gone"))
		}
		panel := buildAttentionPanel(snapshot, p)
		specs = append(
			specs,
			fragmentSpec{template: "attention", data: panel},
			fragmentSpec{template: kind + "-now", data: p},
		)
		if kind+":" == viewRack {
			return append(specs, newReloadTrigger())
		}
		var minute int64
		if p.State.IsBusy() {
			minute = time.Now().Unix() / 60
		}
		return append(specs, fragmentSpec{
			template: "printer-controls",
			data:     newPrinterControls(p),
		}, newReloadTrigger(p.State, p.Print.ID, p.QueueStatus.PlateState, p.Level, len(panel.Alarms), minute))
	}
	return specs
}

// newReloadTrigger returns a fragment that makes the page reload when values change. It is for data that only an
// operation returns.
func newReloadTrigger(values ...any) fragmentSpec {
	return fragmentSpec{template: "stamp", data: strings.TrimSpace(fmt.Sprintln(values...))}
}
