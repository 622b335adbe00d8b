package natsserver

import (
	"context"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/printherd/printherd/internal/storage/datadir"
)

const (
	// ReservedBytes is the free space below which no more files are stored, so that the remainder is available for
	// plates, alarms and the log.
	ReservedBytes = 64 << 20
	// minFreeBytes is the free space below which the stores reject every write. Compacting a store needs a few
	// megabytes.
	minFreeBytes = 8 << 20
	// maxGrowthBytes limits the stores' growth per diskCheckInterval within the reserve. It is less than one file
	// chunk.
	maxGrowthBytes    = 512 << 10
	diskCheckInterval = 500 * time.Millisecond
)

// computeAvailableBytes returns how many bytes the stores may grow by until the next disk check, given freeBytes of
// free disk space.
func computeAvailableBytes(freeBytes int64) int64 {
	if freeBytes < minFreeBytes {
		return 0
	}
	return max(freeBytes-ReservedBytes, maxGrowthBytes)
}

// StartDiskMonitor prevents the stores from filling the disk, and reopens them after another process has filled it. A
// store that hits a full disk rejects every later write until it is reopened, whereas a write that exceeds the stores'
// limit is rejected without that effect.
func (h *Hub) StartDiskMonitor() {
	if h.server == nil {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	var group sync.WaitGroup
	h.closers = append(h.closers, func() {
		cancel()
		group.Wait()
	})
	group.Go(func() {
		ticker := time.NewTicker(diskCheckInterval)
		defer ticker.Stop()
		storeConfig := *h.server.JetStreamConfig()
		// JetStreamConfig reports the subdirectory that the server created in StoreDir. Reusing that value would create
		// a nested subdirectory.
		storeConfig.StoreDir = h.options.DataDir
		for isDiskLow, reopenedAt := false, (time.Time{}); ; {
			if freeBytes, err := datadir.GetFreeBytes(h.options.DataDir); err == nil {
				if freeBytes < ReservedBytes && !isDiskLow {
					h.options.Log.Error(
						"free disk space is below the reserve: rejecting new files, and all new work if it drops "+
							"further; pause commands and alarms remain available",
						"free_mib",
						freeBytes>>20,
						"data",
						h.options.DataDir,
					)
				}
				isDiskLow = freeBytes < ReservedBytes
				if h.log.writeFailed.Load() && freeBytes >= minFreeBytes && time.Since(reopenedAt) > 10*time.Second {
					h.reopenStores(storeConfig)
					reopenedAt = time.Now()
				}
				h.limitStores(computeAvailableBytes(freeBytes))
			}
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
			}
		}
	})
}

func (h *Hub) limitStores(availableBytes int64) {
	account := h.server.GlobalAccount()
	limitBytes := min(max(1, int64(account.JetStreamUsage().Store)+availableBytes), maxStoreBytes)
	// UpdateJetStreamLimits fails only while the stores are closed.
	_ = account.UpdateJetStreamLimits(map[string]server.JetStreamAccountLimits{"": {
		MaxStore:             limitBytes,
		MaxMemory:            -1,
		MaxStreams:           -1,
		MaxConsumers:         -1,
		MaxAckPending:        -1,
		MemoryMaxStreamBytes: -1,
		StoreMaxStreamBytes:  -1,
	}})
}

func (h *Hub) reopenStores(config server.JetStreamConfig) {
	h.options.Log.Warn("free disk space has recovered; reopening the stores")
	_ = h.server.ShutdownJetStream() // EnableJetStream reports any remaining failure
	h.log.writeFailed.Store(false)
	if err := h.server.EnableJetStream(&config); err != nil {
		h.log.writeFailed.Store(true)
		h.options.Log.Error("failed to reopen the stores; retrying", "error", err)
	}
}
