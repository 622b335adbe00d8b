package watchapi

import (
	"slices"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/wire"
)

// AlarmLevel is the severity of an alarm.
type AlarmLevel string

// The values of AlarmLevel.
const (
	LevelOK    AlarmLevel = "OK"
	LevelWatch AlarmLevel = "WATCH"
	LevelStop  AlarmLevel = "STOP"
)

// PauseState is the progress of the pause that a STOP requires. The pause is retried until the printer reports it.
type PauseState string

// The values of PauseState. It is empty for an alarm that requires no pause.
const (
	// PausePending means that the pause command has not been delivered yet.
	PausePending          PauseState = "wanted"
	PauseAwaitingApproval PauseState = "asked"
	PauseSent             PauseState = "sent"
	// PauseConfirmed means that the print is paused, by the watch service or by any other actor.
	PauseConfirmed PauseState = "paused"
	// PauseResumed means that an operator resumed the print. The alarm does not pause the print again.
	PauseResumed PauseState = "resumed"
	// PauseRefused means that an operator declined the pause or that the policy forbids it.
	PauseRefused PauseState = "refused"
)

// ShutdownState is the progress of the response to a hazard, which cancels the print and switches all heaters off.
type ShutdownState string

// The values of ShutdownState. It is empty for an alarm that is not a hazard.
const (
	// ShutdownPending means that the printer's state does not reflect the safe stop yet. The command is retried.
	ShutdownPending ShutdownState = "pending"
	// ShutdownAwaitingApproval means that the safe stop needs approval, because the policy's watch_may_stop_hazard is
	// false.
	ShutdownAwaitingApproval ShutdownState = "asked"
	// ShutdownEmergency means that the safe stop timed out. The emergency stop is sent and retried.
	ShutdownEmergency ShutdownState = "emergency_stop"
	// ShutdownFailed means that the emergency stop also timed out. The command is still retried, and an operator must
	// disconnect the power.
	ShutdownFailed ShutdownState = "failed"
	// ShutdownConfirmed means that the printer reports no print and no heating.
	ShutdownConfirmed ShutdownState = "confirmed"
	// ShutdownRefused means that an operator declined the safe stop.
	ShutdownRefused ShutdownState = "refused"
)

// Alarm is one detected problem. Its Level may increase while it is active, and never decreases.
type Alarm struct {
	ID        string `json:"id"`
	PrinterID string `json:"printer"`
	// PrinterIDs lists all affected printers, including PrinterID, if one cause affects several.
	PrinterIDs []string `json:"printers,omitempty"`
	// PrintID is the id of the affected print.
	PrintID     string     `json:"print,omitempty"`
	LayerNumber int        `json:"layer,omitempty"`
	Level       AlarmLevel `json:"level"`
	Code        string     `json:"code"`
	Message     string     `json:"message"`
	Evidence    string     `json:"evidence" doc:"Updated while active. May quote a printer or a report: untrusted text."`
	Cause       string     `json:"likely_cause"`
	NextStep    string     `json:"next_step"`

	// TimeSavedH and FilamentSavedG are the savings from stopping the print now, or 0 if unknown.
	TimeSavedH     float64     `json:"time_saved_if_stopped_now_h,omitempty"`
	FilamentSavedG float64     `json:"filament_saved_if_stopped_now_g,omitempty"`
	Projection     *Projection `json:"projection,omitempty" doc:"As early_stop_trend_alarm returns it."`
	HasSnapshot    bool        `json:"snapshot,omitempty" doc:"alarm_snapshot has an image."`

	IsHazard bool          `json:"hazard,omitempty" doc:"It endangers more than the print. The printer is out of service until printer_service returns it."`
	Shutdown ShutdownState `json:"shutdown,omitempty" enum:"pending,asked,emergency_stop,failed,confirmed,refused" doc:"For a hazard: whether the print and the heating have ended."`

	Pause      PauseState `json:"pause,omitempty" enum:"wanted,asked,sent,paused,resumed,refused"`
	RequestID  string     `json:"request_id,omitempty"`
	ApproveURL string     `json:"approve_url,omitempty"`
	ResumeBy   time.Time  `json:"resume_by,omitzero" doc:"When the paused printer aborts the print."`

	RaisedAt time.Time `json:"raised_at"`
	// LevelReachedAt is when the alarm reached Level.
	LevelReachedAt time.Time `json:"level_at"`
	EscalatedAt    time.Time `json:"escalated_at,omitzero" doc:"When its pause or shutdown last timed out unconfirmed."`
	AckedAt        time.Time `json:"acked_at,omitzero"`
	AckedBy        string    `json:"acked_by,omitempty"`
	ClearedAt      time.Time `json:"cleared_at,omitzero"`
}

// IsActive reports whether the alarm has not cleared.
func (a Alarm) IsActive() bool { return a.ClearedAt.IsZero() }

// WorsenedAt returns the later of LevelReachedAt and EscalatedAt.
func (a Alarm) WorsenedAt() time.Time {
	if a.EscalatedAt.After(a.LevelReachedAt) {
		return a.EscalatedAt
	}
	return a.LevelReachedAt
}

// AffectsPrinter reports whether printerID is PrinterID or is in PrinterIDs.
func (a Alarm) AffectsPrinter(printerID string) bool {
	return a.PrinterID == printerID || slices.Contains(a.PrinterIDs, printerID)
}

// Projection is a linear fit of a measured series, extrapolated to the last layer. It is for display only.
type Projection struct {
	SlopeMMPerLayer float64 `json:"trend_slope_mm_per_layer"`
	RSquared        float64 `json:"trend_r_squared"`
	FinalLayer      int     `json:"final_layer"`
	FinalMM         float64 `json:"projected_final_deviation_mm"`
	ExceedanceLayer *int    `json:"projected_exceedance_layer,omitempty"`
}

// AlarmListInput is the input of alarm_list.
type AlarmListInput struct {
	PrinterID string    `json:"printer,omitempty" maxlen:"64" doc:"Only this printer's."`
	Since     time.Time `json:"since,omitzero" doc:"Also those that cleared after this time."`
	Offset    int       `json:"offset,omitempty" min:"0" max:"1000000" doc:"How many to skip."`
	Limit     int       `json:"limit,omitempty" min:"1" max:"1000" default:"100"`
}

// AlarmRef is the input of alarm_ack and alarm_snapshot.
type AlarmRef struct {
	AlarmID string `json:"alarm_id" maxlen:"64" doc:"An id from alarm_list."`
}

// AlarmAck is the result of alarm_ack.
type AlarmAck struct {
	AckedAt time.Time `json:"acked_at"`
	AckedBy string    `json:"acked_by"`
}

// AlarmSnapshotResult is the result of alarm_snapshot.
type AlarmSnapshotResult struct {
	Image *wire.Image `json:"image,omitempty"`
}

// AlarmList is the result of alarm_list.
type AlarmList struct {
	Alarms  []Alarm `json:"alarms"`
	HasMore bool    `json:"more,omitempty" doc:"Increase offset for the next page."`
}

// Measurement is one value of a measured series, from watch_report, a camera or a gauge.
type Measurement struct {
	PrinterID   string  `json:"printer" maxlen:"64" doc:"The printer's id."`
	Signal      string  `json:"signal" maxlen:"64" doc:"What is measured, such as warp, shift or width."`
	LayerNumber int     `json:"layer" min:"0" max:"100000" doc:"The layer that was measured."`
	ValueMM     float64 `json:"value_mm" min:"0" max:"50" doc:"The deviation, in mm."`
	ToleranceMM float64 `json:"tolerance_mm" min:"0.01" max:"50" doc:"The deviation at which the part is scrap, in mm."`
}

// The subjects that the watch service handles, publishes or subscribes to.
const (
	// Alarms publishes an alarm when it is raised, changes or clears, but not when only its measured values change.
	Alarms bus.Topic[Alarm] = "event.alarm"
	// ListActiveAlarms lists the active alarms, without an action log entry.
	ListActiveAlarms bus.Endpoint[wire.None, AlarmList] = "watch.active"
	// ListPrinterAlarms lists the recent alarms of the printer id in the request, including cleared alarms, newest
	// first.
	ListPrinterAlarms bus.Endpoint[string, AlarmList] = "watch.printer"
	// ListAlarmsSince lists the active alarms, and the alarms that cleared after the timestamp in the request.
	ListAlarmsSince bus.Endpoint[time.Time, AlarmList] = "watch.since"
	// GetAlarmSnapshot responds with the image of the alarm id in the request, or with errcode.NotFound. It waits for a
	// capture in progress.
	GetAlarmSnapshot bus.Endpoint[string, wire.Image] = "watch.snapshot"
	// Measurements is the topic on which external cameras and gauges publish.
	Measurements bus.Topic[Measurement] = "measurement"
)
