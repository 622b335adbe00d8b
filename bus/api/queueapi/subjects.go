package queueapi

import (
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/wire"
)

// PlateRecordsBucket, JobsBucket and LastObservedBucket are the queue's private key-value stores.
const (
	PlateRecordsBucket = "bays"
	JobsBucket         = "jobs"
	LastObservedBucket = "sight"
)

// The subjects that the queue service handles or publishes.
const (

	// ListJobsUsingFile responds with the ids of the unfinished jobs that need the file id in the request.
	ListJobsUsingFile bus.Endpoint[string, []string] = "queue.needing"
	// GetQueueTimezone returns the name of the queue's time zone, for time.LoadLocation.
	GetQueueTimezone bus.Endpoint[wire.None, string] = "queue.timezone"
	// SummarizeQueue responds with the QueueSummary since the timestamp in the request.
	SummarizeQueue bus.Endpoint[time.Time, QueueSummary] = "queue.summary"
	// GetQueueStatus responds as queue_status does, without an action log entry.
	GetQueueStatus bus.Endpoint[wire.None, QueueState] = "queue.status"
	// ListPlateAttempts responds with the attempts on the plate of the printer id in the request.
	ListPlateAttempts bus.Endpoint[string, []Attempt] = "queue.attempts"
	// GetFilamentRequirements responds with the filament that the waiting jobs require.
	GetFilamentRequirements bus.Endpoint[wire.None, []FilamentRequirement] = "queue.filament"
	// QueueChanged signals that a job or a printer's record changed, at most ten times a second.
	QueueChanged bus.Topic[wire.None] = "event.queue"
)
