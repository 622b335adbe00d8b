package ui

import (
	"cmp"
	"slices"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/internal/textformat"
	"github.com/printherd/printherd/services/web/viewmodel"
)

// maxAlarmCards limits the alarms in the attention panel, which is rendered and sent on each change. A power outage may
// raise an alarm on every printer.
const maxAlarmCards = 50

const minVisibleAlarms = 3

// attentionPanel lists the items that require operator action.
type attentionPanel struct {
	UnresponsiveServices []bus.User
	// Alarms holds the most urgent of the AlarmCount active alarms.
	Alarms     []alarmCard
	AlarmCount int
	// VisibleAlarmCount is the number of Alarms shown outside the collapsed list: at least minVisibleAlarms, and every
	// hazard.
	VisibleAlarmCount   int
	Requests            []brokerapi.ApprovalRequest
	UnconfirmedPrinters []string
	// LockedPrinters reject commands. LockReason is the status message of the first one.
	LockedPrinters []string
	LockReason     string
	// StoppedPrinters are paused or in error and have no active alarm.
	StoppedPrinters []tile
	Plates          []plateChip
	// LateJobCount is the number of late jobs. LateJobNames is a truncated list of their names.
	LateJobCount int
	LateJobNames string
	// IsFarmWide is set on the farm page, which also shows the panel when it is empty.
	IsFarmWide bool
}

// IsEmpty reports whether no item requires operator action.
func (a attentionPanel) IsEmpty() bool {
	return len(
		a.UnresponsiveServices,
	)+len(
		a.Alarms,
	)+len(
		a.Requests,
	)+len(
		a.UnconfirmedPrinters,
	)+len(
		a.LockedPrinters,
	)+len(
		a.StoppedPrinters,
	)+len(
		a.Plates,
	)+a.LateJobCount == 0
}

type alarmCard struct {
	watchapi.Alarm
	CanPause, CanSafeStop, IsExpanded bool
	// IsPrinterAbsent is set for an alarm whose printer id is not in the farm.
	IsPrinterAbsent bool
}

func newAlarmCard(alarm watchapi.Alarm, snapshot viewmodel.FarmSnapshot, isExpanded bool) alarmCard {
	card := alarmCard{Alarm: alarm, IsExpanded: isExpanded}
	p, err := snapshot.FindPrinter(alarm.PrinterID)
	switch {
	case len(alarm.PrinterIDs) > 1 || alarm.PrinterID == "":
	case err != nil:
		card.IsPrinterAbsent = true
	case alarm.IsHazard:
		card.CanSafeStop = alarm.Shutdown != watchapi.ShutdownConfirmed && p.State != printer.StateOffline
	default:
		isRunning := p.State == printer.StatePrinting || p.State == printer.StatePreparing
		card.CanPause = isRunning && (alarm.PrintID == "" || alarm.PrintID == p.Print.ID)
	}
	return card
}

type plateChip struct {
	PrinterID, PrintID string
	DisplayState       viewmodel.DisplayState
}

// buildAttentionPanel returns a panel with the items in snapshot for printerFilter, or for all printers if
// printerFilter is nil.
func buildAttentionPanel(snapshot viewmodel.FarmSnapshot, printerFilter *viewmodel.Printer) attentionPanel {
	panel := attentionPanel{
		UnresponsiveServices: snapshot.UnresponsiveServices,
		IsFarmWide:           printerFilter == nil && len(snapshot.Printers) > 0,
	}
	// An approval request from the watch service is shown on its alarm card, not as a separate item.
	alarmRequestIDs := map[string]bool{}
	var alarms []watchapi.Alarm
	for _, alarm := range snapshot.Alarms {
		if printerFilter != nil && !alarm.AffectsPrinter(printerFilter.ID) {
			continue
		}
		alarms = append(alarms, alarm)
		if alarm.HasOpenRequest() {
			alarmRequestIDs[alarm.RequestID] = true
		}
	}
	panel.AlarmCount = len(alarms)
	panel.VisibleAlarmCount = minVisibleAlarms
	for _, alarm := range selectUrgentAlarms(alarms) {
		panel.Alarms = append(panel.Alarms, newAlarmCard(alarm, snapshot, printerFilter != nil))
		if alarm.IsHazard {
			panel.VisibleAlarmCount = max(panel.VisibleAlarmCount, len(panel.Alarms))
		}
	}
	for _, request := range snapshot.Requests {
		if (printerFilter == nil || request.PrinterID == printerFilter.ID) && !alarmRequestIDs[request.RequestID] {
			panel.Requests = append(panel.Requests, request)
		}
	}
	for i := range snapshot.Printers {
		p := &snapshot.Printers[i]
		if p.IsLocked() && (printerFilter == nil || printerFilter == p) {
			panel.LockedPrinters = append(panel.LockedPrinters, p.ID)
			panel.LockReason = cmp.Or(panel.LockReason, p.Message)
		}
		switch {
		case p.DisplayState() == viewmodel.Unconfirmed && (printerFilter == nil || printerFilter == p):
			panel.UnconfirmedPrinters = append(panel.UnconfirmedPrinters, p.ID)
		case printerFilter != nil:
		case p.IsClearable():
			panel.Plates = append(panel.Plates, plateChip{p.ID, p.QueueStatus.PrintID, p.DisplayState()})
		case p.IsHalted() && p.Level == watchapi.LevelOK:
			panel.StoppedPrinters = append(panel.StoppedPrinters, tile{ID: p.ID, DisplayState: p.DisplayState()})
		}
	}
	if printerFilter == nil {
		panel.LateJobCount, panel.LateJobNames = len(snapshot.LateJobs), textformat.JoinTruncated(snapshot.LateJobs)
	}
	return panel
}

// selectUrgentAlarms returns at most maxAlarmCards of alarms, which must be sorted by urgency. It drops acknowledged
// alarms first.
func selectUrgentAlarms(alarms []watchapi.Alarm) []watchapi.Alarm {
	excessCount := len(alarms) - maxAlarmCards
	slices.Reverse(alarms)
	alarms = slices.DeleteFunc(alarms, func(alarm watchapi.Alarm) bool {
		if alarm.AckedAt.IsZero() {
			return false
		}
		excessCount--
		return excessCount >= 0
	})
	slices.Reverse(alarms)
	return alarms[:min(len(alarms), maxAlarmCards)]
}
