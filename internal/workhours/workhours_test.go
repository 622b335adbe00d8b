package workhours

import (
	"testing"
	"time"
)

func TestFindNext(t *testing.T) {
	// the 4th day of the month is a Monday
	toUnixTime := func(day, hour int) int64 { return time.Date(2027, 1, day, hour, 0, 0, 0, time.UTC).Unix() }
	calendar, err := Parse(time.UTC, "Mon-Fri 08:00-18:00", "friday 18:00–02:00", "sun, sat 10-12")
	if err != nil {
		t.Fatal(err)
	}
	spans := calendar.ListSpans(time.Unix(toUnixTime(4, 0), 0), 14)
	for now, expected := range map[int64]Span{
		toUnixTime(4, 9):  {toUnixTime(4, 9), toUnixTime(4, 18)},
		toUnixTime(4, 18): {toUnixTime(5, 8), toUnixTime(5, 18)},
		toUnixTime(8, 12): {toUnixTime(8, 12), toUnixTime(9, 2)},
		toUnixTime(9, 13): {toUnixTime(10, 10), toUnixTime(10, 12)},
	} {
		if actual := spans.FindNext(now); actual != expected {
			t.Errorf("at %v: actual %v, expected %v", time.Unix(now, 0).UTC(), actual, expected)
		}
	}
	for _, line := range []string{"weekdays 8-18", "mon 9-5", "mon 08:00", "mon 8-25"} {
		if _, err := Parse(time.UTC, line); err == nil {
			t.Errorf("expected an error for %q", line)
		}
	}
}
