package library

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/internal/sample"
	"github.com/printherd/printherd/internal/storage/safepath"
)

type fixture struct {
	*bustest.Farm
	service   *bustest.Service
	directory string
}

func newFixture(t testing.TB) fixture {
	f := fixture{Farm: bustest.Start(t, bustest.Options{}), directory: t.TempDir()}
	f.service = f.Run(bus.UserLibrary, func(ctx context.Context, conn *bus.Conn) error {
		return Run(ctx, conn, Options{Paths: safepath.Rules{AllowedDirectories: []string{f.directory}}})
	})
	return f
}

func (f fixture) writeFile(name string, data []byte) bustest.Args {
	path := filepath.Join(f.directory, name)
	if err := os.WriteFile(path, data, 0o600); err != nil {
		f.T.Fatal(err)
	}
	return bustest.Args{"path": path}
}

func (f fixture) addFile(name string, data []byte) string {
	f.T.Helper()
	return f.Agent.MustRun[libraryapi.FileRef]("file_add", f.writeFile(name, data)).FileID
}

// requestAs sends req to endpoint over the bus of f and returns the response. It connects as user, which must have
// permission to call endpoint.
func requestAs[Req, Resp any](f fixture, user bus.User, endpoint bus.Endpoint[Req, Resp], req Req) (Resp, error) {
	return endpoint.Request(context.Background(), f.Connect(user), req)
}

func TestFileIsStoredByHashAcrossRestart(t *testing.T) {
	f := newFixture(t)
	data := sample.EncodeBambuPlates(
		sample.Print{LayerCount: 5},
		sample.Print{LayerCount: 9, Material: "PETG", EndCode: "M502"},
	)
	id := f.addFile("named wrongly.stl", data)
	if expected := fmt.Sprintf("%x", sha256.Sum256(data)); id != expected || f.addFile("again.3mf", data) != expected {
		t.Fatalf("actual ID %s, expected %s", id, expected)
	}
	f.service.Restart()
	file, err := requestAs(f, bus.UserQueue, libraryapi.DescribeFile, id)
	if err != nil || file.Name != "named wrongly.stl" || file.Format != printer.FormatSliced3MF ||
		!file.SimulatorOnly ||
		file.UnprintableReason != "" {
		t.Fatalf("actual %+v, %v", file, err)
	}
	if secondPlate := file.Plates[1]; secondPlate.LayerCount != 9 || secondPlate.Filaments[0].Material != "PETG" ||
		len(secondPlate.PrivilegedCommands) != 1 ||
		len(file.Plates[0].PrivilegedCommands) != 0 {
		t.Errorf("actual %+v", file.Plates)
	}
	if layers, err := requestAs(
		f,
		bus.UserWatch,
		libraryapi.GetLayers,
		libraryapi.PlateRef{FileID: id, PlateNumber: 2},
	); len(layers) != 9 ||
		layers[8].ZMM != 1.8 {
		t.Errorf("actual %v, %v", layers, err)
	}
	storedObject, err := store.FetchObject(t.Context(), f.Connect(bus.UserConnectors), libraryapi.FileStore, id, "")
	if err != nil {
		t.Fatal(err)
	}
	defer storedObject.Close()
	if storedData, _ := io.ReadAll(
		io.NewSectionReader(storedObject, 0, storedObject.SizeBytes),
	); !bytes.Equal(
		storedData,
		data,
	) {
		t.Error("the stored bytes differ")
	}
	inspectedFile := f.Viewer.MustCall[libraryapi.InspectedFile](
		"file_inspect",
		bustest.Args{"file_id": id, "thumbnail": true},
	)
	if *inspectedFile.PlateCount != 2 || *inspectedFile.LayerCount != 5 || inspectedFile.Image.MIMEType != "image/png" {
		t.Errorf("actual %+v", inspectedFile)
	}
}

func TestConcurrentAddsStoreLargeUploadOnce(t *testing.T) {
	f := newFixture(t)
	uploads, err := f.Web.JS.CreateOrUpdateObjectStore(
		t.Context(),
		jetstream.ObjectStoreConfig{Bucket: libraryapi.UploadStore},
	)
	if err != nil {
		t.Fatal(err)
	}
	data := append(sample.Print{}.EncodeKlipper(), strings.Repeat(";"+strings.Repeat("x", 4094)+"\n", 2100)...)
	if _, err := store.PutObject(t.Context(), uploads, "u1", bytes.NewReader(data)); err != nil {
		t.Fatal(err)
	}
	var callGroup sync.WaitGroup
	for range 3 {
		callGroup.Go(func() {
			if _, err := f.Agent.TryCall(
				"file_add",
				libraryapi.FileAddInput{UploadID: "u1", Name: "..\\up/a\nb.gcode"},
			); err != nil {
				t.Error(err)
			}
		})
	}
	callGroup.Wait()
	fileList := f.Viewer.MustCall[libraryapi.FileList]("file_list", bustest.Args{})
	if fileList.TotalCount != 1 || fileList.Files[0].Name != "a b.gcode" ||
		fileList.Files[0].SizeBytes != int64(len(data)) {
		t.Errorf("actual %+v", fileList)
	}
	f.Agent.ExpectError(errcode.NotFound, "file_add", libraryapi.FileAddInput{UploadID: "u2"})
}

func TestInspectPathStoresNothingAndPreservesNulls(t *testing.T) {
	f := newFixture(t)
	response, err := f.Viewer.TryCall("file_inspect", f.writeFile("plain.gcode", []byte("G1 X1 Y1 E1\n")))
	if err != nil || !strings.Contains(string(response), `"materials":null`) ||
		!strings.Contains(string(response), `"layers":null`) {
		t.Errorf("actual %s, %v", response, err)
	}
	if cube := f.Viewer.MustCall[libraryapi.InspectedFile](
		"file_inspect",
		bustest.Args{"path": "sample:cube-20"},
	); *cube.VolumeMM3 != 8000 {
		t.Errorf("actual %+v", cube)
	}
	if fileList := f.Viewer.MustCall[libraryapi.FileList]("file_list", bustest.Args{}); fileList.TotalCount != 0 {
		t.Errorf("actual %+v", fileList)
	}
}

func TestInvalidRequestsAreRejected(t *testing.T) {
	f := newFixture(t)
	disallowedPath := filepath.Join(t.TempDir(), "cube.stl")
	missingFileError := f.Agent.ExpectError(errcode.Forbidden, "file_add", bustest.Args{"path": disallowedPath})
	if err := os.WriteFile(disallowedPath, sample.EncodeSTL(sample.NewModel("sample:cube-20")), 0o600); err != nil {
		t.Fatal(err)
	}
	if existingFileError := f.Agent.ExpectError(
		errcode.Forbidden,
		"file_inspect",
		bustest.Args{"path": disallowedPath},
	); existingFileError != missingFileError {
		t.Errorf("the error reveals whether the file exists: %q, %q", existingFileError, missingFileError)
	}
	oversizedArgs := f.writeFile("huge.stl", nil)
	if err := os.Truncate(oversizedArgs["path"].(string), libraryapi.MaxFileBytes+1); err != nil {
		t.Fatal(err)
	}
	f.Agent.ExpectError(errcode.TooLarge, "file_add", oversizedArgs)
	f.Agent.ExpectError(errcode.Unsupported, "file_add", f.writeFile("letter.stl", []byte("Dear customer\n")))
	f.Agent.ExpectError(errcode.InvalidInput, "file_add", f.writeFile("empty.stl", make([]byte, 84)))
	f.Agent.ExpectError(errcode.NotFound, "file_add", bustest.Args{"path": "missing.stl"})
	f.Agent.ExpectError(errcode.InvalidInput, "file_inspect", bustest.Args{})
	f.Agent.ExpectError(errcode.NotFound, "file_inspect", bustest.Args{"file_id": "*.>"})
	f.Agent.ExpectError(errcode.NotFound, "file_delete", bustest.Args{"file_id": ""})
}

func TestUnprintableFilesAreStoredWithReason(t *testing.T) {
	f := newFixture(t)
	gcode := sample.Print{}.EncodeKlipper()
	for expected, data := range map[string][]byte{
		"unsliced model": sample.EncodeSTL(sample.NewModel("sample:cube-20")),
		"truncated":      gcode[:len(gcode)-30],
	} {
		if file, err := requestAs(
			f,
			bus.UserQueue,
			libraryapi.DescribeFile,
			f.addFile("x", data),
		); !strings.Contains(
			file.UnprintableReason,
			expected,
		) {
			t.Errorf("actual %q, %v; expected %q", file.UnprintableReason, err, expected)
		}
	}
}

func TestListFilteringAndPagination(t *testing.T) {
	f := newFixture(t)
	f.addFile("cube.stl", sample.EncodeSTL(sample.NewModel("sample:cube-20")))
	for _, material := range []string{"PLA", "PETG", "ABS"} {
		f.addFile("part-"+material[:1]+material[2:]+".gcode", sample.Print{Material: material}.EncodeKlipper())
	}
	for expected, args := range map[string]bustest.Args{
		"4 part-PTG.gcode part-PA.gcode": {"offset": 1, "limit": 2},
		"1 cube.stl":                     {"kind": "model"},
		"1 part-PTG.gcode":               {"query": "petg"},
		"4":                              {"offset": 9},
		"1 part-PA.gcode":                {"name": "PART-pa.gcode"},
		"0":                              {"name": "part"},
		"3 part-PA.gcode":                {"kind": "sliced", "offset": 2},
	} {
		fileList := f.Viewer.MustCall[libraryapi.FileList]("file_list", args)
		actual := fmt.Sprint(fileList.TotalCount)
		for _, file := range fileList.Files {
			actual += " " + file.Name
		}
		if actual != expected {
			t.Errorf("%v: actual %q, expected %q", args, actual, expected)
		}
	}
}

func TestFileInUseIsNotDeleted(t *testing.T) {
	f := newFixture(t)
	id := f.addFile("part.gcode", sample.Print{}.EncodeKlipper())
	ref := libraryapi.FileRef{FileID: id}
	f.Agent.ExpectError(errcode.Unavailable, "file_delete", ref)
	// emptyResponseCount is the number of requests before the handler reports a job, which simulates a concurrent
	// submission.
	var emptyResponseCount atomic.Int32
	err := queueapi.ListJobsUsingFile.Handle(f.Connect(bus.UserQueue), func(context.Context, string) ([]string, error) {
		if emptyResponseCount.Add(-1) < 0 {
			return []string{"job-7"}, nil
		}
		return nil, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	bustest.WaitUntil(t, "the queue responds", func() bool {
		_, err := f.Agent.TryCall("file_delete", ref)
		return errcode.CodeOf(err) == errcode.Conflict
	})
	for requestCount := range int32(3) {
		emptyResponseCount.Store(requestCount)
		if message := f.Agent.ExpectError(errcode.Conflict, "file_delete", ref); !strings.Contains(message, "job-7") {
			t.Errorf("actual %q", message)
		}
		if _, err := requestAs(f, bus.UserQueue, libraryapi.DescribeFile, id); err != nil {
			t.Fatal(err)
		}
	}
	emptyResponseCount.Store(100)
	f.Agent.MustRun[libraryapi.FileRef]("file_delete", ref)
	f.service.Restart()
	f.Viewer.ExpectError(errcode.NotFound, "file_inspect", ref)
	if _, err := store.FetchObject(
		t.Context(),
		f.Connect(bus.UserConnectors),
		libraryapi.FileStore,
		id,
		"",
	); errcode.CodeOf(
		err,
	) != errcode.NotFound {
		t.Errorf("expected the content to be deleted, actual %v", err)
	}
}
