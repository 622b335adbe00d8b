package mesh

import (
	"bytes"
	"io"
	"strconv"
)

// ReadOBJ returns the faces of the Wavefront OBJ in r as a mesh. Polygons become fans of triangles. Materials are
// ignored, and no file that the OBJ names is opened.
func ReadOBJ(r io.Reader) (*Mesh, error) {
	scanner := newLineScanner(r)
	var m Mesh
	for scanner.nextLine() {
		switch string(scanner.nextField()) {
		case "v":
			p, err := scanner.parsePoint()
			if err != nil {
				return nil, err
			}
			m.Vertices = append(m.Vertices, p)
			if len(m.Vertices) > 3*MaxTriangles {
				return nil, ErrLimit
			}
		case "f":
			if err := m.addFace(scanner); err != nil {
				return nil, err
			}
		}
	}
	if err := scanner.err(); err != nil {
		return nil, err
	}
	if len(m.Triangles) == 0 {
		return nil, ErrEmpty
	}
	return m.WeldVertices(), nil
}

func (m *Mesh) addFace(scanner *lineScanner) error {
	var fan Triangle
	vertexCount := 0
	for field := scanner.nextField(); field != nil && field[0] != '#'; field = scanner.nextField() {
		if string(field) == `\` && scanner.nextLine() {
			continue
		}
		digits, _, _ := bytes.Cut(field, []byte("/"))
		index, err := strconv.Atoi(string(digits))
		if index < 0 {
			index += len(m.Vertices) + 1 // a negative index is relative to the last vertex
		}
		if err != nil || index < 1 || index > len(m.Vertices) {
			return newInvalidError(
				"line %d: face vertex index %.20q is out of range; the vertex count is %d",
				scanner.lineNumber,
				digits,
				len(m.Vertices),
			)
		}
		fan[min(vertexCount, 2)] = uint32(index - 1)
		vertexCount++
		if vertexCount >= 3 {
			if len(m.Triangles) == MaxTriangles {
				return ErrLimit
			}
			m.Triangles = append(m.Triangles, fan)
			fan[1] = fan[2]
		}
	}
	if vertexCount < 3 {
		return newInvalidError("line %d: a face has %d vertices, expected at least 3", scanner.lineNumber, vertexCount)
	}
	return nil
}
