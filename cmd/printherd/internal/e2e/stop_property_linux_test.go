package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/httpclient"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/internal/concurrent"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/notifier"
)

// processFault is a fault that affects the entire farm process, and therefore every stopRun of that farm.
type processFault string

const (
	faultKill     processFault = "kill -9"
	faultDiskFull processFault = "full disk"

	runsPerFarm = 100
	// farmTimeout limits the total duration of one farm's runs. It allows for an escalation and a reminder on a heavily
	// loaded host.
	farmTimeout = 5 * time.Minute
)

// TestEveryStopEndsSafeOrWithReminder executes 1,000 seeded runs against the built binary, one for each printer of ten
// farms. Each run has its own fault at one step of the response to its STOP. Each farm is also killed, or its disk
// filled, at one step of one run, and therefore at an arbitrary step of the others. Set PRINTHERD_TEST_SEED for other
// runs.
func TestEveryStopEndsSafeOrWithReminder(t *testing.T) {
	if testing.Short() {
		t.Skip("the first reminder is sent after a minute")
	}
	t.Parallel()
	seed, _ := strconv.ParseUint(os.Getenv("PRINTHERD_TEST_SEED"), 10, 64)
	var farmGroup sync.WaitGroup
	for faultIndex, fault := range []processFault{faultKill, faultDiskFull} {
		for step := range responseStepCount {
			random := rand.New(rand.NewPCG(seed, uint64(faultIndex*100+int(step))))
			// The next farm starts once half of this farm's runs have ended, which keeps the load even.
			halfDone := make(chan struct{})
			signalHalfDone := sync.OnceFunc(func() { close(halfDone) })
			farmGroup.Go(func() {
				defer signalHalfDone()
				t.Run(fmt.Sprintf("%s %s", fault, step), func(t *testing.T) {
					startStopFarm(t, random, fault, step).executeRuns(signalHalfDone)
				})
			})
			<-halfDone
		}
	}
	farmGroup.Wait()
}

// stopFarm is one servedFarm, with a stopRun on each of its printers.
type stopFarm struct {
	*servedFarm
	// operatorClient stays valid across a restart.
	operatorClient *httpclient.Client
	diskDirectory  string
	runs           []*stopRun

	fault     processFault
	faultStep responseStep
	// runsUntilFault counts down the runs that reach faultStep. The last closes faultDue, and waits for faultInjected.
	runsUntilFault          atomic.Int64
	faultDue, faultInjected chan struct{}

	alarms           atomic.Pointer[[]watchapi.Alarm]
	remindedAlarmIDs sync.Map
}

func startStopFarm(t *testing.T, random *rand.Rand, fault processFault, step responseStep) *stopFarm {
	f := &stopFarm{fault: fault, faultStep: step, faultDue: make(chan struct{}), faultInjected: make(chan struct{})}
	f.runsUntilFault.Store(1 + random.Int64N(runsPerFarm/5))
	f.alarms.Store(&[]watchapi.Alarm{})
	f.diskDirectory = mountTmpfs(t, "96m")
	webhook := httptest.NewServer(http.HandlerFunc(f.receiveNotification))
	t.Cleanup(webhook.Close)

	var entries []config.Printer
	var policyEntries []string
	for index := range runsPerFarm {
		run := newStopRun(t, f, random, index)
		f.runs = append(f.runs, run)
		entries = append(entries, run.printer.entry)
		if run.response == automaticPause {
			policyEntries = append(policyEntries, fmt.Sprintf(`%q: {"watch_may_pause": true}`, run.printer.entry.ID))
		}
	}
	configYAML, err := config.EncodePrinters(entries)
	if err != nil {
		t.Fatal(err)
	}
	const notifyFormat = "notify: {repeat_every: 1m, channels: [{kind: webhook, url: '%s', secret: " +
		"sixteen-characters}]}\n"
	configYAML = fmt.Appendf(configYAML, notifyFormat, webhook.URL)
	policy := fmt.Appendf(nil, `{"printers": {%s}}`, strings.Join(policyEntries, ","))

	f.servedFarm = &servedFarm{t: t, dataDir: filepath.Join(f.diskDirectory, "data")}
	f.args = []string{
		buildBinary(t),
		"serve",
		"--config",
		writeTempFile(t, "printherd.yaml", configYAML),
		"--policy",
		writeTempFile(t, "policy.json", policy),
		"--data",
		f.dataDir,
		"--listen",
		findFreeAddress(t),
	}
	f.start()
	f.operatorClient = f.operator
	for _, run := range f.runs {
		f.waitForState(run.printer.entry.ID, printer.StatePrinting)
	}
	return f
}

func (f *stopFarm) receiveNotification(_ http.ResponseWriter, request *http.Request) {
	var message notifier.Message
	if json.NewDecoder(request.Body).Decode(&message) != nil || !strings.HasPrefix(message.Title, "Unanswered: ") {
		return
	}
	for _, data := range append(message.Group, message.Data) {
		var alarm watchapi.Alarm
		if json.Unmarshal(data, &alarm) == nil {
			f.remindedAlarmIDs.Store(alarm.ID, nil)
		}
	}
}

// executeRuns executes every run to completion. It calls onHalfDone once half of them have ended.
func (f *stopFarm) executeRuns(onHalfDone func()) {
	ctx, cancel := context.WithTimeout(f.t.Context(), farmTimeout)
	var pollerGroup, runs sync.WaitGroup
	defer runs.Wait()
	defer pollerGroup.Wait()
	defer cancel()
	pollerGroup.Go(func() { concurrent.RunPeriodically(ctx, pollInterval, func() { f.pollAlarms(ctx) }) })
	var endedCount, safeCount atomic.Int64
	for _, run := range f.runs {
		runs.Go(func() {
			if run.execute(ctx) {
				safeCount.Add(1)
			}
			run.printer.close()
			if endedCount.Add(1) == runsPerFarm/2 {
				onHalfDone()
			}
		})
	}
	select {
	case <-f.faultDue:
		f.injectFault()
	case <-ctx.Done():
		f.t.Error("the farm's fault was never injected")
	}
	runs.Wait()
	f.t.Logf("%d printers are safe, and %d have a reminder", safeCount.Load(), runsPerFarm-safeCount.Load())
}

func (f *stopFarm) injectFault() {
	if f.fault == faultKill {
		f.process.kill()
		close(f.faultInjected)
		f.start()
		return
	}
	defer close(f.faultInjected)
	if err := os.WriteFile(filepath.Join(f.diskDirectory, "filler"), make([]byte, 96<<20), 0o600); err == nil {
		f.t.Error("the disk is not full")
	}
}

// reachStep triggers the farm's fault, and waits for its injection, if step is faultStep and runsUntilFault reaches
// zero.
func (f *stopFarm) reachStep(ctx context.Context, step responseStep) {
	if step != f.faultStep || f.runsUntilFault.Add(-1) != 0 {
		return
	}
	close(f.faultDue)
	select {
	case <-f.faultInjected:
	case <-ctx.Done():
	}
}

func (f *stopFarm) pollAlarms(ctx context.Context) {
	alarmList, err := operation.CallByName[watchapi.AlarmList](
		ctx,
		f.operatorClient,
		"alarm_list",
		watchapi.AlarmListInput{Limit: 1000},
	)
	if err == nil { // the farm may be restarting
		f.alarms.Store(&alarmList.Alarms)
	}
}

// findStop returns the active STOP with code on the printer printerID, or the zero value.
func (f *stopFarm) findStop(printerID, code string) watchapi.Alarm {
	alarms := *f.alarms.Load()
	index := slices.IndexFunc(alarms, func(a watchapi.Alarm) bool {
		return a.PrinterID == printerID && a.Code == code && a.Level == watchapi.LevelStop
	})
	if index < 0 {
		return watchapi.Alarm{}
	}
	return alarms[index]
}
