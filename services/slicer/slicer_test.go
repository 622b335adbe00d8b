package slicer

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/api/slicerapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/bus/telemetry"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/fileformat/threemf"
	"github.com/printherd/printherd/internal/geometry/mesh"
	"github.com/printherd/printherd/internal/sample"
	"github.com/printherd/printherd/internal/slicing/fakeslicer"
	"github.com/printherd/printherd/internal/storage/safepath"
	"github.com/printherd/printherd/internal/testenv"
	"github.com/printherd/printherd/services/library"
)

func TestMain(m *testing.M) {
	fakeslicer.Main()
	os.Exit(m.Run())
}

type fixture struct {
	*bustest.Farm
	slicer    *bustest.Service
	directory string
}

// newFixture returns a fixture that runs a library and a slicer service with cfg for two printers, without a worker.
func newFixture(t testing.TB, cfg config.Slicer) fixture {
	f := fixture{Farm: bustest.Start(t, bustest.Options{}), directory: t.TempDir()}
	f.Run(bus.UserLibrary, func(ctx context.Context, conn *bus.Conn) error {
		return library.Run(ctx, conn, library.Options{Paths: safepath.Rules{AllowedDirectories: []string{f.directory}}})
	})
	f.publishStatus(
		printer.Status{
			ID:          "klipper",
			Kind:        "moonraker",
			State:       printer.StateIdle,
			Formats:     printer.NewFormatSet(printer.FormatGCode),
			GCodeFlavor: printer.FlavorKlipper,
			Model:       "Shop Special",
			NozzleMM:    0.6,
			Limits:      printer.Limits{MaxMM: [3]float64{300, 200, 150}, NozzleMaxC: 250},
			Filaments:   []printer.Filament{{Material: "PETG", Color: "#102030"}},
		},
		printer.Status{
			ID:    "p1s",
			Kind:  "bambu",
			State: printer.StateIdle,
			Capabilities: printer.Capabilities{
				Formats:         printer.NewFormatSet(printer.FormatSliced3MF),
				GCodeFlavor:     printer.FlavorBambu,
				ReportsFilament: true,
				RemapsSlots:     true,
			},
			Model:    "P1S",
			NozzleMM: 0.4,
		},
	)
	f.slicer = f.Run(bus.UserSlicer, func(ctx context.Context, conn *bus.Conn) error {
		return Run(ctx, conn, new(telemetry.Source), cfg)
	})
	return f
}

// publishStatus publishes printers in place of the connectors, from which slicing needs only each printer's status.
func (f fixture) publishStatus(printers ...printer.Status) {
	conn := f.Connect(bus.UserConnectors)
	frame := telemetry.Frame{Site: "test", PrinterIDs: new([]string)}
	for _, status := range printers {
		frame.Updates, *frame.PrinterIDs = append(
			frame.Updates,
			telemetry.Update{ID: status.ID, Status: &status},
		), append(
			*frame.PrinterIDs,
			status.ID,
		)
	}
	err := telemetry.Resync.Subscribe(context.Background(), conn, func(wire.None) {
		frame.Seq++
		telemetry.Frames.Publish(conn, frame)
	})
	if err != nil {
		f.T.Fatal(err)
	}
}

func (f fixture) startWorker(prusaProgram, orcaProgram string) *bustest.Service {
	return f.Run(bus.UserWorker, func(ctx context.Context, conn *bus.Conn) error {
		return RunWorker(ctx, conn, config.Slicer{
			PrusaSlicer: prusaProgram,
			OrcaSlicer:  orcaProgram,
			MemoryMB:    1 << 20,
		})
	})
}

func newPrusaFixture(t testing.TB) fixture {
	program := testenv.RequireProgram(t, "prusa-slicer")
	f := newFixture(t, config.Slicer{MachineCostPerHour: 2})
	f.startWorker(program, config.EngineOff)
	return f
}

func newFakeSlicerFixture(t *testing.T) (f fixture, program string) {
	program, profileDirectory := fakeslicer.Install(t)
	return newFixture(t, config.Slicer{ProfileDirectories: []string{profileDirectory}}), program
}

func (f fixture) addFile(data []byte) string {
	f.T.Helper()
	path := filepath.Join(f.directory, "model")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		f.T.Fatal(err)
	}
	return f.Agent.MustRun[libraryapi.InspectedFile](
		"file_add",
		bustest.Args{"path": path, "name": "part\nM112.stl"},
	).FileID
}

func (f fixture) mustSlice(args bustest.Args) slicerapi.Slice {
	f.T.Helper()
	if args["wait_s"] == nil {
		args["wait_s"] = 600
	}
	return f.Agent.MustRun[slicerapi.Slice]("slice", args)
}

func (f fixture) waitForSlice(id string) slicerapi.Slice {
	return f.Viewer.MustCall[slicerapi.Slice]("slice_get", slicerapi.SliceGetInput{SliceID: id, WaitS: 120})
}

func (f fixture) describeFile(id string) printer.File {
	f.T.Helper()
	file, err := libraryapi.DescribeFile.Request(context.Background(), f.Connect(bus.UserQueue), id)
	if err != nil {
		f.T.Fatal(err)
	}
	return file
}

// startStalledSlice starts a slice on which the fake slicer stalls at 40%, and returns its ID. mode is passed to the
// fake slicer as skirt_height.
func (f fixture) startStalledSlice(mode int) string {
	id := f.mustSlice(bustest.Args{
		"model":     "sample:cube-20",
		"overrides": bustest.Args{"skirt_height": mode},
		"wait_s":    0,
	}).SliceID
	bustest.WaitUntil(f.T, "the slicer is running", func() bool {
		current := f.Viewer.MustCall[slicerapi.Slice]("slice_get", slicerapi.SliceGetInput{SliceID: id})
		return current.State == slicerapi.SliceSlicing && (current.Progress == 0.4 || runtime.GOOS != "linux")
	})
	return id
}

func TestSliceForPrinterIsCachedAndPassesPreflight(t *testing.T) {
	f := newPrusaFixture(t)
	args := bustest.Args{
		"model":     f.addFile(sample.EncodeSTL(mesh.NewCuboid(mesh.Vec{X: 10, Y: 10, Z: 3}))),
		"printer":   "klipper",
		"copies":    2,
		"overrides": bustest.Args{"wall_loops": 3},
	}
	firstSlice := f.mustSlice(args)
	if firstSlice.State != slicerapi.SliceDone || firstSlice.Engine != "PrusaSlicer" || firstSlice.LayerCount != 10 ||
		firstSlice.FilamentG == 0 ||
		firstSlice.EstimatedSeconds == 0 ||
		firstSlice.IsCached {
		t.Fatalf("actual %+v", firstSlice)
	}
	file := f.describeFile(firstSlice.FileID)
	plate := file.Plates[0]
	actual := fmt.Sprintf(
		"%s %g %s %s %.0f",
		plate.PrinterModel,
		plate.NozzleMM,
		plate.Filaments[0].Material,
		plate.Filaments[0].Color,
		(plate.MinMM[0]+plate.MaxMM[0])/2,
	)
	if expected := "Shop Special 0.6 PETG #102030 150"; actual != expected ||
		file.UnprintableReason+plate.TextFault != "" {
		t.Errorf("actual %s, expected %s: %+v", actual, expected, file)
	}
	f.slicer.Restart()
	args["overrides"] = bustest.Args{"perimeters": "3"}
	if repeatedSlice := f.mustSlice(
		args,
	); !repeatedSlice.IsCached || repeatedSlice.FileID != firstSlice.FileID ||
		repeatedSlice.SliceID != firstSlice.SliceID {
		t.Errorf("identical inputs: expected the cached slice, actual %+v", repeatedSlice)
	}
	estimate := f.Agent.MustRun[estimateOutput]("estimate", args)
	expected := firstSlice.FilamentG/1000*22 + firstSlice.EstimatedSeconds/3600*2
	if estimate.IsRough || estimate.SliceID != firstSlice.SliceID || estimate.Cost < expected-0.011 ||
		estimate.Cost > expected+0.011 {
		t.Errorf("actual %+v, expected a cost of %g", estimate, expected)
	}
	args["copies"] = 1
	if singleCopy := f.mustSlice(args); singleCopy.IsCached || singleCopy.FilamentG >= firstSlice.FilamentG {
		t.Errorf("one copy: expected a new slice with less filament, actual %+v", singleCopy)
	}
}

func TestProjectScriptAndGCodeAreNeitherRunNorIncluded(t *testing.T) {
	f := newPrusaFixture(t)
	markerPath := filepath.Join(t.TempDir(), "ran")
	var project bytes.Buffer
	err := threemf.Write(&project, threemf.NewModel(mesh.NewCuboid(mesh.Vec{X: 10, Y: 10, Z: 2})).Items,
		threemf.Entry{
			Name: "Metadata/Slic3r_PE.config",
			Data: fmt.Appendf(
				nil,
				"; generated by PrusaSlicer\n\n; post_process = \"touch %s\"\n; start_gcode = SMUGGLED\n",
				markerPath,
			),
		},
		threemf.Entry{
			Name: "Metadata/Prusa_Slicer_custom_gcode_per_print_z.xml",
			Data: []byte(
				`<custom_gcodes_per_print_z><code print_z="1" type="4" extruder="1" color="" extra="SMUGGLED" gcode="SMUGGLED"/></custom_gcodes_per_print_z>`,
			),
		})
	if err != nil {
		t.Fatal(err)
	}
	sliceResult := f.mustSlice(bustest.Args{"model": f.addFile(project.Bytes())})
	storedObject, err := store.FetchObject(
		t.Context(),
		f.Connect(bus.UserConnectors),
		libraryapi.FileStore,
		sliceResult.FileID,
		"",
	)
	if err != nil {
		t.Fatal(err)
	}
	defer storedObject.Close()
	text, _ := io.ReadAll(io.NewSectionReader(storedObject, 0, storedObject.SizeBytes))
	if _, err := os.Stat(
		markerPath,
	); err == nil || bytes.Contains(text, []byte("SMUGGLED")) || bytes.Contains(text, []byte("M112")) ||
		sliceResult.LayerCount != 10 {
		t.Errorf("the script ran (%v), or the project's text is in the %d layers", err == nil, sliceResult.LayerCount)
	}
	if notes := strings.Join(sliceResult.Notes, " "); !strings.Contains(notes, "scripts and G-code") {
		t.Errorf("expected the notes to list the omitted content, actual %q", notes)
	}
}

func TestSliceErrorsNameCause(t *testing.T) {
	f := newPrusaFixture(t)
	const cube = "sample:cube-20"
	for _, tc := range []struct {
		args     bustest.Args
		code     errcode.Code
		expected string
	}{
		{bustest.Args{"model": cube, "scale": 12}, CodeInvalidModel, "mm exceeds the"},
		{
			bustest.Args{"model": f.addFile(sample.EncodeSTL(mesh.NewCuboid(mesh.Vec{X: 2, Y: 1, Z: 1})))},
			CodeInvalidModel,
			"inches",
		},
		{bustest.Args{"model": f.addFile(sample.Print{}.EncodeKlipper())}, errcode.InvalidInput, "already sliced"},
		{bustest.Args{"model": "cube.stl"}, errcode.NotFound, "file_add"},
		{bustest.Args{"model": "sample:ball"}, errcode.NotFound, cube},
		{bustest.Args{"model": cube, "machine": "Toaster"}, errcode.NotFound, "profile_list"},
		{bustest.Args{"model": cube, "printer": "nobody"}, errcode.NotFound, "nobody"},
		{bustest.Args{"model": cube, "printer": "p1s"}, CodeNoEngine, "file_add"},
		{bustest.Args{"model": cube, "printer": "klipper", "filament": "PC"}, errcode.InvalidInput, "limit of 250"},
		{
			bustest.Args{"model": cube, "printer": "klipper", "machine": "klipper-220"},
			errcode.InvalidInput,
			"0.6 mm nozzle",
		},
		{
			bustest.Args{"model": cube, "overrides": bustest.Args{"post_process": "x"}},
			errcode.InvalidInput,
			"cannot be set",
		},
	} {
		if message := f.Agent.ExpectError(tc.code, "slice", tc.args); !strings.Contains(message, tc.expected) {
			t.Errorf("%v: actual %q, expected %q", tc.args, message, tc.expected)
		}
	}
	request := f.Agent.ExpectApprovalRequest("slice", bustest.Args{
		"model":     cube,
		"overrides": bustest.Args{"nozzle_temperature": 280},
	})
	if !strings.Contains(strings.Join(request.Details, " "), "outside the usual 185 to 235 for PLA") {
		t.Errorf("actual %+v", request)
	}
}

func TestMissingSlicerReturnsRoughEstimateWithoutFile(t *testing.T) {
	f := newFixture(t, config.Slicer{})
	f.startWorker(config.EngineOff, config.EngineOff)
	roughSlice := f.mustSlice(bustest.Args{"model": "sample:cube-20"})
	if !roughSlice.IsEstimate || roughSlice.Engine != "estimate" || roughSlice.FileID != "" ||
		roughSlice.LayerCount != 100 ||
		roughSlice.FilamentG < 2 ||
		roughSlice.FilamentG > 5 {
		t.Errorf("actual %+v", roughSlice)
	}
	if out := f.Agent.MustRun[estimateOutput]("estimate", bustest.Args{
		"model":        "sample:cube-20",
		"printer":      "p1s",
		"price_per_kg": 1000,
	}); !out.IsRough || out.Cost != roughSlice.FilamentG {
		t.Errorf("actual %+v", out)
	}
}

func TestWorkerConsumesOnlyTasksOfItsEngines(t *testing.T) {
	f, orcaProgram := newFakeSlicerFixture(t)
	f.startWorker(testenv.RequireProgram(t, "prusa-slicer"), config.EngineOff)
	bambuArgs := bustest.Args{"model": "sample:plate-60x40x3", "printer": "p1s", "color": "#aabbcc"}
	f.Agent.ExpectError(CodeNoEngine, "slice", bambuArgs)
	f.startWorker(config.EngineOff, orcaProgram)
	bustest.WaitUntil(t, "the second worker responds", func() bool {
		_, err := f.Agent.TryCall("slice", bambuArgs)
		return err == nil
	})
	sliceResult := f.mustSlice(bambuArgs)
	file := f.describeFile(sliceResult.FileID)
	if sliceResult.Engine != "OrcaSlicer" || file.Format != printer.FormatSliced3MF ||
		file.Plates[0].PrinterModel != "Bambu Lab P1S" ||
		file.Plates[0].Filaments[0].Color != "#AABBCC" {
		t.Errorf("actual %+v, %+v", sliceResult, file)
	}
	if klipperSlice := f.mustSlice(
		bustest.Args{"model": "sample:plate-60x40x3"},
	); klipperSlice.Engine != "PrusaSlicer" ||
		fakeslicer.CountRuns(orcaProgram) != 1 {
		t.Errorf("actual %+v after %d runs of the fake slicer", klipperSlice, fakeslicer.CountRuns(orcaProgram))
	}
}

func TestIdenticalRequestsShareOneRun(t *testing.T) {
	f, orcaProgram := newFakeSlicerFixture(t)
	f.startWorker(config.EngineOff, orcaProgram)
	var callGroup sync.WaitGroup
	for range 8 {
		callGroup.Go(func() {
			if response, err := f.Agent.TryCall(
				"slice",
				bustest.Args{"model": "sample:cube-20"},
			); err != nil ||
				!strings.Contains(string(response), `"state":"done"`) {
				t.Errorf("actual %s, %v", response, err)
			}
		})
	}
	callGroup.Wait()
	if runCount := fakeslicer.CountRuns(orcaProgram); runCount != 1 {
		t.Errorf("expected one slicer run, actual %d", runCount)
	}
}

func TestCancelStopsSlicerAndReleasesWorker(t *testing.T) {
	f, orcaProgram := newFakeSlicerFixture(t)
	f.startWorker(config.EngineOff, orcaProgram)
	runningID := f.startStalledSlice(fakeslicer.Hang)
	queuedSlice := f.mustSlice(bustest.Args{"model": "sample:x-mark", "wait_s": 0})
	for _, id := range []string{queuedSlice.SliceID, runningID} {
		if cancelledSlice := f.Agent.MustRun[slicerapi.Slice](
			"slice_cancel",
			slicerapi.SliceRef{SliceID: id},
		); cancelledSlice.State != slicerapi.SliceCancelled {
			t.Errorf("actual %+v", cancelledSlice)
		}
	}
	if repeatedSlice := f.mustSlice(
		bustest.Args{"model": "sample:x-mark"},
	); repeatedSlice.State != slicerapi.SliceDone ||
		fakeslicer.CountRuns(orcaProgram) != 2 {
		t.Errorf("actual %+v after %d runs", repeatedSlice, fakeslicer.CountRuns(orcaProgram))
	}
	failingArgs := bustest.Args{"model": "sample:x-mark", "overrides": bustest.Args{"skirt_height": fakeslicer.Fail}}
	f.Agent.ExpectError(CodeSliceFailed, "slice", failingArgs)
	f.Agent.ExpectError(CodeSliceFailed, "slice", failingArgs)
	if fakeslicer.CountRuns(orcaProgram) != 4 {
		t.Errorf("a failure was cached: %d runs", fakeslicer.CountRuns(orcaProgram))
	}
}

func TestSliceCompletesAfterWorkerLossAndServiceRestart(t *testing.T) {
	f, orcaProgram := newFakeSlicerFixture(t)
	var workerConn *bus.Conn
	lostWorker := f.Run(bus.UserWorker, func(ctx context.Context, conn *bus.Conn) error {
		workerConn = conn
		return RunWorker(ctx, conn, config.Slicer{
			PrusaSlicer: config.EngineOff,
			OrcaSlicer:  orcaProgram,
			MemoryMB:    1 << 20,
		})
	})
	id := f.startStalledSlice(fakeslicer.HangOnce)
	bustest.WaitUntil(t, "the fake slicer has started", func() bool { return fakeslicer.CountRuns(orcaProgram) == 1 })
	// Close the connection first, so that the worker cannot return the task, as if it were killed.
	workerConn.NATS.Close()
	lostWorker.Stop()
	queuedSlice := f.mustSlice(bustest.Args{"model": "sample:x-mark", "wait_s": 0})
	f.slicer.Restart()
	f.startWorker(config.EngineOff, orcaProgram)
	for _, id := range []string{id, queuedSlice.SliceID} {
		if result := f.waitForSlice(id); result.State != slicerapi.SliceDone || result.FileID == "" {
			t.Errorf("actual %+v", result)
		}
	}
}

func TestWorkerContinuesAfterRestore(t *testing.T) {
	f, orcaProgram := newFakeSlicerFixture(t)
	f.startWorker(config.EngineOff, orcaProgram)
	f.mustSlice(bustest.Args{"model": "sample:cube-20"})
	// A backup contains neither the task queue nor the workers' output store.
	f.slicer.Stop()
	for stream, owner := range map[string]bus.User{
		slicerapi.SliceStream:               bus.UserSlicer,
		"OBJ_" + slicerapi.SliceOutputStore: bus.UserWorker,
	} {
		if err := f.Connect(owner).JS.DeleteStream(t.Context(), stream); err != nil {
			t.Fatal(err)
		}
	}
	f.slicer.Start()
	if result := f.mustSlice(
		bustest.Args{"model": "sample:x-mark"},
	); result.State != slicerapi.SliceDone ||
		result.FileID == "" {
		t.Errorf("actual %+v", result)
	}
}

func TestWorkerStartsSlicerLazilyAndRemovesTemporaryDirectories(t *testing.T) {
	f, orcaProgram := newFakeSlicerFixture(t)
	temporaryDirectory := t.TempDir()
	t.Setenv("TMPDIR", temporaryDirectory)
	infoBefore, _ := os.Stat(temporaryDirectory)
	worker := f.startWorker(config.EngineOff, orcaProgram)
	worker.Restart()
	if infoAfter, _ := os.Stat(temporaryDirectory); !infoAfter.ModTime().Equal(infoBefore.ModTime()) {
		t.Error("an idle worker created a directory")
	}
	f.mustSlice(bustest.Args{"model": "sample:x-mark"})
	f.startStalledSlice(fakeslicer.Hang)
	worker.Stop()
	if remainingEntries, _ := os.ReadDir(temporaryDirectory); len(remainingEntries) > 0 {
		t.Errorf("expected no temporary files, actual %v", remainingEntries)
	}
}
