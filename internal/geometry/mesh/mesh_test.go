package mesh

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
)

func encodeBinarySTL(m *Mesh) []byte {
	var out bytes.Buffer
	_ = m.WriteSTL(&out)
	return out.Bytes()
}

func encodeASCIISTL(m *Mesh) string {
	text := "solid my vertex loop\n"
	for _, t := range m.Triangles {
		text += "facet normal 0 0 0\n outer loop\n"
		for _, v := range t {
			text += fmt.Sprintf("  vertex %e %g %g\n", m.Vertices[v][0], m.Vertices[v][1], m.Vertices[v][2])
		}
		text += " endloop\nendfacet\n"
	}
	return text + "endsolid\n"
}

const cubeOBJ = `# quads, with texture indices and some counted from the end
v 0 0 0
v 2 0 0
v 2 3 0
v 0 3 0
v 0 0 4.5
v 2 0 4.5
v 2 3 4.5
v 0 3 4.5
f 1/1/1 4/1/1 3/1/1 2/1/1
f -4 -3 -2 -1 # the top
f 1//2 2//2 \
  6//2 5//2
f 2 3 7 6
f 3 4 8 7
f 4 1 5 8
`

func TestReadersReturnSameSolidForEveryFormat(t *testing.T) {
	box := NewCuboid(Vec{2, 3, 4.5})
	text := encodeASCIISTL(box)
	binaryData := encodeBinarySTL(box)
	readText := func(text string) func() (*Mesh, error) {
		return func() (*Mesh, error) { return ReadASCIISTL(strings.NewReader(text)) }
	}
	readBinary := func(data []byte) func() (*Mesh, error) {
		return func() (*Mesh, error) { return ReadBinarySTL(bytes.NewReader(data), int64(len(data))) }
	}
	zeroCountData := bytes.Clone(binaryData)
	zeroCountData[80] = 0
	for name, read := range map[string]func() (*Mesh, error){
		"binary":         readBinary(binaryData),
		"padded":         readBinary(append(bytes.Clone(binaryData), 0, 0, 0)),
		"uncounted":      readBinary(zeroCountData),
		"text":           readText(text),
		"capitals":       readText(strings.ToUpper(text)),
		"BOM":            readText("\uFEFF" + text),
		"CRLF":           readText(strings.ReplaceAll(text, "\n", "\r\n")),
		"CR":             readText(strings.ReplaceAll(text, "\n", "\r")),
		"decimal comma":  readText(strings.ReplaceAll(text, ".", ",")),
		"a facet a line": readText(strings.ReplaceAll(text, "\n ", "\t")),
		"negative zero":  readText(strings.Replace(text, " 0 0\n  ", " -0 -0\n  ", 1)),
		"OBJ":            func() (*Mesh, error) { return ReadOBJ(strings.NewReader(cubeOBJ)) },
	} {
		m, err := read()
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if len(m.Vertices) != 8 || len(m.Triangles) != 12 || m.Volume() != 27 || m.Area() != 57 ||
			m.CountEdges() != (EdgeCounts{}) {
			t.Errorf(
				"%s: %d vertices, volume %g, area %g, %+v",
				name,
				len(m.Vertices),
				m.Volume(),
				m.Area(),
				m.CountEdges(),
			)
		}
	}
}

func TestReadErrorsIncludeLocation(t *testing.T) {
	box := NewCuboid(Vec{1, 1, 1})
	binaryData := encodeBinarySTL(box)
	notANumber := encodeBinarySTL(box)
	copy(notANumber[84+50+12:], "\xff\xff\xff\x7f")
	expectError := func(expected string) func(*Mesh, error) {
		return func(_ *Mesh, err error) {
			t.Helper()
			if err == nil || !strings.Contains(err.Error(), expected) {
				t.Errorf("actual %v, expected %q", err, expected)
			}
		}
	}
	expectError("declares 12 triangles and the file contains 10")(ReadBinarySTL(bytes.NewReader(binaryData), 600))
	expectError("triangle 2")(ReadBinarySTL(bytes.NewReader(notANumber), 684))
	expectError("truncated")(ReadASCIISTL(strings.NewReader("solid\nfacet normal 0 0 1\nouter loop\nvertex 1 2 3\n")))
	expectError("line 3")(ReadASCIISTL(strings.NewReader("solid\nouter loop\nvertex 1 nan 3\n")))
	expectError("no triangles")(ReadASCIISTL(strings.NewReader("solid\nendsolid\n")))
	expectError("line 2")(ReadOBJ(strings.NewReader("v 0 0 0\nf 1 2 3\n")))
	copy(binaryData[80:], "\x01\x2d\x31\x01") // a triangle count of 20,000,001
	if _, err := ReadBinarySTL(bytes.NewReader(binaryData), 84+50*(MaxTriangles+1)); !errors.Is(err, ErrLimit) {
		t.Errorf("actual %v, expected %v", err, ErrLimit)
	}
}

func TestCountEdgesClassifiesDefects(t *testing.T) {
	withHole := NewCuboid(Vec{1, 1, 1})
	flipped := NewCuboid(Vec{1, 1, 1})
	touching := NewCuboid(Vec{1, 1, 1})
	withHole.Triangles = withHole.Triangles[1:]
	flipped.Triangles[0] = Triangle{0, 3, 2}
	touching.Append(NewCuboid(Vec{1, 1, 1}), NewTranslation(Vec{X: 1, Y: 1}))
	for m, expected := range map[*Mesh]EdgeCounts{
		withHole:                {OpenCount: 3, UnpairedCount: 3},
		flipped:                 {FlippedCount: 3},
		touching.WeldVertices(): {NonManifoldCount: 1},
	} {
		if actual := m.CountEdges(); actual != expected {
			t.Errorf("actual %+v, expected %+v", actual, expected)
		}
	}
}

func TestTransformPreservesOutwardWinding(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	randomVector := func() Vec { return Vec{random.NormFloat64(), random.NormFloat64(), random.NormFloat64()} }
	for range 100 {
		original := NewCylinder(10, 5, 3+random.IntN(300))
		transform := Transform{
			randomVector(),
			randomVector(),
			randomVector(),
			randomVector(),
		}.Then(NewRotationZ(random.Float64()))
		data := encodeBinarySTL(original.CloneWithTransform(transform))
		m, err := ReadBinarySTL(bytes.NewReader(data), int64(len(data)))
		expected := original.Volume() * math.Abs(transform.Determinant())
		if err != nil || !m.CountEdges().IsSolid() || math.Abs(m.Volume()-expected) > 0.01 ||
			len(m.WeldVertices().Vertices) != len(original.Vertices) {
			t.Fatalf("%+v: volume %g, expected %g (%v)", transform, m.Volume(), expected, err)
		}
	}
}

func TestCoordinateParserMatchesStrconv(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 20_000 {
		literal := strconv.FormatFloat(
			random.NormFloat64()*math.Pow10(random.IntN(20)-14),
			"feEg"[random.IntN(4)],
			random.IntN(19)-1,
			64,
		)
		expected, _ := strconv.ParseFloat(literal, 64)
		if actual, err := (&lineScanner{remaining: []byte(" " + literal + "\t1 " +
			literal)}).parsePoint(); err != nil ||
			actual != (Vec{expected, 1, expected}).Point() {
			t.Fatalf("%s is read as %v (%v)", literal, actual, err)
		}
	}
}

func checkRead(t *testing.T) func(*Mesh, error) {
	return func(m *Mesh, err error) {
		if err != nil {
			return
		}
		if edges, sum := m.CountEdges(), m.Volume()+m.Area(); math.IsNaN(sum) || math.IsInf(sum, 0) ||
			edges.OpenCount > edges.UnpairedCount {
			t.Fatalf("volume and area sum to %g, with %+v", sum, edges)
		}
	}
}

func FuzzSTL(f *testing.F) {
	f.Add(encodeBinarySTL(NewCuboid(Vec{1, 2, 3})))
	f.Add([]byte(encodeASCIISTL(NewCuboid(Vec{1, 2, 3}))))
	f.Fuzz(func(t *testing.T, data []byte) {
		checkRead(t)(ReadBinarySTL(bytes.NewReader(data), int64(len(data))))
		checkRead(t)(ReadASCIISTL(bytes.NewReader(data)))
	})
}

func FuzzOBJ(f *testing.F) {
	f.Add([]byte(cubeOBJ))
	f.Fuzz(func(t *testing.T, data []byte) { checkRead(t)(ReadOBJ(bytes.NewReader(data))) })
}
