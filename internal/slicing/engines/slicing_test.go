package engines

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/printherd/printherd/internal/fileformat/gcode"
	"github.com/printherd/printherd/internal/fileformat/threemf"
	"github.com/printherd/printherd/internal/geometry/mesh"
	"github.com/printherd/printherd/internal/geometry/packing"
	"github.com/printherd/printherd/internal/geometry/packing/packingtest"
	"github.com/printherd/printherd/internal/slicing/fakeslicer"
	"github.com/printherd/printherd/internal/slicing/profile"
	"github.com/printherd/printherd/internal/slicing/slicersettings"
	"github.com/printherd/printherd/internal/testenv"
)

func TestMain(m *testing.M) {
	fakeslicer.Main()
	os.Exit(m.Run())
}

func newProfileSet(directories ...string) profile.ProfileSet {
	library := profile.Read(profile.ListFiles(directories))
	return profile.ProfileSet{Catalog: slicersettings.Load(), LoadLibrary: func() *profile.Library { return library }}
}

func mustResolveOptions(t *testing.T, profiles profile.ProfileSet, request profile.Request) SliceOptions {
	t.Helper()
	recipe, findings, err := profiles.Resolve(request)
	err = errors.Join(err, findings.Err())
	if err != nil {
		t.Fatal(err)
	}
	return SliceOptions{Recipe: *recipe, CopyCount: 1}
}

func newCuboidModel(x, y, z float64) *threemf.Model {
	return threemf.NewModel(mesh.NewCuboid(mesh.Vec{X: x, Y: y, Z: z}))
}

func newPrusaEngine(t *testing.T) Engine {
	return Engine{
		Dialect:     profile.Prusa,
		Path:        testenv.RequireProgram(t, "prusa-slicer"),
		Timeout:     5 * time.Minute,
		MemoryBytes: 4 << 30,
	}
}

func sliceModel(
	t *testing.T,
	engine Engine,
	model *threemf.Model,
	options SliceOptions,
) (*gcode.Metadata, string, error) {
	t.Helper()
	layout, err := PlaceModel(t.Context(), model, options)
	if err != nil {
		return nil, "", err
	}
	path, err := engine.Slice(t.Context(), t.TempDir(), layout, options, func(float64, string) {})
	if err != nil {
		return nil, "", err
	}
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	metadata, err := gcode.Scan(strings.NewReader(string(text)))
	return metadata, string(text), err
}

func TestPlaceErrorsIncludeCause(t *testing.T) {
	defaultOptions := mustResolveOptions(t, newProfileSet(), profile.Request{})
	modifyOptions := func(modify func(*SliceOptions)) SliceOptions {
		options := defaultOptions
		modify(&options)
		return options
	}
	for _, tc := range []struct {
		model    *threemf.Model
		options  SliceOptions
		expected string
	}{
		{
			newCuboidModel(400, 100, 10),
			defaultOptions,
			"400.0 x 100.0 mm exceeds the 220 x 220 mm bed of klipper-220; set scale to 0.54",
		},
		{
			newCuboidModel(10, 10, 500),
			defaultOptions,
			"500.0 mm tall, and the build volume of klipper-220 is 250 mm tall; reorient the model, set scale to 0.5",
		},
		{
			newCuboidModel(5, 2.5, 1),
			defaultOptions,
			"unit is probably inches; set scale to 25.4 for a size of 127 x 63.5 x 25.4 mm",
		},
		{newCuboidModel(0.05, 0.02, 0.01), defaultOptions, "meters"},
		{newCuboidModel(50, 50, 0), defaultOptions, "flat"},
		{newCuboidModel(50, 50, 0.05), defaultOptions, "less than half of initial_layer_print_height"},
		{
			newCuboidModel(100, 100, 5),
			modifyOptions(func(o *SliceOptions) { o.CopyCount = 9 }),
			"9 copies do not fit the bed of klipper-220, whose capacity is 4",
		},
		{newCuboidModel(20, 20, 20), modifyOptions(func(o *SliceOptions) { o.PlateNumber = 2 }), "plate 2 is empty"},
		{
			newCuboidModel(200, 200, 5),
			mustResolveOptions(
				t,
				newProfileSet(),
				profile.Request{Overrides: slicersettings.Values{"brim_width": "15"}},
			),
			"brim of 15 mm extends beyond the bed",
		},
	} {
		if _, err := PlaceModel(
			t.Context(),
			tc.model,
			tc.options,
		); !errors.Is(err, ErrModel) ||
			!strings.Contains(err.Error(), tc.expected) {
			t.Errorf("actual %v, expected %q", err, tc.expected)
		}
	}
}

func TestCopiesDoNotOverlapOrLeaveBed(t *testing.T) {
	options := mustResolveOptions(t, newProfileSet(), profile.Request{})
	random := rand.New(rand.NewPCG(3, 4))
	placedCount := 0
	purgeArea := packing.Extent(options.Recipe.Bed.Excluded)
	bed := packing.Extent(options.Recipe.Bed.Outline)
	for range 45 {
		options.CopyCount = 1 + random.IntN(12)
		model := newCuboidModel(5+random.Float64()*150, 5+random.Float64()*80, 10)
		model.Items[0].Parts[0].Transform = mesh.NewTranslation(mesh.Vec{
			X: 900 * random.NormFloat64(),
			Y: -40,
			Z: 30 * random.NormFloat64(),
		})
		layout, err := PlaceModel(t.Context(), model, options)
		if err != nil {
			continue
		}
		placedCount++
		for _, item := range layout.Items {
			box := threemf.ComputeBounds(item.Parts)
			if min(box.Min.X, box.Min.Y) < -1e-3 || box.Max.X > bed.Max.X+1e-3 || box.Max.Y > bed.Max.Y+1e-3 ||
				math.Abs(box.Min.Z) > 1e-9 {
				t.Fatalf("a copy at %+v is off the bed", box)
			}
		}
		if gap := packingtest.MeasureMinGap(
			append(packingtest.ProjectItems(layout.Items), packingtest.NewBoxOutline(purgeArea)),
		); gap < -1e-3 {
			t.Fatalf("%d copies overlap one another or the purge line by %g mm", options.CopyCount, -gap)
		}
		if len(layout.Items) != options.CopyCount {
			t.Fatalf("%d copies placed, of %d", len(layout.Items), options.CopyCount)
		}
	}
	if placedCount < 15 {
		t.Fatalf("only %d of 45 layouts fit the bed", placedCount)
	}
}

func TestPlaceDropsFloatingObjectAndKeepsStackedObject(t *testing.T) {
	model := newCuboidModel(20, 20, 20)
	for _, offset := range []mesh.Vec{{Z: 20}, {X: 50, Z: 20}} {
		model.Items = append(model.Items, threemf.Item{
			PlateNumber: 1,
			Parts:       []threemf.Part{{Mesh: model.Items[0].Parts[0].Mesh, Transform: mesh.NewTranslation(offset)}},
		})
	}
	layout, err := PlaceModel(t.Context(), model, mustResolveOptions(t, newProfileSet(), profile.Request{}))
	if err != nil {
		t.Fatal(err)
	}
	for i, expected := range []float64{0, 20, 0} {
		if actual := threemf.ComputeBounds(layout.Items[i].Parts).Min.Z; actual != expected {
			t.Errorf("object %d starts at Z %g, expected %g", i, actual, expected)
		}
	}
}

func TestBuiltinProfileOnPrusaSlicer(t *testing.T) {
	options := mustResolveOptions(t, newProfileSet(), profile.Request{Filament: "petg"})
	metadata, text, err := sliceModel(t, newPrusaEngine(t), newCuboidModel(20, 20, 20), options)
	if err != nil {
		t.Fatal(err)
	}
	actual := fmt.Sprintf(
		"%d %s%s %g %g %.0f",
		metadata.LayerCount,
		metadata.Filaments[0].Material,
		metadata.Filaments[0].Color,
		metadata.MaxNozzleC,
		metadata.MaxBedC,
		*metadata.Bounds,
	)
	if expected := "100 PETG 245 75 {[100 100 0] [120 120 20]}"; actual != expected {
		t.Errorf("actual %s, expected %s", actual, expected)
	}
	for _, line := range []string{
		"SET_PRINT_STATS_INFO TOTAL_LAYER=100",
		"SET_PRINT_STATS_INFO CURRENT_LAYER=100",
		"G1 Z30 F600",
		"M140 S0",
	} {
		if !strings.Contains(text, "\n"+line+"\n") {
			t.Errorf("the G-code lacks %q", line)
		}
	}
	layout, _ := PlaceModel(t.Context(), newCuboidModel(20, 20, 20), options)
	estimate := EstimateFromGeometry(layout, options.Recipe)
	if estimate.LayerCount != 100 || math.Abs(estimate.Grams/metadata.FilamentG-1) > 0.2 ||
		math.Abs(estimate.Seconds/float64(metadata.EstimatedSeconds)-1) > 0.4 {
		t.Errorf(
			"the rough estimate is %+v, and the slicer's is %g g in %d s",
			estimate,
			metadata.FilamentG,
			metadata.EstimatedSeconds,
		)
	}
}

// Each override is checked against the slicer's output, so one slice verifies every key.
func TestPrusaSlicerAcceptsEveryMappedSetting(t *testing.T) {
	profiles := newProfileSet()
	overrides := slicersettings.Values{}
	for _, s := range profiles.Catalog.Settings {
		if s.Rule != slicersettings.RuleRead && s.PrusaKey != "" {
			overrides[s.Key] = s.Default
		}
	}
	if _, _, err := sliceModel(
		t,
		newPrusaEngine(t),
		newCuboidModel(10, 10, 1),
		mustResolveOptions(t, profiles, profile.Request{Overrides: overrides}),
	); err != nil {
		t.Fatal(err)
	}
	for _, changes := range []slicersettings.Values{
		{"spiral_mode": "1"},
		{"sparse_infill_density": "100%", "ironing_type": "topmost", "seam_position": "back", "enable_support": "1"},
	} {
		if _, _, err := sliceModel(
			t,
			newPrusaEngine(t),
			newCuboidModel(10, 10, 2),
			mustResolveOptions(t, profiles, profile.Request{Overrides: changes}),
		); err != nil {
			t.Errorf("%v: %v", changes, err)
		}
	}
}

func TestVendorProfilesSliceByName(t *testing.T) {
	engine := newPrusaEngine(t)
	bundles := filepath.Join(filepath.Dir(engine.Path), "..", "share", "PrusaSlicer", "profiles")
	if _, err := os.Stat(bundles); err != nil {
		t.Skipf("this PrusaSlicer keeps its vendor bundles elsewhere: %v", err)
	}
	profiles := newProfileSet(bundles)
	for _, tc := range []struct {
		request             profile.Request
		expected, startCode string
	}{
		{
			profile.Request{
				Machine:  "Voron_v2_300 0.4 nozzle",
				Process:  "0.2mm 0.4nozzle V2",
				Filament: "Basic ABS @VORON",
			},
			"Voron_v2_300 0.4 0.2 ABS 150",
			"\nprint_start EXTRUDER=",
		},
		{
			profile.Request{Machine: "Voron_v2_350 0.6 nozzle", Filament: "PETG"},
			"Voron_v2_350 0.6 0.2 PETG 175",
			"\nprint_start EXTRUDER=",
		},
		{profile.Request{Machine: "Creality Ender-3"}, "ENDER3 0.4 0.16 PLA 116", "\nG28 ; home all axis"},
	} {
		metadata, text, err := sliceModel(
			t,
			engine,
			newCuboidModel(10, 10, 2),
			mustResolveOptions(t, profiles, tc.request),
		)
		if err != nil {
			t.Fatalf("%+v: %v", tc.request, err)
		}
		actual := fmt.Sprintf(
			"%s %g %g %s %.0f",
			metadata.PrinterModel,
			metadata.NozzleMM,
			metadata.LayerHeightMM,
			metadata.Filaments[0].Material,
			metadata.Bounds.Min[0]/2+metadata.Bounds.Max[0]/2,
		)
		if actual != tc.expected || !strings.Contains(text, tc.startCode) || metadata.FilamentG == 0 {
			t.Errorf(
				"actual %s and %g g, expected %s and the start code %q",
				actual,
				metadata.FilamentG,
				tc.expected,
				tc.startCode,
			)
		}
	}
}

func TestNegativePartIsSubtracted(t *testing.T) {
	model := newCuboidModel(20, 20, 4)
	model.Items[0].Cutouts = []threemf.Part{{
		Mesh:      mesh.NewCuboid(mesh.Vec{X: 30, Y: 30, Z: 30}),
		Transform: mesh.NewTranslation(mesh.Vec{X: 10, Y: -5, Z: -5}),
	}}
	metadata, _, err := sliceModel(
		t,
		newPrusaEngine(t),
		model,
		mustResolveOptions(t, newProfileSet(), profile.Request{}),
	)
	if err != nil {
		t.Fatal(err)
	}
	if width := metadata.Bounds.Max[0] - metadata.Bounds.Min[0]; math.Abs(width-10) > 1 || metadata.LayerCount != 20 {
		t.Errorf("the print is %g mm wide with %d layers, expected half of 20 mm and 20", width, metadata.LayerCount)
	}
}

func TestOutputOutsideBedIsRejected(t *testing.T) {
	options := mustResolveOptions(t, newProfileSet(), profile.Request{
		Machine:   "klipper-120",
		Overrides: slicersettings.Values{"skirt_loops": "1", "skirt_distance": "20"},
	})
	if _, _, err := sliceModel(
		t,
		newPrusaEngine(t),
		newCuboidModel(110, 5, 0.4),
		options,
	); !errors.Is(err, ErrModel) ||
		!strings.Contains(err.Error(), "exceeds the bed") {
		t.Errorf("actual %v", err)
	}
}

func TestMemoryLimitStopsSlicer(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux limits the slicer's memory")
	}
	engine := newPrusaEngine(t)
	engine.MemoryBytes = 64 << 20
	model := threemf.NewModel(mesh.NewCylinder(200, 240, 100_000))
	if _, _, err := sliceModel(
		t,
		engine,
		model,
		mustResolveOptions(t, newProfileSet(), profile.Request{}),
	); !errors.Is(err, ErrFailed) ||
		strings.Contains(err.Error(), "timed out after") {
		t.Errorf("actual %v", err)
	}
}

func TestOrcaEngine(t *testing.T) {
	program, _ := fakeslicer.Install(t)
	engine := Engine{Dialect: profile.Orca, Path: program, Timeout: 5 * time.Minute, MemoryBytes: math.MaxInt64}
	if name, version := engine.DetectVersion(t.Context(), t.TempDir()); name != "OrcaSlicer" || version != "2.3.1" {
		t.Errorf("expected OrcaSlicer 2.3.1, actual %s %s", name, version)
	}
	for mode, expected := range map[int]string{
		1:                        "<nil>",
		fakeslicer.Fail:          "partially outside the plate (code -52: \"Some objects",
		fakeslicer.WriteNoOutput: "wrote no G-code",
		fakeslicer.IgnoreWalls:   "did not apply wall_loops = 3",
		fakeslicer.Hang:          "timed out after",
	} {
		testEngine := engine
		if mode == fakeslicer.Hang {
			testEngine.Timeout = 200 * time.Millisecond
		}
		options := mustResolveOptions(t, newProfileSet(), profile.Request{
			PreferredDialect: profile.Orca,
			Overrides:        slicersettings.Values{"skirt_height": fmt.Sprint(mode), "wall_loops": "3"},
		})
		if _, _, err := sliceModel(
			t,
			testEngine,
			newCuboidModel(20, 20, 20),
			options,
		); !strings.Contains(
			fmt.Sprint(err),
			expected,
		) {
			t.Errorf("mode %d: actual %v, expected %q", mode, err, expected)
		}
	}
}
