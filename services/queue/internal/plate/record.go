// Package plate is the state machine of one printer's build plate. It is pure: a transition takes the
// time as a parameter and returns the next Record without changing its receiver.
package plate

import (
	"reflect"
	"slices"

	"github.com/printherd/printherd/bus/api/queueapi"
)

// Record is one printer's plate with its attempts. It is one stored value, so the plate and an attempt always change
// atomically. Its methods are pure: each returns the next Record.
type Record struct {
	// MachineID is the Status.MachineID of the machine that the record belongs to, once that is known.
	MachineID string              `json:"machine_id,omitempty"`
	Plate     queueapi.PlateState `json:"plate"`
	// PendingUsage is the outbox of queueapi.UsageLogs, oldest first.
	PendingUsage []queueapi.UsageEvent `json:"pending_usage,omitempty"`
	// LegacyUsage is the field in which earlier versions stored the latest usage. Loading moves it to PendingUsage.
	LegacyUsage queueapi.UsageEvent `json:"usage,omitzero"`
	// ID does not change with the record's key. A record stored without an ID uses its key as its ID.
	ID string `json:"id,omitempty"`
	// MoveCount is the number of times that the stored record has changed its key. See the queue's writeRecord.
	MoveCount int `json:"move_count,omitempty"`
	// LastPrinterID is set at each move, and identifies a detached record.
	LastPrinterID string `json:"last_printer_id,omitempty"`
	// PrintID is the ID of the latest observed print. A plate_clear approval is bound to it.
	PrintID string `json:"print,omitempty"`
	// Next is the printer's next attempt, whose file is uploading or staged, or nil.
	Next *Attempt `json:"next,omitempty"`
	// OnPlate are the attempts that have started since the plate was last cleared. There are several only if a print
	// was started at the machine without a preceding plate_clear.
	OnPlate []Attempt `json:"on_plate,omitempty"`
	// ClosedAttempts are the attempts that are not yet counted in their jobs and written to the history.
	ClosedAttempts []Attempt `json:"closed,omitempty"`
	// PendingDiscards are the IDs of the attempts whose files must still be deleted from the printer.
	PendingDiscards []string `json:"discard,omitempty"`

	ClosedCount             int    `json:"closed_count,omitempty"`
	ConsecutiveFailureCount int    `json:"failures,omitempty"`
	OutOfServiceReason      string `json:"out_of_service,omitempty"`
	// Hazard is the message of the hazard alarm that set OutOfServiceReason, until an operator returns the printer to
	// service.
	Hazard string `json:"hazard,omitempty"`
	// HazardAlarmIDs are the latest alarms that have set Hazard, oldest first. An alarm in this list does not set
	// Hazard again.
	HazardAlarmIDs []string `json:"hazard_alarm_ids,omitempty"`
	// EjectionCount counts the ejections since an operator last cleared the plate. EjectedPrintID is the last print for
	// which an ejection was attempted.
	EjectionCount  int     `json:"ejections,omitempty"`
	EjectedPrintID string  `json:"ejected_print,omitempty"`
	PrintHours     float64 `json:"print_hours,omitempty"`
	// PrintHoursAtMaintenance maps each task to the value of PrintHours when it was last performed.
	PrintHoursAtMaintenance map[string]float64 `json:"maintained,omitempty"`
}

// NewRecord returns the record of a printer whose plate is unknown.
func NewRecord() Record { return Record{Plate: queueapi.PlateUnknown} }

// FindAttempt returns the latest attempt on the plate for which matches is true.
func (r Record) FindAttempt(matches func(Attempt) bool) (Attempt, bool) {
	for _, a := range slices.Backward(r.OnPlate) {
		if matches(a) {
			return a, true
		}
	}
	return Attempt{}, false
}

// FindAttemptByID returns the attempt on the plate that has id.
func (r Record) FindAttemptByID(id string) (Attempt, bool) {
	return r.FindAttempt(func(a Attempt) bool { return a.ID == id })
}

// WithAttempt returns r with a added to OnPlate, or replacing the attempt that has its ID.
func (r Record) WithAttempt(a Attempt) Record {
	r.OnPlate = slices.Clone(r.OnPlate)
	if i := slices.IndexFunc(r.OnPlate, func(existing Attempt) bool { return existing.ID == a.ID }); i >= 0 {
		r.OnPlate[i] = a
	} else {
		r.OnPlate = append(r.OnPlate, a)
	}
	return r
}

// IsBlank reports whether r equals NewRecord, which marks an unused store key.
func (r Record) IsBlank() bool { return reflect.DeepEqual(r, NewRecord()) }

// ListAttempts returns OnPlate, ClosedAttempts and Next.
func (r Record) ListAttempts() []Attempt {
	attempts := slices.Concat(r.OnPlate, r.ClosedAttempts)
	if r.Next != nil {
		attempts = append(attempts, *r.Next)
	}
	return attempts
}
