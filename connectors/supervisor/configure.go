package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/printherd/printherd/bus/api/connectorsapi"
	"github.com/printherd/printherd/bus/token"
	"github.com/printherd/printherd/internal/concurrent"
	"github.com/printherd/printherd/internal/config"
)

// identifyInterval is the minimum time between two passes that identify machines. Each pass reads every record.
const identifyInterval = 500 * time.Millisecond

// runReloadLoop applies each new printer list, and replaces the managed printers whose machines need to be identified.
func (s *supervisor) runReloadLoop(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case printers := <-s.Reloads:
			if err := s.configure(ctx, printers); err != nil && ctx.Err() == nil {
				s.conn.Log.Error(
					"the printer list reload failed or is incomplete; fix the error and save the file again",
					"error",
					err,
				)
			}
		case <-s.identifyRequests:
			s.identifyMachines(ctx)
		}
	}
}

func (s *supervisor) identifyMachines(ctx context.Context) {
	var printers []config.Printer
	for _, p := range s.listPrinters() {
		printers = append(printers, p.config)
	}
	if err := s.replacePrinters(ctx, printers); err != nil && ctx.Err() == nil {
		s.conn.Log.Error("could not identify a machine; retrying", "error", err)
		concurrent.SignalNonBlocking(s.identifyRequests)
	}
	select {
	case <-ctx.Done():
	case <-time.After(identifyInterval):
	}
}

// configure stops the printers that were removed from entries or changed, and starts the new ones.
func (s *supervisor) configure(ctx context.Context, entries []config.Printer) error {
	claims := []string{"the site " + s.Site + " (set bus.site to another name)"}
	for _, entry := range entries {
		claims = append(claims, "the printer "+entry.ID)
		// The serial identifies the machine even under another printer id.
		if entry.VerifiedSerial() != "" {
			claims = append(claims, "the printer with the serial "+entry.VerifiedSerial())
		}
	}
	if err := s.lease.Acquire(ctx, claims...); err != nil {
		return err
	}
	return s.replacePrinters(ctx, entries)
}

// replacePrinters makes the managed printers match printers. A managed printer keeps running if neither its entry nor
// its machine changed. After a store error no managed printer is changed.
func (s *supervisor) replacePrinters(ctx context.Context, printers []config.Printer) error {
	defer s.publisher.requestResync()
	entries := map[string]config.Printer{}
	for _, entry := range printers {
		entries[entry.ID] = entry
	}
	records, err := s.records.LoadAllWithRevisions(ctx)
	if err != nil {
		return err
	}
	assignments := s.assignEntries(entries, records)
	var stoppedPrinters []*managedPrinter
	for _, p := range s.listPrinters() {
		_, isConfigured := entries[p.config.ID]
		_, isReassigned := assignments[p.config.ID]
		if !isConfigured || isReassigned {
			stoppedPrinters = append(stoppedPrinters, p)
		}
	}
	stopPrinters(stoppedPrinters)
	for _, p := range stoppedPrinters {
		if p.recordKey != "" {
			records[p.recordKey] = p.getFinalRecord()
		}
	}
	var createdPrinters []*managedPrinter
	var errs []error
	for _, id := range slices.Sorted(maps.Keys(assignments)) {
		p, err := s.createPrinter(entries[id], assignments[id], records[assignments[id].key])
		if err != nil {
			errs = append(errs, fmt.Errorf("printer %s: %w", id, err))
			continue
		}
		createdPrinters = append(createdPrinters, p)
	}
	// Subscribers then receive a machine's new id before its previous id appears on a new machine.
	slices.SortStableFunc(
		createdPrinters,
		func(a, b *managedPrinter) int { return cmp.Compare(b.revision, a.revision) },
	)
	return errors.Join(append(errs, s.swapPrinters(ctx, stoppedPrinters, createdPrinters))...)
}

// assignEntries returns an assignment from records for each of entries that needs a new managedPrinter, by printer id.
func (s *supervisor) assignEntries(
	entries map[string]config.Printer,
	records map[string]storedRecord,
) map[string]assignment {
	candidates := map[string]candidateRecord{}
	for key, saved := range records {
		candidates[key] = candidateRecord{record: saved.Value}
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	requests := map[string]assignmentRequest{}
	for id, entry := range entries {
		requests[id] = assignmentRequest{entry: entry, hasLegacyFilaments: s.loadedFilaments[id] != nil}
	}
	for id, p := range s.printers {
		p.mu.Lock()
		current := candidateRecord{record: p.record}
		switch {
		case !reflect.DeepEqual(p.config, entries[id]):
		case p.unidentifiedReport != nil:
			requests[id] = assignmentRequest{entry: p.config, report: p.unidentifiedReport}
		default:
			delete(requests, id)
			current.holderID = id
			current.isHolderConnected = p.isConnected
		}
		p.mu.Unlock()
		if p.recordKey != "" {
			candidates[p.recordKey] = current
		}
	}
	var sortedRequests []assignmentRequest
	for _, id := range slices.Sorted(maps.Keys(requests)) {
		sortedRequests = append(sortedRequests, requests[id])
	}
	return assignRecords(sortedRequests, candidates, s.Site, time.Now().UTC())
}

// swapPrinters replaces stoppedPrinters by createdPrinters in one critical section, so that a changed printer never
// appears removed and no status of a stopped managedPrinter follows that of its replacement.
func (s *supervisor) swapPrinters(ctx context.Context, stoppedPrinters, createdPrinters []*managedPrinter) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range stoppedPrinters {
		delete(s.printers, p.config.ID)
		delete(s.printersByMachine, p.machineID)
	}
	var errs []error
	for _, p := range createdPrinters {
		s.printers[p.config.ID] = p
		if p.machineID != "" {
			s.printersByMachine[p.machineID] = p
		}
		p.updateAndPublish(func() { p.inventoryFilaments = s.loadedFilaments[p.machineID] })
		p.start(ctx)
		errs = append(errs, s.subscribe(p))
	}
	return errors.Join(errs...)
}

// subscribe routes the requests for p to s.requests. Subscriptions on one channel need no goroutine each.
func (s *supervisor) subscribe(p *managedPrinter) error {
	id := p.config.ID
	subjects := []string{
		string(token.Commands.WithToken(id)),
		string(token.IsCommandInFlight.WithToken(id)),
		string(connectorsapi.GetSnapshot.WithToken(id)),
	}
	for _, subject := range subjects {
		subscription, err := s.conn.NATS.ChanSubscribe(subject, s.requests)
		if err != nil {
			return fmt.Errorf("printer %s: subscribe to %s: %w", id, subject, err)
		}
		p.subscriptions = append(p.subscriptions, subscription)
	}
	return nil
}
