package orientation

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/printherd/printherd/internal/geometry/mesh"
	"github.com/printherd/printherd/internal/geometry/mesh/meshtest"
	"github.com/printherd/printherd/internal/geometry/meshedit"
	"github.com/printherd/printherd/internal/sample"
	"github.com/printherd/printherd/internal/testenv"
)

func mustRank(t testing.TB, m *mesh.Mesh, maxHeightMM float64) (bestPose, currentPose Pose) {
	poses, currentPose, err := Rank(
		t.Context(),
		m,
		Options{OverhangDegrees: 45, PoseCount: 4, MaxHeightMM: maxHeightMM},
	)
	if err != nil || len(poses) == 0 {
		t.Fatalf("%d poses, %v", len(poses), err)
	}
	return poses[0], currentPose
}

// newChannel returns a U channel with one flange on the bed and the other 16 mm above it.
func newChannel() *mesh.Mesh {
	profile := [][2]float64{{0, 0}, {30, 0}, {30, 2}, {2, 2}, {2, 18}, {30, 18}, {30, 20}, {0, 20}}
	return meshedit.Extrude([][][2]float64{profile}, 50).CloneWithTransform(mesh.NewRotationToZ(mesh.Vec{Y: 1}))
}

func TestRankMeasuresKnownShape(t *testing.T) {
	_, actual := mustRank(t, newChannel(), 0)
	for name, pair := range map[string][2]float64{
		"support":  {actual.SupportMM3, 28 * 50 * 16},
		"overhang": {actual.OverhangMM2, 28 * 50},
		"contact":  {actual.ContactMM2, 30 * 50},
		"height":   {actual.HeightMM, 20},
	} {
		if math.Abs(pair[0]/pair[1]-1) > 0.01 {
			t.Errorf("%s is %g, expected %g", name, pair[0], pair[1])
		}
	}
}

func TestRankFindsBestFaceAfterRandomRotation(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 8 {
		m := meshtest.Subdivide(newChannel(), round%2*round*6/7) // the last mesh is large enough to be decimated
		bestPose, _ := mustRank(t, m.CloneWithTransform(mesh.NewRotationToZ(mesh.Vec{
			X: random.NormFloat64(),
			Y: random.NormFloat64(),
			Z: random.NormFloat64(),
		})), 0)
		if bestPose.SupportMM3 > 0 || bestPose.IsUnstable() || math.Abs(bestPose.HeightMM-30) > 0.01 {
			t.Errorf("expected the channel to rest on its web, actual pose %+v", bestPose)
		}
	}
	if bestPose, _ := mustRank(t, newChannel(), 25); bestPose.HeightMM > 25 {
		t.Errorf("expected a height of at most 25 mm, actual pose %+v", bestPose)
	}
}

func TestRankKeepsOptimalPose(t *testing.T) {
	for _, name := range []string{"sample:cube-20", "sample:x-mark", "sample:cylinder-30x20"} {
		if bestPose, _ := mustRank(t, sample.NewModel(name), 0); bestPose.Up != (mesh.Vec{Z: 1}) {
			t.Errorf("%s was turned to %+v", name, bestPose.Up)
		}
	}
}

// runTweaker runs Tweaker-3 in its extended mode on the model at path, and returns the oriented mesh, if it writes one,
// and the CPU time. PRINTHERD_TWEAKER is its command, such as "python3 Tweaker.py".
func runTweaker(b *testing.B, path string) (orientedMesh *mesh.Mesh, cpuTime time.Duration) {
	commandFields := strings.Fields(os.Getenv("PRINTHERD_TWEAKER"))
	if len(commandFields) == 0 {
		b.Skip("PRINTHERD_TWEAKER is not set")
	}
	// The option -r makes BenchmarkCPU time Tweaker's search without its slow file writer.
	outputPath := filepath.Join(b.TempDir(), "tweaked.stl")
	args := []string{"-i", path, "-x", "-o", outputPath}
	if strings.HasSuffix(b.Name(), "CPU") {
		args = append(args, "-r")
	}
	command := exec.CommandContext(b.Context(), commandFields[0], append(commandFields[1:], args...)...)
	if output, err := command.CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, output)
	}
	if _, err := os.Stat(outputPath); err == nil {
		orientedMesh = meshtest.Read(b, outputPath)
	}
	return orientedMesh, command.ProcessState.UserTime() + command.ProcessState.SystemTime()
}

// measureSupportMM returns the filament length that PrusaSlicer uses for the supports of m at 45°, or infinity if it
// rejects the pose.
func measureSupportMM(b *testing.B, m *mesh.Mesh) (totalMM float64) {
	path := meshtest.Write(b, m.CloneWithTransform(m.AlignToOrigin(mesh.Identity())))
	if output, err := exec.CommandContext(
		b.Context(),
		testenv.RequireProgram(b, "prusa-slicer"),
		"--export-gcode",
		"--support-material",
		"--support-material-threshold",
		"45",
		"--layer-height",
		"0.2",
		"--first-layer-height",
		"0.2",
		"--fill-density",
		"0",
		"--use-relative-e-distances",
		"--layer-gcode",
		"G92 E0",
		"--output",
		path+".gcode",
		path,
	).
		CombinedOutput(); err != nil {
		b.Logf("%v: %s", err, output[max(0, len(output)-200):])
		return math.Inf(1)
	}
	gcode, err := os.ReadFile(path + ".gcode")
	if err != nil {
		b.Fatal(err)
	}
	isSupportSection := false
	for line := range strings.Lines(string(gcode)) {
		if kind, found := strings.CutPrefix(line, ";TYPE:"); found {
			isSupportSection = strings.HasPrefix(kind, "Support")
		} else if _, amount, found := strings.Cut(line, " E"); found && isSupportSection &&
			strings.HasPrefix(line, "G1 X") {
			extrudedMM, _ := strconv.ParseFloat(strings.Fields(amount)[0], 64)
			totalMM += extrudedMM
		}
	}
	return totalMM
}

func BenchmarkSupportAgainstTweaker(b *testing.B) {
	models := meshtest.LoadCorpus(b, "mesh", "core3mf", "project")
	noWorseCount := 0
	for _, model := range models {
		bestPose, _ := mustRank(b, model.Mesh, 0)
		tweakerMesh, _ := runTweaker(b, meshtest.Write(b, model.Mesh))
		supportLengthMM := measureSupportMM(b, model.CloneWithTransform(mesh.NewRotationToZ(bestPose.Up)))
		tweakerSupportLengthMM := measureSupportMM(b, tweakerMesh)
		if supportLengthMM <= tweakerSupportLengthMM && !math.IsInf(supportLengthMM, 1) {
			noWorseCount++
		}
		_, tweakerPose := mustRank(b, tweakerMesh, 0)
		fmt.Printf(
			"%-32s %8.1f mm against %8.1f mm, on %7.1f mm² against %7.1f mm²\n",
			model.Name,
			supportLengthMM,
			tweakerSupportLengthMM,
			bestPose.ContactMM2,
			tweakerPose.ContactMM2,
		)
	}
	b.ReportMetric(float64(noWorseCount)/float64(len(models)), "share-no-worse")
	if noWorseCount*10 < len(models)*9 {
		b.Errorf(
			"expected no more support than Tweaker on 90%% of the models, actual %d of %d",
			noWorseCount,
			len(models),
		)
	}
}
