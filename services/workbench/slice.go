package workbench

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/slicerapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/internal/fileformat/threemf"
	"github.com/printherd/printherd/internal/geometry/mesh"
	"github.com/printherd/printherd/internal/slicing/engines"
)

type sliceInput struct {
	projectRef
	WaitS float64 `json:"wait_s" default:"50" min:"0" max:"900" doc:"On timeout, repeat the call."`
}

// slicePlanState holds the authorized settings, which apply even if the project's settings change before the call runs.
type slicePlanState struct {
	Settings slicerapi.SliceSettings `json:"settings"`
	Resolved slicerapi.ResolvedSetup `json:"resolved"`
	Steps    []slicerapi.NozzleStep  `json:"steps,omitempty"`
}

// submission is a subset of queueapi.JobSubmitInput.
type submission struct {
	FileID        string   `json:"file_id"`
	CopyCount     int      `json:"copies"`
	PartsPerPlate int      `json:"parts_per_plate"`
	Name          string   `json:"name"`
	Printers      []string `json:"printers,omitempty"`
}

type slicedPlate struct {
	plateView
	Model string `json:"model" doc:"The arranged plate as a 3MF."`
	slicerapi.SliceSummary
	Submission *submission `json:"job_submit,omitempty" doc:"Its arguments; add due, color or printers."`
}

type slicedProject struct {
	IsDone           bool          `json:"done"`
	Machine          string        `json:"machine"`
	Material         string        `json:"material"`
	Plates           []slicedPlate `json:"plates"`
	EstimatedSeconds float64       `json:"estimated_seconds" doc:"Machine time of all sliced plates, with their repeats."`
	FilamentG        float64       `json:"filament_g"`
	DroppedContent   []string      `json:"dropped,omitempty"`
}

func (s *service) declareSliceOperation() operation.Operation {
	return operation.NewGated(operation.Spec{
		Name:       "project_slice",
		Class:      access.ClassSlice,
		Idempotent: true,
		Description: "Slice every plate of a project, arranging it if needed. Queues nothing: returns each plate's " +
			"arguments for job_submit.",
	}, func(ctx context.Context, caller access.Caller, in sliceInput) (operation.Plan, slicePlanState, error) {
		p, err := s.findProject(ctx, caller, in.ProjectID)
		if err != nil {
			return operation.Plan{}, slicePlanState{}, err
		}
		return s.planSlice(ctx, fmt.Sprintf("the project %q", p.Name), p.Settings)
	}, s.sliceProject)
}

func (s *service) planSlice(
	ctx context.Context,
	subject string,
	settings slicerapi.SliceSettings,
) (operation.Plan, slicePlanState, error) {
	resolved, err := slicerapi.ResolveSetup.Request(ctx, s.conn, settings)
	return operation.Plan{
		Question: fmt.Sprintf("Slice %s for %s in %s?", subject, resolved.Machine, resolved.Material),
		Details:  resolved.UnusualSettings, AlwaysNeedsApproval: len(resolved.UnusualSettings) > 0,
	}, slicePlanState{Settings: settings, Resolved: resolved}, err
}

// requestSlice slices model with the settings and steps of planState, and waits up to timeout. It joins an identical
// running slice, and returns immediately if the result is cached.
func (s *service) requestSlice(
	ctx context.Context,
	planState slicePlanState,
	model string,
	timeout time.Duration,
) (slicerapi.SliceSummary, error) {
	ctx, cancel := context.WithTimeout(ctx, operation.CallTimeout)
	defer cancel()
	return slicerapi.RunAuthorizedSlice.Request(ctx, s.conn, slicerapi.AuthorizedSlice{
		SliceSettings:   planState.Settings,
		Model:           model,
		Steps:           planState.Steps,
		UnusualSettings: planState.Resolved.UnusualSettings,
		WaitS:           max(0, timeout.Seconds()),
	})
}

func (s *service) sliceProject(
	ctx context.Context,
	grant operation.Grant,
	in sliceInput,
	planState slicePlanState,
) (slicedProject, error) {
	deadline := time.Now().Add(time.Duration(in.WaitS * float64(time.Second)))
	var name string
	out, err := s.runExclusive(ctx, func() (out slicedProject, err error) {
		p, err := s.findProject(ctx, grant.Caller, in.ProjectID)
		if err != nil {
			return out, err
		}
		name, out.DroppedContent = p.Name, p.DroppedContent
		out.Plates, err = s.savePlates(ctx, p, planState.Resolved)
		return out, err
	})
	// The first pass queues every plate without waiting, so that several workers can slice in parallel.
	for _, passDeadline := range []time.Time{{}, deadline} {
		for i := 0; i < len(out.Plates) && err == nil; i++ {
			if plate := &out.Plates[i]; plate.State != slicerapi.SliceDone {
				plate.SliceSummary, err = s.requestSlice(ctx, planState, plate.Model, time.Until(passDeadline))
				if err != nil {
					err = fmt.Errorf("plate %d: %w", plate.PlateNumber, err)
				}
			}
			if !passDeadline.IsZero() {
				bus.ReportProgress(
					ctx,
					float64(i+1)/float64(len(out.Plates)),
					fmt.Sprintf("plate %d of %d", i+1, len(out.Plates)),
				)
			}
		}
	}
	out.Machine = planState.Resolved.Machine
	out.Material = planState.Resolved.Material
	out.IsDone = !slices.ContainsFunc(out.Plates, func(p slicedPlate) bool { return p.State != slicerapi.SliceDone })
	for i, plate := range out.Plates {
		out.EstimatedSeconds += plate.EstimatedSeconds * float64(plate.RepeatCount)
		out.FilamentG = roundToThousandths(out.FilamentG + plate.FilamentG*float64(plate.RepeatCount))
		if plate.FileID != "" {
			out.Plates[i].Submission = &submission{
				plate.FileID,
				plate.PartCount * plate.RepeatCount,
				plate.PartCount,
				fmt.Sprintf("%s, plate %d", name, plate.PlateNumber),
				strings.Fields(planState.Settings.PrinterID),
			}
		}
	}
	return out, err
}

// savePlates packs p for the setup resolved, stores each plate as one model and returns the plates. The output is
// deterministic, so an unchanged plate reuses its cached slice.
func (s *service) savePlates(
	ctx context.Context,
	p *project,
	resolved slicerapi.ResolvedSetup,
) (plates []slicedPlate, err error) {
	itemsByObject, err := s.packPlates(ctx, p, resolved)
	if err != nil {
		return nil, err
	}
	for i, view := range p.buildPlateViews() {
		var items []threemf.Item
		for _, objectPlacement := range p.Plates[i].Placements {
			items = append(
				items,
				engines.TransformItems(itemsByObject[objectPlacement.ObjectID], objectPlacement.buildTransform())...)
		}
		triangleCount := 0
		for _, part := range threemf.ListSolids(items) {
			triangleCount += len(part.Mesh.Triangles)
		}
		if triangleCount > mesh.MaxTriangles {
			return nil, errcode.Errorf(
				errcode.TooLarge,
				"plate %d has %d triangles, which exceeds the limit of %d; use fewer copies or a coarser model",
				view.PlateNumber, triangleCount, mesh.MaxTriangles,
			)
		}
		file, err := s.saveFile(
			ctx,
			fmt.Sprintf("%s-plate-%d.3mf", p.Name, view.PlateNumber),
			func(w io.Writer) error { return threemf.Write(w, items) },
		)
		if err != nil {
			return nil, err
		}
		plates = append(plates, slicedPlate{plateView: view, Model: file.ID})
	}
	return plates, s.saveProject(ctx, p)
}
