// Package simulator implements the simulated machine that every family's simulator exposes through its wire protocol.
// The machine heats, prints a file layer by layer, pauses and ends, and it logs the commands that it receives, so that
// a test can assert on the effects at the printer.
//
// A Machine has no goroutine: each access advances it to the current time. Every method is safe for concurrent use.
package simulator

import (
	"errors"
	"slices"
	"sync"
	"time"
)

// Phase is the machine's current activity.
type Phase int

// The values of Phase. A print that has ended leaves the machine Idle, with an Outcome.
const (
	Idle Phase = iota
	Heating
	Printing
	Paused
)

// Outcome is how the last print ended. It is empty after a power-on.
type Outcome string

// The values of Outcome.
const (
	Finished  Outcome = "finished"
	Cancelled Outcome = "cancelled"
	Failed    Outcome = "failed"
)

// ErrBusy is returned for a start command on a machine that already has an active print.
var ErrBusy = errors.New("the simulated printer is busy")

// Filament is a loaded spool. On a Bambu simulator slots 0 to 15 are AMS trays, four per unit, and ExternalSlot is the
// spool holder.
type Filament struct {
	Slot     int
	Material string
	Color    string // #RRGGBB
}

// ExternalSlot is the slot of a spool that is outside any filament changer.
const ExternalSlot = 255

// StartRecord describes one start command that the machine received, whether or not it was executed.
type StartRecord struct {
	FileName         string
	ReceivedAt       time.Time
	WasPlateOccupied bool       // a part was physically on the plate
	WasBusy          bool       // another print was active or about to begin
	IsLocal          bool       // the command was issued at the machine, not over the network
	Filaments        []Filament // the contents of the selected slots; an empty slot has no material
}

// Options describe a new machine. The zero value is a real-time machine with white PLA.
type Options struct {
	Speed     float64 // machine seconds per real second
	Filaments []Filament
	Seed      int // offsets the sensor noise, so that machines are not in phase
	// MinExtrudeC is the nozzle temperature below which a resumed print fails.
	MinExtrudeC float64
}

// Machine is one simulated printer, without any protocol.
type Machine struct {
	mu              sync.Mutex
	state           State
	speed           float64
	advancedAt      time.Time
	clockS          float64 // machine seconds since construction, plus the seed offset
	nozzle          heater
	bed             heater
	delayedJob      *Job // accepted, and delayed by SlowStart
	delayedAt       time.Time
	faults          map[Fault]float64 // the machine time at which each fault was activated
	files           map[string][]byte
	starts          []StartRecord
	commands        []string
	changeCallbacks []func()

	minExtrudeC, idleTimeoutOverrideS float64
}

// State is a snapshot of the machine. Its slices and its Job are immutable.
type State struct {
	IsOff            bool
	BootCount        int // incremented at each power-on
	Phase            Phase
	Outcome          Outcome
	Cause            Fault // the fault that paused or ended the print, if one did
	Job              *Job  // the current or last print; nil after a power-on
	PrintCount       int   // incremented when a print begins
	LayerNumber      int   // from 1; 0 while heating
	FilePosition     int64 // bytes of the file that were read
	ElapsedS         float64
	Nozzle, Bed      HeaterReading
	IsHomed          bool
	SpeedPercent     int
	SkippedObjects   []string
	Filaments        []Filament
	ActiveSlot       int // the slot in the nozzle, or -1
	WasPlateOccupied bool

	// SavedNozzleC is the nozzle's target at the last PAUSE macro. If ReheatsOnResume
	// is set, a resume restores it, and the print stays paused while IsReheating.
	SavedNozzleC                 float64
	ReheatsOnResume, IsReheating bool
	// IdleTimeoutS takes effect only under the fault LongPause.
	IdleTimeoutS, ConfiguredIdleTimeoutS float64
}

// IsActive reports whether a print is in progress.
func (s State) IsActive() bool { return s.Phase != Idle }

// New returns a cold, idle machine with a clear plate, configured by options.
func New(options Options) *Machine {
	if options.Speed <= 0 {
		options.Speed = 1
	}
	if options.Filaments == nil {
		options.Filaments = []Filament{{Material: "PLA", Color: "#FFFFFF"}}
	}
	return &Machine{
		state:      State{SpeedPercent: 100, Filaments: slices.Clone(options.Filaments), ActiveSlot: -1},
		speed:      options.Speed,
		advancedAt: time.Now(),
		clockS:     float64(options.Seed) * 7.3,
		nozzle:     heater{celsius: ambientC, gainCPerS: 3, rippleC: 0.35},
		bed:        heater{celsius: ambientC, gainCPerS: 0.6, rippleC: 0.12},
		faults:     map[Fault]float64{},
		files:      map[string][]byte{},

		minExtrudeC: options.MinExtrudeC,
	}
}

// State returns a snapshot of the current state.
func (m *Machine) State() State {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.advance()
	s := m.state
	s.Nozzle, s.Bed = m.nozzle.read(m.clockS), m.bed.read(m.clockS)
	s.IdleTimeoutS, s.ConfiguredIdleTimeoutS = m.getIdleTimeoutSeconds(), m.getConfiguredIdleTimeoutSeconds()
	s.Nozzle.Celsius += m.computeNozzleOffset()
	return s
}

// OnChange registers callback, which is called after each change other than the passage of time.
func (m *Machine) OnChange(callback func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.changeCallbacks = append(m.changeCallbacks, callback)
}

// updateState advances the machine to the current time, calls edit under the lock, and then calls changeCallbacks.
func (m *Machine) updateState(edit func()) {
	m.mu.Lock()
	m.advance()
	edit()
	changeCallbacks := m.changeCallbacks
	m.mu.Unlock()
	for _, notify := range changeCallbacks {
		notify()
	}
}

// SetSpeed sets the number of machine seconds per real second to speed.
func (m *Machine) SetSpeed(speed float64) { m.updateState(func() { m.speed = speed }) }

// ScaleReportInterval returns this machine's equivalent of realInterval, a real printer's report interval. An
// accelerated machine reports more often while it prints, so that its layers are observable.
func (m *Machine) ScaleReportInterval(realInterval time.Duration) time.Duration {
	const minInterval = 50 * time.Millisecond
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.speed <= 1 || (m.state.Phase == Idle && m.delayedJob == nil) {
		return realInterval
	}
	return max(minInterval, time.Duration(float64(realInterval)/m.speed))
}

// SetFilaments replaces the loaded spools with filaments.
func (m *Machine) SetFilaments(filaments ...Filament) {
	m.updateState(func() { m.state.Filaments = slices.Clone(filaments) })
}

// SetActiveSlot loads the filament of slot into the nozzle; -1 unloads it.
func (m *Machine) SetActiveSlot(slot int) { m.updateState(func() { m.state.ActiveSlot = slot }) }

// RemovePart clears the plate.
func (m *Machine) RemovePart() { m.updateState(func() { m.state.WasPlateOccupied = false }) }

// SetNozzle sets the nozzle's target to celsius.
func (m *Machine) SetNozzle(celsius float64) { m.updateState(func() { m.nozzle.targetC = celsius }) }

// SetBed sets the bed's target to celsius.
func (m *Machine) SetBed(celsius float64) { m.updateState(func() { m.bed.targetC = celsius }) }

// SetSpeedPercent scales the print speed to percent, as a printer's speed setting does.
func (m *Machine) SetSpeedPercent(percent int) {
	m.updateState(func() { m.state.SpeedPercent = percent })
}

// SkipObject stops printing one object of the plate.
func (m *Machine) SkipObject(object string) {
	m.updateState(func() { m.state.SkippedObjects = append(slices.Clip(m.state.SkippedObjects), object) })
}

// PowerOff simulates a power loss: the print is lost, and the part stays on the plate.
func (m *Machine) PowerOff() {
	m.updateState(func() {
		m.resetPrint()
		m.state.IsOff, m.idleTimeoutOverrideS = true, 0
	})
}

// PowerOn boots the machine, with no record of a print.
func (m *Machine) PowerOn() {
	m.updateState(func() {
		m.state.IsOff = false
		m.state.BootCount++
		if names := m.listFileNames(); m.hasFault(LeftoverFile) && len(names) > 0 {
			job := NewSampleJob(names[0], 100)
			m.recordStart(job, true)
			m.beginPrint(job)
		}
	})
}

// PowerCycle is PowerOff and then PowerOn.
func (m *Machine) PowerCycle() {
	m.PowerOff()
	m.PowerOn()
}

// Reset clears the machine's print, as a firmware restart or dismissing the screen does.
func (m *Machine) Reset() { m.updateState(m.resetPrint) }

func (m *Machine) resetPrint() {
	m.endPrint("", "")
	m.delayedJob = nil
	m.state.Job = nil
	m.state.LayerNumber = 0
	m.state.FilePosition = 0
	m.state.ElapsedS = 0
	m.state.IsHomed = false
}

// Starts returns every start command received, oldest first.
func (m *Machine) Starts() []StartRecord {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.starts)
}

// RecordCommand logs a command that was received over the network and could change the machine.
func (m *Machine) RecordCommand(command string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.commands = append(m.commands, command)
}

// Commands returns the log of RecordCommand, oldest first: "upload", "start", "pause", "resume" and "cancel" in every
// family, and otherwise the protocol's command text.
func (m *Machine) Commands() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.commands)
}
