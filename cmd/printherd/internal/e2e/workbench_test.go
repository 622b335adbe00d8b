package e2e

import (
	"bytes"
	"fmt"
	"image/color"
	"image/png"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/natsserver"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/connectors/simulator"
	"github.com/printherd/printherd/internal/fileformat/threemf"
	"github.com/printherd/printherd/internal/geometry/mesh"
	"github.com/printherd/printherd/internal/geometry/meshedit"
	"github.com/printherd/printherd/internal/sample"
	"github.com/printherd/printherd/internal/testenv"
)

// workbenchClient is an MCP client of a farm that has a Klipper printer with black PETG, and a P1S.
type workbenchClient struct {
	*servedFarm
	t       *testing.T
	mcpConn mcpClient
}

type toolArgs = bustest.Args

// callTool calls tool with args through MCP, and returns its result.
func (c workbenchClient) callTool(tool string, args any) gjson.Result {
	c.t.Helper()
	response, err := c.mcpConn.tryCallTool(tool, args)
	if err != nil {
		c.t.Fatalf("%s: %v", tool, err)
	}
	if result := gjson.GetBytes(response, "result"); result.Exists() {
		return result
	}
	return gjson.ParseBytes(response)
}

// callAndApprove calls tool, which requires approval, with args. It approves the request as the operator, and returns
// the result.
func (c workbenchClient) callAndApprove(tool string, args any) gjson.Result {
	c.t.Helper()
	return gjson.ParseBytes(c.servedFarm.mustCall[operation.Outcome]("approve", toolArgs{
		"request_id": c.callTool(tool, args).Get("request_id").Str,
		"approve":    true,
	}).Result)
}

func (c workbenchClient) expectToolError(tool string, args toolArgs, expectedText string) {
	c.t.Helper()
	if _, err := c.mcpConn.tryCallTool(tool, args); err == nil || !strings.Contains(err.Error(), expectedText) {
		c.t.Errorf("%s %v returned %v, expected %q", tool, args, err, expectedText)
	}
}

// expectValues checks result at each gjson path in values against a number, within 0.05, or a substring.
func (c workbenchClient) expectValues(result gjson.Result, values toolArgs) {
	c.t.Helper()
	for path, value := range values {
		actual := result.Get(path)
		text, isText := value.(string)
		if (isText && !strings.Contains(actual.Raw, text)) ||
			(!isText && (!actual.Exists() || math.Abs(actual.Float()-gjson.Parse(fmt.Sprint(value)).Float()) > 0.05)) {
			c.t.Errorf("%s is %s, expected %v, in %.1500s", path, actual.Raw, value, result.Raw)
		}
	}
}

func TestWorkbenchScenarios(t *testing.T) {
	t.Parallel()
	testenv.RequireProgram(t, "prusa-slicer")
	klipper := startSimulator(t, "bay-3", "", 1, simulator.Filament{Material: "PETG", Color: "#000000"})
	f := serveFarm(t, simulatorSet{
		klipper,
		startSimulator(t, "bay-1", "P1S", 1, simulator.Filament{Material: "PETG", Color: "#FFFFFF"}),
	}, "")
	f.waitForState("bay-1", printer.StateIdle)
	f.waitForState("bay-3", printer.StateIdle)
	runScenario := func(name string, scenario func(workbenchClient)) {
		t.Run(name, func(t *testing.T) {
			scenario(workbenchClient{f, t, connectMCPClient(t, newHTTPTransport(f, f.agent.Token), protocol2026, nil)})
		})
	}
	// The bracket is modeled upright, on the tip of one leg.
	bracketMesh := meshedit.Extrude([][][2]float64{{{0, 0}, {8, 0}, {8, 37}, {60, 37}, {60, 45}, {0, 45}}}, 1)
	bracketFileID := f.uploadFile(
		"bracket.stl",
		sample.EncodeSTL(bracketMesh.CloneWithTransform(mesh.NewRotationToZ(mesh.Vec{Y: 1}))),
	)

	runScenario("orient, slice and submit 40 copies", func(c workbenchClient) {
		projectID := c.callTool("project_open", toolArgs{
			"model":    bracketFileID,
			"copies":   40,
			"printer":  "bay-3",
			"filament": "PETG",
			"color":    "#000000",
		}).Get("project_id").Str
		c.expectValues(c.callTool("project_orient", toolArgs{"project_id": projectID}), toolArgs{
			"objects.0.poses.0.support_mm3": 0,
			"objects.0.poses.0.height_mm":   1,
		})
		// A full plate must leave clearance for the skirt and the supports.
		c.callTool("project_set", toolArgs{
			"project_id": projectID,
			"overrides":  toolArgs{"skirt_loops": 2, "enable_support": true},
		})
		sliceResult := c.callTool("project_slice", toolArgs{"project_id": projectID, "wait_s": 300})
		partCount := 0
		for _, plate := range sliceResult.Get("plates").Array() {
			submitArgs := plate.Get("job_submit").Value().(toolArgs)
			submitArgs["due"] = "2099-03-06"
			job := c.callAndApprove("job_submit", submitArgs)
			c.expectValues(job, toolArgs{"filament": "PETG", "parts_per_plate": plate.Get("parts").Int()})
			partCount += int(job.Get("copies").Int())
			c.callAndApprove("job_cancel", toolArgs{"job_id": job.Get("job_id").Str})
		}
		if partsPerPlate := sliceResult.Get("plates.0.parts").Int(); partCount != 40 || partsPerPlate <= 12 {
			c.t.Errorf("%d parts were queued, %d to a plate, where a grid holds 12", partCount, partsPerPlate)
		}
	})
	runScenario("plan recovery from a layer shift", func(c workbenchClient) {
		c.expectToolError("resume_plan", toolArgs{"printer": "bay-3", "failed_layer": 80}, "file_id")
		fileID := c.callTool("slice", toolArgs{
			"model":   "sample:tower-20x60",
			"printer": "bay-3",
			"scale":   0.5,
			"wait_s":  300,
		}).Get("file_id").Str
		c.callAndApprove("job_submit", toolArgs{"file_id": fileID, "printers": []string{"bay-3"}})
		c.callAndApprove("plate_clear", toolArgs{"printer": "bay-3"})
		bustest.WaitUntil(c.t, "the print starts", func() bool { return f.getPrinter("bay-3").Print.FileID == fileID })
		c.expectToolError(
			"resume_plan",
			toolArgs{"printer": "bay-3", "failed_layer": 140},
			"exceeds the printed height",
		)
		klipper.SetSpeed(200)
		bustest.WaitUntil(
			c.t,
			"the print reaches layer 80",
			func() bool { return f.getPrinter("bay-3").LayerNumber >= 80 },
		)
		klipper.SetSpeed(1)
		plan := c.callTool("resume_plan", toolArgs{"printer": "bay-3", "failed_layer": 80})
		c.expectValues(plan, toolArgs{
			"good_height_mm":       15.8,
			"remaining_layers":     71,
			"remainder.size_mm.2":  14.2,
			"remainder.watertight": true,
			"section_area_mm2":     100,
		})
		c.expectValues(
			c.callTool("resume_plan", toolArgs{"file_id": fileID, "measured_height_mm": 15.75}),
			toolArgs{"resume_layer": 80},
		)
		userInputs := toolArgs{
			"shift_mm":                    2,
			"axial_force_N":               100,
			"bending_moment_Nmm":          0,
			"interlayer_strength_factor":  0.5,
			"intervention_time_h":         0.05,
			"success_probability":         0.9,
			"correction_mm":               2,
			"max_correction_per_layer_mm": 0.1,
		}
		for i, call := range plan.Get("recovery_tools").Array() {
			args := call.Get("arguments").Value().(toolArgs)
			for _, name := range call.Get("ask_the_user_for").Array() {
				args[name.Str] = userInputs[name.Str]
			}
			c.expectValues(c.callTool(call.Get("tool").Str, args), []toolArgs{
				{"bonded_area_mm2": 80},
				{"expected_time_savings_h": "0."},
				{"spare_layers": 51},
			}[i])
		}
		c.expectToolError("resume_plan", toolArgs{"printer": "bay-3", "failed_layer": 151}, "150 layers")
		c.expectToolError("resume_plan", toolArgs{
			"printer":      "bay-3",
			"failed_layer": 80,
			"model":        "sample:cube-20",
		}, "in its printed pose")
	})
	runScenario("diagnose stringing", func(c workbenchClient) {
		c.expectValues(c.callTool("diagnose", toolArgs{"printer": "bay-3", "symptom": "hairs all over it"}), toolArgs{
			"failures.0.id":                  "stringing",
			"failures.0.causes.0.evidence.0": "PETG",
		})
	})
	runScenario("search for an outdoor filament", func(c workbenchClient) {
		c.expectValues(
			c.callTool("knowledge_search", toolArgs{"query": "filament for outdoors"}),
			toolArgs{"results.0.id": "asa"},
		)
		c.expectValues(
			c.callTool("knowledge_get", toolArgs{"kind": "filament", "id": "Generic ASA"}),
			toolArgs{"text": "enclosure: true"},
		)
	})
	runScenario("split or scale an oversized model", func(c workbenchClient) {
		postFileID := f.uploadFile("post.stl", sample.EncodeSTL(mesh.NewCylinder(40, 600, 48)))
		c.expectToolError(
			"project_arrange",
			toolArgs{
				"project_id": c.callTool("project_open", toolArgs{"model": postFileID, "printer": "bay-1"}).
					Get("project_id").
					Str,
			},
			"mesh_split",
		)
		c.expectValues(c.callTool("mesh_split", toolArgs{"model": postFileID, "printer": "bay-1"}), toolArgs{
			"pieces.#":           3,
			"pieces.1.size_mm.2": 200,
			"scale_to_fit":       0.416,
		})
		c.expectValues(
			c.callTool("mesh_scale", toolArgs{"model": postFileID, "printer": "bay-1"}),
			toolArgs{"size_mm.2": 250},
		)
	})
	runScenario("repair and cut a mesh", func(c workbenchClient) {
		cube := sample.NewModel("sample:cube-20")
		cube.Triangles = cube.Triangles[2:]
		openMeshFileID := f.uploadFile("download.stl", sample.EncodeSTL(cube))
		c.expectToolError("mesh_cut", toolArgs{"model": openMeshFileID, "at_mm": 10}, "mesh_repair")
		repaired := c.callTool("mesh_repair", toolArgs{"model": openMeshFileID})
		c.expectValues(repaired, toolArgs{"holes_filled": 1, "volume_mm3": 8000, "notes": "lid"})
		c.expectValues(c.callTool("mesh_cut", toolArgs{
			"model":  repaired.Get("file_id").Str,
			"at_mm":  10,
			"normal": []int{1, 0, 0},
		}), toolArgs{"pieces.1.size_mm.0": 10, "cut_area_mm2": 400})
		c.expectToolError("mesh_cut", toolArgs{"model": "sample:cube-20", "at_mm": 25}, "from 0 to 20 mm")
	})
	runScenario("scale a model in inches", func(c workbenchClient) {
		washerFileID := f.uploadFile("washer.stl", sample.EncodeSTL(mesh.NewCylinder(1, 0.125, 32)))
		c.expectToolError("project_open", toolArgs{"model": washerFileID}, "25.4")
		c.expectValues(
			c.callTool("project_open", toolArgs{"model": washerFileID, "scale": 25.4}),
			toolArgs{"objects.0.size_mm.0": 25.4},
		)
	})
	runScenario("open a two-plate project and render a preview", func(c workbenchClient) {
		newCubeItem := func(x float64) threemf.Item {
			return threemf.Item{Parts: []threemf.Part{{
				Mesh:      sample.NewModel("sample:cube-20"),
				Transform: mesh.NewTranslation(mesh.Vec{X: x}),
			}}}
		}
		const plateFormat = `<plate><model_instance><metadata key="object_id" value="%d"/></model_instance></plate>`
		var archive bytes.Buffer
		if err := threemf.Write(&archive, []threemf.Item{newCubeItem(100), newCubeItem(400)},
			threemf.Entry{
				Name: "Metadata/model_settings.config",
				Data: fmt.Appendf(nil, "<config>"+plateFormat+plateFormat+"</config>", 1, 2),
			},
			threemf.Entry{
				Name: "Metadata/project_settings.config",
				Data: []byte(`{"filament_type": ["PLA", "PLA"]}`),
			}); err != nil {
			c.t.Fatal(err)
		}
		openResult := c.callTool("project_open", toolArgs{
			"model":   f.uploadFile("two.3mf", archive.Bytes()),
			"printer": "bay-1",
		})
		c.expectValues(openResult, toolArgs{"plates.#": 2, "dropped": "choice of filament"})
		projectID := openResult.Get("project_id").Str
		c.expectToolError("project_set", toolArgs{"project_id": projectID, "copies": 3}, "the project has 2 objects")
		c.expectValues(
			c.callTool("project_set", toolArgs{"project_id": projectID, "object": 2, "copies": 30}),
			toolArgs{"plates.#": 0},
		)
		snapshot := f.mustRun[watchapi.AlarmSnapshotResult](
			"project_arrange",
			toolArgs{"project_id": projectID, "picture": true},
		)
		preview, err := png.Decode(bytes.NewReader(snapshot.Image.Data))
		if err != nil {
			c.t.Fatal(err)
		}
		pixelCountByColor := map[color.Color]float64{}
		for i := range 400 * 400 {
			pixelCountByColor[preview.At(i%400, 20+i/400)]++
		}
		// The 256 mm bed is drawn 380 pixels wide, and each object has a distinct color.
		if !slices.ContainsFunc(
			slices.Collect(maps.Values(pixelCountByColor)),
			func(n float64) bool { return math.Abs(n/(30*20*20*380.0*380/256/256)-1) < 0.05 },
		) {
			c.t.Errorf("no color of the preview covers as much as 30 cubes: %v", pixelCountByColor)
		}
	})
	runScenario("generate calibration prints", func(c workbenchClient) {
		tower := c.callTool("calibration_print", toolArgs{
			"test":    "temperature",
			"printer": "bay-3",
			"from_c":  235,
			"to_c":    245,
		})
		c.expectValues(tower, toolArgs{"bands.#": 3, "bands.2.nozzle_c": 235, "bands.2.from_mm": 22})
		c.expectValues(
			c.callTool("file_list", toolArgs{"query": "tempera", "kind": "sliced"}),
			toolArgs{"total": 1, "files.0.name": "PETG_0.2mm_245-to-235.gcode"},
		)
		c.expectValues(c.callTool("file_list", toolArgs{"query": "without-steps"}), toolArgs{"total": 0})
		c.expectValues(
			c.callTool("slice_get", toolArgs{"slice_id": tower.Get("slice_id").Str}),
			toolArgs{"file_id": tower.Get("file_id").Str},
		)
		conn := connectAsUser(c.t, f, bus.UserWorkbench)
		object, err := store.FetchObject(c.t.Context(), conn, libraryapi.FileStore, tower.Get("file_id").Str, "")
		if err != nil {
			c.t.Fatal(err)
		}
		defer object.Close()
		gcode := make([]byte, object.SizeBytes)
		if _, err := object.ReadAt(
			gcode,
			0,
		); err != nil || !bytes.Contains(gcode, []byte("M104 S240\n;Z:12.2\n")) ||
			!bytes.Contains(gcode, []byte("M104 S235\n;Z:22.2\n")) {
			c.t.Errorf("the tower does not change temperature at its bands: %v", err)
		}
		c.expectValues(
			c.callTool("calibration_print", toolArgs{"test": "temperature", "printer": "bay-1"}),
			toolArgs{"bands.0.nozzle_c": 260, "notes": "Bambu"},
		)
		c.expectValues(
			c.callTool("calibration_print", toolArgs{"test": "flow", "printer": "bay-3"}),
			toolArgs{"state": "done", "how_to_read": "0.45 mm"},
		)
		c.expectValues(c.callTool("calibration_print", toolArgs{
			"test":    "temperature",
			"printer": "bay-3",
			"from_c":  250,
			"to_c":    280,
		}), toolArgs{"status": "approval_required"})
		c.expectToolError("calibration_print", toolArgs{
			"test":    "temperature",
			"printer": "bay-3",
			"from_c":  180,
			"to_c":    230,
		}, "may jam")
	})
	runScenario("approve a temperature override and persist the project", func(c workbenchClient) {
		c.expectToolError("project_open", toolArgs{
			"model":     "sample:x-mark",
			"overrides": toolArgs{"wall_lops": 4},
		}, "wall_loops")
		projectArgs := toolArgs{"project_id": c.callTool("project_open", toolArgs{
			"model":     "sample:x-mark",
			"overrides": toolArgs{"nozzle_temperature": 250},
		}).Get("project_id").Str}
		c.expectValues(
			c.callTool("project_slice", projectArgs),
			toolArgs{"status": "approval_required", "details": "250"},
		)
		c.expectValues(c.callAndApprove("project_slice", projectArgs), toolArgs{"material": "PLA"})
		f.process.kill()
		f.start()
		c.mcpConn = connectMCPClient(c.t, newHTTPTransport(f, f.agent.Token), protocol2026, nil)
		c.expectValues(c.callTool("project_show", projectArgs), toolArgs{
			"project.overrides.nozzle_temperature": 250,
			"project.plates.#":                     1,
		})
		otherCaller := workbenchClient{
			f,
			c.t,
			connectMCPClient(c.t, newStdioTransport(c.t, "--data", f.dataDir), protocol2025, nil),
		}
		for _, tool := range []string{"project_show", "project_slice", "project_delete"} {
			otherCaller.expectToolError(tool, projectArgs, "does not exist for this caller")
		}
		c.expectValues(otherCaller.callTool("project_show", toolArgs{}), toolArgs{"projects.#": 0})
		c.callTool("project_delete", projectArgs)
		c.expectToolError("project_show", projectArgs, "does not exist for this caller")
	})
}

func connectAsUser(t *testing.T, f *servedFarm, user bus.User) *bus.Conn {
	conn, err := natsserver.ConnectLocal(f.dataDir, user, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.Close)
	return conn
}
