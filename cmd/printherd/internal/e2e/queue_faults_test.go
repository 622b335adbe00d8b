package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/historyapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/token"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/cmd/printherd/internal/demo"
	"github.com/printherd/printherd/connectors/simulator"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/sample"
)

// fakeOperator clears plates, resolves unconfirmed start commands and returns printers to service, based on the
// simulators' actual state.
type fakeOperator struct {
	printers      map[string]simulatedPrinter
	callOperation func(operation string, args any) (wire.RawJSON, error)
	// startTimeout is how long a start command may stay unconfirmed before runPass calls start_settle.
	startTimeout       time.Duration
	unconfirmedSince   map[string]time.Time
	resolvedStartCount int
}

func (o *fakeOperator) runPass() {
	var status queueapi.QueueStatus
	if response, err := o.callOperation("queue_status", nil); err != nil || wire.Unmarshal(response, &status) != nil {
		return
	}
	for _, printerStatus := range status.Printers {
		machine := o.printers[printerStatus.PrinterID]
		input := queueapi.PlateClearInput{PrinterID: printerStatus.PrinterID, PrintID: printerStatus.PrintID}
		if printerStatus.OutOfServiceReason != "" {
			_, _ = o.callOperation(
				"printer_service",
				bustest.Args{"printer": printerStatus.PrinterID, "in_service": true},
			)
		}
		switch onPlate := printerStatus.CurrentAttempt; {
		case printerStatus.PlateState == queueapi.PlateClear || machine.State().IsActive() ||
			(onPlate != nil && onPlate.State == queueapi.AttemptPrinting):
			continue
		case onPlate != nil && (onPlate.State == queueapi.AttemptStarting || onPlate.State == queueapi.AttemptUnknown):
			if o.unconfirmedSince[onPlate.ID].IsZero() {
				o.unconfirmedSince[onPlate.ID] = time.Now()
			} else if time.Since(o.unconfirmedSince[onPlate.ID]) > o.startTimeout {
				o.resolvedStartCount++
				_, _ = o.callOperation("start_settle", bustest.Args{
					"printer": printerStatus.PrinterID,
					"started": machine.State().WasPlateOccupied,
				})
			}
			continue
		case onPlate != nil && onPlate.JobID != "":
			input.GoodPartCount = new(1)
		}
		machine.RemovePart()
		_, _ = o.callOperation("plate_clear", input)
	}
}

// redeliverCommands resends every printer command of the queue in f after a pseudo-random delay, which simulates
// duplicate delivery.
func redeliverCommands(t *testing.T, f *queueFixture) {
	resendConn := f.Connect(bus.UserFleet)
	subscriberConn := f.Connect(bus.UserConnectors)
	if _, err := subscriberConn.NATS.Subscribe(string(token.Commands), func(msg *nats.Msg) {
		var signed token.SignedCommand
		if strings.HasPrefix(msg.Reply, bus.UserQueue.Inbox()) && wire.Unmarshal(msg.Data, &signed) == nil {
			resendConn.Go(func(ctx context.Context) {
				ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
				defer cancel()
				time.Sleep(time.Duration(signed.Token[len(signed.Token)/2]) * 5 * time.Millisecond)
				_, _ = signed.Send(ctx, resendConn)
			})
		}
	}); err != nil {
		t.Fatal(err)
	}
}

func TestThousandJobsCompleteUnderFaultInjection(t *testing.T) {
	const jobCount, printerCount = 1000, 50
	random := rand.New(rand.NewPCG(5, 0))
	colors := []string{demo.Green, demo.Black, demo.White, demo.Red}
	operator := &fakeOperator{
		printers:         map[string]simulatedPrinter{},
		startTimeout:     15 * time.Second,
		unconfirmedSince: map[string]time.Time{},
	}
	var printers []simulatedPrinter
	for i := range printerCount {
		model := ""
		spools := []simulator.Filament{{Material: "PLA", Color: colors[i/2%4]}}
		if i%2 == 0 {
			model = "P1S"
			spools = append(spools, simulator.Filament{Slot: 1 + i%3, Material: "PLA", Color: colors[(i/2+1)%4]})
		}
		printers = append(printers, startSimulator(t, fmt.Sprint("p", i), model, 100, spools...))
		operator.printers[printers[i].entry.ID] = printers[i]
	}
	f := startQueueFixture(t, "", config.Config{}, printers...)
	var submissions []queueapi.JobSubmitInput
	for _, color := range colors {
		samplePrint := sample.Print{Color: color, Duration: 10 * time.Second, LayerCount: 2}
		submissions = append(submissions, queueapi.JobSubmitInput{
			FileID:             f.addSampleFile(printers[0], samplePrint),
			AlternativeFileIDs: []string{f.addSampleFile(printers[1], samplePrint)},
		})
	}
	for i := range jobCount {
		input := submissions[i%4]
		input.Name = fmt.Sprintf("job%d_%s", i, colors[i%4][1:])
		f.submitJob(input)
	}
	redeliverCommands(t, f)
	defer func() {
		for _, printerStatus := range f.Viewer.MustCall[queueapi.QueueStatus]("queue_status", nil).Printers {
			if t.Failed() && !strings.Contains(printerStatus.IdleReason, "no job is waiting") {
				t.Logf("blocked: %s; on the plate %+v", printerStatus.IdleReason, printerStatus.CurrentAttempt)
			}
		}
	}()
	operator.callOperation = func(operationName string, args any) (wire.RawJSON, error) {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		return bustest.SendCall[wire.RawJSON](ctx, f.Web, operation.Call{
			Operation: operationName,
			Caller:    access.Caller{Name: "demo", Role: access.RoleOperator},
		}, args)
	}
	ctx, stop := context.WithCancel(t.Context())
	var operatorGroup sync.WaitGroup
	defer operatorGroup.Wait()
	defer stop()
	operatorGroup.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			operator.runPass()
		}
	})

	// Faults are scheduled by the count of started prints instead of by time, so a slow host injects the same number of
	// faults.
	faults := []simulator.Fault{
		simulator.LinkDrop,
		simulator.LostReply,
		simulator.DropAfterStart,
		simulator.TruncatedUpload,
	}
	services := []*bustest.Service{f.queue, f.connectors, f.queue, f.Broker, f.library}
	countStarts := func() (startCount int) {
		for _, p := range printers {
			startCount += len(p.Starts())
		}
		return startCount
	}
	for step := 1; step*25 < jobCount; step++ {
		f.waitUntil(fmt.Sprint(step*25, " have started"), func() bool { return countStarts() >= step*25 })
		for _, p := range printers {
			for _, fault := range faults {
				if random.IntN(60) == 0 {
					p.InjectFault(fault)
				} else if p.HasFault(fault) {
					p.ClearFault(fault)
				}
			}
		}
		if step%2 == 0 {
			services[step/2%len(services)].Restart()
		}
	}
	for _, p := range printers {
		for _, fault := range faults {
			p.ClearFault(fault)
		}
	}
	for _, maxOpenJobs := range []int{5, 0} {
		f.waitUntil("every job is done", func() bool {
			return f.Viewer.MustCall[queueapi.JobList](
				"job_list",
				queueapi.JobListInput{Limit: 1},
			).TotalCount <= maxOpenJobs
		})
	}
	stop()
	operatorGroup.Wait()

	startCountByName := map[string]int{}
	for _, p := range printers {
		for _, start := range checkStarts(t, p, -1) {
			name, _, _ := strings.Cut(path.Base(start.FileName), "-ph")
			startCountByName[name]++
			if startCountByName[name] > 1 || len(start.Filaments) != 1 ||
				!strings.HasSuffix(name, start.Filaments[0].Color[1:]) {
				t.Errorf("%s was started again, or with the wrong filament: %+v", name, start)
				for _, a := range f.Viewer.MustCall[historyapi.History](
					"history_list",
					historyapi.HistoryInput{Limit: 10_000},
				).Attempts {
					if strings.Contains(a.Name, name) {
						t.Logf("%s on %s: %s %s", a.ID, a.PrinterID, a.State, a.Message)
					}
				}
			}
		}
	}
	history := f.Viewer.MustCall[historyapi.History]("history_list", nil)
	if len(startCountByName) != jobCount || history.GoodPartCount != jobCount {
		t.Errorf(
			"the printers ran %d jobs and the history has %d good parts, expected %d",
			len(startCountByName),
			history.GoodPartCount,
			jobCount,
		)
	}
	t.Logf("%d starts required start_settle", operator.resolvedStartCount)
}

func TestSIGKILLAtEachDispatchStep(t *testing.T) {
	runForEachFamily(t, func(t *testing.T, model string) {
		p := startSimulator(t, "a", model, fastSpeed)
		f := serveFarm(t, simulatorSet{p}, "")
		content := newLongPrint().EncodeKlipper()
		if model != "" {
			content = newLongPrint().EncodeBambu()
		}
		operator := &fakeOperator{
			printers:         map[string]simulatedPrinter{"a": p},
			startTimeout:     5 * time.Second,
			unconfirmedSince: map[string]time.Time{},
		}
		operator.callOperation = func(operationName string, args any) (wire.RawJSON, error) {
			return operation.CallByName[wire.RawJSON](t.Context(), f.operator, operationName, args)
		}
		killAndRestart := func() {
			f.process.kill()
			f.start()
		}
		waitForCondition := func(description string, isDone func() bool) { bustest.WaitUntil(t, description, isDone) }
		getQueueStatus := func() queueapi.PrinterQueueStatus {
			return f.mustCall[queueapi.QueueStatus]("queue_status", nil).Printers[0]
		}
		f.waitForState("a", printer.StateIdle)
		const timedKillCount = 6
		job := f.mustRun[queueapi.Job]("job_submit", queueapi.JobSubmitInput{
			FileID:    f.uploadFile("part", content),
			CopyCount: 1 + timedKillCount,
		})
		p.InjectFault(simulator.StalledUpload)
		killAndRestart() // Kill the farm immediately after job_submit.
		waitForCondition("the attempt is claimed and uploading", func() bool {
			operator.runPass()
			nextAttempt := getQueueStatus().NextAttempt
			return getQueueStatus().PlateState == queueapi.PlateClear && nextAttempt != nil
		})
		killAndRestart()
		p.InjectFault(simulator.LostReply)
		p.ClearFault(simulator.StalledUpload)
		waitForCondition("the start has arrived", func() bool { return len(p.Starts()) == 1 })
		f.process.kill()
		p.ClearFault(simulator.LostReply)
		f.start()
		f.waitForState("a", printer.StatePrinting)
		killAndRestart()
		// The steps from plate_clear to the start command take a few milliseconds; an exponentially increasing kill
		// delay covers them.
		for iteration := range timedKillCount {
			p.Finish()
			waitForCondition("the plate is cleared", func() bool {
				if onPlate := getQueueStatus().CurrentAttempt; onPlate == nil ||
					onPlate.State != queueapi.AttemptFinished ||
					(model == "" && (getQueueStatus().NextAttempt == nil ||
						getQueueStatus().NextAttempt.State != queueapi.AttemptStaged)) {
					return false
				}
				operator.runPass()
				return true
			})
			time.Sleep(time.Millisecond << iteration / 2)
			killAndRestart()
			waitForCondition("the next copy prints", func() bool {
				operator.runPass()
				return len(p.Starts()) == iteration+2 && f.getPrinter("a").State == printer.StatePrinting
			})
		}
		f.process.kill()
		p.Finish()
		f.start()
		waitForCondition("the job is done", func() bool {
			operator.runPass()
			return f.mustCall[queueapi.JobDetail](
				"job_get",
				queueapi.JobRef{JobID: job.JobID},
			).State == queueapi.JobDone
		})
		checkStarts(t, p, 1+timedKillCount)
		f.mustRunCLI("log", "verify")
	})
}
