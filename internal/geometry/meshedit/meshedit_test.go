package meshedit_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"github.com/printherd/printherd/internal/geometry/calibration"
	"github.com/printherd/printherd/internal/geometry/mesh"
	"github.com/printherd/printherd/internal/geometry/mesh/meshtest"
	"github.com/printherd/printherd/internal/geometry/meshedit"
	"github.com/printherd/printherd/internal/sample"
	"github.com/printherd/printherd/internal/testenv"
)

// newNestedCubes returns a cube with a cavity that contains a smaller cube.
func newNestedCubes() *mesh.Mesh {
	m := mesh.NewCuboid(mesh.Vec{X: 30, Y: 30, Z: 30})
	cavity := mesh.NewCuboid(mesh.Vec{X: 20, Y: 20, Z: 20})
	for i, t := range cavity.Triangles {
		cavity.Triangles[i] = mesh.Triangle{t[0], t[2], t[1]}
	}
	m.Append(cavity, mesh.NewTranslation(mesh.Vec{X: 5, Y: 5, Z: 5}))
	m.Append(mesh.NewCuboid(mesh.Vec{X: 10, Y: 10, Z: 10}), mesh.NewTranslation(mesh.Vec{X: 10, Y: 10, Z: 10}))
	return m
}

func newTestShapes() []*mesh.Mesh {
	return []*mesh.Mesh{
		newNestedCubes(),
		calibration.NewTemperatureTower(4),
		calibration.NewToleranceGauge(),
		sample.NewModel("sample:x-mark"),
		meshtest.Subdivide(newNestedCubes(), 3),
	}
}

// newRandomPlane returns a plane, drawn from random, that is often parallel to a face of m and passes through a vertex.
func newRandomPlane(random *rand.Rand, m *mesh.Mesh) meshedit.Plane {
	normal := mesh.Vec{X: random.NormFloat64(), Y: random.NormFloat64(), Z: random.NormFloat64()}.Normalize()
	if random.IntN(2) == 0 {
		normal = []mesh.Vec{{X: 1}, {Y: -1}, {Z: 1}}[random.IntN(3)]
	}
	return meshedit.Plane{
		Normal: normal,
		Offset: m.Vertices[random.IntN(len(m.Vertices))].Vec().
			Dot(normal) +
			float64(
				random.IntN(2),
			)*random.NormFloat64(),
	}
}

func checkPieces(t *testing.T, original *mesh.Mesh, pieces ...*mesh.Mesh) {
	t.Helper()
	sum := 0.0
	for _, piece := range pieces {
		sum += piece.Volume()
		if !piece.WeldVertices().CountEdges().IsSolid() || piece.Volume() < -1e-6 {
			t.Fatalf("a piece has volume %g and edges %+v", piece.Volume(), piece.CountEdges())
		}
	}
	if math.Abs(sum/original.Volume()-1) > 0.001 {
		t.Fatalf("total volume of the pieces: actual %g mm³, expected %g", sum, original.Volume())
	}
}

// checkRandomCuts cuts m at cutCount random planes, checks the pieces, and returns the last halves. If isSimple is set,
// it also compares the cap area with the section's area, which overlapping caps or a covered hole would exceed.
func checkRandomCuts(t *testing.T, m *mesh.Mesh, cutCount int, isSimple bool) (lastHalves meshedit.Halves) {
	random, successCount := rand.New(rand.NewPCG(1, 2)), 0
	for range cutCount {
		plane := newRandomPlane(random, m)
		halves, err := meshedit.Cut(m, plane)
		if errors.Is(err, meshedit.ErrNoIntersection) {
			continue
		}
		successCount, lastHalves = successCount+1, halves
		checkPieces(t, m, halves.Below, halves.Above)
		if capArea := (halves.Below.Area() + halves.Above.Area() - m.Area()) / 2; isSimple &&
			math.Abs(capArea-halves.AreaMM2()) > 0.05+0.001*capArea {
			t.Fatalf("at %+v the cap has %g mm², and the section %g", plane, capArea, halves.AreaMM2())
		}
		if top := halves.Below.Bounds(mesh.NewRotationToZ(plane.Normal)).Max.Z; top > plane.Offset+0.021 {
			t.Fatalf("the lower piece reaches %g, past %+v", top, plane)
		}
	}
	if successCount < cutCount/4 {
		t.Fatalf("only %d of %d planes intersect the mesh", successCount, cutCount)
	}
	return lastHalves
}

func checkSplit(t *testing.T, m *mesh.Mesh, sizeFraction float64) []*mesh.Mesh {
	size := m.Bounds(mesh.Identity()).Size()
	side := sizeFraction * max(size.X, size.Y, size.Z)
	pieces, err := meshedit.Split(t.Context(), m, mesh.Vec{X: side, Y: side, Z: side})
	if err != nil {
		t.Fatal(err)
	}
	checkPieces(t, m, pieces...)
	for _, piece := range pieces {
		if size := piece.Bounds(mesh.Identity()).Size(); max(size.X, size.Y, size.Z) > side+1e-4 {
			t.Fatalf("a piece of %+v does not fit %g", size, side)
		}
	}
	return pieces
}

func TestCutAndSplitPreserveVolume(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, m := range newTestShapes() {
		checkRandomCuts(t, m, 120, true)
		for range 8 {
			checkSplit(
				t,
				m.CloneWithTransform(mesh.NewRotationToZ(newRandomPlane(random, m).Normal)),
				0.3+0.6*random.Float64(),
			)
		}
	}
}

func TestCutCapsHighResolutionCylinder(t *testing.T) {
	cylinder := mesh.NewCylinder(60, 100, 4000)
	checkRandomCuts(t, cylinder, 8, true)
	checkSplit(t, cylinder, 0.45)
}

// BenchmarkSplitAcrossFinelyDividedFaces measures Split at two mesh sizes. The time per triangle is expected to be
// about equal.
func BenchmarkSplitAcrossFinelyDividedFaces(b *testing.B) {
	for _, sideCount := range []int{12_500, 50_000} {
		cylinder := mesh.NewCylinder(300, 400, sideCount)
		b.Run(strconv.Itoa(len(cylinder.Triangles)), func(b *testing.B) {
			for b.Loop() {
				if _, err := meshedit.Split(b.Context(), cylinder, mesh.Vec{X: 180, Y: 180, Z: 180}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestCutAlongFaceLeavesNoZeroThicknessPiece(t *testing.T) {
	halves, err := meshedit.Cut(
		calibration.NewTemperatureTower(1),
		meshedit.Plane{Normal: mesh.Vec{Z: 1}, Offset: calibration.BaseHeightMM},
	)
	if width := halves.Above.Bounds(mesh.Identity()).Size().X; err != nil || width != 47 {
		t.Fatalf("the tower above its 56 mm base is %g mm wide, %v", width, err)
	}
}

func TestRepairRestoresDefectiveMesh(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for _, original := range newTestShapes() {
		if repaired, repairs := meshedit.Repair(
			original,
			0.01,
		); repairs != (meshedit.RepairCounts{}) ||
			math.Abs(repaired.Volume()-original.Volume()) > 1e-6 {
			t.Fatalf("expected no repair of a valid solid, actual %+v", repairs)
		}
		for iteration := range 6 {
			defectiveMesh := mesh.NewBuilder(0)
			holeIndex := random.IntN(len(original.Triangles))
			for i, triangle := range original.Triangles {
				a, b, c := original.TriangleVertices(triangle)
				if (random.IntN(8) == 0) != (iteration%2 == 0) { // in alternate iterations most triangles are inverted
					b, c = c, b
				}
				if random.IntN(10) == 0 {
					a.X += 0.002
				}
				for range map[int]int{holeIndex: -1, (holeIndex + 5) % len(original.Triangles): 1}[i] + 1 {
					defectiveMesh.Add(a.Point(), b.Point(), c.Point())
				}
			}
			repaired, repairs := meshedit.Repair(defectiveMesh.Mesh(), 0.01)
			checkPieces(t, original, repaired)
			if repairs.FilledHoleCount == 0 || repairs.RemovedTriangleCount != 1 {
				t.Fatalf("a hole and a repeated triangle were reported as %+v", repairs)
			}
		}
	}
}

func TestCutVolumesMatchAdmesh(t *testing.T) {
	admesh := testenv.RequireProgram(t, "admesh")
	for _, model := range meshtest.LoadCorpus(t, "mesh", "core3mf", "project") {
		t.Run(model.Name, func(t *testing.T) {
			m, repairs := meshedit.Repair(model.Mesh, 0.01)
			t.Logf("%+v", repairs)
			if len(m.Triangles) == 0 && !model.CountEdges().IsWatertight() {
				t.Skip("it is a sheet, which encloses nothing")
			}
			halves := checkRandomCuts(t, m, 24, false)
			for _, pieces := range [][]*mesh.Mesh{{halves.Below, halves.Above}, checkSplit(t, m, 0.45)} {
				sum := 0.0
				for _, piece := range pieces {
					report, err := exec.CommandContext(t.Context(), admesh, "--exact", meshtest.Write(t, piece)).
						Output()
					match := regexp.MustCompile(`(?s)Total disconnected facets\s*:\s*(\d+).*Volume\s*:\s*(\S+)`).
						FindStringSubmatch(string(report))
					if err != nil || !slices.Contains(match, "0") {
						t.Fatalf("admesh: %v\n%s", err, report)
					}
					volume, _ := strconv.ParseFloat(match[2], 64)
					sum += volume
				}
				if math.Abs(sum/m.Volume()-1) > 0.001 {
					t.Errorf("admesh finds %g mm³ in the pieces of %g", sum, m.Volume())
				}
			}
		})
	}
}
