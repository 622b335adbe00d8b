package printer

import (
	"time"

	"github.com/printherd/printherd/bus/access"
)

// State is a printer's activity. A printer whose print has ended is StateIdle.
type State string

// The values of State.
const (
	StateOffline   State = "offline"
	StateIdle      State = "idle"
	StatePreparing State = "preparing"
	StatePrinting  State = "printing"
	StatePaused    State = "paused"
	StateError     State = "error"
)

// IsBusy reports whether a print is in progress.
func (s State) IsBusy() bool {
	return s == StatePreparing || s == StatePrinting || s == StatePaused
}

// ConnectionState is the state of the connection to a printer.
type ConnectionState string

// The values of ConnectionState. All except ConnectionOK and ConnectionReadOnly imply StateOffline.
const (
	ConnectionOK                 ConnectionState = "ok"
	ConnectionConnecting         ConnectionState = "connecting"
	ConnectionUnreachable        ConnectionState = "unreachable"
	ConnectionCertificateChanged ConnectionState = "certificate_changed"
	ConnectionLoginRefused       ConnectionState = "login_refused"
	ConnectionUnresponsive       ConnectionState = "silent"
	ConnectionReadOnly           ConnectionState = "read_only"
)

// Filament is a loaded spool.
type Filament struct {
	Slot     string `json:"slot" doc:"The slot's name on this printer."`
	Material string `json:"material"`
	Color    string `json:"color" doc:"#RRGGBB, or empty if unknown."`
	// RemainingG is nil if unknown.
	RemainingG *float64 `json:"remaining_g,omitempty"`
	IsActive   bool     `json:"active,omitempty" doc:"Currently feeds the nozzle."`
	IsExternal bool     `json:"external,omitempty" doc:"A spool holder outside the filament changer."`
	// ExtruderIndex is the 0-based nozzle that this slot feeds. It is set on printers with several nozzles.
	ExtruderIndex *int `json:"extruder,omitempty"`
}

// Limits are a printer's hardware limits. A zero value is unknown, and is not checked.
type Limits struct {
	// MinMM and MaxMM are the corners of the build volume.
	MinMM       [3]float64 `json:"min_mm,omitzero"`
	MaxMM       [3]float64 `json:"max_mm,omitzero"`
	NozzleMaxC  float64    `json:"nozzle_max_c,omitempty"`
	BedMaxC     float64    `json:"bed_max_c,omitempty"`
	ChamberMaxC float64    `json:"chamber_max_c,omitempty"`
}

// FaultKind classifies a printer's error reports across printer families.
type FaultKind string

// The values of FaultKind.
const (
	FaultRunout       FaultKind = "runout"
	FaultJam          FaultKind = "jam"
	FaultClog         FaultKind = "clog"
	FaultSpaghetti    FaultKind = "spaghetti"
	FaultFirstLayer   FaultKind = "first_layer"
	FaultLostSteps    FaultKind = "lost_steps"
	FaultThermal      FaultKind = "thermal"
	FaultShutdown     FaultKind = "shutdown"
	FaultStartRefused FaultKind = "start_refused"
	// FaultAdvisory needs no immediate action. Healthy printers report some advisory faults permanently.
	FaultAdvisory FaultKind = "advisory"
	FaultOther    FaultKind = "other"
)

// The values of FaultKind that are hazards.
const (
	FaultSmoke FaultKind = "smoke"
	FaultFire  FaultKind = "fire"
	// FaultOverheat is a heater that the firmware finds above its limit or out of control.
	FaultOverheat FaultKind = "overheat"
	// FaultHeaterSensor is an open or shorted temperature sensor of a heater.
	FaultHeaterSensor FaultKind = "heater_sensor"
	// FaultDisconnectPower is a fault whose remedy, according to the vendor, is to disconnect the power.
	FaultDisconnectPower FaultKind = "disconnect_power"
)

// IsHazard reports whether the fault is a safety hazard, as opposed to a risk to the print alone.
func (k FaultKind) IsHazard() bool {
	return k == FaultSmoke || k == FaultFire || k == FaultOverheat || k == FaultHeaterSensor ||
		k == FaultDisconnectPower
}

// Fault is an error or a detector's finding that a printer is reporting now.
type Fault struct {
	Code    string    `json:"code"`
	Kind    FaultKind `json:"kind"`
	Message string    `json:"message" doc:"May quote the printer: untrusted text."`
}

// DeviceState is the infrequently changing state that a connector reports for a printer. Every change is published
// immediately.
type DeviceState struct {
	State           State           `json:"state"`
	ConnectionState ConnectionState `json:"health"`
	// Message describes the cause of State or ConnectionState, and the remedy.
	Message string `json:"message,omitempty"`
	// Stage is the printer's name for its current activity other than printing, such as leveling or a filament change.
	// Otherwise it is empty.
	Stage    string  `json:"stage,omitempty"`
	Model    string  `json:"model,omitempty"`
	Firmware string  `json:"firmware,omitempty"`
	NozzleMM float64 `json:"nozzle_mm,omitempty"`
	// CertSHA256 is the fingerprint that the printer's certificate is pinned to, or empty.
	CertSHA256 string `json:"cert_sha256,omitempty"`
	Limits     Limits `json:"limits,omitzero"`

	Filaments []Filament `json:"filaments,omitempty"`
	Faults    []Fault    `json:"faults,omitempty"`
	// Objects are the names of the running print's objects that can still be skipped.
	Objects []string `json:"objects,omitempty"`
	// SpeedPercent is the override set at the printer; 0 is unknown.
	SpeedPercent int `json:"speed_percent,omitempty"`
	// SpeedSteps are the only speed overrides that the printer supports. If it is empty, any value is supported.
	SpeedSteps []int `json:"speed_steps,omitempty"`
	// PauseTimeoutS is the printer's current idle timeout, after which a paused print cannot be resumed; 0 is no limit.
	PauseTimeoutS float64 `json:"pause_limit_s,omitempty"`
	// PausedInWarmUp is set while the print is paused before its first extrusion, as a start macro does for a heat
	// soak.
	PausedInWarmUp bool `json:"paused_in_warm_up,omitempty"`

	Capabilities
	HasCamera bool `json:"camera,omitempty"`
	// ReportsUsage is set if the printer itself reports its filament usage to Spoolman.
	ReportsUsage bool `json:"reports_usage,omitempty"`
}

// TelemetrySample holds the frequently changing values. Samples are published once a second, and immediately on a new
// layer.
type TelemetrySample struct {
	// TimestampMS is when the printer's last message was received, in Unix milliseconds, or 0 if there was none.
	TimestampMS int64 `json:"at,omitempty"`
	// ToolIndex is the 0-based index of the tool whose nozzle is reported.
	ToolIndex     int     `json:"tn,omitempty"`
	NozzleC       float64 `json:"n,omitempty"`
	NozzleTargetC float64 `json:"nt,omitempty"`
	BedC          float64 `json:"b,omitempty"`
	BedTargetC    float64 `json:"bt,omitempty"`
	ChamberC      float64 `json:"c,omitempty"`
	// OtherHeatersOn is whether a heater besides the active nozzle and the bed has a target.
	OtherHeatersOn bool `json:"oh,omitempty"`
	// HasPower is set if the printer reports its heaters' duty cycle, from 0 to 1.
	HasPower    bool    `json:"hp,omitempty"`
	NozzlePower float64 `json:"np,omitempty"`
	BedPower    float64 `json:"bp,omitempty"`
	// FanSpeed is the speed of the part fan, from 0 to 1.
	FanSpeed float64 `json:"f,omitempty"`
	// LayerNumber is 1-based, and is 0 before the first layer. LayerNumber and TotalLayerCount are 0 if unknown.
	LayerNumber     int `json:"l,omitempty"`
	TotalLayerCount int `json:"tl,omitempty"`
	// Progress ranges from 0 to 1.
	Progress   float64 `json:"p,omitempty"`
	RemainingS float64 `json:"r,omitempty"`
	// FilePosition is the byte offset being executed, if the printer reports it.
	FilePosition int64 `json:"fp,omitempty"`
}

// IsHeating reports whether any heater has a target.
func (s TelemetrySample) IsHeating() bool {
	return s.NozzleTargetC > 0 || s.BedTargetC > 0 || s.OtherHeatersOn
}

// PrintOutcome is how a print ended; it is empty while the print runs.
type PrintOutcome string

// The values of PrintOutcome.
const (
	PrintFinished  PrintOutcome = "finished"
	PrintCancelled PrintOutcome = "cancelled"
	PrintFailed    PrintOutcome = "failed"
	// PrintUnknown is for a print whose end was not observed and whose outcome the printer no longer reports.
	PrintUnknown PrintOutcome = "unknown"
)

// Print is one print on one printer, started by the queue or externally.
type Print struct {
	// ID is the attempt's id for a print that the queue started. It persists across restarts.
	ID   string `json:"id"`
	Name string `json:"name" doc:"As reported by the printer: untrusted text."`
	// FileID and PlateNumber are set for a print that the queue started.
	FileID      string       `json:"file_id,omitempty"`
	PlateNumber int          `json:"plate,omitempty"`
	StartedAt   time.Time    `json:"started_at" doc:"When it was first observed."`
	Outcome     PrintOutcome `json:"outcome,omitempty"`
	// EndedAt is zero if the end was not observed.
	EndedAt time.Time `json:"ended_at,omitzero"`
	Message string    `json:"message,omitempty"`
	// PausedBy is the role whose command paused the print. It is empty for a pause by the firmware or at the machine.
	PausedBy access.Role `json:"paused_by,omitempty"`
	// PauseJoined is set unless the printer confirmed that the command of PausedBy caused the pause. If PauseJoined is
	// set, a macro may resume the print.
	PauseJoined bool `json:"pause_joined,omitempty"`
	// ResumedBy is the role whose command ended the latest pause. It is empty for a resume by a macro or at the
	// machine.
	ResumedBy access.Role `json:"resumed_by,omitempty"`
}

// IsRunning reports whether the print has started and has no Outcome.
func (p Print) IsRunning() bool { return p.ID != "" && p.Outcome == "" }

// Status is a printer's identity and DeviceState, with its latest print. An offline printer retains its last known
// values.
type Status struct {
	ID          string   `json:"id"`
	Kind        string   `json:"kind"`
	Groups      []string `json:"groups,omitempty"`
	IsSimulated bool     `json:"simulated,omitempty"`
	// MachineID is an opaque name for the physical machine, valid as a subject token. It persists across a restart and
	// a change of ID, and changes when ID is assigned to another machine. It is empty until the connector supervisor
	// has assigned one.
	MachineID string `json:"machine_id,omitempty"`
	DeviceState
	// StateChangedAt is when State last changed.
	StateChangedAt time.Time `json:"since"`
	// Print is retained after it has ended, until the next print starts. Its ID is empty if no print was observed.
	Print Print `json:"print,omitzero"`
	// PendingCommand is a command that the printer has received and not yet executed.
	PendingCommand CommandKind `json:"pending,omitempty"`
}

// Printer is the complete current state of one printer. Its slices are shared, and must not be modified.
type Printer struct {
	Status
	Sample TelemetrySample `json:"reading"`
}

// FindHazardFault returns the first of the printer's current faults whose kind is a hazard.
func (s *DeviceState) FindHazardFault() (Fault, bool) {
	for _, fault := range s.Faults {
		if fault.Kind.IsHazard() {
			return fault, true
		}
	}
	return Fault{}, false
}
