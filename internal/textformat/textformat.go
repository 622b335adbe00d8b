// Package textformat formats values as human-readable text, for the wall and the command line.
package textformat

import (
	"fmt"
	"math"
	"strings"
	"time"
	"unicode/utf8"
)

// FormatDuration formats seconds in at most two units, such as "3h 05m". It returns "<1m" for less than a minute.
func FormatDuration(seconds float64) string {
	switch minutes := int(math.Round(seconds / 60)); {
	case seconds < 60:
		return "<1m"
	case minutes < 60:
		return fmt.Sprintf("%dm", minutes)
	case minutes < 48*60:
		return fmt.Sprintf("%dh %02dm", minutes/60, minutes%60)
	default:
		return fmt.Sprintf("%dd %dh", minutes/(24*60), minutes/60%24)
	}
}

// FormatCount returns count and noun, with the suffix s unless count is 1.
func FormatCount(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}

// ToPercent returns fraction as an integer percentage, rounded down so that 100 means complete.
func ToPercent(fraction float64) int { return int(min(max(fraction, 0), 1)*100 + 1e-9) }

// FormatTime formats t in the local time zone, with its year unless that is the current year. It returns "" for the
// zero time.
func FormatTime(t time.Time) string {
	switch {
	case t.IsZero():
		return ""
	case t.Local().Year() != time.Now().Year():
		return t.Local().Format("Mon 2 Jan 2006 15:04")
	}
	return t.Local().Format("Mon 2 Jan 15:04")
}

// JoinTruncated returns the first maxListed names joined by commas, followed by the count of the others.
func JoinTruncated(names []string) string {
	const maxListed = 10
	if len(names) <= maxListed {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:maxListed], ", "), len(names)-maxListed)
}

// Capitalize returns text with its first rune in upper case.
func Capitalize(text string) string {
	_, size := utf8.DecodeRuneInString(text)
	return strings.ToUpper(text[:size]) + text[size:]
}
