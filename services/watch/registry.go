package watch

import (
	"time"

	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/concurrent"
)

// A record belongs to a machine, not to a printer id, so that alarms survive a rename or a short removal, and never
// transfer to another machine that is assigned the same id.

// detachedRetention is how long the record and alarms of a machine that was removed from the configuration are
// retained. An unacknowledged STOP retains them until an operator acknowledges it.
const detachedRetention = 10 * time.Minute

// isAttached reports whether a configured printer reports to this record.
func (p *watchedPrinter) isAttached() bool { return p.liveState.ID != "" }

// indexRecord adds p to the indexes. The caller holds mu.
func (s *service) indexRecord(p *watchedPrinter) {
	s.records[p.storeKey] = p
	s.printers[p.PrinterID] = p
	if p.MachineID != "" {
		s.machines[p.MachineID] = p
	}
}

// attachRecord returns the record of the machine that status describes, which it creates if necessary. The caller holds
// mu.
func (s *service) attachRecord(status *printer.Status, now time.Time) *watchedPrinter {
	p := s.printers[status.ID]
	isOtherMachine := p != nil && p.MachineID != "" && status.MachineID != "" && p.MachineID != status.MachineID
	if machineRecord := s.machines[status.MachineID]; machineRecord != p && (machineRecord != nil || isOtherMachine) {
		if p != nil {
			s.detachRecord(p, now)
		}
		p = machineRecord
	}
	if p == nil {
		p = &watchedPrinter{storeKey: status.ID}
		if s.records[p.storeKey] != nil {
			p.storeKey += "." + wire.NewID()
		}
	}
	if p.PrinterID != status.ID {
		s.renamePrinter(p, status.ID)
	}
	if p.MachineID == "" && status.MachineID != "" {
		p.MachineID, p.isDirty = status.MachineID, true
	}
	p.removedAt = time.Time{}
	s.indexRecord(p)
	return p
}

func (s *service) renamePrinter(p *watchedPrinter, id string) {
	if s.printers[p.PrinterID] == p {
		delete(s.printers, p.PrinterID)
	}
	p.PrinterID = id
	p.liveState = printer.Printer{}
	p.isDirty = true
	for _, a := range p.Alarms {
		a.PrinterID = id
		a.needsPublish = a.needsPublish || a.IsActive()
		a.dropRequest() // the approval request contains the old printer id
	}
}

// detachRecord detaches p, whose machine was removed from the configuration or whose id was reassigned. The caller
// holds mu.
func (s *service) detachRecord(p *watchedPrinter, now time.Time) {
	p.liveState, p.removedAt = printer.Printer{}, now
	for _, a := range p.Alarms {
		a.dropRequest()
	}
	s.applyAlarmEffects(p, now)
}

// expireDetachedRecord clears the alarms of the detached record p once detachedRetention has passed, and deletes p when
// none is active. The caller holds mu.
func (s *service) expireDetachedRecord(p *watchedPrinter, now time.Time) {
	// A stored record without any report may belong to a printer whose connector has not started yet.
	wasRemovedWhileDown := now.Sub(s.startedAt) > detachedRetention && now.Sub(s.lastReportAt) < time.Minute
	isExpired := wasRemovedWhileDown
	if !p.removedAt.IsZero() {
		isExpired = now.Sub(p.removedAt) > detachedRetention
	}
	if !isExpired {
		return
	}
	for _, a := range p.Alarms {
		if a.IsActive() && (a.Level != watchapi.LevelStop || !a.AckedAt.IsZero()) {
			a.clear(now)
		}
	}
	s.applyAlarmEffects(p, now)
	if p.hasActiveAlarm() {
		return
	}
	delete(s.records, p.storeKey)
	if s.printers[p.PrinterID] == p {
		delete(s.printers, p.PrinterID)
	}
	if s.machines[p.MachineID] == p {
		delete(s.machines, p.MachineID)
	}
	s.pendingPublish[p] = true // saveRecord then deletes the record from the store
	concurrent.SignalNonBlocking(s.saveSignal)
}
