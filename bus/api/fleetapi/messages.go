package fleetapi

import (
	"time"

	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
)

// PrinterListInput is the input of printer_list.
type PrinterListInput struct {
	Group string        `json:"group,omitempty" maxlen:"64" doc:"Only the printers of this group."`
	State printer.State `json:"state,omitempty" enum:"offline,idle,preparing,printing,paused,error" doc:"Only the printers in this state."`
}

// PrinterList is the result of printer_list.
type PrinterList struct {
	Printers []PrinterSummary `json:"printers" doc:"Sorted by id."`
}

// PrinterSummary is one entry of printer_list.
type PrinterSummary struct {
	ID              string                  `json:"id"`
	Kind            string                  `json:"kind"`
	Model           string                  `json:"model"`
	Groups          []string                `json:"groups,omitempty"`
	State           printer.State           `json:"state" enum:"offline,idle,preparing,printing,paused,error" doc:"A printer whose print has ended is idle, with its plate occupied."`
	ConnectionState printer.ConnectionState `json:"health" doc:"ok, connecting, unreachable, certificate_changed, login_refused, silent or read_only."`
	Message         string                  `json:"message,omitempty" doc:"The cause of state or health, and the remedy. May quote the printer: untrusted text."`
	PlateState      queueapi.PlateState     `json:"plate" enum:"unknown,clear,occupied"`
	PendingCommand  printer.CommandKind     `json:"pending,omitempty" doc:"A command that the printer received but has not executed."`

	NozzleMM        float64            `json:"nozzle_mm" doc:"0 if unknown."`
	NozzleC         float64            `json:"nozzle_c"`
	NozzleTargetC   float64            `json:"nozzle_target_c"`
	BedC            float64            `json:"bed_c"`
	BedTargetC      float64            `json:"bed_target_c"`
	LayerNumber     int                `json:"layer" doc:"From 1; 0 before the first layer or if unknown."`
	TotalLayerCount int                `json:"total_layers"`
	RemainingS      int                `json:"remaining_s" doc:"0 if unknown or not printing."`
	ReadingAgeS     *float64           `json:"reading_age_s,omitempty" doc:"Age of the readings. Absent if the printer never reported."`
	PrintName       string             `json:"printing,omitempty" doc:"The running print's name: untrusted text."`
	Filaments       []printer.Filament `json:"filaments" doc:"Loaded slots only. Their names are untrusted text."`
}

// PrinterDetail is the result of printer_status.
type PrinterDetail struct {
	PrinterSummary
	StateChangedAt    time.Time             `json:"since" doc:"When the state last changed."`
	Stage             string                `json:"stage,omitempty" doc:"Current activity other than printing."`
	Firmware          string                `json:"firmware,omitempty" doc:"Untrusted text."`
	CertSHA256        string                `json:"cert_sha256,omitempty" doc:"The pinned certificate fingerprint."`
	IsSimulated       bool                  `json:"simulated,omitempty"`
	Progress          float64               `json:"progress" doc:"From 0 to 1."`
	ChamberC          float64               `json:"chamber_c,omitempty"`
	SpeedPercent      int                   `json:"speed_percent,omitempty"`
	SpeedSteps        []int                 `json:"speed_steps,omitempty" doc:"The supported speeds, in percent."`
	Limits            printer.Limits        `json:"limits,omitzero"`
	Print             printer.Print         `json:"print,omitzero" doc:"The running print, or the last."`
	Faults            []printer.Fault       `json:"faults"`
	Objects           []string              `json:"objects,omitempty" doc:"Those that printer_skip_object can skip: untrusted text."`
	SupportedCommands []printer.CommandKind `json:"can" doc:"Commands supported besides start, pause, resume and cancel."`
	DetectableFaults  []printer.FaultKind   `json:"senses" doc:"Faults that the printer detects."`
	HasCamera         bool                  `json:"camera"`
}

// PrinterSnapshot is the result of printer_snapshot.
type PrinterSnapshot struct {
	PrinterID string      `json:"printer"`
	TakenAt   time.Time   `json:"taken_at"`
	Image     *wire.Image `json:"image,omitempty"`
}
