package watch

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/connectorsapi"
	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/telemetry"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/config"
)

const (
	mayPausePolicy = `{"watch_may_pause": true}`
	layerDuration  = 30 * time.Second
	frameData      = "a camera frame"
)

// fakePrinter is a printer as a connector publishes it on the bus.
type fakePrinter struct {
	printer.Printer
	sagPerS   float64
	isStalled bool
	// speedFactor is the number of print seconds per clock second.
	speedFactor, elapsedS float64
	pauseCount            int
	// failsCommands makes a command fail, and ignoresCommands makes it succeed with no effect.
	failsCommands, ignoresCommands bool
	// ignoresSafeStop simulates a blocking heat wait, which only the emergency stop interrupts.
	ignoresSafeStop bool
	// hasStuckHeater prevents the nozzle's temperature from falling.
	hasStuckHeater   bool
	receivedCommands []printer.CommandKind
}

// fixture runs the watch service on the real bus and broker, with scripted fake printers.
type fixture struct {
	*bustest.Farm
	t        *testing.T
	service  *bustest.Service
	conn     *bus.Conn // the watch service's connection
	hostConn *bus.Conn

	mu              sync.Mutex
	frameSequence   uint64
	machines        map[string]*fakePrinter
	publishedAlarms []watchapi.Alarm
}

// runWithFixture runs test under policy on a fake clock, with printerCount printers (p0, p1, ...) that are two minutes
// into a print.
func runWithFixture(t *testing.T, policy string, printerCount int, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, policy, printerCount, config.Watch{})
		f.advanceClock(2 * time.Minute)
		test(f)
	})
}

func newFixture(t *testing.T, policy string, printerCount int, settings config.Watch) *fixture {
	f := &fixture{Farm: bustest.Start(t, bustest.Options{Policy: policy}), t: t, machines: map[string]*fakePrinter{}}
	for i := range printerCount {
		m := &fakePrinter{speedFactor: 1}
		m.Status = printer.Status{
			ID:               fmt.Sprint("p", i),
			Kind:             "moonraker",
			StateChangedAt:   time.Now(),
			Print:            printer.Print{ID: fmt.Sprint("print-", i), FileID: "file", PlateNumber: 1},
			State:            printer.StatePrinting,
			ConnectionState:  printer.ConnectionOK,
			HasCamera:        true,
			PauseTimeoutS:    600,
			DetectableFaults: []printer.FaultKind{printer.FaultRunout},
			MachineID:        fmt.Sprint("machine-", i),
			Commands:         []printer.CommandKind{printer.CommandEmergencyStop},
		}
		m.Sample = printer.TelemetrySample{
			NozzleC:         220,
			NozzleTargetC:   220,
			BedC:            60,
			BedTargetC:      60,
			HasPower:        true,
			NozzlePower:     0.4,
			TotalLayerCount: 1000,
		}
		f.machines[m.ID] = m
	}
	f.hostConn = f.Connect(bus.UserConnectors)
	libraryConn := f.Connect(bus.UserLibrary)
	for _, err := range []error{
		telemetry.Resync.Subscribe(t.Context(), f.hostConn, func(wire.None) { f.updatePrinter("", nil) }),
		connectorsapi.GetSnapshot.Handle(f.hostConn, func(context.Context, wire.None) (wire.Image, error) {
			return wire.Image{MIMEType: "image/jpeg", Data: []byte(frameData)}, nil
		}),
		libraryapi.DescribeFile.Handle(libraryConn, func(context.Context, string) (printer.File, error) {
			return printer.File{Plates: []printer.SlicedPlate{{
				Number:    1,
				Filaments: []printer.FilamentUsage{{FilamentNumber: 1, Material: "PLA", Grams: 400}},
			}}}, nil
		}),
		libraryapi.GetLayers.Handle(libraryConn, func(context.Context, libraryapi.PlateRef) ([]printer.Layer, error) {
			return slices.Repeat([]printer.Layer{{DurationS: layerDuration.Seconds()}}, 1000), nil
		}),
		watchapi.Alarms.Subscribe(t.Context(), f.Web, func(a watchapi.Alarm) {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.publishedAlarms = append(f.publishedAlarms, a)
		}),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	f.hostConn.Go(f.runTelemetryLoop)
	f.Run(bus.UserFleet, func(ctx context.Context, conn *bus.Conn) error {
		return operation.Serve(
			ctx,
			conn,
			f.declareCommand(printer.CommandPause),
			f.declareCommand(printer.CommandSafeStop),
			f.declareCommand(printer.CommandEmergencyStop),
		)
	})
	f.service = f.Run(bus.UserWatch, func(ctx context.Context, conn *bus.Conn) error {
		f.mu.Lock()
		f.conn = conn
		f.mu.Unlock()
		return Run(ctx, conn, new(telemetry.Source), settings)
	})
	return f
}

func (f *fixture) declareCommand(kind printer.CommandKind) operation.Operation {
	return operation.NewGated(
		operation.Spec{
			Name:        "printer_" + string(kind),
			Description: "Send the command.",
			Class:       kind.Class(),
		},
		func(_ context.Context, _ access.Caller, in printer.Ref) (operation.Plan, wire.None, error) {
			command := printer.Command{
				PrinterID: in.PrinterID,
				Kind:      kind,
				PrintID:   f.getMachine(in.PrinterID).Print.ID,
			}
			return operation.Plan{Question: "Send it?", Commands: []printer.Command{command}}, wire.None{}, nil
		},
		func(_ context.Context, grant operation.Grant, in printer.Ref, _ wire.None) (_ wire.None, err error) {
			actor := access.RoleOperator
			if grant.DecidedBy == "policy" {
				actor = grant.Caller.Role
			}
			f.updatePrinter(in.PrinterID, func(m *fakePrinter) { err = m.executeCommand(kind, actor) })
			return wire.None{}, err
		},
	)
}

func (p *fakePrinter) executeCommand(kind printer.CommandKind, actor access.Role) error {
	p.receivedCommands = append(p.receivedCommands, kind)
	switch {
	case p.failsCommands || p.State == printer.StateOffline:
		return errcode.Errorf(errcode.OutcomeUnknown, "no response")
	case p.ignoresCommands, kind == printer.CommandSafeStop && p.ignoresSafeStop:
	case kind == printer.CommandPause:
		p.pauseCount++
		p.Print.PauseJoined = p.State == printer.StatePaused
		p.State, p.Print.PausedBy = printer.StatePaused, actor
	default:
		endPrint(printer.PrintCancelled)(p)
	}
	return nil
}

// getMachine returns a copy of the printer with this id, or the zero value.
func (f *fixture) getMachine(id string) fakePrinter {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.machines[id] == nil {
		return fakePrinter{}
	}
	return *f.machines[id]
}

func (f *fixture) runTelemetryLoop(ctx context.Context) {
	for {
		f.mu.Lock()
		updates := make([]telemetry.Update, 0, len(f.machines))
		for _, m := range f.machines {
			if m.State == printer.StatePrinting && !m.isStalled {
				m.elapsedS += m.speedFactor
			}
			if sample := &m.Sample; m.State != printer.StateOffline {
				totalS := layerDuration.Seconds() * float64(sample.TotalLayerCount)
				sample.TimestampMS = time.Now().UnixMilli()
				if sample.NozzleTargetC > 0 {
					sample.NozzleC = max(sample.NozzleC-m.sagPerS, 180)
				} else if !m.hasStuckHeater {
					sample.NozzleC -= (sample.NozzleC - 25) / 200
				}
				sample.LayerNumber, sample.FilePosition = 1+int(
					m.elapsedS/layerDuration.Seconds(),
				), 1+int64(
					m.elapsedS*400,
				)
				sample.Progress = m.elapsedS / totalS
				sample.RemainingS = totalS - m.elapsedS
				updates = append(updates, telemetry.Update{ID: m.ID, Sample: m.Sample})
			}
		}
		f.publishFrame(telemetry.Frame{Updates: updates})
		f.mu.Unlock()
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
	}
}

func (f *fixture) publishFrame(frame telemetry.Frame) {
	f.frameSequence++
	frame.Site, frame.Seq = "host", f.frameSequence
	telemetry.Frames.Publish(f.hostConn, frame)
}

// updatePrinter applies mutate to the printer with id, if it exists, and publishes the state of all printers.
func (f *fixture) updatePrinter(id string, mutate func(*fakePrinter)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if m := f.machines[id]; m != nil {
		previousState := m.State
		mutate(m)
		if m.State != previousState {
			m.StateChangedAt = time.Now()
		}
	}
	frame := telemetry.Frame{PrinterIDs: &[]string{}}
	for id, m := range f.machines {
		*frame.PrinterIDs, frame.Updates = append(
			*frame.PrinterIDs,
			id,
		), append(
			frame.Updates,
			telemetry.Update{ID: id, Status: &m.Status, Sample: m.Sample},
		)
	}
	f.publishFrame(frame)
}

func (f *fixture) advanceClock(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// crashAndRestart restarts the watch service without letting it store its state at exit.
func (f *fixture) crashAndRestart() {
	f.mu.Lock()
	f.conn.NATS.Close()
	f.mu.Unlock()
	f.service.Stop()
	f.advanceClock(10 * time.Second)
	f.service.Start()
}

func startSag(m *fakePrinter) { m.sagPerS = 1.0 / 60 }
func stopSag(m *fakePrinter)  { m.sagPerS, m.Sample.NozzleC = 0, 220 }
func resumePrint(m *fakePrinter) {
	m.State = printer.StatePrinting
	m.Print.PausedBy = ""
	m.Print.PauseJoined = false
}
func setOffline(m *fakePrinter) { m.State = printer.StateOffline }

func injectFault(kind printer.FaultKind, state printer.State) func(*fakePrinter) {
	return func(m *fakePrinter) {
		m.State = state
		m.Faults = append(m.Faults, printer.Fault{
			Code:    "code-" + string(kind),
			Kind:    kind,
			Message: "the printer's words",
		})
	}
}

func endPrint(outcome printer.PrintOutcome) func(*fakePrinter) {
	return func(m *fakePrinter) {
		m.State = printer.StateIdle
		m.Print.Outcome = outcome
		m.Sample.NozzleTargetC = 0
		m.Sample.BedTargetC = 0
	}
}

// expectAlarms compares the active alarms, each as "printer LEVEL code pause-or-shutdown", with expected and returns
// them.
func (f *fixture) expectAlarms(expected ...string) []watchapi.Alarm {
	f.t.Helper()
	f.advanceClock(100 * time.Millisecond)
	alarms := f.Viewer.MustCall[watchapi.AlarmList]("alarm_list", bustest.Args{}).Alarms
	slices.SortFunc(
		alarms,
		func(a, b watchapi.Alarm) int { return strings.Compare(a.PrinterID+a.Code, b.PrinterID+b.Code) },
	)
	var actual []string
	for _, a := range alarms {
		actual = append(
			actual,
			strings.TrimSpace(fmt.Sprintf("%s %s %s %s%s", a.PrinterID, a.Level, a.Code, a.Pause, a.Shutdown)),
		)
	}
	if !slices.Equal(actual, expected) {
		f.t.Fatalf("alarms are\n%q, expected\n%q", actual, expected)
	}
	return alarms
}

// expectTotals checks that expectedAlarmCount distinct alarms were published and that expectedPauseCount pauses reached
// a printer.
func (f *fixture) expectTotals(expectedAlarmCount, expectedPauseCount int) {
	f.t.Helper()
	f.mu.Lock()
	defer f.mu.Unlock()
	ids, pauseCount := map[string]string{}, 0
	for _, a := range f.publishedAlarms {
		ids[a.ID] = a.PrinterID + " " + a.Code
	}
	for _, m := range f.machines {
		pauseCount += m.pauseCount
	}
	if len(ids) != expectedAlarmCount || pauseCount != expectedPauseCount {
		f.t.Errorf(
			"%d pauses and the alarms %v; expected %d pauses and %d alarms",
			pauseCount,
			ids,
			expectedPauseCount,
			expectedAlarmCount,
		)
	}
}

func (f *fixture) listRequests() []brokerapi.ApprovalRequest {
	f.advanceClock(100 * time.Millisecond)
	return f.Viewer.MustCall[brokerapi.ApprovalList]("approval_list", bustest.Args{}).Requests
}

// reportWarp reports, as caller, a corner on printerID that lifts 5 µm per layer from firstLayer to lastLayer. It
// returns the last result.
func (f *fixture) reportWarp(
	caller bustest.Caller,
	printerID string,
	firstLayer, lastLayer int,
) (result watchapi.ReportResult) {
	for layer := firstLayer; layer <= lastLayer; layer++ {
		result = caller.MustRun[watchapi.ReportResult]("watch_report", newWarpMeasurement(printerID, layer))
	}
	return result
}

func newWarpMeasurement(printerID string, layer int) watchapi.Measurement {
	return watchapi.Measurement{
		PrinterID:   printerID,
		Signal:      "warp",
		LayerNumber: layer,
		ValueMM:     0.005 * float64(layer),
		ToleranceMM: 0.5,
	}
}

func (f *fixture) getCheck(printerID, name string) watchapi.Check {
	f.t.Helper()
	checks := f.Viewer.MustCall[watchapi.WatchStatus](
		"watch_status",
		bustest.Args{"printer": printerID},
	).Prints[0].Checks
	i := slices.IndexFunc(checks, func(c watchapi.Check) bool { return c.Name == name })
	if i < 0 {
		f.t.Fatalf("no check named %s in %v", name, checks)
	}
	return checks[i]
}
