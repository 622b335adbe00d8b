package mesh

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"
)

const (
	stlHeaderBytes = 84
	stlRecordBytes = 50
)

// ParseBinarySTLSize returns the file size that header declares. A file of exactly that size is binary even if it
// starts with "solid".
func ParseBinarySTLSize(header []byte) (size int64, ok bool) {
	if len(header) < stlHeaderBytes {
		return 0, false
	}
	return stlHeaderBytes + stlRecordBytes*int64(binary.LittleEndian.Uint32(header[80:])), true
}

// ReadBinarySTL returns the mesh of the binary STL of size bytes in r.
func ReadBinarySTL(r io.Reader, size int64) (*Mesh, error) {
	buf := make([]byte, stlRecordBytes*1024)
	if _, err := io.ReadFull(r, buf[:stlHeaderBytes]); err != nil {
		return nil, newInvalidError("the STL is truncated inside its %d-byte header", stlHeaderBytes)
	}
	triangleCount := int64(binary.LittleEndian.Uint32(buf[80:]))
	capacity := (size - stlHeaderBytes) / stlRecordBytes
	if triangleCount == 0 {
		triangleCount = capacity // exporters that write to a pipe cannot seek back to set the count
	}
	switch {
	case triangleCount > capacity:
		return nil, newInvalidError(
			"the STL is truncated: its header declares %d triangles and the file contains %d",
			triangleCount,
			capacity,
		)
	case triangleCount > MaxTriangles:
		return nil, ErrLimit
	case triangleCount == 0:
		return nil, ErrEmpty
	}
	b := NewBuilder(int(triangleCount))
	for readCount := int64(0); readCount < triangleCount; {
		chunk := buf[:min(int64(len(buf)), (triangleCount-readCount)*stlRecordBytes)]
		if _, err := io.ReadFull(r, chunk); err != nil {
			return nil, fmt.Errorf("read the STL after %d of %d triangles: %w", readCount, triangleCount, err)
		}
		for ; len(chunk) > 0; chunk = chunk[stlRecordBytes:] {
			readCount++
			p := decodePoint(chunk[12:])
			q := decodePoint(chunk[24:])
			s := decodePoint(chunk[36:])
			if !p.IsValid() || !q.IsValid() || !s.IsValid() {
				return nil, newInvalidError(
					"triangle %d has a coordinate that is not finite or is out of range",
					readCount,
				)
			}
			b.Add(p, q, s)
		}
	}
	return b.Mesh(), nil
}

func decodePoint(b []byte) Point {
	le := binary.LittleEndian
	return Point{
		math.Float32frombits(le.Uint32(b)),
		math.Float32frombits(le.Uint32(b[4:])),
		math.Float32frombits(le.Uint32(b[8:])),
	}
}

// ReadASCIISTL returns the mesh of the text STL in r, which may hold several solids.
func ReadASCIISTL(r io.Reader) (*Mesh, error) {
	scanner := newLineScanner(r)
	b := NewBuilder(0)
	var facetVertices []Point
	isInLoop := false
	for scanner.nextLine() {
		// Some exporters put a complete facet on one line, so parse by field and not by line.
		for field := scanner.nextField(); field != nil; field = scanner.nextField() {
			switch {
			case matchesKeyword(field, "vertex"):
				p, err := scanner.parsePoint()
				if err != nil {
					return nil, err
				}
				facetVertices = append(facetVertices, p)
				if len(facetVertices) > 3 {
					return nil, newInvalidError("line %d: a facet has more than 3 vertices", scanner.lineNumber)
				}
			case matchesKeyword(field, "endloop"):
				if len(facetVertices) < 3 {
					return nil, newInvalidError(
						"line %d: a facet has %d vertices, expected 3",
						scanner.lineNumber,
						len(facetVertices),
					)
				}
				if len(b.mesh.Triangles) == MaxTriangles {
					return nil, ErrLimit
				}
				b.Add(facetVertices[0], facetVertices[1], facetVertices[2])
				isInLoop, facetVertices = false, facetVertices[:0]
			case matchesKeyword(field, "facet"), matchesKeyword(field, "loop"):
				isInLoop, facetVertices = true, facetVertices[:0]
			case matchesKeyword(field, "solid"), matchesKeyword(field, "endsolid"):
				scanner.remaining = nil // skip the solid's name, which may contain a keyword
			}
		}
	}
	switch {
	case scanner.err() != nil:
		return nil, scanner.err()
	case isInLoop:
		return nil, newInvalidError("the STL is truncated inside a facet, at line %d", scanner.lineNumber)
	case len(b.mesh.Triangles) == 0:
		return nil, ErrEmpty
	}
	return b.Mesh(), nil
}

func matchesKeyword(field []byte, keyword string) bool {
	return len(field) == len(keyword) && field[0]|0x20 == keyword[0] &&
		(string(field) == keyword || bytes.EqualFold(field, []byte(keyword)))
}

// WriteSTL writes the mesh as a binary STL with a fixed header, so that only geometry is copied from the source file.
func (m *Mesh) WriteSTL(w io.Writer) error {
	out := bufio.NewWriterSize(w, 64<<10)
	record := make([]byte, stlHeaderBytes)
	copy(record, "printherd")
	binary.LittleEndian.PutUint32(record[80:], uint32(len(m.Triangles)))
	out.Write(record) //nolint:errcheck // Flush reports it
	for _, t := range m.Triangles {
		a, b, c := m.TriangleVertices(t)
		normal := b.Sub(a).Cross(c.Sub(a))
		if length := normal.Len(); length > 0 {
			normal = normal.Scale(1 / length)
		}
		record = record[:0]
		for _, p := range [...]Point{normal.Point(), m.Vertices[t[0]], m.Vertices[t[1]], m.Vertices[t[2]]} {
			for _, coordinate := range p {
				record = binary.LittleEndian.AppendUint32(record, math.Float32bits(coordinate))
			}
		}
		out.Write(append(record, 0, 0)) //nolint:errcheck // Flush reports it
	}
	return out.Flush()
}

// ParseFirstSTLNormal returns the normal of the first triangle, interpreting header as a binary STL.
func ParseFirstSTLNormal(header []byte) (normal Vec, ok bool) {
	if len(header) < stlHeaderBytes+12 {
		return Vec{}, false
	}
	return decodePoint(header[stlHeaderBytes:]).Vec(), true
}
