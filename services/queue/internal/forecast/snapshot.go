// Package forecast simulates the queue forward in time. It performs no I/O and reads only a Snapshot,
// so it runs outside the queue's lock.
package forecast

import (
	"time"

	"github.com/printherd/printherd/internal/workhours"
	"github.com/printherd/printherd/services/queue/internal/job"
	"github.com/printherd/printherd/services/queue/internal/match"
	"github.com/printherd/printherd/services/queue/internal/plate"
)

// Snapshot is the state of the queue at Now. It shares only immutable values with the queue.
type Snapshot struct {
	Now          time.Time
	StaffedSpans workhours.Spans
	// Printers are in job selection order.
	Printers []Printer
	// Jobs are the open jobs, most urgent first.
	Jobs []Job
	// AttemptJobs maps a job ID to the job, for each attempt in Printers. Such a job may be cancelled.
	AttemptJobs map[string]*job.Job
}

// Printer is the state of one printer in a Snapshot.
type Printer struct {
	match.Target
	Record plate.Record
	// AcceptsJobs is false if the printer requires operator action other than clearing its plate.
	AcceptsJobs bool
}

// Job is the state of one open job in a Snapshot.
type Job struct {
	match.Candidate
	// IsPending is true if the job has unstarted plates and is not held.
	IsPending           bool
	UnstartedPlateCount int
	// AbsentPlateCount counts the job's attempts that had not ended when their machines were removed from the farm.
	AbsentPlateCount int
}
