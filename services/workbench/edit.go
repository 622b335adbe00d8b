package workbench

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/slicerapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/fileformat/fileinfo"
	"github.com/printherd/printherd/internal/geometry/packing"
)

func (s *service) declareProjectOperations() []operation.Operation {
	return []operation.Operation{
		s.declareExclusiveOperation(
			operation.Spec{
				Name: "project_open",
				Description: "Create a project, to print many copies or several models on few plates: then " +
					"project_orient, project_slice and job_submit. A Bambu, Orca or Prusa 3MF keeps its plates.",
			},
			func(in openInput) string { return fmt.Sprintf("Open the project %.40q?", cmp.Or(in.Name, in.Model)) },
			s.openProject,
		),
		s.declareExclusiveOperation(operation.Spec{Name: "project_add", Description: "Add a model to a project."},
			func(in addInput) string {
				return fmt.Sprintf("Add %d × %.20q to the project %q?", in.CopyCount, in.Model, in.ProjectID)
			}, s.addModel),
		s.declareExclusiveOperation(
			operation.Spec{
				Name:        "project_set",
				Idempotent:  true,
				Description: "Change a project's profiles, overrides or copies. Omitted fields stay.",
			},
			func(in setInput) string { return fmt.Sprintf("Change the project %q?", in.ProjectID) },
			s.updateProject,
		),
		operation.NewRead(operation.Spec{
			Name:        "project_show",
			Description: "A project's objects, plates and settings; without project_id, your project list.",
		}, s.showProject),
		s.declareExclusiveOperation(
			operation.Spec{
				Name:        "project_delete",
				Destructive: true,
				Description: "Delete a project, not its files or jobs.",
			},
			func(in projectRef) string { return fmt.Sprintf("Delete the project %q?", in.ProjectID) },
			s.deleteProject,
		),
	}
}

type projectRef struct {
	ProjectID string `json:"project_id" maxlen:"64"`
}

type modelRef struct {
	Model string `json:"model" maxlen:"200" doc:"A file_id from file_add, or sample:cube-20."`
}

// setupInput is slicerapi.SliceSetup with shorter descriptions, because every client reads the complete tool list.
type setupInput struct {
	PrinterID string `json:"printer,omitempty" maxlen:"64" doc:"This and the next three are as in slice."`
	Machine   string `json:"machine,omitempty" maxlen:"200"`
	Process   string `json:"process,omitempty" maxlen:"200"`
	Filament  string `json:"filament,omitempty" maxlen:"200"`
}

type settingsChanges struct {
	setupInput
	Color     string         `json:"color,omitempty" maxlen:"32" doc:"#RRGGBB or a name; default the printer's."`
	Overrides map[string]any `json:"overrides,omitempty" items:"0,200" doc:"Settings from settings_find; \"\" removes one."`
}

// applyTo merges the changes into settings. A new Printer or Machine replaces both fields, because the old value could
// conflict with it.
func (c settingsChanges) applyTo(settings *slicerapi.SliceSettings) {
	if c.PrinterID != "" || c.Machine != "" {
		settings.PrinterID = c.PrinterID
		settings.Machine = c.Machine
	}
	settings.Process = cmp.Or(c.Process, settings.Process)
	settings.Filament = cmp.Or(c.Filament, settings.Filament)
	settings.Color = cmp.Or(c.Color, settings.Color)
	mergedOverrides := map[string]any{}
	for _, overrides := range []map[string]any{settings.Overrides, c.Overrides} {
		for key, value := range overrides {
			mergedOverrides[strings.ToLower(strings.TrimSpace(key))] = value
		}
	}
	maps.DeleteFunc(mergedOverrides, func(_ string, value any) bool { return value == "" })
	settings.Overrides = mergedOverrides
}

// validateAndSaveProject stores p if the slicer service accepts its settings, and returns its view, with notes before
// the slicer's notes.
func (s *service) validateAndSaveProject(ctx context.Context, p *project, notes []string) (projectView, error) {
	resolved, err := slicerapi.ResolveSetup.Request(ctx, s.conn, p.Settings)
	if err != nil {
		return projectView{}, err
	}
	view := p.buildView()
	view.Notes = slices.Concat(notes, resolved.Notes)
	for _, unusualSetting := range resolved.UnusualSettings {
		view.Notes = append(view.Notes, unusualSetting+", so slicing will need a person's approval")
	}
	return view, s.saveProject(ctx, p)
}

type openInput struct {
	Name  string `json:"name,omitempty" maxlen:"80"`
	Model string `json:"model,omitempty" maxlen:"200" doc:"A file_id from file_add, or sample:cube-20."`
	objectOptions
	settingsChanges
}

func (s *service) openProject(ctx context.Context, caller access.Caller, in openInput) (view projectView, err error) {
	ownedProjects, err := s.listProjects(ctx, func(owner string) bool { return owner == caller.Name })
	if err != nil {
		return view, err
	}
	if len(ownedProjects) >= maxProjects {
		return view, errcode.Errorf(
			errcode.TooLarge,
			"caller %q has reached the limit of %d projects; delete a project with project_delete",
			caller.Name, maxProjects,
		)
	}
	p := &project{
		ID:           wire.NewID(),
		Name:         fileinfo.SanitizeText(in.Name),
		Owner:        caller.Name,
		SpacingMM:    defaultSpacingMM,
		RotationMode: packing.RotateAny,
	}
	in.applyTo(&p.Settings)
	var notes []string
	if in.Model != "" {
		notes, err = s.addObjects(ctx, p, in.Model, in.objectOptions)
	} else if in.CopyCount > 1 || in.Scale != 0 {
		err = newInvalidInputError(
			"copies and scale require a model; actual copies %d, scale %g",
			in.CopyCount,
			in.Scale,
		)
	}
	if err != nil {
		return view, err
	}
	return s.validateAndSaveProject(ctx, p, notes)
}

type addInput struct {
	projectRef
	modelRef
	objectOptions
}

func (s *service) addModel(ctx context.Context, caller access.Caller, in addInput) (projectView, error) {
	p, err := s.findProject(ctx, caller, in.ProjectID)
	if err != nil {
		return projectView{}, err
	}
	notes, err := s.addObjects(ctx, p, in.Model, in.objectOptions)
	if err != nil {
		return projectView{}, err
	}
	return s.validateAndSaveProject(ctx, p, notes)
}

type setInput struct {
	projectRef
	settingsChanges
	ObjectID  int  `json:"object,omitempty" min:"1" doc:"For copies, if there are several."`
	CopyCount *int `json:"copies,omitempty" min:"0" max:"5000" doc:"0 removes the object."`
}

func (s *service) updateProject(ctx context.Context, caller access.Caller, in setInput) (projectView, error) {
	p, err := s.findProject(ctx, caller, in.ProjectID)
	if err != nil {
		return projectView{}, err
	}
	in.applyTo(&p.Settings)
	switch {
	case in.CopyCount == nil && in.ObjectID != 0:
		return projectView{}, newInvalidInputError(
			"object requires copies; profiles and overrides apply to the entire project (actual object %d)",
			in.ObjectID,
		)
	case in.CopyCount == nil:
		return s.validateAndSaveProject(ctx, p, nil)
	case in.ObjectID == 0 && len(p.Objects) == 1:
		in.ObjectID = p.Objects[0].ID
	case in.ObjectID == 0:
		return projectView{}, newInvalidInputError(
			"object: required with copies, because the project has %d objects; project_show lists the objects",
			len(p.Objects),
		)
	}
	o, err := p.findObject(in.ObjectID)
	if err != nil {
		return projectView{}, err
	}
	if o.CopyCount != *in.CopyCount {
		o.CopyCount, p.Plates = *in.CopyCount, nil
	}
	p.Objects = slices.DeleteFunc(p.Objects, func(o object) bool { return o.CopyCount == 0 })
	return s.validateAndSaveProject(ctx, p, nil)
}

type showInput struct {
	ProjectID string `json:"project_id,omitempty" maxlen:"64"`
}

type showOutput struct {
	Project  *projectView     `json:"project,omitempty"`
	Projects []projectSummary `json:"projects,omitzero" doc:"Latest change first."`
}

func (s *service) showProject(ctx context.Context, caller access.Caller, in showInput) (showOutput, error) {
	if in.ProjectID != "" {
		p, err := s.findProject(ctx, caller, in.ProjectID)
		return showOutput{Project: new(p.buildView())}, err
	}
	summaries, err := s.listProjects(ctx, func(owner string) bool { return canAccess(caller, owner) })
	return showOutput{Projects: summaries}, err
}
