package library

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/sample"
	"github.com/printherd/printherd/internal/storage/safepath"
)

func TestRetentionDeletesOldFilesThatNoJobNeeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := fixture{Farm: bustest.Start(t, bustest.Options{}), directory: t.TempDir()}
		f.Run(bus.UserLibrary, func(ctx context.Context, conn *bus.Conn) error {
			return Run(ctx, conn, Options{
				Paths:     safepath.Rules{AllowedDirectories: []string{f.directory}},
				Retention: 45 * time.Minute,
			})
		})
		addFile := func(name string) string {
			return f.addFile(name+
				".gcode", sample.Print{Name: name}.EncodeKlipper())
		}
		neededID := addFile("needed")
		time.Sleep(time.Second)
		addFile("old")
		err := queueapi.ListJobsUsingFile.Handle(
			f.Connect(bus.UserQueue),
			func(_ context.Context, id string) ([]string, error) {
				return map[string][]string{neededID: {"job-1"}}[id], nil
			},
		)
		if err != nil {
			t.Fatal(err)
		}
		time.Sleep(30 * time.Minute)
		recentID := addFile("recent")
		time.Sleep(35 * time.Minute)

		files := f.Viewer.MustCall[libraryapi.FileList]("file_list", wire.None{}).Files
		if len(files) != 2 || files[0].FileID != recentID || files[1].FileID != neededID {
			t.Errorf("expected the recent and the needed file, actual %+v", files)
		}
		entry := f.Operator.MustCall[brokerapi.ActionLog](
			"action_log",
			brokerapi.ActionLogInput{SkipReads: true},
		).Entries[0]
		isDeletion := entry.Operation == "file_delete" && strings.Contains(entry.Summary, "old.gcode")
		if !isDeletion || entry.Caller != "library" || entry.Role != access.RoleService {
			t.Errorf("expected the library's deletion of old.gcode in the role service, actual %+v", entry)
		}
	})
}
