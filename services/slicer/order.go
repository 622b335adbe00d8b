package slicer

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/api/slicerapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/filament"
	"github.com/printherd/printherd/internal/fileformat/fileinfo"
	"github.com/printherd/printherd/internal/fileformat/threemf"
	"github.com/printherd/printherd/internal/sample"
	"github.com/printherd/printherd/internal/slicing/engines"
	"github.com/printherd/printherd/internal/slicing/profile"
	"github.com/printherd/printherd/internal/slicing/slicersettings"
)

// sliceJob holds the fully resolved inputs of a slice, so that the slice runs with exactly the approved inputs.
type sliceJob struct {
	ModelID string               `json:"model"`
	Name    string               `json:"name"`
	Options engines.SliceOptions `json:"order"`
	// Engine is nil if only a rough estimate is possible.
	Engine *slicerapi.Engine `json:"engine"`
	Notes  []string          `json:"notes"`
}

func (j sliceJob) computeID() (string, error) {
	inputs, err := wire.Marshal([]any{j.ModelID, j.Options, j.Engine})
	return fmt.Sprintf("%.10x", sha256.Sum256(inputs)), err
}

func (j sliceJob) buildFileName() string {
	recipe := j.Options.Recipe
	name := fmt.Sprintf("%.180s_%s_%smm", j.Name, recipe.Material, recipe.Settings["layer_height"])
	if steps := j.Options.Steps; len(steps) > 0 {
		name += fmt.Sprintf("_%s-to-%g", recipe.Settings["nozzle_temperature"], steps[len(steps)-1].NozzleC)
	}
	if recipe.IsBambu {
		return name + ".gcode.3mf"
	}
	return name + ".gcode"
}

// resolvedProfiles is a SliceSetup with its overrides applied and its inheritance flattened.
type resolvedProfiles struct {
	recipe   *profile.Recipe
	findings slicersettings.Findings
	engines  map[profile.Dialect]*slicerapi.Engine
	printer  *printer.Status
}

func (s *service) resolveProfiles(
	ctx context.Context,
	setup slicerapi.SliceSetup,
	overrides map[string]any,
	color string,
) (resolvedProfiles, error) {
	out := resolvedProfiles{engines: map[profile.Dialect]*slicerapi.Engine{}}
	if color != "" {
		var err error
		color, err = filament.ParseColor(color)
		if err != nil {
			return out, errcode.Errorf(errcode.InvalidInput, "color: %v", err)
		}
	}
	request := profile.Request{
		Machine:  setup.Machine,
		Process:  setup.Process,
		Filament: setup.Filament,
		Color:    color,
		BedType:  s.config.BedType,
	}
	for _, dialect := range listDialects() {
		engine, isInstalled, err := s.findEngine(ctx, dialect)
		if err != nil {
			return out, err
		}
		if isInstalled {
			out.engines[dialect] = &engine
			request.PreferredDialect = cmp.Or(request.PreferredDialect, dialect)
		}
	}
	if setup.PrinterID != "" {
		printerCache, err := s.getPrinterCache()
		if err != nil {
			return out, err
		}
		printer, err := printerCache.Printer(setup.PrinterID)
		if err != nil {
			return out, err
		}
		out.printer, request.Printer = &printer.Status, toProfilePrinter(printer.Status)
		for _, key := range slices.Concat([]string{printer.ID}, printer.Groups, []string{printer.Model}) {
			request.Machine = cmp.Or(request.Machine, s.config.Machines[key])
		}
	}
	request.Overrides, out.findings = s.getCatalog().Parse(overrides)
	recipe, findings, err := s.newProfileSet().Resolve(request)
	out.recipe = recipe
	out.findings = append(out.findings, findings...)
	return out, err
}

func toProfilePrinter(status printer.Status) *profile.Printer {
	printer := &profile.Printer{
		IsBambu:  status.GCodeFlavor == printer.FlavorBambu,
		Model:    status.Model,
		NozzleMM: status.NozzleMM,
		MinMM:    status.Limits.MinMM,
		MaxMM:    status.Limits.MaxMM,
		IsModel:  func(model string) bool { return printer.NormalizeModel(model) == printer.NormalizeModel(status.Model) },
	}
	for _, loadedFilament := range status.Filaments {
		if printer.Material == "" || loadedFilament.IsActive {
			printer.Material = loadedFilament.Material
			printer.Color = loadedFilament.Color
		}
	}
	return printer
}

// wrapProfileError returns err, an error from profile resolution, with an error code.
func wrapProfileError(err error) error {
	switch {
	case err == nil || errcode.CodeOf(err) != errcode.Internal:
		return err
	case errors.Is(err, profile.ErrUnknown):
		return errcode.Errorf(errcode.NotFound, "%v", err)
	case errors.Is(err, profile.ErrNoBambuProfile):
		return errcode.Errorf(CodeNoEngine, "%v. %s", err, bambuSetupHint)
	}
	return errcode.Errorf(errcode.InvalidInput, "%v", err)
}

const bambuSetupHint = "Install one on a worker (slicer.orcaslicer) and add its profiles directory to " +
	"slicer.profile_dirs, or slice the model manually and add the .gcode.3mf with file_add"

// planSlice resolves in to a sliceJob. If isEstimateOnly is set, a missing engine results in a rough estimate instead
// of an error.
func (s *service) planSlice(
	ctx context.Context,
	in slicerapi.SliceInput,
	isEstimateOnly bool,
) (operation.Plan, sliceJob, error) {
	name, err := s.lookUpModelName(ctx, in.Model)
	if err != nil {
		return operation.Plan{}, sliceJob{}, err
	}
	job := sliceJob{ModelID: in.Model, Name: name}
	profiles, err := s.resolveProfiles(ctx, in.SliceSetup, in.Overrides, in.Color)
	if isEstimateOnly && errors.Is(err, profile.ErrNoBambuProfile) {
		job.Notes = []string{
			"No Bambu Lab profile was found, so a generic machine stood in; a Bambu Lab printer is usually quicker.",
		}
		profiles, err = s.resolveProfiles(ctx, slicerapi.SliceSetup{
			Machine:  "klipper-250",
			Process:  in.Process,
			Filament: in.Filament,
		}, in.Overrides, in.Color)
		profiles.engines = nil
	}
	if err := wrapProfileError(cmp.Or(profiles.findings.Err(), err)); err != nil {
		return operation.Plan{}, sliceJob{}, err
	}
	recipe := *profiles.recipe
	job.Options = engines.SliceOptions{
		Recipe:      recipe,
		PlateNumber: in.PlateNumber,
		CopyCount:   in.CopyCount,
		Scale:       in.Scale,
	}
	job.Engine, job.Notes = profiles.engines[recipe.Dialect], append(
		job.Notes,
		profiles.findings.ListMessages(slicersettings.SeverityWarning)...)
	if job.Engine == nil && !isEstimateOnly && recipe.IsBambu {
		return operation.Plan{}, sliceJob{}, errcode.Errorf(
			CodeNoEngine,
			"slicing for a Bambu Lab printer requires OrcaSlicer or Bambu Studio, and no worker has either. %s",
			bambuSetupHint,
		)
	}
	if job.Engine == nil && !isEstimateOnly && len(profiles.engines) > 0 {
		return operation.Plan{}, sliceJob{}, errcode.Errorf(
			CodeNoEngine,
			"machine profile %q requires %s, which is not installed on any worker; install that slicer, or specify "+
				"another machine",
			recipe.MachineName,
			recipe.Dialect.FormatSlicerNames(),
		)
	}
	if profiles.printer != nil {
		if err := checkPrinterCompatibility(recipe, *profiles.printer); err != nil {
			return operation.Plan{}, sliceJob{}, errcode.Errorf(
				errcode.InvalidInput,
				"machine %q with filament %q is incompatible with the printer %s: %v",
				recipe.MachineName,
				recipe.FilamentName,
				profiles.printer.ID,
				err,
			)
		}
	}
	unusualSettings := profiles.findings.ListMessages(slicersettings.SeverityNeedsApproval)
	job.Notes = append(job.Notes, unusualSettings...)
	return operation.Plan{
		Question: fmt.Sprintf(
			"Slice %d × %q for %s in %s with %s?",
			in.CopyCount,
			name,
			recipe.MachineName,
			recipe.FilamentName,
			recipe.ProcessName,
		),
		Details:             unusualSettings,
		AlwaysNeedsApproval: len(unusualSettings) > 0,
	}, job, nil
}

// checkPrinterCompatibility runs the queue's preflight check of recipe against target, before the file is sliced.
func checkPrinterCompatibility(recipe profile.Recipe, target printer.Status) error {
	file := printer.File{Format: printer.FormatGCode}
	getNumber := recipe.Settings.GetNumber
	if recipe.IsBambu {
		file.Format = printer.FormatSliced3MF
	}
	return printer.Preflight(file, printer.SlicedPlate{
		PrinterModel: recipe.PrinterModel, NozzleMM: recipe.NozzleMM,
		MaxNozzleC: max(getNumber("nozzle_temperature"), getNumber("nozzle_temperature_initial_layer")),
		MaxBedC:    max(getNumber("hot_plate_temp"), getNumber("hot_plate_temp_initial_layer")),
	}, target)
}

// lookUpModelName checks that model exists, and returns its name without the extension.
func (s *service) lookUpModelName(ctx context.Context, model string) (string, error) {
	if name, isSample := strings.CutPrefix(model, sample.Prefix); isSample {
		if !slices.Contains(sample.ListModelNames(), model) {
			return "", errcode.Errorf(
				errcode.NotFound,
				"model: sample %q does not exist; expected one of %s",
				model,
				strings.Join(sample.ListModelNames(), ", "),
			)
		}
		return name, nil
	}
	file, err := libraryapi.DescribeFile.Request(ctx, s.conn, model)
	if err != nil {
		return "", fmt.Errorf("model: %w", err)
	}
	if len(file.Plates) > 0 {
		return "", errcode.Errorf(
			errcode.InvalidInput,
			"model: %q is already sliced; file_inspect returns its time and filament, and job_submit prints it",
			file.Name,
		)
	}
	return strings.TrimSuffix(file.Name, path.Ext(file.Name)), nil
}

// loadLayout fetches the model name, using spoolDir, and returns its layout on the bed under options. A worker calls it
// before slicing, and the service for a rough estimate.
func loadLayout(
	ctx context.Context,
	conn *bus.Conn,
	name string,
	options engines.SliceOptions,
	spoolDir string,
) (engines.Layout, error) {
	if sampleMesh := sample.NewModel(name); sampleMesh != nil {
		return engines.PlaceModel(ctx, threemf.NewModel(sampleMesh), options)
	}
	object, err := store.FetchObject(ctx, conn, libraryapi.FileStore, name, spoolDir)
	if err != nil {
		return engines.Layout{}, err
	}
	defer object.Close()
	model, err := fileinfo.ReadModel(ctx, object, object.SizeBytes)
	if err != nil {
		return engines.Layout{}, fmt.Errorf("%w: %w", engines.ErrModel, err)
	}
	return engines.PlaceModel(ctx, model, options)
}

// wrapSliceError returns err, a slicing error, with an error code.
func wrapSliceError(err error) *errcode.Error {
	codedErr := errcode.AsError(err)
	if errors.Is(err, engines.ErrModel) {
		codedErr.Code = CodeInvalidModel
	} else if codedErr.Code == errcode.Internal {
		codedErr.Code = CodeSliceFailed
	}
	return codedErr
}

// checkSlice returns an error unless args is a valid slice that the queue can run later, when no operator is available
// to approve it.
func (s *service) checkSlice(ctx context.Context, args wire.RawJSON) (emptyResult wire.None, _ error) {
	var in slicerapi.SliceInput
	if err := wire.Unmarshal(args, &in); err != nil {
		return emptyResult, err
	}
	plan, job, err := s.planSlice(ctx, in, false)
	switch {
	case err != nil:
		return emptyResult, err
	case job.Engine == nil:
		return emptyResult, errcode.Errorf(
			CodeNoEngine,
			"no worker has a slicer for model %q; install PrusaSlicer, or submit a file that is already sliced",
			job.Name,
		)
	case plan.AlwaysNeedsApproval:
		return emptyResult, errcode.Errorf(
			errcode.InvalidInput,
			"overrides: %s; call slice, which requests operator approval, and submit the returned file_id",
			strings.Join(plan.Details, "; "),
		)
	}
	return emptyResult, nil
}
