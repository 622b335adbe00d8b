package slicer

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/printherd/printherd/bus/api/slicerapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/internal/slicing/engines"
	"github.com/printherd/printherd/internal/slicing/profile"
	"github.com/printherd/printherd/internal/slicing/slicersettings"
)

func (s *service) resolveSetup(ctx context.Context, in slicerapi.SliceSettings) (slicerapi.ResolvedSetup, error) {
	resolved, err := s.resolveProfiles(ctx, in.SliceSetup, in.Overrides, in.Color)
	// Orienting, arranging and splitting need only the bed, which the knowledge base provides without the vendor's
	// profile.
	if errors.Is(err, profile.ErrNoBambuProfile) && resolved.printer != nil {
		if printerSpec, found := s.getKnowledge().
			FindPrinter(resolved.printer.Model); found &&
			printerSpec.VolumeMM != nil {
			printer := resolved.printer
			loadedMaterial, _ := s.getCatalog().FindMaterial(toProfilePrinter(*printer).Material)
			resolved, err = s.resolveProfiles(ctx, slicerapi.SliceSetup{
				Process:  in.Process,
				Filament: cmp.Or(in.Filament, loadedMaterial.Name),
			}, in.Overrides, in.Color)
			if err == nil {
				resolved.recipe.MachineName = printer.Model
				resolved.recipe.IsBambu = true
				resolved.recipe.Bed = printerSpec.ToBed()
			}
		}
	}
	if err := wrapProfileError(cmp.Or(resolved.findings.Err(), err)); err != nil {
		return slicerapi.ResolvedSetup{}, err
	}
	recipe := *resolved.recipe
	return slicerapi.ResolvedSetup{
		Machine:         recipe.MachineName,
		Material:        recipe.Material,
		IsBambu:         recipe.IsBambu,
		NozzleMM:        recipe.NozzleMM,
		BedOutline:      recipe.Bed.Outline,
		BedExcluded:     recipe.Bed.Excluded,
		HeightMM:        recipe.Bed.HeightMM,
		BrimMM:          engines.GetBrimWidthMM(recipe),
		BorderMM:        engines.ComputeBorderMM(recipe),
		FlowRatio:       cmp.Or(recipe.Settings.GetNumber("filament_flow_ratio"), 1),
		UnusualSettings: resolved.findings.ListMessages(slicersettings.SeverityNeedsApproval),
		Notes:           resolved.findings.ListMessages(slicersettings.SeverityWarning),
	}, nil
}

func (s *service) runAuthorizedSlice(
	ctx context.Context,
	in slicerapi.AuthorizedSlice,
) (slicerapi.SliceSummary, error) {
	plan, job, err := s.planSlice(ctx, slicerapi.SliceInput{
		Model:      in.Model,
		SliceSetup: in.SliceSetup,
		Overrides:  in.Overrides,
		Color:      in.Color,
		CopyCount:  1,
		Scale:      1,
	}, false)
	if err != nil {
		return slicerapi.SliceSummary{}, err
	}
	for _, unusualSetting := range plan.Details {
		if !slices.Contains(in.UnusualSettings, unusualSetting) {
			return slicerapi.SliceSummary{}, errcode.Errorf(
				errcode.Conflict,
				"the printer or a profile has changed since the call was authorized (%s); repeat the call",
				unusualSetting,
			)
		}
	}
	for _, step := range in.Steps {
		if job.Options.Recipe.IsBambu {
			return slicerapi.SliceSummary{}, errcode.Errorf(
				errcode.Unsupported,
				"steps: temperature steps are not supported for Bambu Lab files (machine %q)",
				job.Options.Recipe.MachineName,
			)
		}
		job.Options.Steps = append(job.Options.Steps, engines.TemperatureStep(step))
	}
	slice, err := s.runSlice(ctx, job, in.WaitS)
	return slicerapi.SliceSummary{
		SliceID:          slice.SliceID,
		State:            slice.State,
		FileID:           slice.FileID,
		LayerCount:       slice.LayerCount,
		EstimatedSeconds: slice.EstimatedSeconds,
		FilamentG:        slice.FilamentG,
		Notes:            slice.Notes,
	}, err
}
