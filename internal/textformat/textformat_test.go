package textformat

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestFormatDuration(t *testing.T) {
	for seconds, expected := range map[float64]string{
		0:      "<1m",
		59:     "<1m",
		60:     "1m",
		3599:   "1h 00m",
		11100:  "3h 05m",
		180000: "2d 2h",
	} {
		if actual := FormatDuration(seconds); actual != expected {
			t.Errorf("%g s is %q, expected %q", seconds, actual, expected)
		}
	}
}

func TestToPercentRoundsDownAndClamps(t *testing.T) {
	for fraction, expected := range map[float64]int{-1: 0, 0.29: 29, 0.999: 99, 1: 100, 2: 100} {
		if actual := ToPercent(fraction); actual != expected {
			t.Errorf("%g is %d%%, expected %d%%", fraction, actual, expected)
		}
	}
}

func TestFormatTimeOmitsCurrentYear(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // the fake clock starts in 2000
		time.Sleep(48 * time.Hour)
		for year, expected := range map[int]string{
			1999: "Fri 5 Mar 1999 17:00",
			2000: "Sun 5 Mar 17:00",
			2001: "Mon 5 Mar 2001 17:00",
		} {
			if actual := FormatTime(time.Date(year, time.March, 5, 17, 0, 0, 0, time.Local)); actual != expected {
				t.Errorf("actual %q, expected %q", actual, expected)
			}
		}
	})
}

func TestJoinTruncated(t *testing.T) {
	for letters, expected := range map[string]string{
		"":             "",
		"ab":           "a, b",
		"abcdefghijkl": "a, b, c, d, e, f, g, h, i, j and 2 more",
	} {
		if actual := JoinTruncated(strings.Split(letters, "")); actual != expected {
			t.Errorf("actual %q, expected %q", actual, expected)
		}
	}
}

func TestGlossaryReplacesOnlyUnquotedOperationNames(t *testing.T) {
	glossary := NewGlossary(map[string]string{"plate_clear": "CLEAR", "job_release": "RELEASE"})
	for message, expected := range map[string]string{
		"Clear it first with plate_clear.":                     "Clear it first with CLEAR.",
		"it is held; job_release lets it start":                "it is held; RELEASE lets it start",
		"use job_release, and have a person approve":           "use RELEASE, and have a person approve",
		`is starting "a \" plate_clear"; see plate_clear`:      `is starting "a \" plate_clear"; see CLEAR`,
		"plate_clear.stl, a/plate_clear and plate_clear-2":     "plate_clear.stl, a/plate_clear and plate_clear-2",
		"job_id: call job_get, and recall job_release at once": "job_id: call job_get, and recall RELEASE at once",
	} {
		if actual := glossary.ReplaceTerms(message); actual != expected {
			t.Errorf("actual %q, expected %q", actual, expected)
		}
	}
}
