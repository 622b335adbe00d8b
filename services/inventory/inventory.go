// Package inventory tracks which spool is on which printer and its remaining weight, as reported by an operator or by
// Spoolman, and submits approved orders.
//
// External requests are sent at most once: a usage report or an order is stored as sent before the request, and is sent
// again only if the connection was never established.
package inventory

import (
	"context"
	"errors"
	"maps"
	"net"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/inventoryapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/bus/telemetry"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/noredirect"
)

const refreshInterval = time.Minute

// record is a printer's loaded filaments with the inventory's internal state.
type record struct {
	inventoryapi.FilamentRecord
	// SpoolIDs maps a slot to its Spoolman spool ID.
	SpoolIDs map[string]int `json:"spools,omitempty"`
	// LastDeductedAttemptID is the last attempt whose usage was deducted.
	LastDeductedAttemptID string `json:"counted,omitempty"`
	// UnreportedGrams maps a spool ID to the usage that has not been reported to Spoolman yet.
	UnreportedGrams map[int]float64 `json:"owed,omitempty"`
}

func (r record) clone() record {
	recordCopy := record{
		Filaments:             slices.Clone(r.Filaments),
		LastDeductedAttemptID: r.LastDeductedAttemptID,
		SpoolIDs:              map[string]int{},
		UnreportedGrams:       map[int]float64{},
	}
	maps.Copy(recordCopy.SpoolIDs, r.SpoolIDs)
	maps.Copy(recordCopy.UnreportedGrams, r.UnreportedGrams)
	return recordCopy
}

type inventory struct {
	// usageLoaded is closed once usageLogs holds the stored logs.
	usageLoaded chan struct{}

	conn          *bus.Conn
	printerCache  *telemetry.PrinterCache
	orders        *store.Store[orderRecord]
	client        *http.Client
	spoolman      *spoolman
	webhookURL    config.Secret
	refreshSignal chan struct{}

	mu sync.Mutex
	// records and usageLogs are keyed by printer.Status.MachineID, so they stay valid when a machine's printer id
	// changes.
	records   *store.Mirror[record]
	usageLogs map[string]queueapi.UsageLog
}

// Run runs the inventory service with settings on the telemetry of source until ctx is done.
func Run(ctx context.Context, conn *bus.Conn, source *telemetry.Source, settings config.Inventory) error {
	return store.RunAsLeader(ctx, conn, func(ctx context.Context, lease *store.Lease) error {
		return run(ctx, conn, source, lease, settings)
	})
}

func run(
	ctx context.Context,
	conn *bus.Conn,
	source *telemetry.Source,
	lease *store.Lease,
	settings config.Inventory,
) (err error) {
	// Use a new connection for each request, because net/http retries a request that fails on a reused connection.
	client := noredirect.NewClient(&http.Transport{DisableKeepAlives: true})
	client.Timeout = 15 * time.Second
	v := &inventory{
		conn:          conn,
		usageLoaded:   make(chan struct{}),
		refreshSignal: make(chan struct{}, 1),
		usageLogs:     map[string]queueapi.UsageLog{},
		client:        client,
	}
	if settings.SpoolmanURL != "" {
		v.spoolman = &spoolman{
			baseURL: strings.TrimSuffix(strings.TrimRight(settings.SpoolmanURL, "/"), "/api/v1") + "/api/v1",
			client:  v.client,
		}
	}
	v.webhookURL, err = settings.OrderWebhook.ResolveURL()
	if err != nil {
		return err
	}
	v.records, err = store.Bucket[record](inventoryapi.LoadedFilaments).OpenMirror(ctx, lease, store.FenceOptions{})
	if err != nil {
		return err
	}
	v.orders, err = store.Bucket[orderRecord](inventoryapi.OrdersBucket).Open(ctx, conn, 0)
	if err != nil {
		return err
	}
	v.printerCache, err = source.WatchPrinters(ctx, conn, nil)
	if err != nil {
		return err
	}
	conn.Go(v.runRefreshLoop)
	return operation.Serve(ctx, conn,
		operation.NewGated(
			operation.Spec{
				Name:       "printer_set_filament",
				Class:      access.ClassSlice,
				Idempotent: true,
				Description: "Record the loaded filament of a printer that cannot detect it, or any printer's " +
					"remaining grams or Spoolman spool.",
			},
			v.planSetFilament,
			v.runSetFilament,
		),
		operation.NewRead(operation.Spec{
			Name: "filament_forecast",
			Description: "Compare the filament that waiting jobs require with the known stock on the printers and " +
				"in Spoolman.",
		}, v.getForecast),
		operation.NewGated(
			operation.Spec{
				Name:        "filament_order",
				Class:       access.ClassBuy,
				OpenWorld:   true,
				Description: "Post one order for filament to the owner's webhook. This spends money.",
			},
			v.planOrder,
			v.runOrder,
		))
}

func (v *inventory) runRefreshLoop(ctx context.Context) {
	if err := v.watchUsage(ctx); err != nil {
		return
	}
	close(v.usageLoaded)
	ticker := time.NewTicker(refreshInterval)
	defer ticker.Stop()
	for {
		for _, machineID := range v.listMachineIDs() {
			v.deductUsage(ctx, machineID)
		}
		if v.spoolman != nil {
			v.syncSpoolman(ctx)
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-v.refreshSignal:
		}
	}
}

func (v *inventory) listMachineIDs() []string {
	return slices.Sorted(maps.Keys(v.records.Snapshot()))
}

// updateRecord applies update to a copy of the record of machineID, and makes the copy current once it is stored.
func (v *inventory) updateRecord(ctx context.Context, machineID string, update func(*record)) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	previousRecord, isRecorded := v.records.Get(machineID)
	updatedRecord := previousRecord.clone()
	update(&updatedRecord)
	if isRecorded && reflect.DeepEqual(previousRecord.clone(), updatedRecord) {
		return nil
	}
	return v.records.Put(ctx, machineID, updatedRecord)
}

// isDialError reports whether err proves that the request did not reach its server.
func isDialError(err error) bool {
	opErr, isNetworkError := errors.AsType[*net.OpError](err)
	return isNetworkError && opErr.Op == "dial"
}
