package queueapi

import (
	"time"

	"github.com/printherd/printherd/bus/printer"
)

// AttemptState is the lifecycle state of an Attempt.
type AttemptState string

// The values of AttemptState.
const (
	AttemptUploading AttemptState = "uploading"
	AttemptStaged    AttemptState = "staged"
	// AttemptStarting is persisted before the start command, which may therefore have been sent.
	AttemptStarting AttemptState = "starting"
	// AttemptUnknown is the state of an attempt whose start command the printer never confirmed. The command is never
	// sent again.
	AttemptUnknown  AttemptState = "unknown"
	AttemptPrinting AttemptState = "printing"

	AttemptFinished  AttemptState = "finished"
	AttemptFailed    AttemptState = "failed"
	AttemptCancelled AttemptState = "cancelled"
	// AttemptUnobserved is the state of an attempt that ended while the printer was not monitored, and whose outcome
	// the printer does not report.
	AttemptUnobserved AttemptState = "ended_unseen"
	AttemptNotStarted AttemptState = "not_started"
)

// Attempt is one execution of one plate on a printer, or a print that was started at the machine.
type Attempt struct {
	ID            string                   `json:"attempt_id"`
	JobID         string                   `json:"job_id,omitempty" doc:"Absent for a print started at the machine."`
	Name          string                   `json:"name" doc:"Untrusted text."`
	Order         string                   `json:"order,omitempty"`
	PrinterID     string                   `json:"printer"`
	FileID        string                   `json:"file_id,omitempty"`
	State         AttemptState             `json:"state" enum:"uploading,staged,starting,unknown,printing,finished,failed,cancelled,ended_unseen,not_started"`
	Message       string                   `json:"message,omitempty" doc:"May quote the printer: untrusted text."`
	StopAlarmCode string                   `json:"stop_alarm,omitempty" doc:"The code of a STOP that was unacknowledged at the finish. plate_clear then requires good_parts."`
	Slots         []printer.SlotAssignment `json:"slots,omitempty"`
	PartCount     int                      `json:"parts"`
	// GoodPartCount is set when the plate is cleared.
	GoodPartCount *int      `json:"good_parts,omitempty"`
	StartedAt     time.Time `json:"started_at,omitzero"`
	EndedAt       time.Time `json:"ended_at,omitzero" doc:"Absent if the end was not observed."`
	ClosedAt      time.Time `json:"closed_at,omitzero" doc:"When its plate was cleared."`
	ClosedBy      string    `json:"closed_by,omitempty"`
	DurationS     *float64  `json:"seconds,omitempty" doc:"Absent if the end was not observed."`
	FilamentG     *float64  `json:"filament_g,omitempty" doc:"The slicer's estimate, scaled by progress if it stopped early."`
	Cost          *float64  `json:"cost,omitempty"`

	IsPrinterAbsent bool `json:"printer_absent,omitempty" doc:"It is open on a machine that is not in the farm; attempt_close closes it."`
}

// PlateClearInput is the input of plate_clear.
type PlateClearInput struct {
	PrinterID     string `json:"printer" maxlen:"64" doc:"A printer's id."`
	GoodPartCount *int   `json:"good_parts,omitempty" min:"0" max:"10000" doc:"How many of its parts are good. Default: all after a finish, none after a failure. Required after an unobserved end or unhandled STOP."`
	PrintID       string `json:"print,omitempty" maxlen:"64" doc:"The expected print id, from queue_status; rejected if a later print exists."`
}

// PlateClearResult is the result of plate_clear.
type PlateClearResult struct {
	PrinterID     string     `json:"printer"`
	PlateState    PlateState `json:"plate"`
	GoodPartCount int        `json:"good_parts"`
	NextAction    string     `json:"next" doc:"What starts next, or why nothing does. May contain untrusted text."`
}

// PrinterQueueStatus is the queue's state for one printer.
type PrinterQueueStatus struct {
	PrinterID  string     `json:"printer"`
	PlateState PlateState `json:"plate" enum:"unknown,clear,occupied"`
	PrintID    string     `json:"print,omitempty" doc:"The id of the latest print."`
	// CurrentAttempt is the attempt that is starting or printing, or whose good part count is pending.
	CurrentAttempt     *Attempt `json:"on_plate,omitempty"`
	NextAttempt        *Attempt `json:"next,omitempty" doc:"The attempt whose file is uploading or staged."`
	IdleReason         string   `json:"idle_reason,omitempty" doc:"Why it is not printing, and what would change that."`
	OutOfServiceReason string   `json:"out_of_service,omitempty" doc:"Why it accepts no jobs; printer_service returns it to service."`
	HasHazard          bool     `json:"hazard,omitempty" doc:"A hazard alarm took it out of service."`
	PrintHours         float64  `json:"print_hours"`
	MaintenanceDue     []string `json:"maintenance_due,omitempty"`
}

// PrinterServiceInput is the input of printer_service.
type PrinterServiceInput struct {
	printer.Ref
	InService     *bool  `json:"in_service,omitempty" doc:"false stops new jobs; a running print continues."`
	Reason        string `json:"reason,omitempty" maxlen:"200"`
	CompletedTask string `json:"maintained,omitempty" maxlen:"200" doc:"The maintenance task that was done."`
}

// IsReturnToService reports whether the call returns the printer to service.
func (in PrinterServiceInput) IsReturnToService() bool { return in.InService != nil && *in.InService }

// QueueStatusInput is the input of queue_status.
type QueueStatusInput struct {
	Printers []string `json:"printers,omitempty" maxlen:"64" items:"0,5000" doc:"Only these printer ids or groups."`
}

// QueueStatus is the result of queue_status.
type QueueStatus struct {
	Printers        []PrinterQueueStatus `json:"printers"`
	WaitingJobCount int                  `json:"waiting_jobs"`
}

// QueueState is a QueueStatus with the typed form of its idle reasons.
type QueueState struct {
	QueueStatus
	// IdleReasons is indexed by printer id, and omits busy printers.
	IdleReasons map[string]IdleReason `json:"idle_reasons,omitempty"`
}

// QueueSummary counts the attempts since a given time, and lists the pending work and the late jobs.
type QueueSummary struct {
	OutcomeCounts
	PlatesToClear   []string `json:"plates_to_clear" doc:"Printer ids."`
	HeldPrinters    []string `json:"held_printers"`
	WaitingJobCount int      `json:"waiting_jobs"`
	LateJobs        []string `json:"late_jobs" doc:"The names of jobs that are forecast to miss their due date: untrusted text."`
}

// AnyMaterial is the material of a FilamentRequirement that every loaded filament satisfies.
const AnyMaterial = "any"

// FilamentRequirement is the amount of one filament that the unstarted copies of jobs require.
type FilamentRequirement struct {
	Material  string  `json:"material" doc:"\"any\" if the files specify none."`
	Color     string  `json:"color,omitempty" doc:"Absent if any color is accepted."`
	RequiredG float64 `json:"needed_g"`
	JobCount  int     `json:"jobs"`
}
