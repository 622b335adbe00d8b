package viewmodel

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/maruel/natural"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/api/webapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/telemetry"
)

// FarmSnapshot is the state of the farm at one time. Its slices are shared and must not be modified.
type FarmSnapshot struct {
	// Printers is in natural sort order: bay-2 before bay-10.
	Printers             []Printer
	Alarms               []watchapi.Alarm
	Requests             []brokerapi.ApprovalRequest
	LateJobs             []string
	WaitingJobCount      int
	UnresponsiveServices []bus.User
	// QueueChangeCount increases whenever a job may have changed.
	QueueChangeCount uint64
}

// Printer combines a printer with its state in the queue and watch services.
type Printer struct {
	printer.Printer
	QueueStatus queueapi.PrinterQueueStatus
	// QueueReason is the typed form of QueueStatus.IdleReason.
	QueueReason queueapi.IdleReason
	// Level is the level of the printer's most severe active alarm.
	Level watchapi.AlarmLevel
}

// Snapshot returns the cached state. It sends no request.
func (f *Farm) Snapshot() FarmSnapshot { return f.buildSnapshot((*telemetry.PrinterCache).Printers) }

// SnapshotPrinter is like Snapshot, but includes only the printer with this id, or no printer if id is unknown.
func (f *Farm) SnapshotPrinter(id string) FarmSnapshot {
	return f.buildSnapshot(func(printerCache *telemetry.PrinterCache) []printer.Printer {
		if target, err := printerCache.Printer(id); err == nil {
			return []printer.Printer{target}
		}
		return nil
	})
}

func (f *Farm) buildSnapshot(selectPrinters func(*telemetry.PrinterCache) []printer.Printer) FarmSnapshot {
	alarms, isWatchUnresponsive := f.alarms.getLatest()
	requests, isBrokerUnresponsive := f.requests.getLatest()
	queue, isQueueUnresponsive := f.queue.getLatest()
	forecast, _ := f.forecast.getLatest()
	snapshot := FarmSnapshot{
		Alarms:           alarms.Alarms,
		Requests:         requests.Requests,
		LateJobs:         forecast.LateJobs,
		WaitingJobCount:  queue.WaitingJobCount,
		QueueChangeCount: f.queueChangeCount.Load(),
	}
	for service, isUnresponsive := range map[bus.User]bool{
		bus.UserWatch:  isWatchUnresponsive,
		bus.UserBroker: isBrokerUnresponsive,
		bus.UserQueue:  isQueueUnresponsive,
	} {
		if isUnresponsive {
			snapshot.UnresponsiveServices = append(snapshot.UnresponsiveServices, service)
		}
	}
	slices.Sort(snapshot.UnresponsiveServices)
	printerCache := f.printerCache.Load()
	if printerCache == nil {
		return snapshot
	}
	printers := selectPrinters(printerCache)
	sortedPrinters := make([]*printer.Printer, len(printers))
	for i := range printers {
		sortedPrinters[i] = &printers[i]
	}
	slices.SortFunc(sortedPrinters, func(a, b *printer.Printer) int { return CompareNames(a.ID, b.ID) })
	snapshot.Printers = make([]Printer, len(sortedPrinters))
	byID := make(map[string]*Printer, len(sortedPrinters))
	for i, printer := range sortedPrinters {
		snapshot.Printers[i] = Printer{
			Printer:     *printer,
			QueueStatus: queueapi.PrinterQueueStatus{PlateState: queueapi.PlateUnknown},
			Level:       watchapi.LevelOK,
		}
		byID[printer.ID] = &snapshot.Printers[i]
	}
	for i := range queue.Printers {
		if printer := byID[queue.Printers[i].PrinterID]; printer != nil {
			printer.QueueStatus = queue.Printers[i]
			printer.QueueReason = queue.IdleReasons[printer.ID]
		}
	}
	for _, alarm := range snapshot.Alarms {
		for _, id := range append([]string{alarm.PrinterID}, alarm.PrinterIDs...) {
			if printer := byID[id]; printer != nil && printer.Level != watchapi.LevelStop {
				printer.Level = alarm.Level
			}
		}
	}
	return snapshot
}

// FindPrinter returns the printer with this id, or a NotFound error.
func (s FarmSnapshot) FindPrinter(id string) (*Printer, error) {
	for i := range s.Printers {
		if s.Printers[i].ID == id {
			return &s.Printers[i], nil
		}
	}
	return nil, errcode.Errorf(errcode.NotFound, "Printer %q does not exist in this farm.", id)
}

// HasTarget reports whether name is a printer ID or a group name.
func (f *Farm) HasTarget(ctx context.Context, name string) bool {
	f.waitForPrinterCache(ctx)
	return slices.ContainsFunc(
		f.Snapshot().Printers,
		func(p Printer) bool { return printer.IsNamed(p.ID, p.Groups, name) },
	)
}

// FetchOverview refreshes all sources and returns the snapshot in the form that the CLI shows.
func (f *Farm) FetchOverview(ctx context.Context) webapi.Overview {
	f.Refresh(ctx, DepthForecast)
	snapshot := f.Snapshot()
	overview := webapi.Overview{
		Alarms:               snapshot.Alarms,
		Requests:             snapshot.Requests,
		LateJobs:             snapshot.LateJobs,
		WaitingJobCount:      snapshot.WaitingJobCount,
		UnresponsiveServices: snapshot.UnresponsiveServices,
	}
	overview.Printers = make([]webapi.PrinterOverview, 0, len(snapshot.Printers))
	for i := range snapshot.Printers {
		p := &snapshot.Printers[i]
		printerOverview := webapi.PrinterOverview{
			ID:            p.ID,
			Model:         p.Model,
			Groups:        p.Groups,
			State:         p.State,
			PlateState:    p.QueueStatus.PlateState,
			Level:         p.Level,
			Label:         p.Label(),
			Note:          p.Summary(),
			NeedsOperator: p.NeedsAttention() || p.IsClearable(),
		}
		if p.IsLocked() {
			printerOverview.LockReason = p.Message
		}
		if p.State.IsBusy() {
			printerOverview.Progress = p.Sample.Progress
			printerOverview.RemainingS = p.Sample.RemainingS
		}
		overview.Printers = append(overview.Printers, printerOverview)
	}
	return overview
}

// CompareNames returns a negative number if a precedes b in natural order, in which digit sequences compare
// numerically.
func CompareNames(a, b string) int {
	// natural.Compare returns 0 for some names that differ only in leading zeros.
	return cmp.Or(natural.Compare(a, b), strings.Compare(a, b))
}
