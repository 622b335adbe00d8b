// Package orientation ranks the orientations of a model on a bed.
//
// The candidate poses are the model's axes, its large flat faces and the faces of its convex hull. Each is scored by
// the support columns that it needs, down to the bed or to the model below. The ranking is deterministic.
package orientation

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/printherd/printherd/internal/geometry/mesh"
)

// Pose is one orientation of a model, with its measurements.
type Pose struct {
	// Up is the direction of the model that points away from the bed.
	Up mesh.Vec
	// SupportMM3 is the volume below the overhangs. Supports fill about 20% of it.
	SupportMM3 float64
	// OverhangMM2 is the area that needs support, as seen from below.
	OverhangMM2 float64
	// ContactMM2 is the area of the first layer.
	ContactMM2 float64
	HeightMM   float64
	// projectedAreaMM2 is the area that the model covers.
	projectedAreaMM2 float64
}

// IsUnstable reports whether the bed contact area is insufficient without a brim.
func (p Pose) IsUnstable() bool { return p.ContactMM2 < p.computeRequiredContactMM2() }

func (p Pose) computeRequiredContactMM2() float64 {
	return min(0.25*p.projectedAreaMM2, max(0.02*p.projectedAreaMM2, p.HeightMM))
}

// computeCost returns a cost in mm³ of plastic, for the sparse support columns and their dense interface layers.
// Insufficient contact adds the cost of a brim, proportional to the model's diagonal sizeMM, and triples the support
// cost. Height and contact area only break ties.
func (p Pose) computeCost(sizeMM float64) float64 {
	contactDeficit := max(0, 1-p.ContactMM2/max(p.computeRequiredContactMM2(), 1e-9))
	return (0.2*p.SupportMM3+0.6*p.OverhangMM2)*(1+2*contactDeficit) + 2*sizeMM*contactDeficit +
		0.002*p.HeightMM - 0.01*math.Sqrt(
		p.ContactMM2,
	)
}

// Options configures Rank.
type Options struct {
	// OverhangDegrees is the angle from the vertical beyond which a face needs support.
	OverhangDegrees float64
	// MaxHeightMM, if not 0, excludes taller poses.
	MaxHeightMM float64
	// PoseCount is the number of poses to return.
	PoseCount int
}

const (
	// A first pass measures a copy decimated to about coarseTriangleCount triangles, on a grid of coarseCellCount cells
	// per side. The finalists are then measured on the original mesh with fineCellCount cells per side.
	coarseTriangleCount, coarseCellCount, fineCellCount = 40_000, 72, 200
	minFinalists                                        = 8
	// maxHits limits poseEvaluator.hits to an average of 400 surfaces per grid cell. Above the limit, the support
	// volume is underestimated and memory use stays bounded.
	maxHits      = 400 * fineCellCount * fineCellCount
	firstLayerMM = 0.1 // the height at which a 0.2 mm layer is sliced
)

// Rank returns the best poses of m under options, best first, and the measurements of the current pose. The current
// pose wins a tie.
func Rank(ctx context.Context, m *mesh.Mesh, options Options) (bestPoses []Pose, current Pose, err error) {
	sizeMM := m.Bounds(mesh.Identity()).Size().Len()
	coarseEvaluator := newPoseEvaluator(decimateMesh(m), options.OverhangDegrees)
	fineEvaluator := newPoseEvaluator(m, options.OverhangDegrees)
	current = fineEvaluator.measurePose(mesh.Vec{Z: 1}, fineCellCount)
	rankPoses := func(g *poseEvaluator, directions []mesh.Vec, cellCount int) (poses []Pose) {
		for _, up := range directions {
			if ctx.Err() != nil {
				return nil
			}
			poses = append(poses, g.measurePose(up, cellCount))
		}
		poses = slices.DeleteFunc(
			poses,
			func(p Pose) bool { return options.MaxHeightMM > 0 && p.HeightMM > options.MaxHeightMM },
		)
		slices.SortStableFunc(poses, func(a, b Pose) int {
			return cmp.Compare(math.Round(100*a.computeCost(sizeMM)), math.Round(100*b.computeCost(sizeMM)))
		})
		return poses
	}
	finalists := []mesh.Vec{current.Up}
	for _, pose := range rankPoses(coarseEvaluator, listCandidateDirections(m, coarseEvaluator.mesh), coarseCellCount) {
		if len(finalists) <= max(options.PoseCount, minFinalists) {
			finalists = appendDistinctDirection(finalists, pose.Up, 0.5)
		}
	}
	bestPoses = rankPoses(fineEvaluator, finalists, fineCellCount)
	return bestPoses[:min(len(bestPoses), options.PoseCount)], current, ctx.Err()
}

// poseEvaluator measures poses of one mesh, and keeps its buffers between them.
type poseEvaluator struct {
	mesh *mesh.Mesh
	// overhangSine is the downward component of a unit normal beyond which the face needs support.
	overhangSine float64
	points       []mesh.Vec
	hits         []hit
}

// hit is a surface that a vertical ray intersects: an overhang, or a face on which a support can start.
type hit struct {
	z          float32
	nextIndex  int32
	isOverhang bool
}

func newPoseEvaluator(m *mesh.Mesh, overhangDegrees float64) *poseEvaluator {
	// The 0.2° tolerance accepts a face at exactly the limit despite vertex rounding.
	return &poseEvaluator{
		mesh:         m,
		overhangSine: math.Sin((overhangDegrees + 0.2) * math.Pi / 180),
		points:       make([]mesh.Vec, len(m.Vertices)),
	}
}

func (e *poseEvaluator) measurePose(up mesh.Vec, cellCount int) Pose {
	rotation, box := mesh.NewRotationToZ(up), mesh.NewEmptyBox()
	for i, p := range e.mesh.Vertices {
		v := rotation.Apply(p.Vec())
		e.points[i], box = v, box.Union(mesh.Box{Min: v, Max: v})
	}
	size := box.Size()
	cellX := max(size.X, 1e-9) / float64(cellCount)
	cellY := max(size.Y, 1e-9) / float64(cellCount)
	for i, v := range e.points {
		e.points[i] = mesh.Vec{X: (v.X - box.Min.X) / cellX, Y: (v.Y - box.Min.Y) / cellY, Z: v.Z - box.Min.Z}
	}
	pose := Pose{Up: up, HeightMM: size.Z}
	columns := make([]int32, cellCount*cellCount)
	isOverhang := false
	e.hits = append(e.hits[:0], hit{})
	recordHit := func(x, y int, z float64) {
		e.hits = append(e.hits, hit{float32(z), columns[y*cellCount+x], isOverhang})
		columns[y*cellCount+x] = int32(len(e.hits) - 1)
	}
	for _, t := range e.mesh.Triangles {
		a := e.points[t[0]]
		b := e.points[t[1]]
		c := e.points[t[2]]
		n := b.Sub(a).Cross(c.Sub(a))
		n = mesh.Vec{X: n.X * cellY, Y: n.Y * cellX, Z: n.Z * cellX * cellY}
		isOverhang = n.Z < 0 && n.Z*n.Z > e.overhangSine*e.overhangSine*n.Dot(n)
		firstLayerFraction := computeFractionBelow(a.Z, b.Z, c.Z, firstLayerMM)
		pose.ContactMM2 -= firstLayerFraction * n.Z / 2
		if isOverhang {
			pose.OverhangMM2 -= (1 - firstLayerFraction) * n.Z / 2
		}
		if (isOverhang || n.Z > 0) && len(e.hits) < maxHits {
			mesh.Rasterize(a, b, c, cellCount, cellCount, recordHit)
		}
	}
	var column []hit
	for _, hitIndex := range columns {
		for column = column[:0]; hitIndex != 0; hitIndex = e.hits[hitIndex].nextIndex {
			column = append(column, e.hits[hitIndex])
		}
		slices.SortFunc(column, func(a, b hit) int { return cmp.Compare(a.z, b.z) })
		surfaceZ := float32(0)
		for _, h := range column {
			if h.isOverhang && h.z-surfaceZ > firstLayerMM {
				pose.SupportMM3 += float64(h.z-surfaceZ) * cellX * cellY
			}
			surfaceZ = h.z
		}
		if len(column) > 0 {
			pose.projectedAreaMM2 += cellX * cellY
		}
	}
	pose.ContactMM2 = max(0, pose.ContactMM2)
	return pose
}

// computeFractionBelow returns the area fraction below level of a triangle with the vertex heights a, b and c.
func computeFractionBelow(a, b, c, level float64) float64 {
	if a >= level && b >= level && c >= level {
		return 0
	}
	low, high := min(a, b, c), max(a, b, c)
	switch middle := a + b + c - low - high; {
	case high <= level:
		return 1
	case middle > level:
		return (level - low) * (level - low) / ((middle - low) * (high - low))
	default:
		return 1 - (high-level)*(high-level)/((high-middle)*(high-low))
	}
}
