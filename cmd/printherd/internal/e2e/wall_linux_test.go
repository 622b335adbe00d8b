package e2e

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/printherd/printherd/bus/api/fleetapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors/simulator"
)

// BenchmarkWall measures the built binary with 500 printing simulators: page load and first paint, and the display
// latency of a pause at the machine, both in Chromium, and the CPU time that 20 open walls add. Run it with -benchtime
// 1x.
func BenchmarkWall(b *testing.B) {
	const printerCount, wallCount, sampleCount, measurementWindow = 500, 20, 21, 20 * time.Second
	var printers simulatorSet
	for i := range printerCount {
		printers = append(printers, startSimulator(b, fmt.Sprint("bay-", i), []string{"P1S", ""}[i%2], 1))
		printers[i].BeginMidPrint(simulator.NewSampleJob("part.gcode", 1000), 10+i%100)
	}
	f := serveFarm(b, printers, "")
	bustest.WaitUntil(b, "all are printing", func() bool {
		return len(
			f.mustCall[fleetapi.PrinterList](
				"printer_list",
				fleetapi.PrinterListInput{State: printer.StatePrinting},
			).Printers,
		) == printerCount
	})
	for b.Loop() {
		baselineCPU := f.measureCPUFraction(measurementWindow)
		closeWalls := f.openWalls(wallCount)
		b.ReportMetric(100*(f.measureCPUFraction(measurementWindow)-baselineCPU), "%core-for-20-walls")

		tab := openBrowser(b, f, 1920, 1080)
		tab.signIn()
		var responseTimesMS, loadTimesMS, updateLatenciesMS []float64
		for i := range sampleCount {
			tab.openPath("/")
			responseTimesMS = append(
				responseTimesMS,
				tab.evaluateNumber(`performance.getEntriesByType("navigation")[0].responseEnd`),
			)
			const firstPaintScript = `performance.getEntriesByName("first-contentful-paint")[0]?.startTime`
			bustest.WaitUntil(
				b,
				"the page is painted",
				func() bool { return tab.evaluateScript(firstPaintScript+" > 0") == "true" },
			)
			loadTimesMS = append(
				loadTimesMS,
				max(
					tab.evaluateNumber(firstPaintScript),
					tab.evaluateNumber(`performance.getEntriesByType("navigation")[0].loadEventEnd`),
				),
			)
			tab.evaluateScript(
				fmt.Sprintf(
					`(tile => new MutationObserver(() => { if (tile.title.includes("Paused")) window.shownAt ??= Date.now() }).observe(tile, {attributes: true}))(getElement("tile-bay-%d"))`,
					i,
				),
			)
			// The delay varies the phase within the one-second telemetry interval.
			time.Sleep(time.Second + time.Duration(i)*47*time.Millisecond)
			pausedAt := time.Now()
			printers[i].Pause()
			tab.waitForText(fmt.Sprint("#tile-bay-", i), "Paused")
			updateLatenciesMS = append(
				updateLatenciesMS,
				tab.evaluateNumber("window.shownAt")-float64(pausedAt.UnixMilli()),
			)
		}
		closeWalls()
		for name, latencies := range map[string][]float64{
			"serve":  responseTimesMS,
			"load":   loadTimesMS,
			"change": updateLatenciesMS,
		} {
			slices.Sort(latencies)
			b.ReportMetric(latencies[sampleCount/2], name+"-p50-ms")
			b.ReportMetric(latencies[sampleCount-1], name+"-max-ms")
		}
	}
	b.ReportMetric(0, "ns/op")
}

func (b browser) evaluateNumber(script string) (value float64) {
	b.t.Helper()
	if _, err := fmt.Sscan(b.evaluateScript(script), &value); err != nil {
		b.t.Fatalf("%s: %v", script, err)
	}
	return value
}

func (f *servedFarm) measureCPUFraction(measurementWindow time.Duration) float64 {
	readCPUSeconds := func() float64 {
		process, _ := procfs.NewProc(f.process.Process.Pid)
		stat, err := process.Stat()
		if err != nil {
			f.t.Fatal(err)
		}
		return stat.CPUTime()
	}
	time.Sleep(3 * time.Second) // Let the farm reach a steady state before the measurement.
	initialSeconds := readCPUSeconds()
	time.Sleep(measurementWindow)
	return (readCPUSeconds() - initialSeconds) / measurementWindow.Seconds()
}

// openWalls opens streamCount live streams and discards their data, to simulate that many browsers. It returns a
// function that closes them.
func (f *servedFarm) openWalls(streamCount int) (closeAll func()) {
	var readerGroup sync.WaitGroup
	var streams []io.Closer
	for range streamCount {
		request, _ := http.NewRequest(http.MethodGet, f.url+"/live?view=farm", nil)
		request.Header.Set("Authorization", "Bearer "+f.operator.Token)
		response, err := http.DefaultClient.Do(request)
		if err != nil || response.StatusCode != http.StatusOK {
			f.t.Fatalf("open a wall: %v %v", response, err)
		}
		streams = append(streams, response.Body)
		readerGroup.Go(func() { _, _ = io.Copy(io.Discard, response.Body) })
	}
	return func() {
		for _, stream := range streams {
			_ = stream.Close()
		}
		readerGroup.Wait()
	}
}
