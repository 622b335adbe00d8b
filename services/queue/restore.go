package queue

import (
	"cmp"
	"context"
	"slices"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/services/queue/internal/job"
	"github.com/printherd/printherd/services/queue/internal/plate"
)

// PrepareRestoredStores resets the stores of a restored farm, before any queue runs on them. The prints since the
// backup are unknown, so every plate becomes unknown, every open job is held and its authorization is removed, and no
// start command is resent. It returns the number of held jobs.
func PrepareRestoredStores(ctx context.Context, conn *bus.Conn) (heldCount int, err error) {
	err = store.RunLeased(ctx, conn, func(ctx context.Context, lease *store.Lease) error {
		heldCount, err = holdRestoredJobs(ctx, lease)
		return err
	})
	return heldCount, err
}

func holdRestoredJobs(ctx context.Context, lease *store.Lease) (heldCount int, err error) {
	recordStore, records, err := loadFenced(ctx, lease, store.Bucket[plate.Record](queueapi.PlateRecordsBucket))
	if err != nil {
		return 0, err
	}
	jobStore, jobsByKey, err := loadFenced(ctx, lease, store.Bucket[job.Job](queueapi.JobsBucket))
	if err != nil {
		return 0, err
	}
	jobs := map[string]job.Job{}
	lastCountedNumbers := map[string]int{}
	for key, j := range jobsByKey {
		jobs[j.ID] = j
		for recordID, number := range j.LastCountedNumbers {
			lastCountedNumbers[recordID] = max(lastCountedNumbers[recordID], number)
		}
		if !j.IsOpen() {
			continue
		}
		j.HoldReason = "held since the farm was restored from a backup, which does not know what was printed after it"
		j.Authorization = nil
		if err := jobStore.Put(ctx, key, j); err != nil {
			return heldCount, err
		}
		heldCount++
	}
	isCounted := func(a plate.Attempt) bool {
		return slices.ContainsFunc(
			jobs[a.JobID].RecentAttempts,
			func(countedAttempt queueapi.Attempt) bool { return countedAttempt.ID == a.ID },
		)
	}
	for key, record := range records {
		if record.IsBlank() {
			continue
		}
		if err := recordStore.Put(
			ctx,
			key,
			record.ApplyRestore(lastCountedNumbers[cmp.Or(record.ID, key)], isCounted),
		); err != nil {
			return heldCount, err
		}
	}
	return heldCount, nil
}
