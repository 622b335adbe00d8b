package library

import (
	"testing"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/store"
)

func TestRescanAddsPausesToOutdatedRecord(t *testing.T) {
	f := newFixture(t)
	id := f.addFile("magnets.gcode", []byte("M83\n;LAYER_CHANGE\nG1 X9 E1\n;LAYER_CHANGE\nM600\nG1 X0 E1\n"))
	f.service.Stop()
	records, err := store.Bucket[record](libraryapi.FileRecordsBucket).Open(t.Context(), f.Connect(bus.UserLibrary), 0)
	if err != nil {
		t.Fatal(err)
	}
	outdatedRecord, _, err := records.Get(t.Context(), id)
	if err != nil {
		t.Fatal(err)
	}
	outdatedRecord.Version, outdatedRecord.File.Plates[0].Pauses, outdatedRecord.Report.Pauses = 0, nil, nil
	if err := records.Put(t.Context(), id, outdatedRecord); err != nil {
		t.Fatal(err)
	}
	f.service.Start()

	file, err := requestAs(f, bus.UserQueue, libraryapi.DescribeFile, id)
	isSameFile := file.Name == outdatedRecord.File.Name && file.AddedAt.Equal(outdatedRecord.File.AddedAt)
	if err != nil || !isSameFile || len(file.Plates[0].Pauses) != 1 {
		t.Errorf("expected the same file with one pause, actual %+v and error %v", file, err)
	}
	report := f.Agent.MustCall[libraryapi.InspectedFile]("file_inspect", bustest.Args{"file_id": id})
	if len(report.Pauses) != 1 || report.Pauses[0].LayerNumber != 2 {
		t.Errorf("expected a pause at layer 2, actual %+v", report.Pauses)
	}
}
