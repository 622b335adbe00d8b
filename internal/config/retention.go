package config

import (
	"fmt"
	"time"
)

// Retention configures how long records are retained. A value that is 0 or omitted retains them indefinitely.
type Retention struct {
	// HistoryDays is the retention period of closed attempts and ended jobs.
	HistoryDays Days `yaml:"history_days"`
	// FilesDays is the retention period of library files that no unfinished job needs, counted from when they were
	// added.
	FilesDays Days `yaml:"files_days"`
	// LogDays is the retention period of the action log.
	LogDays Days `yaml:"log_days"`
}

// Days is a number of days, which may have a fraction.
type Days float64

// Duration returns d as a time.Duration.
func (d Days) Duration() time.Duration { return time.Duration(d * Days(24*time.Hour)) }

// Validate rejects a period below minDays, which is too short to enforce, or above maxDays, which could overflow.
func (r Retention) Validate() error {
	const minDays, maxDays = 0.002, 36_500
	keys := []string{"history_days", "files_days", "log_days"}
	for i, days := range []Days{r.HistoryDays, r.FilesDays, r.LogDays} {
		if days != 0 && !(days >= minDays && days <= maxDays) {
			return fmt.Errorf(
				"%s: %v is outside the range %v to %d; set 0, or omit the key, to retain the records indefinitely",
				keys[i],
				days,
				minDays,
				maxDays,
			)
		}
	}
	return nil
}
