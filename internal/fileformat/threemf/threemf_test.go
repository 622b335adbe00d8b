package threemf

import (
	"archive/zip"
	"bytes"
	"crypto/md5"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/printherd/printherd/internal/geometry/mesh"
)

// buildZIP returns an archive of parts, which alternates names and contents.
func buildZIP(parts ...string) []byte {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for i := 0; i < len(parts); i += 2 {
		w, _ := archive.CreateHeader(&zip.FileHeader{Name: parts[i], Method: zip.Store})
		_, _ = w.Write([]byte(parts[i+1]))
	}
	_ = archive.Close()
	return out.Bytes()
}

func openBytes(data []byte) (*Archive, error) { return Open(bytes.NewReader(data), int64(len(data))) }

func readModel(data []byte) (*Model, error) {
	archive, err := openBytes(data)
	if err != nil {
		return nil, err
	}
	return archive.ReadModel()
}

const (
	rootName    = "3D/3dmodel.model"
	tetrahedron = `<object id="1" name="A &amp; B > C"><mesh><vertices>
<vertex x="0" y="0" z="0"/><vertex x='6' y = "0" z="0"></vertex><vertex z="0" y="6" x="0"/><!-- <vertex x="9" y="9" z="9"/> --><vertex x="0" y="0" z="6"/>
</vertices><triangles><triangle v1="0" v2="2" v3="1" paint_color="8"/><triangle v1="0" v2="1" v3="3"/>
<triangle v1="1" v2="2" v3="3"/><triangle v1="2" v2="0" v3="3"/></triangles></mesh></object>`
	project = `<?xml version="1.0"?><m:model unit="centimeter"><m:metadata name="Application">Studio</m:metadata><resources>
<object id="2"><components><component p:path="/3D/Objects/Part.model" objectid="1" transform="2 0 0 0 1 0 0 0 1 0 0 0"/>
<component p:path="/3D/Objects/Part.model" objectid="1"/><component p:path="/3D/Objects/Part.model" objectid="1"/></components></object></resources>
<build><item objectid="2" transform="0 1 0 -1 0 0 0 0 1 1 2 3"/><item objectid="2" printable="0"/><item objectid="2"/></build></m:model>`
	projectLayout = `<config><object id="2"><part id="1" subtype="normal_part"/><part id="1" subtype="modifier_part"/><part id="1" subtype="negative_part"/></object>
<plate/><plate><model_instance><metadata key="object_id" value="2"/><metadata key="instance_id" value="2"/></model_instance></plate></config>`
	projectSettings = `{"printer_model": "Bambu Lab A1", "nozzle_diameter": ["0.2"], "filament_type": ["PLA", "ABS"], "post_process": ["rm"]}`
)

func buildProject(root, part, layout, settings string) []byte {
	return buildZIP(
		rootName,
		root,
		"3D/Objects/part.model",
		part,
		"Metadata/model_settings.config",
		layout,
		"Metadata/project_settings.config",
		settings,
	)
}

func TestProjectWithUnitsPlatesAndRoles(t *testing.T) {
	model, err := readModel(buildProject(project, "<model>"+tetrahedron+"</model>", projectLayout, projectSettings))
	if err != nil {
		t.Fatal(err)
	}
	if len(model.Items) != 2 || model.Items[0].PlateNumber != 1 || model.Items[1].PlateNumber != 2 ||
		model.Application != "Studio" {
		t.Fatalf("actual %+v", model)
	}
	item := model.Items[0]
	expectedBounds := mesh.Box{Min: mesh.Vec{X: -50, Y: 20, Z: 30}, Max: mesh.Vec{X: 10, Y: 140, Z: 90}}
	if actual := ComputeBounds(item.Parts); actual != expectedBounds || Merge(item.Parts).Volume() != 72_000 {
		t.Errorf(
			"actual item bounds %+v with %g mm³, expected %+v with 72,000",
			actual,
			Merge(item.Parts).Volume(),
			expectedBounds,
		)
	}
	if item.Name != "A & B > C" || len(item.Cutouts) != 1 || len(item.Helpers) != 1 || len(model.IgnoredFeatures) != 3 {
		t.Errorf("actual %+v, ignored features %q", item, model.IgnoredFeatures)
	}
	expected := (&Project{
		PrinterModel: "Bambu Lab A1",
		NozzleMM:     0.2,
		Materials:    []string{"PLA", "ABS"},
		PlateCount:   2,
	})
	if diff := cmp.Diff(expected, model.Project); diff != "" {
		t.Errorf("mismatch (-expected +actual):\n%s", diff)
	}
}

func TestWriteRoundTripsVolumes(t *testing.T) {
	cube := mesh.NewCuboid(mesh.Vec{X: 10, Y: 10, Z: 10})
	var out bytes.Buffer
	if err := Write(&out, []Item{{
		Parts:   []Part{{cube, mesh.Identity()}},
		Cutouts: []Part{{cube, mesh.NewScaling(0.5)}},
	}}); err != nil {
		t.Fatal(err)
	}
	model, err := readModel(out.Bytes())
	if err != nil || Merge(model.Items[0].Parts).Volume() != 1000 || Merge(model.Items[0].Cutouts).Volume() != 125 {
		t.Fatalf("actual %+v, %v", model, err)
	}
}

func TestReadModelRejectsInvalidArchives(t *testing.T) {
	buildModel := func(objects string, id int) []byte {
		return buildZIP(rootName, fmt.Sprintf(`<model>%s<item objectid="%d"/></model>`, objects, id))
	}
	// Each object contains ten instances of the previous one.
	exponentialObjects := tetrahedron
	for id := 2; id < 12; id++ {
		exponentialObjects += fmt.Sprintf(
			`<object id="%d">%s</object>`,
			id,
			strings.Repeat(fmt.Sprintf(`<component objectid="%d"/>`, id-1), 10),
		)
	}
	var excessEntries []string
	for i := range MaxEntries + 1 {
		excessEntries = append(excessEntries, fmt.Sprint(i), "")
	}
	var oversizedArchive bytes.Buffer
	archive := zip.NewWriter(&oversizedArchive)
	_, _ = archive.CreateRaw(&zip.FileHeader{Name: rootName, Method: zip.Deflate, UncompressedSize64: 1 << 30})
	_ = archive.Close()
	validArchive := buildModel(tetrahedron, 1)
	for name, tc := range map[string]struct {
		data     []byte
		expected error
	}{
		"a cycle":               {buildModel(`<object id="1"><component objectid="1"/></object>`, 1), ErrLimit},
		"ten billion instances": {buildModel(exponentialObjects, 11), ErrLimit},
		"too many entries":      {buildZIP(excessEntries...), ErrLimit},
		"too much expansion":    {oversizedArchive.Bytes(), ErrLimit},
		"a missing object":      {buildModel(tetrahedron, 7), ErrCorrupt},
		"a missing vertex":      {buildModel(strings.Replace(tetrahedron, `v3="3"`, `v3="4"`, 1), 1), ErrCorrupt},
		"an unfinished part":    {buildZIP(rootName, "<model>"+tetrahedron+`<item objectid="1"/>`), ErrCorrupt},
		"an unfinished archive": {validArchive[:len(validArchive)-30], ErrCorrupt},
		"one name twice":        {buildZIP("Metadata/plate_1.gcode", "", "metadata/PLATE_1.gcode", ""), ErrCorrupt},
		"nothing built":         {buildZIP(rootName, "<model>"+tetrahedron+"</model>"), mesh.ErrEmpty},
		"another kind of ZIP":   {buildZIP("word/document.xml", ""), ErrNotModel},
	} {
		if _, err := readModel(tc.data); !errors.Is(err, tc.expected) {
			t.Errorf("%s: actual %v, expected %v", name, err, tc.expected)
		}
	}
}

const (
	plateCode = "; CHANGE_LAYER\nT3\nG1 X1 E1\n"
	plateXML  = `<config><plate><metadata key="index" value="3"/><metadata key="printer_model_id" value="C12"/>
<metadata key="weight" value="2,5"/><filament id="4" type="PETG" color="#112233FF" used_g="2.5" tray_info_idx="GFG99"/></plate></config>`
)

func buildSlicedArchive(code, checksum, info string) []byte {
	return buildZIP(
		"Metadata/plate_3.gcode",
		code,
		"Metadata/plate_3.gcode.md5",
		checksum,
		"Metadata/plate_10.gcode",
		code,
		"Metadata/slice_info.config",
		info,
	)
}

func TestSlicedPlates(t *testing.T) {
	for checksum, expected := range map[string]Checksum{
		fmt.Sprintf("%X", md5.Sum([]byte(plateCode))): ChecksumValid,
		"00": ChecksumMismatch,
	} {
		archive, err := openBytes(buildSlicedArchive(plateCode, checksum, plateXML))
		if err != nil {
			t.Fatal(err)
		}
		plates, err := archive.ReadPlates()
		if err != nil || len(plates) != 2 || plates[1].Number != 10 || plates[1].MD5 != ChecksumAbsent {
			t.Fatalf("actual %+v, %v", plates, err)
		}
		p := plates[0]
		actual := fmt.Sprintln(
			p.Number,
			p.MD5,
			p.PrinterModel,
			p.FilamentG,
			p.Filaments[0].Slot,
			p.Filaments[0].Color,
			p.TrayInfo[4],
		)
		if expected := fmt.Sprintln(3, expected, "Bambu Lab P1S", 2.5, 4, "#112233", "GFG99"); actual != expected {
			t.Errorf("actual %s expected %s", actual, expected)
		}
		if _, err := archive.OpenGCode(1); !errors.Is(err, ErrNoPlate) {
			t.Errorf("expected ErrNoPlate for plate 1, actual %v", err)
		}
	}
}

// FuzzParts mutates the parts inside a valid archive, because mutating the archive's bytes would only break checksums.
func FuzzParts(f *testing.F) {
	f.Add(project, "<model>"+tetrahedron+"</model>", projectLayout, projectSettings)
	f.Add(
		"<model>"+tetrahedron+`<item objectid="1"/></model>`,
		plateXML,
		`<config><object id="1"><volume firstid="0" lastid="2"/></object></config>`,
		"",
	)
	f.Fuzz(func(t *testing.T, root, part, layout, settings string) {
		if model, err := readModel(buildProject(root, part, layout, settings)); err == nil {
			for _, item := range model.Items {
				if size := ComputeBounds(item.Parts).Size().Len(); math.IsNaN(size) || math.IsInf(size, 0) {
					t.Fatalf("an item is %g mm across", size)
				}
			}
		}
		if archive, err := openBytes(buildSlicedArchive(plateCode, "", part)); err == nil {
			_, _ = archive.ReadPlates()
		}
	})
}
