package threemf

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"html"
	"io"
	"strconv"
	"strings"

	"github.com/printherd/printherd/internal/geometry/mesh"
)

// modelPart is one .model entry of the archive.
type modelPart struct {
	application string
	unit        string
	objects     map[string]*object
	build       []reference
}

type object struct {
	name       string
	mesh       mesh.Mesh
	components []reference
	isPainted  bool
}

// reference is a build item or a component.
type reference struct {
	part, id    string
	transform   mesh.Transform
	isPrintable bool
}

// elementCounts counts the elements of all parts of one model, to enforce the limits.
type elementCounts struct{ triangleCount, vertexCount, elementCount int }

func (a *Archive) readPart(name string, counts *elementCounts) (*modelPart, error) {
	r, err := a.openEntry(name)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	part := &modelPart{unit: "millimeter", objects: map[string]*object{}}
	current, isClosed := &object{}, false
	for t := newTagScanner(r); ; {
		err = t.nextTag()
		if errors.Is(err, io.EOF) && isClosed {
			return part, nil
		} else if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			return nil, newCorruptPartError(name, err)
		}
		switch string(t.name) {
		case "vertex":
			counts.vertexCount++
			err = current.addVertex(t)
		case "triangle":
			counts.triangleCount++
			err = current.addTriangle(t)
		case "object":
			counts.elementCount++
			attrs := t.readAttributes()
			current = &object{name: html.UnescapeString(attrs["name"])}
			part.objects[attrs["id"]] = current
		case "component":
			counts.elementCount++
			current.components, err = appendReference(current.components, name, t)
		case "item":
			counts.elementCount++
			part.build, err = appendReference(part.build, name, t)
		case "metadata":
			if t.readAttributes()["name"] == "Application" && !t.isSelfClosing {
				part.application = html.UnescapeString(t.peekText())
			}
		case "model":
			part.unit = cmp.Or(t.readAttributes()["unit"], part.unit)
			isClosed = t.isSelfClosing
		case "/model":
			isClosed = true
		}
		if err != nil {
			return nil, newCorruptPartError(name, err)
		}
		if err := counts.checkLimits(); err != nil {
			return nil, err
		}
	}
}

func (c *elementCounts) checkLimits() error {
	if c.triangleCount > mesh.MaxTriangles || c.vertexCount > 3*mesh.MaxTriangles {
		return mesh.ErrLimit
	}
	if c.elementCount > MaxInstances {
		return fmt.Errorf(
			"%w: object and component count exceeds %d (actual %d)",
			ErrLimit,
			MaxInstances,
			c.elementCount,
		)
	}
	return nil
}

func (o *object) addVertex(t *tagScanner) error {
	var p mesh.Point
	parsedMask := 0
	for name, value := t.nextAttribute(); name != nil; name, value = t.nextAttribute() {
		if len(name) == 1 && name[0]-'x' < 3 {
			if v, err := strconv.ParseFloat(string(bytes.TrimSpace(value)), 32); err == nil {
				p[name[0]-'x'] = float32(v)
				parsedMask |= 1 << (name[0] - 'x')
			}
		}
	}
	if parsedMask != 7 || !p.IsValid() {
		return fmt.Errorf("vertex %d has a missing or invalid x, y or z", len(o.mesh.Vertices))
	}
	o.mesh.Vertices = append(o.mesh.Vertices, p)
	return nil
}

func (o *object) addTriangle(t *tagScanner) error {
	var triangle mesh.Triangle
	parsedMask := 0
	for name, value := t.nextAttribute(); name != nil; name, value = t.nextAttribute() {
		switch string(name) {
		case "v1", "v2", "v3":
			if v, err := strconv.Atoi(
				string(bytes.TrimSpace(value)),
			); err == nil && v >= 0 &&
				v < len(o.mesh.Vertices) {
				triangle[name[1]-'1'] = uint32(v)
				parsedMask |= 1 << (name[1] - '1')
			}
		case "paint_color",
			"paint_supports",
			"paint_seam",
			"paint_fuzzy_skin",
			"mmu_segmentation",
			"custom_supports",
			"custom_seam",
			"fuzzy_skin":
			o.isPainted = true
		}
	}
	if parsedMask != 7 {
		return fmt.Errorf("triangle %d has a missing or out-of-range vertex index", len(o.mesh.Triangles))
	}
	o.mesh.Triangles = append(o.mesh.Triangles, triangle)
	return nil
}

func appendReference(references []reference, part string, t *tagScanner) ([]reference, error) {
	attrs := t.readAttributes()
	ref := reference{
		part:        normalizePartName(cmp.Or(html.UnescapeString(attrs["path"]), part)),
		id:          attrs["objectid"],
		transform:   mesh.Identity(),
		isPrintable: attrs["printable"] != "0" && attrs["printable"] != "false",
	}
	fields := strings.Fields(attrs["transform"])
	if len(fields) == 0 {
		return append(references, ref), nil
	}
	transformErr := fmt.Errorf("the transform of object %.20q is invalid; expected 12 numbers", ref.id)
	if len(fields) != 12 {
		return nil, transformErr
	}
	for i, row := range []*mesh.Vec{&ref.transform.X, &ref.transform.Y, &ref.transform.Z, &ref.transform.Origin} {
		for j, cell := range []*float64{&row.X, &row.Y, &row.Z} {
			var err error
			*cell, err = strconv.ParseFloat(fields[3*i+j], 64)
			if err != nil || !row.Point().IsValid() {
				return nil, transformErr
			}
		}
	}
	return append(references, ref), nil
}
