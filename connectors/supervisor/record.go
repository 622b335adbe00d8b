package supervisor

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors"
)

const (
	// outcomeTimeout is the maximum wait for an outcome after a printer stops being busy.
	outcomeTimeout = 8 * time.Second
	// abortedAttemptTTL is how long an entry stays in record.AbortedAttempts. It exceeds the lifetime of every token
	// for an attempt, and the period in which the queue retries the start command.
	abortedAttemptTTL = 10 * time.Minute
	// maxShadowedJobs limits the length of record.ShadowedJobs.
	maxShadowedJobs = 8
	// noReasonMessage is the message of a failed print until the printer reports a reason.
	noReasonMessage = "The printer gave no reason."
)

// record is the state of one printer that the supervisor persists across restarts.
type record struct {
	Machine machine `json:"machine,omitzero"`

	Print printer.Print `json:"print,omitzero"`
	// LastJob is the job of the latest report, the baseline for detecting an unobserved print. It is nil before the
	// first report.
	LastJob *reportedJob `json:"seen,omitempty"`
	// IsEndUnobserved is set while Print has no outcome yet, and the printer was no longer busy when it reconnected.
	IsEndUnobserved bool `json:"end_unseen,omitempty"`
	// ShadowedJobs are the earlier values of LastJob that a rejected start command replaced. The printer may still
	// report one of them.
	ShadowedJobs    []reportedJob   `json:"shadowed,omitempty"`
	Start           startRecord     `json:"start,omitzero"`
	Files           []remoteFile    `json:"files,omitempty"`
	DeletionBackoff deletionBackoff `json:"deletion_backoff,omitzero"`
	// AbortedAttempts maps each aborted attempt to the time of its abort, while a command for it may still arrive.
	AbortedAttempts map[string]time.Time `json:"given_up,omitempty"`
	// ConnectorState holds the connector's saved values, such as a pinned certificate.
	ConnectorState map[string]string `json:"notes,omitempty"`
	// WriterID identifies the lease holder that stored the record.
	WriterID string `json:"writer,omitempty"`
}

type reportedJob struct {
	Name    string               `json:"name"`
	Outcome printer.PrintOutcome `json:"outcome"`
}

// startRecord describes the latest start command. It is stored before the command is sent.
type startRecord struct {
	AttemptID   string `json:"attempt"`
	FileID      string `json:"file_id"`
	PlateNumber int    `json:"plate"`
	// Refusal is set when the printer definitely did not accept the start command.
	Refusal string `json:"refusal,omitempty"`
	// HasBegun is set once the printer has reported the print.
	HasBegun bool `json:"begun,omitempty"`
}

// remoteFile is a file that was completely or partially uploaded to the printer.
type remoteFile struct {
	AttemptID  string `json:"attempt"`
	FileID     string `json:"file_id"`
	Name       string `json:"name"`
	IsComplete bool   `json:"whole,omitempty"`
	// IsDeletionDue marks the file for deletion, which is retried on every connection.
	IsDeletionDue bool `json:"due,omitempty"`
	// DeletionCount is the number of deletions of an incomplete file, and NextDeletionAt is the time of the next one.
	DeletionCount  int       `json:"deletions,omitempty"`
	NextDeletionAt time.Time `json:"again_at,omitzero"`
}

// recordDeletion returns f with a deletion at now counted, and whether the deletion must be repeated. The file of a
// failed upload needs several deletions, because a printer with buffered upload data may write the file after the first
// deletion.
func (f remoteFile) recordDeletion(now time.Time) (_ remoteFile, shouldRepeat bool) {
	delays := []time.Duration{3 * time.Second, 12 * time.Second, 30 * time.Second}
	if f.IsComplete || f.DeletionCount >= len(delays) {
		return f, false
	}
	f.DeletionCount, f.NextDeletionAt = f.DeletionCount+1, now.Add(delays[f.DeletionCount])
	return f, true
}

// jobObservation is the part of a report that affects print tracking.
type jobObservation struct {
	job    connectors.Job
	isBusy bool
	// isReconnect is set for the first report of a connection.
	isReconnect bool
	// idleDuration is the time for which the printer has been reported as not busy.
	idleDuration time.Duration
}

// applyObservation returns r with its current print updated from observation. newID generates the id of an external
// print. It does not modify memory that r shares.
func applyObservation(r record, observation jobObservation, now time.Time, newID func() string) record {
	job := observation.job
	isPendingStart := r.Start.AttemptID != "" && !r.Start.HasBegun && strings.Contains(job.Name, r.Start.AttemptID)
	isSamePrint := !isPendingStart &&
		(job.Name == "" || r.Print.Name == "" || job.Name == r.Print.Name || strings.Contains(job.Name, r.Print.ID))
	switch isRunning := r.Print.IsRunning(); {
	case isRunning && isSamePrint && observation.isBusy:
		if job.Name != "" {
			r.Print.Name = job.Name
		}
	case observation.isBusy:
		r = r.beginPrint(job, isPendingStart, now, newID)
	case isRunning && isSamePrint && job.Outcome != "":
		r = r.endPrint(job.Outcome, job.Message, now, !observation.isReconnect && !r.IsEndUnobserved)
	case isRunning && (!isSamePrint || observation.idleDuration >= outcomeTimeout):
		r = r.endPrint(printer.PrintUnknown, job.Message, now, false)
	case !isRunning && r.hasUnobservedPrint(observation, isPendingStart):
		r = r.beginPrint(job, isPendingStart, now, newID).endPrint(job.Outcome, job.Message, now, false)
	case isSamePrint && r.Print.Outcome == printer.PrintFailed && r.Print.Message == noReasonMessage &&
		job.Outcome == printer.PrintFailed:
		r.Print.Message = cmp.Or(job.Message, noReasonMessage)
	}
	r.IsEndUnobserved = r.Print.IsRunning() && !observation.isBusy && (observation.isReconnect || r.IsEndUnobserved)
	if observation.isReconnect {
		r.DeletionBackoff = r.DeletionBackoff.shortenForReconnect()
	}
	if observation.isBusy {
		r.ShadowedJobs = nil
	} else if isPendingStart && job.Outcome == printer.PrintFailed {
		r = r.shadowLastJob()
	}
	latest := reportedJob{Name: job.Name, Outcome: job.Outcome}
	if r.LastJob != nil && job.Name == "" {
		latest.Name = r.LastJob.Name
	}
	r.LastJob = &latest
	return r
}

// hasUnobservedPrint reports whether observation, from an idle printer, shows the end of a print that was never
// observed running. isPendingStart is whether its job belongs to r.Start, which has not begun.
func (r record) hasUnobservedPrint(observation jobObservation, isPendingStart bool) bool {
	switch job := observation.job; {
	case job.Outcome == "" || job.Name == "" || r.LastJob == nil:
		return false
	case isPendingStart:
		return r.Start.Refusal == "" || job.Outcome != printer.PrintFailed
	case slices.ContainsFunc(
		r.ShadowedJobs,
		func(s reportedJob) bool { return s.Name == job.Name && isEquivalentOutcome(s.Outcome, job.Outcome) },
	):
		return false
	default:
		isSameAttempt := r.Print.ID != "" && strings.Contains(job.Name, r.Print.ID) &&
			strings.Contains(r.LastJob.Name, r.Print.ID)
		return (job.Name != r.LastJob.Name && !isSameAttempt) ||
			(observation.isReconnect && !isEquivalentOutcome(job.Outcome, r.LastJob.Outcome))
	}
}

// isEquivalentOutcome reports whether a and b can describe the same run. Only a transient code or message distinguishes
// a cancel from a failure, so a new connection can report either as the other.
func isEquivalentOutcome(a, b printer.PrintOutcome) bool {
	isAborted := func(o printer.PrintOutcome) bool { return o == printer.PrintFailed || o == printer.PrintCancelled }
	return a == b || (isAborted(a) && isAborted(b))
}

// shadowLastJob appends r.LastJob to r.ShadowedJobs. It retains the oldest, which a printer that rejects every start
// still reports.
func (r record) shadowLastJob() record {
	if r.LastJob == nil || slices.Contains(r.ShadowedJobs, *r.LastJob) {
		return r
	}
	retained := r.ShadowedJobs[:min(len(r.ShadowedJobs), maxShadowedJobs-1)]
	r.ShadowedJobs = append(slices.Clip(retained), *r.LastJob)
	return r
}

// beginPrint returns r with a new print of job that started at now. Only the first run of an uploaded file, for which
// isPendingStart is true, counts as the attempt; a rerun is an external print, with an id from newID.
func (r record) beginPrint(job connectors.Job, isPendingStart bool, now time.Time, newID func() string) record {
	r = r.withDeletionDue(r.Print.ID)
	r.Print = printer.Print{Name: job.Name, StartedAt: now}
	if isPendingStart {
		r.Start.HasBegun = true
		r.Print.ID = r.Start.AttemptID
		r.Print.FileID = r.Start.FileID
		r.Print.PlateNumber = r.Start.PlateNumber
	} else {
		r.Print.ID = newID()
	}
	return r
}

func (r record) endPrint(outcome printer.PrintOutcome, message string, now time.Time, isObserved bool) record {
	if outcome == printer.PrintFailed {
		message = cmp.Or(message, noReasonMessage)
	}
	r.Print.Outcome = outcome
	r.Print.Message = message
	r.Print.PausedBy = ""
	if isObserved {
		r.Print.EndedAt = now
	}
	return r.withDeletionDue(r.Print.ID)
}

func (r record) findFile(attemptID string) (remoteFile, bool) {
	if i := slices.IndexFunc(r.Files, func(f remoteFile) bool { return f.AttemptID == attemptID }); i >= 0 {
		return r.Files[i], true
	}
	return remoteFile{}, false
}

func (r record) withoutFile(attemptID string) record {
	r.Files = slices.DeleteFunc(slices.Clone(r.Files), func(f remoteFile) bool { return f.AttemptID == attemptID })
	return r
}

func (r record) withFile(file remoteFile) record {
	r = r.withoutFile(file.AttemptID)
	r.Files = append(r.Files, file)
	return r
}

func (r record) withDeletionDue(attemptID string) record {
	if file, found := r.findFile(attemptID); found && !file.IsDeletionDue {
		file.IsDeletionDue = true
		return r.withFile(file)
	}
	return r
}

// withAbortedAttempt returns r with the upload and start of attemptID blocked, and its file marked for deletion unless
// it is printing.
func (r record) withAbortedAttempt(attemptID string, now time.Time) record {
	abortedAttempts := map[string]time.Time{attemptID: now}
	for earlierAttemptID, abortedAt := range r.AbortedAttempts {
		if now.Sub(abortedAt) < abortedAttemptTTL {
			abortedAttempts[earlierAttemptID] = abortedAt
		}
	}
	r.AbortedAttempts = abortedAttempts
	if r.Print.IsRunning() && r.Print.ID == attemptID {
		return r
	}
	return r.withDeletionDue(attemptID)
}

func (r record) isAttemptAborted(attemptID string) bool {
	_, found := r.AbortedAttempts[attemptID]
	return found
}

// hasUnresolvedStart reports whether a start command was sent whose print was neither reported by the printer nor
// aborted.
func (r record) hasUnresolvedStart() bool {
	file, found := r.findFile(r.Start.AttemptID)
	return found && !file.IsDeletionDue && !r.Start.HasBegun && r.Start.Refusal == ""
}
