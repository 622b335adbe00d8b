package watch

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/detection/detector"
)

const (
	defaultOfflineTimeout = 2 * time.Minute
	// outageGroupingWindow is the maximum interval between disconnections that share an alarm. Connections have
	// different timeouts.
	outageGroupingWindow = 90 * time.Second
)

// outage is one printer's entry in a connection-loss alarm.
type outage struct {
	DisconnectedAt time.Time `json:"lost_at"`
	ReconnectedAt  time.Time `json:"back_at,omitzero"`
}

// isOfflineDuringPrint reports whether a print may be running unmonitored.
func (p *watchedPrinter) isOfflineDuringPrint() bool {
	return p.liveState.State == printer.StateOffline && (p.liveState.Print.IsRunning() || p.Print.IsActive)
}

// reconcileOutages updates the alarms in farmRecord for printers that went offline during a print. Printers that
// disconnected within outageGroupingWindow share one alarm, which is raised after offlineTimeout and clears once all
// have been online for offlineTimeout/2.
func reconcileOutages(
	farmRecord *watchedPrinter,
	printers map[string]*watchedPrinter,
	offlineTimeout time.Duration,
	now time.Time,
) {
	coveredIDs := map[string]bool{}
	for _, a := range farmRecord.Alarms {
		if !a.IsActive() {
			continue
		}
		hasOpenOutage := false
		for id, entry := range a.Outages {
			p := printers[id]
			switch {
			case p != nil && p.removedAt.IsZero() && (!p.isAttached() || p.isOfflineDuringPrint()):
				entry.ReconnectedAt = time.Time{}
			case entry.ReconnectedAt.IsZero():
				entry.ReconnectedAt = now
			case now.Sub(entry.ReconnectedAt) >= offlineTimeout/2:
				continue
			}
			a.Outages[id] = entry
			coveredIDs[id] = true
			hasOpenOutage = true
		}
		if !hasOpenOutage {
			a.clear(now)
		}
	}

	var offlinePrinters []*watchedPrinter
	for id, p := range printers {
		if p.isOfflineDuringPrint() && !coveredIDs[id] {
			offlinePrinters = append(offlinePrinters, p)
		}
	}
	slices.SortFunc(offlinePrinters, func(a, b *watchedPrinter) int {
		return cmp.Or(
			a.liveState.StateChangedAt.Compare(b.liveState.StateChangedAt),
			cmp.Compare(a.PrinterID, b.PrinterID),
		)
	})
	updatedAlarms := map[*alarm]bool{}
	for _, p := range offlinePrinters {
		i := slices.IndexFunc(farmRecord.Alarms, func(a *alarm) bool {
			return a.IsActive() &&
				p.liveState.StateChangedAt.Sub(a.Outages[a.PrinterID].DisconnectedAt).Abs() <= outageGroupingWindow
		})
		if i < 0 && now.Sub(p.liveState.StateChangedAt) < offlineTimeout {
			continue
		}
		if i < 0 {
			i = len(farmRecord.Alarms)
			explanation := detector.Explain(detector.PrinterUnresponsive)
			evidence := truncateEvidence(cmp.Or(p.liveState.Message, string(p.liveState.ConnectionState)))
			farmRecord.Alarms = append(farmRecord.Alarms, &alarm{
				Key:             alarmKeyOutage,
				InitialEvidence: evidence,
				Outages:         map[string]outage{},
				ID:              wire.NewID(),
				PrinterID:       p.PrinterID,
				PrintID:         p.Print.ID,
				LayerNumber:     p.liveState.Sample.LayerNumber,
				Level:           watchapi.LevelWatch,
				Code:            codeOutage,
				RaisedAt:        now,
				LevelReachedAt:  now,
				Message:         explanation.Summary,
				Evidence:        evidence,
				Cause:           explanation.Cause,
				NextStep:        explanation.NextStep,
			})
		}
		updatedAlarms[farmRecord.Alarms[i]] = true
		farmRecord.Alarms[i].Outages[p.PrinterID] = outage{DisconnectedAt: p.liveState.StateChangedAt}
	}
	for a := range updatedAlarms {
		a.updateOutageText()
	}
	farmRecord.pruneAlarms(now)
}

// updateOutageText updates the alarm's text for its current set of printers.
func (a *alarm) updateOutageText() {
	a.needsPublish = true
	if len(a.Outages) > 1 {
		a.PrinterIDs = slices.Sorted(maps.Keys(a.Outages))
		a.PrintID = ""
		a.LayerNumber = 0
		a.Message = fmt.Sprintf("%d printers went out of reach together during their prints", len(a.Outages))
		a.Cause = "Something that they share: an access point, a switch or a circuit. They may well be printing " +
			"still, unwatched."
		a.NextStep = "Check the network and the power that these printers share."
	}
}
