// Package sim is a simulated Klipper printer behind Moonraker. It serves the websocket's JSON-RPC and the HTTP file
// routes on a free loopback port, backed by a simulator.Machine whose faults it implements.
package sim

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/printherd/printherd/connectors/moonraker"
	"github.com/printherd/printherd/connectors/simulator"
	"github.com/printherd/printherd/internal/config"
)

// Variant is a vendor's fork of the firmware.
type Variant string

// The values of Variant. The zero value is stock Klipper.
const (
	Creality  Variant = "creality"  // integers are encoded as floats, and layers are in virtual_sdcard; it has K1Macros
	Elegoo    Variant = "elegoo"    // there is no print_stats.info, and it has NoMacros
	Snapmaker Variant = "snapmaker" // four heads, whose filament is in print_task_config
	Rinkhals  Variant = "rinkhals"  // standby is reported briefly before complete
)

// Options describe a simulated printer. Only ID is required.
type Options struct {
	ID       string
	Model    string  // the model name used in sliced files
	NozzleMM float64 // 0.4 by default
	APIKey   string  // if empty, every client is trusted
	Variant  Variant
	// HostSerial and InstanceID identify the host and its Moonraker. Each is random by default.
	HostSerial, InstanceID string
	WebcamRotation         int // in degrees
	// Speed, Filaments and Seed are passed to the machine.
	Speed     float64
	Filaments []simulator.Filament
	Seed      int
}

// Printer is a simulated Klipper printer: a simulator.Machine with its Moonraker HTTP and websocket server.
type Printer struct {
	*simulator.Machine
	Network *simulator.Network

	options   Options
	url       string
	gcodeLock gcodeLock

	areFramesDisabled atomic.Bool

	mu                 sync.Mutex
	sessions           map[*session]struct{}
	history            []historyRow
	recordedPrintCount int       // the print count when the last history row was added
	endedAt            time.Time // when the end of the last print was first observed
	activeUploadCount  int
	lastSessionID      int
	callCounts         map[string]int
	chamberC           float64 // the target of the chamber heater

	console      []consoleEntry
	consoleCount int // the total number of entries ever added
}

// New returns a running simulator configured by o. The caller must call Close.
func New(o Options) (*Printer, error) {
	o.NozzleMM = cmp.Or(o.NozzleMM, 0.4)
	o.HostSerial, o.InstanceID = cmp.Or(o.HostSerial, rand.Text()), cmp.Or(o.InstanceID, rand.Text())
	p := &Printer{
		Machine: simulator.New(simulator.Options{
			Speed:       o.Speed,
			Filaments:   o.Filaments,
			Seed:        o.Seed,
			MinExtrudeC: minExtrudeC,
		}),
		options:    o,
		sessions:   map[*session]struct{}{},
		callCounts: map[string]int{},
	}
	switch o.Variant {
	case Creality:
		p.InjectFault(simulator.K1Macros)
	case Elegoo:
		p.InjectFault(simulator.NoMacros)
	default:
	}
	p.Network = simulator.NewNetwork(p.Machine)
	listener, err := p.Network.Listen()
	if err != nil {
		return nil, fmt.Errorf("create simulator %s: %w", o.ID, err)
	}
	p.url = "http://" + listener.Addr().String()
	p.OnChange(p.signalSessions)
	server := &http.Server{
		Handler:           http.HandlerFunc(p.routeRequest),
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
	}
	p.Network.Go(func() { _ = server.Serve(listener) }) // Serve returns when the listener is closed
	return p, nil
}

// Config returns the configuration entry for this simulator. Klipper does not report its model or its filament, so the
// entry contains their current values.
func (p *Printer) Config() config.Printer {
	entry := config.Printer{
		ID: p.options.ID, Kind: moonraker.Kind, Simulated: true,
		Model:      p.options.Model,
		Connection: &moonraker.Config{URL: p.url, APIKey: config.Secret(p.options.APIKey)},
	}
	for _, f := range p.State().Filaments {
		entry.Filaments = append(entry.Filaments, config.Filament{Material: f.Material, Color: f.Color})
	}
	return entry
}

// Close stops the simulator and waits for its goroutines.
func (p *Printer) Close() { p.Network.Close() }

// CountCalls returns the number of calls of the JSON-RPC method.
func (p *Printer) CountCalls(method string) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.callCounts[method]
}

// SetChamber sets the target of the chamber heater, which is a heater_generic, to celsius.
func (p *Printer) SetChamber(celsius float64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.chamberC = celsius
}

func (p *Printer) isAuthorizedRequest(r *http.Request) bool {
	return !p.HasFault(simulator.LoginRefused) &&
		(p.options.APIKey == "" || r.Header.Get("X-Api-Key") == p.options.APIKey)
}

func (p *Printer) signalSessions() {
	p.readStateAndUpdateHistory()
	p.mu.Lock()
	defer p.mu.Unlock()
	for s := range p.sessions {
		select {
		case s.changed <- struct{}{}:
		default:
		}
	}
}

func (p *Printer) getKlippyState() string {
	switch {
	case p.HasFault(simulator.KlippyRestart):
		return "disconnected"
	case p.HasFault(simulator.KlippyShutdown):
		return "shutdown"
	}
	return "ready"
}

type historyRow struct {
	JobID         string  `json:"job_id"`
	Filename      string  `json:"filename"`
	Status        string  `json:"status"`
	EndTime       float64 `json:"end_time,omitempty"`
	PrintDuration float64 `json:"print_duration"`
}

// readStateAndUpdateHistory returns the machine's state, and updates the history to match it.
func (p *Printer) readStateAndUpdateHistory() simulator.State {
	p.mu.Lock()
	defer p.mu.Unlock()
	state := p.State()
	if lastIndex := len(
		p.history,
	) - 1; lastIndex >= 0 && p.history[lastIndex].Status == "in_progress" &&
		(state.Job == nil || state.PrintCount != p.recordedPrintCount) {
		p.history[lastIndex].Status = "interrupted"
	}
	if state.Job == nil {
		return state
	}
	if state.PrintCount != p.recordedPrintCount {
		p.recordedPrintCount = state.PrintCount
		jobID := fmt.Sprintf("%06X", state.PrintCount)
		p.history = append(p.history, historyRow{JobID: jobID, Filename: state.Job.Name, Status: "in_progress"})
		p.appendConsole("response", "File selected")
	}
	row := &p.history[len(p.history)-1]
	if state.IsActive() || row.Status != "in_progress" {
		return state
	}
	if state.Cause == simulator.GCodeError {
		p.appendConsole("response", "!! "+moveError)
	}
	p.endedAt = time.Now()
	row.EndTime = toUnixSeconds(p.endedAt)
	row.PrintDuration = state.ElapsedS
	switch {
	case state.Cause == simulator.KlippyShutdown:
		row.Status = "klippy_shutdown"
	case state.Cause == simulator.KlippyRestart:
		row.Status = "klippy_disconnect"
	case state.Outcome == simulator.Finished:
		row.Status = "completed"
	case p.isCancelled(state):
		row.Status = "cancelled"
	default:
		row.Status = "error"
	}
	return state
}
