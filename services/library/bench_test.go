package library

import (
	"fmt"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/internal/sample"
)

// BenchmarkLibrary times each call through the broker with 100 and with 10,000 files. Only restart and search should
// depend on the file count.
func BenchmarkLibrary(b *testing.B) {
	f := newFixture(b)
	gcode := sample.Print{}.EncodeKlipper()
	fileCount := 0
	writeNextFile := func() bustest.Args {
		fileCount++
		return f.writeFile(fmt.Sprintf("part-%d.gcode", fileCount), fmt.Appendf(nil, "; %d\n%s", fileCount, gcode))
	}
	for _, targetFileCount := range []int{100, 10_000} {
		var addGroup errgroup.Group
		addGroup.SetLimit(4)
		for fileCount < targetFileCount {
			args := writeNextFile()
			addGroup.Go(func() error { _, err := f.Operator.TryCall("file_add", args); return err })
		}
		if err := addGroup.Wait(); err != nil {
			b.Fatal(err)
		}
		runBenchmark := func(name string, call func()) {
			b.Run(fmt.Sprintf("%s/%d", name, targetFileCount), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					call()
				}
			})
		}
		runBenchmark("list", func() { f.Viewer.MustCall[libraryapi.FileList]("file_list", bustest.Args{}) })
		runBenchmark(
			"search",
			func() { f.Viewer.MustCall[libraryapi.FileList]("file_list", bustest.Args{"query": "part-77."}) },
		)
		runBenchmark("add", func() { f.Operator.MustRun[libraryapi.FileRef]("file_add", writeNextFile()) })
		runBenchmark("restart", f.service.Restart)
	}
}
