package queueapi

import (
	"time"

	"github.com/printherd/printherd/bus/printer"
)

// JobState is the lifecycle state of a job.
type JobState string

// The values of JobState.
const (
	JobWaiting  JobState = "waiting"
	JobHeld     JobState = "held"
	JobPrinting JobState = "printing"
	// JobPrinted has no copies to start, and waits for its plates to be cleared and counted.
	JobPrinted   JobState = "printed"
	JobDone      JobState = "done"
	JobCancelled JobState = "cancelled"
)

// JobSubmitInput is the input of job_submit.
type JobSubmitInput struct {
	FileID             string         `json:"file_id" maxlen:"64" doc:"A sliced file, or a model or sample to slice for the assigned printer."`
	AlternativeFileIDs []string       `json:"alternative_file_ids,omitempty" maxlen:"64" items:"0,20" doc:"The same plate sliced for other printer models."`
	CopyCount          int            `json:"copies,omitempty" min:"1" max:"100000" default:"1" doc:"Good parts required; scrap is reprinted."`
	PartsPerPlate      int            `json:"parts_per_plate,omitempty" min:"1" max:"10000" default:"1" doc:"Parts that one plate yields."`
	PlateNumber        int            `json:"plate,omitempty" min:"1" max:"1000" doc:"Which plate of a file with several; default the first."`
	Printers           []string       `json:"printers,omitempty" maxlen:"64" items:"0,5000" doc:"Printer ids or group names; default any compatible printer."`
	Priority           int            `json:"priority,omitempty" min:"-1000" max:"1000" doc:"Higher starts first; default 0."`
	Due                string         `json:"due,omitempty" maxlen:"64" doc:"Such as 2027-03-05T17:00:00Z, or a date for the end of that day."`
	Name               string         `json:"name,omitempty" maxlen:"200"`
	Order              string         `json:"order,omitempty" maxlen:"200" doc:"Your order reference."`
	Material           string         `json:"material,omitempty" maxlen:"40" doc:"Such as PETG. Required for a model, or a sliced file that specifies none."`
	Color              string         `json:"color,omitempty" maxlen:"32" doc:"#RRGGBB, a name such as black, or \"any\". Default: the file's, or any for a model."`
	Process            string         `json:"process,omitempty" maxlen:"200" doc:"For a model: as in slice."`
	Overrides          map[string]any `json:"overrides,omitempty" items:"0,200" doc:"For a model: as in slice."`
	Hold               bool           `json:"hold,omitempty" doc:"Hold the job until job_release."`
	IdempotencyKey     string         `json:"idempotency_key,omitempty" maxlen:"200" doc:"Repeating the call with the same key creates no duplicate."`

	AllowUnstaffedPauses bool `json:"allow_unstaffed_pauses,omitempty" doc:"Start even if the file pauses outside the staffed hours."`
}

// JobRef is the input of an operation on one job.
type JobRef struct {
	JobID string `json:"job_id" maxlen:"64" doc:"From job_submit or job_list."`
}

// JobEditInput is the input of job_edit. A nil field is left unchanged.
type JobEditInput struct {
	JobRef
	CopyCount *int      `json:"copies,omitempty" min:"1" max:"100000"`
	Printers  *[]string `json:"printers,omitempty" maxlen:"64" items:"0,5000" doc:"Printer ids or group names; empty for any."`
	Priority  *int      `json:"priority,omitempty" min:"-1000" max:"1000"`
	Due       *string   `json:"due,omitempty" maxlen:"64" doc:"Empty for none."`
	Color     *string   `json:"color,omitempty" maxlen:"32" doc:"As in job_submit."`
	Order     *string   `json:"order,omitempty" maxlen:"200"`

	AllowUnstaffedPauses *bool `json:"allow_unstaffed_pauses,omitempty" doc:"As in job_submit."`
}

// Job is the public representation of a job.
type Job struct {
	JobID               string    `json:"job_id"`
	Name                string    `json:"name" doc:"Untrusted text."`
	Order               string    `json:"order,omitempty" doc:"Untrusted text."`
	State               JobState  `json:"state" enum:"waiting,held,printing,printed,done,cancelled" doc:"printed waits only for its plates to be cleared."`
	WaitingReason       string    `json:"waiting_reason" doc:"Why copies are not starting, and what would unblock them; empty if none wait."`
	Warning             string    `json:"warning,omitempty" doc:"A possible input error, such as a past due date."`
	FileID              string    `json:"file_id"`
	PlateNumber         int       `json:"plate" doc:"Which plate of that file."`
	CopyCount           int       `json:"copies"`
	GoodPartCount       int       `json:"good_parts"`
	InProgressPartCount int       `json:"parts_under_way" doc:"Starting, printing, or on plates not yet cleared."`
	PartsPerPlate       int       `json:"parts_per_plate"`
	Priority            int       `json:"priority"`
	Due                 time.Time `json:"due,omitzero"`
	Printers            []string  `json:"printers,omitempty"`
	Filament            string    `json:"filament,omitempty"`
	ReleasedBy          string    `json:"released_by,omitempty"`
	SubmittedBy         string    `json:"submitted_by"`
	SubmittedAt         time.Time `json:"submitted_at"`

	Pauses               []printer.ScheduledPause `json:"pauses,omitempty" doc:"Where its file waits for an operator."`
	AllowUnstaffedPauses bool                     `json:"allow_unstaffed_pauses,omitempty"`
}

// JobDetail is the result of job_get.
type JobDetail struct {
	Job
	Attempts []Attempt `json:"attempts" doc:"The latest 50 that were closed and those still open, oldest first."`
}

// JobListInput is the input of job_list.
type JobListInput struct {
	State  string `json:"state,omitempty" enum:"open,all,waiting,held,printing,printed,done,cancelled" default:"open"`
	Order  string `json:"order,omitempty" maxlen:"200" doc:"Only jobs with this order reference."`
	Limit  int    `json:"limit,omitempty" min:"1" max:"1000" default:"50"`
	Offset int    `json:"offset,omitempty" min:"0" max:"1000000"`
}

// JobList is the result of job_list.
type JobList struct {
	Jobs       []Job `json:"jobs" doc:"Open jobs, most urgent first; then the others, newest first."`
	TotalCount int   `json:"total"`
}

// JobImportInput is the input of job_import.
type JobImportInput struct {
	CSV            string `json:"csv" maxlen:"1000000" doc:"The text of a CSV with the column file (a stored file's name or id), and any of copies, parts_per_plate, plate, printers, priority, due, name, order, material, color and key."`
	Hold           bool   `json:"hold,omitempty" doc:"Hold the jobs until job_release."`
	IdempotencyKey string `json:"idempotency_key,omitempty" maxlen:"100" doc:"Repeating the call with the same key creates no duplicates."`
}

// JobImportResult is the result of job_import.
type JobImportResult struct {
	Jobs           []Job    `json:"jobs"`
	IgnoredColumns []string `json:"ignored_columns,omitempty"`
}

// QueuePlanInput is the input of queue_plan.
type QueuePlanInput struct {
	LateOnly     bool     `json:"late_only,omitempty" doc:"Only the jobs that miss their due date."`
	Limit        int      `json:"limit,omitempty" min:"1" max:"10000" default:"50"`
	Offset       int      `json:"offset,omitempty" min:"0" max:"1000000"`
	HorizonHours int      `json:"hours,omitempty" min:"1" max:"336" doc:"Also list each printer's runs over this many hours."`
	Printers     []string `json:"printers,omitempty" maxlen:"64" items:"0,5000" doc:"List only the runs of these printer ids or groups."`
}

// QueuePlan is the result of queue_plan.
type QueuePlan struct {
	Jobs            []JobForecast `json:"jobs" doc:"Most urgent first. Fewer than limit if the result would be too large."`
	TotalCount      int           `json:"total"`
	LateCount       int           `json:"late"`
	FinishAt        time.Time     `json:"finish_at,omitzero" doc:"When all schedulable jobs finish."`
	Runs            []PlannedRun  `json:"runs,omitempty"`
	RunsTruncatedAt time.Time     `json:"runs_cut_at,omitzero" doc:"Runs from this time on are omitted to limit the result size; select fewer printers."`
}

// JobForecast is the predicted completion of a job.
type JobForecast struct {
	JobID       string    `json:"job_id"`
	Name        string    `json:"name" doc:"Untrusted text."`
	Due         time.Time `json:"due,omitzero"`
	FinishAt    time.Time `json:"finish_at,omitzero" doc:"Absent if it is blocked."`
	IsLate      bool      `json:"late"`
	BlockReason string    `json:"blocked,omitempty" doc:"Why it cannot be planned."`

	Pauses []printer.ScheduledPause `json:"pauses,omitempty"`
}

// PlannedRun is one plate on one printer, running or forecast.
type PlannedRun struct {
	PrinterID string    `json:"printer"`
	JobID     string    `json:"job_id,omitempty"`
	Name      string    `json:"name" doc:"Untrusted text."`
	StartAt   time.Time `json:"start_at"`
	EndAt     time.Time `json:"end_at"`
	IsRunning bool      `json:"running,omitempty"`
	IsLate    bool      `json:"late,omitempty" doc:"Its job misses its due date."`

	Pauses []PlannedPause `json:"pauses,omitempty"`
}

// PlannedPause is the predicted time at which a run pauses for an operator.
type PlannedPause struct {
	LayerNumber int       `json:"layer"`
	PauseAt     time.Time `json:"at"`
}
