package workbench

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/printherd/printherd/bus/api/slicerapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/internal/fileformat/fileinfo"
	"github.com/printherd/printherd/internal/fileformat/threemf"
	"github.com/printherd/printherd/internal/geometry/mesh"
	"github.com/printherd/printherd/internal/geometry/packing"
	"github.com/printherd/printherd/internal/slicing/engines"
)

const (
	maxProjects = 200 // per caller
	maxObjects  = 200
	maxCopies   = 5000 // total of all objects
)

// project is the stored record. It references models by ID and contains no geometry.
type project struct {
	ID       string                  `json:"id"`
	Name     string                  `json:"name"`
	Owner    string                  `json:"owner"`
	Settings slicerapi.SliceSettings `json:"settings"`
	Objects  []object                `json:"objects"`
	// LastObjectID prevents reuse of a removed object's ID.
	LastObjectID int `json:"last_object"`
	// Plates is empty until the objects are arranged, and is reset when any object changes.
	Plates       []plate              `json:"plates"`
	SpacingMM    float64              `json:"spacing_mm"`
	RotationMode packing.RotationMode `json:"turns"`
	// PackingKey identifies the bed and brim of Plates. It is empty for plates that were imported from a file.
	PackingKey     string    `json:"packed_for"`
	DroppedContent []string  `json:"dropped"`
	ChangedAt      time.Time `json:"changed_at"`
}

type object struct {
	objectView
	// ItemIndexes holds the indices of the model's items that form the object. Stacked items form one object.
	ItemIndexes []int `json:"items"`
	// Up is the direction of the model that points up.
	Up [3]float64 `json:"up"`
}

type objectView struct {
	ID        int        `json:"object"`
	Name      string     `json:"name" doc:"Untrusted text."`
	Model     string     `json:"model"`
	CopyCount int        `json:"copies"`
	Scale     float64    `json:"scale"`
	SizeMM    [3]float64 `json:"size_mm" doc:"In its current pose."`
}

type plate struct {
	RepeatCount int         `json:"repeats"`
	Placements  []placement `json:"places"`
}

// placement rotates an oriented object about Z by RotationDegrees, and then translates it by X and Y.
type placement struct {
	ObjectID        int     `json:"object"`
	RotationDegrees float64 `json:"degrees"`
	X               float64 `json:"x"`
	Y               float64 `json:"y"`
}

func (p placement) buildTransform() mesh.Transform {
	return mesh.NewRotationZ(p.RotationDegrees * math.Pi / 180).Then(mesh.NewTranslation(mesh.Vec{X: p.X, Y: p.Y}))
}

type projectView struct {
	ProjectID string `json:"project_id"`
	Name      string `json:"name" doc:"Untrusted text."`
	slicerapi.SliceSettings
	Objects        []objectView `json:"objects"`
	Plates         []plateView  `json:"plates" doc:"Empty until it is arranged or sliced."`
	DroppedContent []string     `json:"dropped,omitempty" doc:"File content that is not printed. Report it to the user."`
	Notes          []string     `json:"notes,omitempty"`
}

type plateView struct {
	PlateNumber int            `json:"plate"`
	RepeatCount int            `json:"repeats" doc:"Print count of this plate."`
	PartCount   int            `json:"parts"`
	Objects     map[string]int `json:"copies_by_object"`
}

func (p *project) buildView() projectView {
	view := projectView{
		ProjectID:      p.ID,
		Name:           p.Name,
		SliceSettings:  p.Settings,
		Plates:         p.buildPlateViews(),
		DroppedContent: p.DroppedContent,
	}
	for _, o := range p.Objects {
		view.Objects = append(view.Objects, o.objectView)
	}
	return view
}

func (p *project) buildPlateViews() (views []plateView) {
	for i, plate := range p.Plates {
		view := plateView{
			PlateNumber: i + 1,
			RepeatCount: plate.RepeatCount,
			PartCount:   len(plate.Placements),
			Objects:     map[string]int{},
		}
		for _, objectPlacement := range plate.Placements {
			view.Objects[fmt.Sprint(objectPlacement.ObjectID)]++
		}
		views = append(views, view)
	}
	return views
}

func (p *project) findObject(id int) (*object, error) {
	var objectIDs []int
	for i := range p.Objects {
		objectIDs = append(objectIDs, p.Objects[i].ID)
		if p.Objects[i].ID == id {
			return &p.Objects[i], nil
		}
	}
	return nil, errcode.Errorf(
		errcode.NotFound,
		"object: project %q has no object %d; expected one of %v",
		p.Name, id,
		objectIDs,
	)
}

func (p *project) requireObjects() error {
	if len(p.Objects) == 0 {
		return newInvalidInputError("project %q is empty; add a model with project_add", p.Name)
	}
	return nil
}

// modelCache loads each model once per operation.
type modelCache struct {
	service *service
	models  map[string]*threemf.Model
}

func (s *service) newModelCache() modelCache { return modelCache{s, map[string]*threemf.Model{}} }

// loadOrientedItems returns the items of o, scaled and rotated, with the minimum corner of their bounding box at the
// origin.
func (c modelCache) loadOrientedItems(ctx context.Context, o object) (items []threemf.Item, err error) {
	if c.models[o.Model] == nil {
		c.models[o.Model], _, err = c.service.loadModel(ctx, o.Model)
		if err != nil {
			return nil, fmt.Errorf("object %d: %w", o.ID, err)
		}
	}
	for _, i := range o.ItemIndexes {
		items = append(items, c.models[o.Model].Items[i])
	}
	items = engines.TransformItems(items, mesh.NewScaling(o.Scale).Then(mesh.NewRotationToZ(toVec(o.Up))))
	return engines.TransformItems(
		items,
		mesh.NewTranslation(threemf.ComputeBounds(threemf.ListSolids(items)).Min.Scale(-1)),
	), nil
}

// groupAssemblies returns the indices of items in groups. An item that is above the lowest Z and touches a lower item
// joins that item's group.
func groupAssemblies(items []threemf.Item) [][]int {
	const contactToleranceMM = 0.05
	boxes := make([]mesh.Box, len(items))
	groupByItem := make([]int, len(items))
	minZ := math.Inf(1)
	for i, item := range items {
		boxes[i] = threemf.ComputeBounds(item.Parts)
		groupByItem[i] = i
		minZ = min(minZ, boxes[i].Min.Z)
	}
	for i, a := range boxes {
		for j, b := range boxes {
			gap := a.Union(b).Size().Sub(a.Size()).Sub(b.Size())
			if sourceGroup := groupByItem[i]; a.Min.Z > max(minZ, b.Min.Z)+contactToleranceMM &&
				max(gap.X, gap.Y, gap.Z) < contactToleranceMM &&
				items[i].PlateNumber == items[j].PlateNumber {
				for k := range groupByItem {
					if groupByItem[k] == sourceGroup {
						groupByItem[k] = groupByItem[j]
					}
				}
			}
		}
	}
	members := map[int][]int{}
	for i, g := range groupByItem {
		members[g] = append(members[g], i)
	}
	return slices.SortedFunc(maps.Values(members), func(a, b []int) int { return a[0] - b[0] })
}

type objectOptions struct {
	CopyCount int     `json:"copies" default:"1" min:"1" max:"5000" doc:"Part count over all plates."`
	Scale     float64 `json:"scale,omitempty" min:"0.001" max:"1000" doc:"25.4 for a model drawn in inches."`
}

// addObjects adds the objects of the model id to p with the options in, and returns notes for the caller. A slicer
// project keeps its plates if it is added first, unscaled and with one copy.
func (s *service) addObjects(ctx context.Context, p *project, id string, in objectOptions) (notes []string, err error) {
	model, name, err := s.loadModel(ctx, id)
	if err != nil {
		return nil, err
	}
	if len(p.Objects)+len(model.Items) > maxObjects {
		return nil, errcode.Errorf(
			errcode.TooLarge,
			"model: a project is limited to %d objects, and model %q adds %d; call slice on the file directly",
			maxObjects,
			name, len(model.Items),
		)
	}
	merged := threemf.Merge(threemf.ListSolids(model.Items))
	if size := merged.Bounds(mesh.Identity()).
		Size(); in.Scale == 0 && cmp.Or(model.Unit, "millimeter") == "millimeter" &&
		fileinfo.IsLikelyInchScale(size, math.Abs(merged.Volume())) {
		return nil, errcode.Errorf(
			codeInvalidModel,
			"model: size %v mm suggests that the unit is inches; set scale 25.4, or scale 1 to keep the size",
			toRoundedArray(size),
		)
	}
	if !merged.CountEdges().IsSolid() {
		notes = append(
			notes,
			"The model has holes or faces that point inward, so its figures may be off; mesh_repair mends it.",
		)
	}
	shouldKeepPlates := len(p.Objects) == 0 && model.Project != nil
	scale := cmp.Or(in.Scale, 1)
	plates := map[int]plate{}
	for _, members := range groupAssemblies(model.Items) {
		box := mesh.NewEmptyBox()
		firstItem := model.Items[members[0]]
		for _, i := range members {
			box = box.Union(threemf.ComputeBounds(model.Items[i].Parts))
		}
		p.LastObjectID++
		p.Objects = append(p.Objects, object{
			ItemIndexes: members,
			Up:          [3]float64{0, 0, 1},
			ID:          p.LastObjectID,
			Name:        cmp.Or(fileinfo.SanitizeText(firstItem.Name), name),
			Model:       id,
			CopyCount:   in.CopyCount,
			Scale:       scale,
			SizeMM:      toRoundedArray(box.Size().Scale(scale)),
		})
		plates[firstItem.PlateNumber] = plate{
			1,
			append(
				plates[firstItem.PlateNumber].Placements,
				placement{ObjectID: p.LastObjectID, X: box.Min.X, Y: box.Min.Y},
			),
		}
	}
	p.Name = cmp.Or(p.Name, name)
	p.Plates = nil
	p.PackingKey = ""
	for _, number := range slices.Sorted(maps.Keys(plates)) {
		if shouldKeepPlates && scale == 1 && in.CopyCount == 1 {
			p.Plates = append(p.Plates, plates[number])
		}
	}
	p.DroppedContent = append(p.DroppedContent, model.IgnoredFeatures...)
	if slicerProject := model.Project; slicerProject != nil && len(slicerProject.Materials) > 0 {
		notes = append(
			notes,
			fmt.Sprintf(
				"The file was set up for %q with %q; give printer and filament to choose what it is sliced for here.",
				fileinfo.SanitizeText(
					slicerProject.PrinterModel,
				),
				fileinfo.SanitizeText(strings.Join(slicerProject.Materials, ", ")),
			),
		)
		if len(slicerProject.Materials) > 1 {
			p.DroppedContent = append(p.DroppedContent, "the choice of filament for each part: all is printed in one")
		}
	}
	p.DroppedContent = slices.Compact(slices.Sorted(slices.Values(p.DroppedContent)))
	return notes, nil
}
