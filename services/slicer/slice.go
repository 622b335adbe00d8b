package slicer

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/slicerapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/slicing/engines"
)

func (s *service) declareSliceOperations() []operation.Operation {
	return []operation.Operation{
		slicerapi.SliceOp.Declare(operation.Spec{
			Class:      access.ClassSlice,
			Idempotent: true,
			Description: "Slice a stored model into a file for job_submit. If it is still queued or slicing after " +
				"wait_s, poll it with slice_get. Uses the geometry only, in one filament. Bambu printers need " +
				"OrcaSlicer or Bambu Studio.",
		}, func(ctx context.Context, _ access.Caller, in slicerapi.SliceInput) (operation.Plan, sliceJob, error) {
			return s.planSlice(ctx, in, false)
		}, func(ctx context.Context, _ operation.Grant, in slicerapi.SliceInput, job sliceJob) (slicerapi.Slice, error) {
			return s.runSlice(ctx, job, in.WaitS)
		}),
		operation.NewGated(operation.Spec{
			Name:        "estimate",
			Class:       access.ClassSlice,
			Idempotent:  true,
			Description: "Time, grams and cost of one plate, from a real slice, or marked rough without a slicer.",
		}, func(ctx context.Context, _ access.Caller, in estimateInput) (operation.Plan, sliceJob, error) {
			return s.planSlice(ctx, in.SliceInput, true)
		}, s.runEstimate),
		slicerapi.SliceGetOp.Declare(operation.Spec{Description: "A slice's progress or result."},
			func(ctx context.Context, _ access.Caller, in slicerapi.SliceGetInput) (slicerapi.Slice, error) {
				return s.sliceStore.waitForSlice(ctx, in.SliceID, toDuration(in.WaitS))
			}),
		operation.NewGated(
			operation.Spec{
				Name:        "slice_cancel",
				Class:       access.ClassSlice,
				Idempotent:  true,
				Description: "Cancel an unfinished slice.",
			},
			func(ctx context.Context, _ access.Caller, in slicerapi.SliceRef) (operation.Plan, wire.None, error) {
				_, err := s.sliceStore.waitForSlice(ctx, in.SliceID, 0)
				return operation.Plan{Question: fmt.Sprintf("Cancel the slice %s?", in.SliceID)}, wire.None{}, err
			},
			func(ctx context.Context, _ operation.Grant, in slicerapi.SliceRef, _ wire.None) (slicerapi.Slice, error) {
				return s.sliceStore.cancelSlice(ctx, in.SliceID)
			},
		),
	}
}

func toDuration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

// runSlice submits job and waits up to waitS seconds. If the slice fails in that time, it returns the slice's error.
func (s *service) runSlice(ctx context.Context, job sliceJob, waitS float64) (slicerapi.Slice, error) {
	id, err := job.computeID()
	if err != nil {
		return slicerapi.Slice{}, err
	}
	recipe := job.Options.Recipe
	newRecord := record{
		SliceID:   id,
		Machine:   recipe.MachineName,
		Process:   recipe.ProcessName,
		Filament:  recipe.FilamentName,
		CopyCount: job.Options.CopyCount,
		Notes:     job.Notes,
		Origin: printer.SliceOrigin{
			Model:       job.ModelID,
			PlateNumber: job.Options.PlateNumber,
			Scale:       job.Options.Scale,
			CopyCount:   job.Options.CopyCount,
		},
	}
	if job.Engine == nil {
		return s.runRoughEstimate(ctx, job, newRecord)
	}
	newRecord.Engine, newRecord.Version = job.Engine.Name, job.Engine.Version
	newRecord.FileName = job.buildFileName()
	encodedOptions, err := wire.Marshal(job.Options)
	if err != nil {
		return slicerapi.Slice{}, err
	}
	isCached, err := s.sliceStore.submitSlice(
		ctx,
		newRecord,
		recipe.Dialect,
		slicerapi.SliceTask{ModelID: job.ModelID, EngineRequest: encodedOptions},
	)
	if err != nil {
		return slicerapi.Slice{}, err
	}
	slice, err := s.sliceStore.waitForSlice(ctx, id, toDuration(waitS))
	slice.IsCached = isCached
	if slice.Error != nil {
		return slice, slice.Error
	}
	return slice, err
}

func (s *service) runRoughEstimate(ctx context.Context, job sliceJob, out record) (slicerapi.Slice, error) {
	s.estimateMutex.Lock()
	defer s.estimateMutex.Unlock()
	layout, err := loadLayout(ctx, s.conn, job.ModelID, job.Options, "")
	if err != nil {
		return slicerapi.Slice{}, wrapSliceError(err)
	}
	estimate := engines.EstimateFromGeometry(layout, job.Options.Recipe)
	out.State = slicerapi.SliceDone
	out.Progress = 1
	out.Engine = "estimate"
	out.IsEstimate = true
	out.LayerCount = estimate.LayerCount
	out.EstimatedSeconds = estimate.Seconds
	out.FilamentG = estimate.Grams
	out.Notes = slices.Concat(
		[]string{
			"No slicer is installed for this machine, so this is a rough estimate from volume and area, and there " +
				"is no file to print. Install PrusaSlicer or OrcaSlicer, or add a sliced file with file_add.",
		},
		out.Notes,
		layout.Notes,
	)
	s.sliceStore.resultCounter.WithLabelValues("rough").Inc()
	return out.Slice, s.sliceStore.records.Put(ctx, out.SliceID, out)
}

type estimateInput struct {
	slicerapi.SliceInput
	PricePerKG         *float64 `json:"price_per_kg,omitempty" min:"0" max:"1e6" doc:"Default the filament profile's."`
	MachineCostPerHour *float64 `json:"machine_cost_per_hour,omitempty" min:"0" max:"1e6" doc:"Default the farm's."`
}

type estimateOutput struct {
	SliceID            string   `json:"slice_id"`
	Engine             string   `json:"engine"`
	IsRough            bool     `json:"rough" doc:"No slicer ran: estimated from volume and area."`
	LayerCount         int      `json:"layers"`
	EstimatedSeconds   float64  `json:"estimated_seconds"`
	FilamentG          float64  `json:"filament_g"`
	PricePerKG         float64  `json:"price_per_kg"`
	MachineCostPerHour float64  `json:"machine_cost_per_hour"`
	FilamentCost       float64  `json:"filament_cost"`
	MachineCost        float64  `json:"machine_cost"`
	Cost               float64  `json:"cost" doc:"Of the plate, in the currency of the prices."`
	Notes              []string `json:"notes"`
}

func (s *service) runEstimate(
	ctx context.Context,
	_ operation.Grant,
	in estimateInput,
	job sliceJob,
) (estimateOutput, error) {
	slice, err := s.runSlice(ctx, job, in.WaitS)
	if err != nil {
		return estimateOutput{}, err
	}
	if slice.State != slicerapi.SliceDone {
		return estimateOutput{}, errcode.Errorf(
			errcode.Timeout,
			"slice %s is still %s after wait_s elapsed; call estimate again to resume waiting",
			slice.SliceID,
			slice.State,
		)
	}
	recipe := job.Options.Recipe
	material, _ := s.getCatalog().FindMaterial(recipe.Material)
	out := estimateOutput{
		SliceID:          slice.SliceID,
		Engine:           slice.Engine,
		IsRough:          slice.IsEstimate,
		Notes:            slice.Notes,
		LayerCount:       slice.LayerCount,
		EstimatedSeconds: slice.EstimatedSeconds,
		FilamentG:        slice.FilamentG,
		PricePerKG: *cmp.Or(
			in.PricePerKG,
			new(cmp.Or(recipe.Settings.GetNumber("filament_cost"), material.PricePerKG)),
		),
		MachineCostPerHour: *cmp.Or(in.MachineCostPerHour, &s.config.MachineCostPerHour),
	}
	roundToCents := func(amount float64) float64 { return math.Round(amount*100) / 100 }
	out.FilamentCost, out.MachineCost = roundToCents(
		out.FilamentG/1000*out.PricePerKG,
	), roundToCents(
		out.EstimatedSeconds/3600*out.MachineCostPerHour,
	)
	out.Cost = roundToCents(out.FilamentCost + out.MachineCost)
	return out, nil
}
