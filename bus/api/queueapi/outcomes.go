package queueapi

import "time"

// OutcomeCounts counts attempts by how they ended.
type OutcomeCounts struct {
	FinishedCount  int `json:"finished"`
	FailedCount    int `json:"failed"`
	CancelledCount int `json:"cancelled"`
	UnknownCount   int `json:"unknown"`
}

// AddAttempt counts attempt, unless it has no outcome or is known to have ended before since.
func (c *OutcomeCounts) AddAttempt(attempt Attempt, since time.Time) {
	switch {
	case attempt.State == AttemptUnknown || attempt.State == AttemptUnobserved:
		c.UnknownCount++
	case !attempt.EndedAt.IsZero() && attempt.EndedAt.Before(since):
	case attempt.State == AttemptFinished:
		c.FinishedCount++
	case attempt.State == AttemptFailed:
		c.FailedCount++
	case attempt.State == AttemptCancelled:
		c.CancelledCount++
	}
}
