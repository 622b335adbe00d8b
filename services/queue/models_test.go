package queue

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/api/slicerapi"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/wire"
)

// modelFileID is the ID for which describeFile returns an unsliced file.
const modelFileID = "model"

func TestModelsAreSlicedConcurrentlyUpToLimit(t *testing.T) {
	t.Parallel()
	const jobCount = maxConcurrentSlices + 2
	f := startFixture(t, Options{}, newKlipperStatus("a"), newKlipperStatus("b"))
	var startedCount atomic.Int32
	unblockSlices := make(chan struct{})
	planSlice := func(context.Context, access.Caller, slicerapi.SliceInput) (operation.Plan, wire.None, error) {
		return operation.Plan{Question: "Slice?"}, wire.None{}, nil
	}
	runSlice := func(ctx context.Context, _ operation.Grant, _ slicerapi.SliceInput, _ wire.None) (slicerapi.Slice, error) {
		startedCount.Add(1)
		select {
		case <-unblockSlices:
		case <-ctx.Done():
		}
		return slicerapi.Slice{State: slicerapi.SliceDone, FileID: "PLA"}, nil
	}
	f.Run(bus.UserSlicer, func(ctx context.Context, conn *bus.Conn) error {
		err := slicerapi.CheckSlice.Handle(
			conn,
			func(context.Context, wire.RawJSON) (wire.None, error) { return wire.None{}, nil },
		)
		if err != nil {
			return err
		}
		spec := operation.Spec{Name: "slice", Class: access.ClassSlice, Description: "Slice a model."}
		return operation.Serve(ctx, conn, operation.NewGated(spec, planSlice, runSlice))
	})
	for range jobCount {
		f.submitJob(queueapi.JobSubmitInput{FileID: modelFileID, Material: "PLA"})
	}
	f.waitUntil("every worker has started a slice", func() bool { return startedCount.Load() >= maxConcurrentSlices })
	if actual := startedCount.Load(); actual != maxConcurrentSlices {
		t.Errorf("expected %d slices in progress, actual %d", maxConcurrentSlices, actual)
	}
	close(unblockSlices)
	f.waitUntil("every job is sliced", func() bool {
		defer f.queue.lock(t.Context())()
		return !slices.ContainsFunc(
			f.queue.openJobs,
			func(jobEntry *jobState) bool { return len(jobEntry.Variants) == 0 },
		)
	})
	if actual := startedCount.Load(); actual != jobCount {
		t.Errorf("expected one slice for each of %d jobs, actual %d", jobCount, actual)
	}
}
