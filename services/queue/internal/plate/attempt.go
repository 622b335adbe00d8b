package plate

import (
	"cmp"
	"time"

	"github.com/printherd/printherd/bus/api/queueapi"
)

// Attempt is a queueapi.Attempt with the internal state that dispatch requires.
type Attempt struct {
	queueapi.Attempt
	PlateNumber      int     `json:"plate,omitempty"`
	Format           string  `json:"format,omitempty"`
	IsSimulatorOnly  bool    `json:"simulator_only,omitempty"`
	IsPrivileged     bool    `json:"privileged,omitempty"`
	EstimatedSeconds float64 `json:"estimate_s,omitempty"`
	// SlotGrams is the filament that a complete print consumes, by slot.
	SlotGrams map[string]float64 `json:"slot_grams,omitempty"`
	// Revision is the job's revision at the time of the claim; an edit invalidates the claim.
	Revision int `json:"revision,omitempty"`
	// IsClaimed is set once the attempt counts toward its job. A file that is only staged on a printer with an occupied
	// plate does not count, so that it never prevents a free printer from claiming the job.
	IsClaimed bool `json:"claimed,omitempty"`
	// PreviousPrintID is the print that was cleared from the plate before this attempt started.
	PreviousPrintID string    `json:"follows,omitempty"`
	SentAt          time.Time `json:"sent_at,omitzero"`
	// Number is the sequence number among the record's closed attempts, so that the job counts each once.
	Number int `json:"number,omitempty"`
	// RecordID is the ID of the Record that assigned Number.
	RecordID string `json:"bay_id,omitempty"`
	// Hazard is the message of a hazard alarm that was raised while the attempt was printing.
	Hazard string `json:"hazard,omitempty"`
}

// IsUnconfirmed reports whether the start command may have been sent and is not confirmed.
func (a Attempt) IsUnconfirmed() bool {
	return a.State == queueapi.AttemptStarting || a.State == queueapi.AttemptUnknown
}

// HasEnded reports whether an attempt on the plate is neither starting nor printing.
func (a Attempt) HasEnded() bool { return !a.IsUnconfirmed() && a.State != queueapi.AttemptPrinting }

// HasJob is false for a print that was started at the machine.
func (a Attempt) HasJob() bool { return a.JobID != "" }

// ExpectedPartCount returns the number of parts that the attempt reserves in its job. A failed print reserves none, so
// it is reprinted immediately; any other reserves PartCount until an operator counts the parts.
func (a Attempt) ExpectedPartCount() int {
	if a.State == queueapi.AttemptFailed {
		return 0
	}
	return a.PartCount
}

// CounterID returns the key in job.Job.LastCountedNumbers for the closed attempt's Number.
func (a Attempt) CounterID() string { return cmp.Or(a.RecordID, a.PrinterID) }
