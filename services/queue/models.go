package queue

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/api/slicerapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/concurrent"
	"github.com/printherd/printherd/services/queue/internal/job"
)

// checkSliceable returns the slicer's error if the model of j cannot be sliced for any of its printers.
func (q *queue) checkSliceable(ctx context.Context, j *job.Job) (sliceErr error) {
	const maxPartsPerPlate, maxPlateNumber = 200, 100
	if j.PartsPerPlate > maxPartsPerPlate || j.Model.PlateNumber > maxPlateNumber {
		return newInvalidInputError(
			"parts_per_plate and plate: expected at most %d and %d for a model, actual %d and %d",
			maxPartsPerPlate,
			maxPlateNumber, j.PartsPerPlate, j.Model.PlateNumber,
		)
	}
	printerIDsByHardware := map[int]string{}
	unlock := q.lock(ctx)
	for _, p := range q.rankedPrinters {
		if j.TargetsPrinter(p.ID) {
			printerIDsByHardware[p.HardwareIndex] = p.ID
		}
	}
	unlock()
	for _, printerID := range slices.Sorted(maps.Values(printerIDsByHardware)) {
		arguments, _ := wire.Marshal(j.BuildSliceInput(printerID))
		_, err := slicerapi.CheckSlice.Request(ctx, q.conn, arguments)
		if err == nil {
			return nil
		}
		// An invalid argument takes precedence over a missing slicer for one printer.
		if sliceErr == nil || errcode.CodeOf(err) == errcode.InvalidInput || errcode.CodeOf(err) == errcode.NotFound {
			sliceErr = fmt.Errorf("model %q cannot be sliced for %s: %w", j.Name, printerID, err)
		}
	}
	return sliceErr
}

// maxConcurrentSlices limits the number of slice requests that the queue has in flight.
const maxConcurrentSlices = 4

// sliceKey identifies the slice of one job for one match.Hardware.Key.
type sliceKey struct{ jobID, hardwareKey string }

// sliceModels is a worker that slices each model job for every hardware that the job targets. It slices before
// dispatch, so that a free printer does not wait and the forecast has actual print times.
func (q *queue) sliceModels(ctx context.Context) {
	for ctx.Err() == nil {
		key, arguments, found := q.claimSlice(ctx)
		if found {
			concurrent.SignalNonBlocking(q.sliceSignal) // wake another worker for the next task
			q.runSlice(ctx, key, arguments)
			continue
		}
		select {
		case <-ctx.Done():
		case <-q.sliceSignal:
		}
	}
}

// needsSlicingFor reports whether the job's model can be sliced for p now. An offline printer has not
// reported its nozzle and bed.
func (s *jobState) needsSlicingFor(p *printerState) bool {
	return p.State != printer.StateOffline &&
		s.FindCompatibility(&p.Target).Incompatibility.Code == queueapi.IncompatibleUntilSliced
}

// claimSlice adds the most urgent slice that is not in progress to q.activeSlices, and returns its key and arguments.
// found is false if there is none.
func (q *queue) claimSlice(ctx context.Context) (key sliceKey, arguments slicerapi.SliceInput, found bool) {
	defer q.lock(ctx)()
	for _, jobEntry := range q.openJobs {
		if jobEntry.Model == nil {
			continue
		}
		isChecked := map[int]bool{}
		for _, p := range q.rankedPrinters {
			if !jobEntry.TargetsPrinter(p.ID) || !jobEntry.needsSlicingFor(p) || isChecked[p.HardwareIndex] {
				continue
			}
			isChecked[p.HardwareIndex] = true
			key = sliceKey{jobEntry.ID, p.Hardware.Key()}
			if !q.activeSlices[key] {
				q.activeSlices[key] = true
				return key, jobEntry.BuildSliceInput(p.ID), true
			}
		}
	}
	return sliceKey{}, arguments, false
}

// runSlice requests the claimed slice key with arguments, stores the result and releases the claim, after a delay if it
// must be retried.
func (q *queue) runSlice(ctx context.Context, key sliceKey, arguments slicerapi.SliceInput) {
	variant, err := q.requestSlice(ctx, arguments)
	code := errcode.CodeOf(err)
	needsRetry := ctx.Err() != nil || code == errcode.Unavailable || code == errcode.Timeout
	if !needsRetry {
		needsRetry = q.saveSliceResult(ctx, key.jobID, key.hardwareKey, variant, err) != nil
	}
	if needsRetry {
		select {
		case <-ctx.Done():
			return
		case <-time.After(retryDelay):
		}
	}
	defer q.lock(ctx)()
	delete(q.activeSlices, key)
}

func (q *queue) requestSlice(ctx context.Context, arguments slicerapi.SliceInput) (job.Variant, error) {
	arguments.WaitS = 600
	outcome, err := slicerapi.SliceOp.Call(ctx, operation.BusClient{Conn: q.conn}, arguments)
	if err != nil {
		return job.Variant{}, err
	}
	result := outcome.Value
	switch {
	case result.Error != nil:
		return job.Variant{}, newInvalidInputError("%s", result.Error.Message)
	case !result.HasEnded():
		return job.Variant{}, errcode.Errorf(
			errcode.Timeout,
			"slice %s is still in progress after %v s",
			result.SliceID,
			arguments.WaitS,
		)
	case result.FileID == "":
		return job.Variant{}, newInvalidInputError(
			"no slicer produced a file for model %.70q; install a slicer",
			arguments.Model,
		)
	}
	file, err := libraryapi.DescribeFile.Request(ctx, q.conn, result.FileID)
	if err != nil {
		return job.Variant{}, err
	}
	return job.NewVariant(file, 0)
}

func (q *queue) saveSliceResult(ctx context.Context, jobID, hardwareKey string, v job.Variant, sliceErr error) error {
	_, err := q.updateJob(ctx, jobID, nil, func(j *job.Job) error {
		if sliceErr == nil {
			v.SlicedFor = hardwareKey
			j.Variants = append(slices.Clone(j.Variants), v)
			return nil
		}
		model := *j.Model
		model.SliceErrors = map[string]string{
			hardwareKey: "slicing failed (job_release retries): " + sliceErr.Error(),
		}
		maps.Copy(model.SliceErrors, j.Model.SliceErrors)
		j.Model = &model
		return nil
	})
	return err
}
