package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/printherd/printherd/bus/api/inventoryapi"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/telemetry"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/internal/config"
)

const (
	minReconnectDelay = 500 * time.Millisecond
	maxReconnectDelay = 30 * time.Second
)

// managedPrinter is one printer's connector and state.
type managedPrinter struct {
	supervisor *supervisor
	config     config.Printer
	driver     *connectors.Driver
	printer    guardedPrinter
	// machineID and recordKey are empty while the machine's first report is pending.
	machineID, recordKey string
	subscriptions        []*nats.Subscription

	ctx    context.Context
	cancel context.CancelFunc
	tasks  sync.WaitGroup
	// transferSemaphore admits one upload, start or deletion at a time. A pause never acquires it.
	transferSemaphore chan struct{}
	saveMu            sync.Mutex
	revision          uint64  // the stored record's revision, guarded by saveMu
	lastWrittenRecord *record // the record that was last stored, guarded by saveMu
	isRetryingSave    atomic.Bool

	mu                  sync.Mutex
	report              connectors.Report
	sample              printer.TelemetrySample
	isSampleUnpublished bool // sample is newer than the last published sample
	isConnected         bool
	idleSince           time.Time
	inventoryFilaments  *inventoryapi.FilamentRecord
	record              record
	pending             pendingCommand
	// isPauseAcknowledged is whether the printer has responded that the pending pause took effect.
	isPauseAcknowledged bool
	activeTransfer      transferOperation
	status              *printer.Status // replaced on change and never edited, so it can be shared
	statusChanged       chan struct{}
	recheckTimer        *time.Timer
	cleanupTimer        *time.Timer

	// unidentifiedReport is the first report that did not match record.Machine.
	unidentifiedReport *connectors.Report
	// isMachineUnsaved is whether the stored record's Machine is missing or differs from record.Machine.
	isMachineUnsaved bool
}

func (s *supervisor) createPrinter(
	entry config.Printer,
	assigned assignment,
	saved storedRecord,
) (*managedPrinter, error) {
	driver := s.Drivers.Find(entry.Kind)
	if driver == nil {
		return nil, fmt.Errorf("kind: %q is not supported", entry.Kind)
	}
	p := &managedPrinter{
		supervisor: s, config: entry, driver: driver, machineID: assigned.machine.ID, recordKey: assigned.key,
		record: saved.Value.withMachine(assigned.machine), revision: saved.Revision,
		transferSemaphore: make(chan struct{}, 1), status: &printer.Status{},
	}
	// Saving a new machine's record is deferred until its first report, since deriveMachineID is deterministic.
	isNewMachine := saved.Revision == 0 && p.machineID != p.recordKey
	p.isMachineUnsaved = !isNewMachine && saved.Value.Machine != assigned.machine
	description, err := p.createConnector()
	if err != nil {
		return nil, err
	}
	p.report.DeviceState = description
	p.report.State = printer.StateOffline
	p.report.ConnectionState = printer.ConnectionConnecting
	return p, nil
}

func (p *managedPrinter) start(ctx context.Context) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ctx, p.cancel = context.WithCancel(ctx)
	p.startConnectLoop(0)
	if p.isMachineUnsaved {
		p.spawnTask(p.saveWithRetry)
	}
}

// spawnTask runs task in p.tasks, unless p.ctx is done, and reports whether it did. p.mu must be held.
func (p *managedPrinter) spawnTask(task func()) bool {
	if p.ctx.Err() != nil {
		return false
	}
	p.tasks.Go(task)
	return true
}

// waitForShutdown unsubscribes and waits for all tasks. p.cancel must have been called.
func (p *managedPrinter) waitForShutdown() {
	for _, sub := range p.subscriptions {
		_ = sub.Unsubscribe()
	}
	// An in-flight command must finish before the record is passed to the replacement.
	p.transferSemaphore <- struct{}{}
	<-p.transferSemaphore
	p.mu.Lock()
	for _, timer := range []*time.Timer{p.recheckTimer, p.cleanupTimer} {
		if timer != nil {
			timer.Stop()
		}
	}
	p.mu.Unlock()
	p.tasks.Wait()
}

func (p *managedPrinter) disconnect(cause error) (connectionState printer.ConnectionState, wasConnected bool) {
	connectionErr, isClassified := errors.AsType[*connectors.ConnectionError](cause)
	if !isClassified {
		connectionErr = &connectors.ConnectionError{
			ConnectionState: printer.ConnectionUnreachable,
			Message:         cause.Error() + ". Check that the printer is powered on and its address is correct.",
		}
	}
	p.updateAndPublish(func() {
		if p.report.ConnectionState != connectionErr.ConnectionState {
			p.supervisor.conn.Log.Warn(
				"a printer is offline",
				"printer",
				p.config.ID,
				"health",
				connectionErr.ConnectionState,
				"reason",
				connectionErr.Message,
			)
		}
		wasConnected = p.isConnected
		p.isConnected = false
		p.idleSince = time.Time{}
		p.report.State = printer.StateOffline
		p.report.ConnectionState = connectionErr.ConnectionState
		p.report.Message = connectionErr.Message
	})
	return connectionErr.ConnectionState, wasConnected
}

// handleReport runs for every report, and allocates only if a field other than sample changed.
func (p *managedPrinter) handleReport(report *connectors.Report, sample printer.TelemetrySample) {
	now := time.Now()
	sample.TimestampMS = now.UnixMilli()
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.checkIdentity(report) {
		return
	}
	isNewLayer := sample.LayerNumber != p.sample.LayerNumber
	p.sample, p.isSampleUnpublished = sample, true
	if report != nil {
		p.report = *report
		p.trackPrint(now)
		p.publishStatus()
	}
	if isNewLayer && p.isSampleUnpublished {
		p.publishUpdate(nil)
	}
}

// trackPrint updates the record from p.report, and schedules its save and the deletion of finished files. p.mu must be
// held.
func (p *managedPrinter) trackPrint(now time.Time) {
	// A connector that is connected while the printer's firmware is offline cannot report the state of a print.
	if p.report.State == printer.StateOffline {
		p.isConnected, p.idleSince = false, time.Time{}
		return
	}
	observation := jobObservation{job: p.report.Job, isBusy: p.report.State.IsBusy(), isReconnect: !p.isConnected}
	if observation.isBusy || p.idleSince.IsZero() {
		p.idleSince = now
	}
	p.isConnected, observation.idleDuration = true, now.Sub(p.idleSince)
	previous := p.record
	p.record = applyObservation(previous, observation, now.UTC(), wire.NewID)
	p.attributePause()
	if p.pending.isResolved(p.report.State) {
		p.pending = pendingCommand{}
	}
	if isChanged := !reflect.DeepEqual(
		previous,
		p.record,
	); isChanged ||
		(observation.isReconnect && len(p.record.Files) > 0) {
		p.spawnTask(p.saveAndDeleteDueFiles)
	}
	if observation.isBusy {
		p.idleSince = time.Time{}
	} else if p.record.Print.IsRunning() {
		p.scheduleRecheck()
	}
}

// scheduleRecheck calls trackPrint after one second without a new report, since outcomeTimeout must expire even if no
// report arrives.
func (p *managedPrinter) scheduleRecheck() {
	if p.recheckTimer == nil {
		p.recheckTimer = time.AfterFunc(time.Second, func() {
			p.updateAndPublish(func() {
				if p.isConnected && p.ctx.Err() == nil {
					p.trackPrint(time.Now())
				}
			})
		})
	}
	p.recheckTimer.Reset(time.Second)
}

func (p *managedPrinter) getSnapshot() (*printer.Status, record) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.status, p.record
}

// updateAndPublish calls edit under the lock and publishes the status if it changed.
func (p *managedPrinter) updateAndPublish(edit func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	edit()
	p.publishStatus()
}

func (p *managedPrinter) publishStatus() {
	status := printer.Status{
		ID:             p.config.ID,
		Kind:           p.config.Kind,
		Groups:         p.config.Groups,
		IsSimulated:    p.config.Simulated,
		MachineID:      p.machineID,
		DeviceState:    p.report.DeviceState,
		StateChangedAt: p.status.StateChangedAt,
		Print:          p.record.Print,
		PendingCommand: p.pending.kind,
	}
	status.Model = cmp.Or(p.config.Model, status.Model)
	status.NozzleMM = cmp.Or(p.config.NozzleMM, status.NozzleMM)
	status.Filaments = mergeFilaments(status.Filaments, p.config.Filaments, p.inventoryFilaments)
	if reflect.DeepEqual(&status, p.status) {
		return
	}
	if status.State != p.status.State {
		status.StateChangedAt = time.Now().UTC()
	}
	p.status = &status
	p.publishUpdate(p.status)
	if p.statusChanged != nil {
		close(p.statusChanged)
		p.statusChanged = nil
	}
}

func (p *managedPrinter) publishUpdate(status *printer.Status) {
	p.isSampleUnpublished = false
	p.supervisor.publisher.enqueueAndSignal(telemetry.Update{ID: p.config.ID, Status: status, Sample: p.sample})
}

// mergeFilaments returns the loaded filaments. It prefers reported, since an operator's entry is stale after the next
// spool change, and takes only the remaining grams from inventoryFilaments. If reported is empty, inventoryFilaments
// overrides configured.
func mergeFilaments(
	reported []printer.Filament,
	configured []config.Filament,
	inventoryFilaments *inventoryapi.FilamentRecord,
) []printer.Filament {
	switch {
	case len(reported) == 0 && inventoryFilaments != nil:
		return inventoryFilaments.Filaments
	case len(reported) == 0:
		var filaments []printer.Filament
		for i, filament := range configured {
			filaments = append(filaments, printer.Filament{
				Slot:     strconv.Itoa(i + 1),
				Material: filament.Material,
				Color:    filament.Color,
			})
		}
		return filaments
	case inventoryFilaments == nil:
		return reported
	}
	filaments := slices.Clone(reported)
	for i, filament := range filaments {
		for _, stored := range inventoryFilaments.Filaments {
			if stored.Slot == filament.Slot && stored.RemainingG != nil &&
				strings.EqualFold(stored.Material, filament.Material) &&
				stored.Color == filament.Color {
				filaments[i].RemainingG = stored.RemainingG
			}
		}
	}
	return filaments
}
