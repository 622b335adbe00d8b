package queue

import (
	"context"
	"slices"
	"time"

	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/telemetry"
	"github.com/printherd/printherd/services/queue/internal/plate"
)

// detachedKeyPrefix is the key prefix of a plate record that no printer ID refers to. A printer ID contains no dot.
const detachedKeyPrefix = "detached."

// resolvePrinterState returns the state of the machine that change describes, after moving it to change.ID if
// necessary. It returns nil for a change under an ID that the machine no longer has.
//
// A move takes effect in memory first, so a failed write cannot leave a machine with another machine's plate record.
func (q *queue) resolvePrinterState(ctx context.Context, change telemetry.Change) *printerState {
	id, machineID := change.ID, change.MachineID
	current := q.printersByKey[id]
	if change.IsRemoved {
		delete(q.reportedMachineIDs, id)
		return current
	}
	previousID, wasReported := q.reportedMachineIDs[id]
	if current == nil && wasReported && previousID == machineID && change.State == printer.StateOffline {
		return nil // the printer cache marks the ids of an unresponsive host offline, including those of moved machines
	}
	q.reportedMachineIDs[id] = machineID
	if current != nil && current.record.MachineID == machineID {
		return current
	}
	incomingState := q.printersByMachineID[machineID]
	isNewMachine := incomingState == nil
	if current != nil && (incomingState == current || (isNewMachine && current.record.MachineID == "")) {
		q.setMachineID(current, machineID)
		return current
	}
	isRenamed := !isNewMachine && !incomingState.isDetached()
	if current != nil {
		q.detachPrinter(current, isRenamed)
	}
	if isNewMachine {
		incomingState = q.getOrCreatePrinter(id)
	} else {
		q.movePrinter(incomingState, id, id)
	}
	q.setMachineID(incomingState, machineID)
	if current != nil {
		// If the identity is ambiguous, the hold stays with the printer ID: the new machine may be the old one at
		// another address.
		if current.record.MachineID == "" || (isNewMachine && current.record.Hazard != "") {
			q.changeRecordInMemory(incomingState, incomingState.record.WithHoldOf(current.record))
		}
		q.reconcileRecord(ctx, current, time.Now().UTC())
	}
	return incomingState
}

func (p *printerState) isDetached() bool { return p.key == detachedKeyPrefix+p.record.ID }

func (q *queue) setMachineID(p *printerState, machineID string) {
	if machineID == "" || p.record.MachineID == machineID {
		return
	}
	delete(q.printersByMachineID, p.record.ID)
	q.printersByMachineID[machineID] = p
	p.record.MachineID = machineID
	p.isUnsaved = p.isUnsaved || p.storedKey != ""
}

// detachPrinter removes the printer ID from p. A clear plate becomes unknown, since the same printer may now be in use
// under another machine ID, unless isIDSwap indicates that the ID was reassigned to a machine that had another ID.
func (q *queue) detachPrinter(p *printerState, isIDSwap bool) {
	q.movePrinter(p, detachedKeyPrefix+p.record.ID, p.ID)
	if p.unobservedSince.IsZero() {
		p.unobservedSince = time.Now().UTC()
	}
	if p.record.Plate == queueapi.PlateClear && !isIDSwap {
		next := p.record
		next.Plate = queueapi.PlateUnknown
		q.changeRecordInMemory(p, next)
	}
}

// movePrinter assigns key and printerID to p. p is absent from the farm until applyPrinterChange applies a status to
// it.
func (q *queue) movePrinter(p *printerState, key, printerID string) {
	q.removeRankedPrinter(p)
	delete(q.printersByKey, p.key)
	q.printersByKey[key] = p
	p.key, p.isPresent = key, false
	q.setPrinterID(p, printerID)
	q.changeRecordInMemory(p, p.record.WithPrinterID(printerID))
	q.dirtyPrinters[p] = true
}

func (q *queue) setPrinterID(p *printerState, printerID string) {
	p.ID = printerID
	p.CanStartAuthorized = q.policy.CanStart(printerID, true)
	p.CanStartWithoutAuthorization = q.policy.CanStart(printerID, false)
}

func (q *queue) removeRankedPrinter(p *printerState) {
	index, isListed := slices.BinarySearchFunc(q.rankedPrinters, p, compareRank)
	if isListed && q.rankedPrinters[index] == p {
		q.rankedPrinters = slices.Delete(q.rankedPrinters, index, index+1)
	}
}

// changeRecordInMemory makes next the current record of p before it is stored by the next commitRecord. Use it only for
// a change that must also apply on a full disk, and that a restart would reproduce.
func (q *queue) changeRecordInMemory(p *printerState, next plate.Record) {
	q.applyRecord(p, next)
	p.isUnsaved = true
}
