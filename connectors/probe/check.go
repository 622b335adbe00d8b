// Package probe diagnoses one printer without a farm: it checks each step of a connection, or records the traffic. It
// sends no command that changes the printer's state.
package probe

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/internal/config"
)

// Step is one step of a check. Err is nil if it passed.
type Step struct {
	Name string
	Err  error
	// IsOptional is true if the printer can print even when this step fails.
	IsOptional bool
}

// PauseChecker is a connectors.Printer whose configuration determines whether a long pause is safe. Each method returns
// a warning with its remedy, and sends nothing to the printer.
type PauseChecker interface {
	CheckIdleTimeout() error
	CheckPauseCooling() error
}

// Result is the outcome of Check.
type Result struct {
	Steps       []Step
	DeviceState printer.DeviceState
}

// FindFailure returns the first failed step that is not optional, if there is one.
func (r Result) FindFailure() (Step, bool) {
	for _, step := range r.Steps {
		if step.Err != nil && !step.IsOptional {
			return step, true
		}
	}
	return Step{}, false
}

// stepRecorder holds a connector's saved state and its reported steps, for one run.
type stepRecorder struct {
	mu         sync.Mutex
	steps      []Step
	savedState map[string]string
}

func (r *stepRecorder) newDependencies() connectors.Dependencies {
	r.savedState = map[string]string{}
	return connectors.Dependencies{
		Log: slog.New(slog.DiscardHandler),
		LoadState: func(key string) string {
			r.mu.Lock()
			defer r.mu.Unlock()
			return r.savedState[key]
		},
		SaveState: func(_ context.Context, key, value string) error {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.savedState[key] = value
			return nil
		},
		OnStep: func(name string) {
			r.mu.Lock()
			defer r.mu.Unlock()
			if len(r.steps) == 0 || r.steps[len(r.steps)-1].Name != name {
				r.steps = append(r.steps, Step{Name: name})
			}
		},
	}
}

// finishStep assigns err and isOptional to the current step, and reports whether err is nil.
func (r *stepRecorder) finishStep(err error, isOptional bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	lastStep := &r.steps[len(r.steps)-1]
	lastStep.Err, lastStep.IsOptional = err, isOptional
	return err == nil
}

// Check connects to the printer in entry with driver, as the farm would, and returns the result of each step. It stops
// at the first step that fails.
func Check(ctx context.Context, driver connectors.Driver, entry config.Printer) (result Result) {
	var recorder stepRecorder
	deps := recorder.newDependencies()
	defer func() { result.Steps = recorder.steps }()
	deps.ReportStep("read the entry")
	connector, err := driver.New(entry, deps)
	if !recorder.finishStep(err, false) {
		return result
	}
	ctx, cancel := context.WithTimeoutCause(
		ctx,
		90*time.Second,
		fmt.Errorf("printer %s did not respond within 90 seconds", entry.ID),
	)
	var serveGroup sync.WaitGroup
	defer serveGroup.Wait()
	defer cancel()
	firstState := make(chan printer.DeviceState, 1)
	serveResult := make(chan error, 1)
	serveGroup.Go(func() {
		serveResult <- connector.Serve(ctx, func(report *connectors.Report, _ printer.TelemetrySample) {
			if report != nil && len(firstState) == 0 {
				firstState <- report.DeviceState
			}
		})
	})
	select {
	case err := <-serveResult:
		recorder.finishStep(err, false)
		return result
	case result.DeviceState = <-firstState:
	}
	deps.ReportStep("see that it is ready for commands")
	if state := result.DeviceState; state.ConnectionState != printer.ConnectionOK || state.State == printer.StateError {
		recorder.finishStep(errors.New(state.Message), false)
		return result
	}
	if storage, ok := connector.(connectors.Storage); ok && !recorder.finishStep(storage.CheckStorage(ctx), false) {
		return result
	}
	checker, isPauseChecker := connector.(PauseChecker)
	if isPauseChecker {
		deps.ReportStep("check the idle timeout")
		recorder.finishStep(checker.CheckIdleTimeout(), true)
		deps.ReportStep("check that a pause cools the nozzle")
		recorder.finishStep(checker.CheckPauseCooling(), true)
	}
	if camera, ok := connector.(connectors.Camera); ok && result.DeviceState.HasCamera {
		deps.ReportStep("find the camera")
		_, err := camera.TakeSnapshot(ctx)
		recorder.finishStep(err, true)
	}
	return result
}
