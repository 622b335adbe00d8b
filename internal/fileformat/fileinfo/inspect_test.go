package fileinfo

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/printherd/printherd/internal/fileformat/threemf"
	"github.com/printherd/printherd/internal/geometry/mesh"
	"github.com/printherd/printherd/internal/sample"
)

func readBytes(t testing.TB, data []byte) (*File, error) {
	return Read(t.Context(), bytes.NewReader(data), int64(len(data)))
}

func buildExampleFiles() map[string][]byte {
	cube := sample.NewModel("sample:cube-20")
	var model bytes.Buffer
	_ = threemf.Write(&model, threemf.NewModel(cube).Items)
	return map[string][]byte{
		FormatBinarySTL: append([]byte("solid"), sample.EncodeSTL(cube)[5:]...),
		FormatASCIISTL: []byte(
			"\n SOLID x\nfacet normal 0 0 1\nouter loop\nvertex 0 0 0\nvertex 1 0 0\nvertex 0 1 " +
				"0\nendloop\nendfacet\nendsolid",
		),
		FormatOBJ:       []byte("# exported\n\nmtllib x.mtl\nv 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n"),
		Format3MF:       model.Bytes(),
		FormatGCode:     sample.Print{LayerCount: 2}.EncodeKlipper(),
		FormatSliced3MF: sample.Print{LayerCount: 2}.EncodeBambu(),
	}
}

func TestFormatIsDetectedFromContent(t *testing.T) {
	for format, data := range buildExampleFiles() {
		if file, err := readBytes(t, data); err != nil || file.Report.Format != format {
			t.Errorf("%s: actual %+v, %v", format, file, err)
		}
	}
}

func TestReadErrorsIncludeCause(t *testing.T) {
	stl := buildExampleFiles()[FormatBinarySTL]
	for data, expected := range map[string]string{
		"":                                "the file is empty",
		"Dear customer,\nthank you.\n":    "not an STL",
		"; sliced\rG1 X1 E1\r":            "CR alone",
		"ISO-10303-21;\nHEADER;":          "STEP",
		"\xff\xfeG\x001\x00":              "UTF-16",
		strings.Repeat("\x89PNG\x00", 99): "not an STL",
		string(stl[:300]):                 "truncated",
		string(make([]byte, 84)):          "no triangles",
	} {
		if _, err := readBytes(t, []byte(data)); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%.20q: actual %v, expected %q", data, err, expected)
		}
	}
	if _, err := Read(t.Context(), bytes.NewReader(stl), MaxBytes+1); !IsLimitError(err) {
		t.Errorf("expected a limit error for a file over 2 GB, actual %v", err)
	}
	cancelledCtx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Read(cancelledCtx, bytes.NewReader(stl), int64(len(stl))); !errors.Is(err, context.Canceled) {
		t.Errorf("expected context.Canceled, actual %v", err)
	}
}

func TestUnspecifiedValuesAreNull(t *testing.T) {
	for data, keys := range map[string][]string{
		"G1 X1 Y1 E1\n": {
			"slicer",
			"printer_model",
			"nozzle_mm",
			"layers",
			"estimated_seconds",
			"filament_g",
			"materials",
			"colours",
			"size_mm",
		},
		string(buildExampleFiles()[FormatOBJ]): {"volume_mm3", "unit", "layers"},
	} {
		file, err := readBytes(t, []byte(data))
		if err != nil {
			t.Fatal(err)
		}
		encoded, _ := json.Marshal(file.Report)
		for _, key := range keys {
			if !strings.Contains(string(encoded), `"`+key+`":null`) {
				t.Errorf("%s is not null in %s", key, encoded)
			}
		}
	}
}

func TestSampleModelsAreSolid(t *testing.T) {
	for _, name := range sample.ListModelNames() {
		if m := sample.NewModel(name); m.CountEdges() != (mesh.EdgeCounts{}) || m.Volume() < 1000 {
			t.Errorf("%s has %+v and %g mm³", name, m.CountEdges(), m.Volume())
		}
	}
}

func TestSamplePrintsMatchParameters(t *testing.T) {
	samplePrint := sample.Print{
		PrinterModel: "Bambu Lab A1", LayerCount: 40, Duration: 2 * time.Hour, Grams: 12,
		Filaments: []sample.Filament{
			{Slot: 4, Material: "PLA", Color: "#FF0000"},
			{Slot: 2, Material: "PETG", Color: "#0000FF"},
		},
	}
	for _, data := range [][]byte{samplePrint.EncodeKlipper(), samplePrint.EncodeBambu()} {
		file, err := readBytes(t, data)
		if err != nil {
			t.Fatal(err)
		}
		r, plate := file.Report, file.Plates[0]
		actual, _ := json.Marshal([]any{
			r.PrinterModel,
			r.LayerCount,
			r.EstimatedSeconds,
			r.FilamentG,
			r.Slots,
			r.Materials,
			r.Colors,
			r.MaxNozzleC,
			r.IsSimulatorOnly,
			r.Notes,
		})
		if expected := `["Bambu Lab A1",40,7200,12,[2,4],["PETG","PLA"],["#0000FF","#FF0000"],245,true,[]]`; string(
			actual,
		) != expected {
			t.Errorf("%s: actual %s, expected %s", r.Format, actual, expected)
		}
		if file.Thumbnail == nil || DescribeTextFault(plate.Metadata) != "" ||
			(r.Format == FormatSliced3MF) != (plate.MD5 == threemf.ChecksumValid) {
			t.Errorf("%s: thumbnail of %d bytes, MD5 %s", r.Format, len(file.Thumbnail), plate.MD5)
		}
		for i, layer := range plate.Index {
			if math.Abs(layer.Seconds-180) > 10 {
				t.Errorf("%s: layer %d takes %g s, expected about 180", r.Format, i+1, layer.Seconds)
			}
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, data := range buildExampleFiles() {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if file, err := readBytes(t, data); err == nil {
			if _, err := json.Marshal(file.Report); err != nil {
				t.Fatal(err)
			}
		}
	})
}
