package threemf

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/printherd/printherd/internal/geometry/mesh"
)

// MaxNestingDepth limits the nesting of components, and MaxInstances the number of objects and components in a model.
const (
	MaxNestingDepth = 32
	MaxInstances    = 200_000
)

// ErrNotModel means that a ZIP archive is not a 3MF.
var ErrNotModel = errors.New("the ZIP archive contains no 3MF model")

// Model is the geometry that a 3MF builds, in mm.
type Model struct {
	Application string
	// Unit is the unit that the file declares.
	Unit  string
	Items []Item
	// Project is nil unless a slicer saved its settings in the file.
	Project *Project
	// IgnoredFeatures lists the file's slicer data other than geometry, such as painting.
	IgnoredFeatures []string
	Thumbnail       []byte
}

// Item is one printable object on a plate.
type Item struct {
	Name string
	// PlateNumber counts from 1. All plates are adjacent in one coordinate space.
	PlateNumber int
	Parts       []Part
	// Cutouts are negative parts, which a slicer subtracts from Parts.
	Cutouts []Part
	// Helpers are modifiers and support blockers and enforcers, which are not printed.
	Helpers []Part
}

// Part is one placement of a welded mesh, which other parts may share.
type Part struct {
	Mesh      *mesh.Mesh
	Transform mesh.Transform
}

// ListSolids returns the parts of items that are printed.
func ListSolids(items []Item) (parts []Part) {
	for _, item := range items {
		parts = append(parts, item.Parts...)
	}
	return parts
}

// Merge returns parts as one mesh, with each part's transform applied.
func Merge(parts []Part) *mesh.Mesh {
	merged := &mesh.Mesh{}
	for _, part := range parts {
		merged.Append(part.Mesh, part.Transform)
	}
	return merged
}

// ComputeBounds returns the bounding box of parts.
func ComputeBounds(parts []Part) mesh.Box {
	box := mesh.NewEmptyBox()
	for _, part := range parts {
		box = box.Union(part.Mesh.Bounds(part.Transform))
	}
	return box
}

// ReadModel returns the archive's geometry.
func (a *Archive) ReadModel() (*Model, error) {
	rootName, err := a.findRootPart()
	if err != nil {
		return nil, err
	}
	resolver := &modelResolver{
		archive:         a,
		parts:           map[string]*modelPart{},
		volumeCache:     map[*object][]meshVolume{},
		ignoredFeatures: map[string]bool{},
	}
	root, err := resolver.loadPart(rootName)
	if err != nil {
		return nil, err
	}
	scale, isKnownUnit := map[string]float64{
		"micron":     0.001,
		"millimeter": 1,
		"centimeter": 10,
		"inch":       25.4,
		"foot":       304.8,
		"meter":      1000,
	}[root.unit]
	if !isKnownUnit {
		return nil, fmt.Errorf("%w: unit %.20q is not defined by the 3MF specification", ErrCorrupt, root.unit)
	}
	model := &Model{Application: root.application, Unit: root.unit}
	resolver.layout, err = a.readLayout()
	if err != nil {
		return nil, err
	}
	instanceCounts := map[string]int{}
	for _, ref := range root.build {
		instance := instanceKey{ref.id, instanceCounts[ref.id]}
		instanceCounts[ref.id]++
		if !ref.isPrintable {
			continue
		}
		resolver.settings = resolver.layout.objects[ref.id]
		item := Item{
			Name:        resolver.settings.Metadata.getValue("name"),
			PlateNumber: cmp.Or(resolver.layout.plateByInstance[instance], 1),
		}
		if err := resolver.resolveReference(&item, ref, mesh.NewScaling(scale), roleSolid, 0); err != nil {
			return nil, err
		}
		if len(item.Parts) > 0 {
			model.Items = append(model.Items, item)
		}
	}
	if len(model.Items) == 0 {
		return nil, mesh.ErrEmpty
	}
	model.Project, err = a.readProject(resolver.layout, resolver.ignoredFeatures)
	if err != nil {
		return nil, err
	}
	model.IgnoredFeatures = slices.Sorted(maps.Keys(resolver.ignoredFeatures))
	for _, name := range []string{"Metadata/plate_1.png", "Metadata/thumbnail.png"} {
		model.Thumbnail, err = a.readThumbnail(name)
		if model.Thumbnail != nil || err != nil {
			break
		}
	}
	return model, err
}

func (a *Archive) findRootPart() (string, error) {
	var relationshipList struct {
		List []struct {
			Target string `xml:",attr"`
			Type   string `xml:",attr"`
		} `xml:"Relationship"`
	}
	if err := a.decodeXML("_rels/.rels", &relationshipList); err != nil {
		return "", err
	}
	for _, relationship := range relationshipList.List {
		if strings.HasSuffix(relationship.Type, "/3dmodel") {
			return normalizePartName(relationship.Target), nil
		}
	}
	if defaultName := "3d/3dmodel.model"; a.entries[defaultName] != nil {
		return defaultName, nil
	}
	return "", ErrNotModel
}

// modelResolver resolves build items into transformed meshes.
type modelResolver struct {
	archive                    *Archive
	layout                     layout
	settings                   objectSettings // the settings of the item being resolved
	parts                      map[string]*modelPart
	volumeCache                map[*object][]meshVolume
	ignoredFeatures            map[string]bool
	readCounts, resolvedCounts elementCounts
}

// meshVolume is a contiguous range of an object's triangles that has one role.
type meshVolume struct {
	mesh *mesh.Mesh
	role role
}

func (r *modelResolver) loadPart(name string) (*modelPart, error) {
	if part := r.parts[name]; part != nil {
		return part, nil
	}
	part, err := r.archive.readPart(name, &r.readCounts)
	r.parts[name] = part
	return part, err
}

func (r *modelResolver) resolveReference(
	item *Item,
	ref reference,
	parentTransform mesh.Transform,
	inheritedRole role,
	depth int,
) error {
	if depth > MaxNestingDepth {
		return fmt.Errorf(
			"%w: component nesting has a cycle or exceeds the depth limit of %d",
			ErrLimit,
			MaxNestingDepth,
		)
	}
	part, err := r.loadPart(ref.part)
	if err != nil {
		return err
	}
	obj := part.objects[ref.id]
	if obj == nil {
		return fmt.Errorf("%w: reference to undefined object %.20q", ErrCorrupt, ref.id)
	}
	item.Name = cmp.Or(item.Name, obj.name)
	if obj.isPainted {
		r.ignoredFeatures["painted colors, seams or supports"] = true
	}
	transform := ref.transform.Then(parentTransform)
	r.resolvedCounts.elementCount++
	for _, volume := range r.splitVolumes(obj, depth) {
		r.resolvedCounts.elementCount++
		r.resolvedCounts.triangleCount += len(volume.mesh.Triangles)
		switch cmp.Or(inheritedRole, volume.role) {
		case roleSolid:
			item.Parts = append(item.Parts, Part{volume.mesh, transform})
		case roleCutout:
			item.Cutouts = append(item.Cutouts, Part{volume.mesh, transform})
		case roleHelper:
			item.Helpers = append(item.Helpers, Part{volume.mesh, transform})
			r.ignoredFeatures["modifiers and support blockers or enforcers"] = true
		}
	}
	if err := r.resolvedCounts.checkLimits(); err != nil {
		return err
	}
	if !transform.X.Point().IsValid() || !transform.Y.Point().IsValid() || !transform.Z.Point().IsValid() ||
		!transform.Origin.Point().IsValid() {
		return fmt.Errorf("%w: the transform of object %.20q is out of range", ErrCorrupt, ref.id)
	}
	for i, component := range obj.components {
		role := inheritedRole
		if depth == 0 {
			role = r.settings.findComponentRole(i, component.id)
		}
		if err := r.resolveReference(item, component, transform, role, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// splitVolumes returns the welded mesh of obj, split by the volumes that PrusaSlicer lists for it if depth is 0. The
// result is cached, so each mesh is welded once.
func (r *modelResolver) splitVolumes(obj *object, depth int) []meshVolume {
	volumes, isCached := r.volumeCache[obj]
	if isCached || len(obj.mesh.Triangles) == 0 {
		return volumes
	}
	nextTriangle := 0
	for _, v := range r.settings.Volumes {
		if depth == 0 && v.FirstTriangle >= nextTriangle && v.FirstTriangle <= v.LastTriangle &&
			v.LastTriangle < len(obj.mesh.Triangles) {
			submesh := mesh.Mesh{
				Vertices:  obj.mesh.Vertices,
				Triangles: obj.mesh.Triangles[v.FirstTriangle : v.LastTriangle+1],
			}
			volumes = append(volumes, meshVolume{submesh.WeldVertices(), parseRole(v.Metadata.getValue("volume_type"))})
			nextTriangle = v.LastTriangle + 1
		}
	}
	if volumes == nil {
		volumes = []meshVolume{{obj.mesh.WeldVertices(), roleSolid}}
	}
	r.volumeCache[obj], obj.mesh = volumes, mesh.Mesh{}
	return volumes
}

// NewModel returns a model that consists of the welded mesh m.
func NewModel(m *mesh.Mesh) *Model {
	return &Model{Items: []Item{{PlateNumber: 1, Parts: []Part{{m, mesh.Identity()}}}}}
}
