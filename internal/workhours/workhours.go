// Package workhours represents the weekly hours in which an operator is available to clear a plate.
package workhours

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

var shiftPattern = regexp.MustCompile(`^([a-z ,-]*?) *(\d\d?)(?::([0-5]\d))? *- *(\d\d?)(?::([0-5]\d))?$`)

// Calendar is a week of staffed hours in one time zone. A Calendar without hours is always staffed.
type Calendar struct {
	Location *time.Location
	// spansByWeekday holds each weekday's spans, in minutes after that day's midnight. The end of an overnight span
	// exceeds 24 hours.
	spansByWeekday [7][][2]int
	hasShifts      bool
}

// Parse returns the calendar in location that lines specify, such as "mon-fri 08:00-18:00", "sat, sun 10-14" and
// "22:00-06:00".
func Parse(location *time.Location, lines ...string) (Calendar, error) {
	calendar := Calendar{Location: location, hasShifts: len(lines) > 0}
	for _, line := range lines {
		match := shiftPattern.FindStringSubmatch(strings.ReplaceAll(strings.ToLower(strings.TrimSpace(line)), "–", "-"))
		if match == nil {
			return calendar, fmt.Errorf("%q is invalid; expected a value such as \"mon-fri 08:00-18:00\"", line)
		}
		startMinute := parseMinutes(match[2], match[3])
		endMinute := parseMinutes(match[4], match[5])
		days, isValid := parseWeekdays(match[1])
		switch {
		case !isValid || startMinute >= 24*60 || endMinute > 24*60 || startMinute == endMinute:
			return calendar, fmt.Errorf(
				"%q is invalid; expected weekdays from mon to sun and two different times from 00:00 to 24:00",
				line,
			)
		case endMinute < startMinute && endMinute <= 12*60 && startMinute < 12*60 && len(match[4]) == 1:
			return calendar, fmt.Errorf(
				"%q has an end time earlier than its start time; use the 24-hour clock, such as 09:00-17:00",
				line,
			)
		case endMinute < startMinute:
			endMinute += 24 * 60
		}
		for _, day := range days {
			calendar.spansByWeekday[day] = append(calendar.spansByWeekday[day], [2]int{startMinute, endMinute})
			slices.SortFunc(calendar.spansByWeekday[day], func(a, b [2]int) int { return a[0] - b[0] })
		}
	}
	return calendar, nil
}

func parseMinutes(hour, minute string) int {
	h, _ := strconv.Atoi(hour)
	m, _ := strconv.Atoi(minute)
	return 60*h + m
}

func parseWeekdays(text string) (days []int, isValid bool) {
	if text == "" || text == "daily" {
		text = "sun-sat"
	}
	parseWeekday := func(name string) int {
		name = strings.TrimSpace(name)
		for day := time.Sunday; day <= time.Saturday && len(name) >= 3; day++ {
			if strings.HasPrefix(strings.ToLower(day.String()), name) {
				return int(day)
			}
		}
		return -1
	}
	for item := range strings.SplitSeq(text, ",") {
		firstName, lastName, isRange := strings.Cut(item, "-")
		if !isRange {
			lastName = firstName
		}
		first := parseWeekday(firstName)
		last := parseWeekday(lastName)
		if first < 0 || last < 0 {
			return nil, false
		}
		for day := first; day <= first+(last-first+7)%7; day++ {
			days = append(days, day%7)
		}
	}
	return days, true
}

// Span is an interval of staffed time, in Unix seconds.
type Span struct{ Start, End int64 }

// Spans are sorted, disjoint staffed intervals. All time after the last interval is staffed, as is all time if there is
// none.
type Spans []Span

// ListSpans returns the staffed intervals from the day before now until dayCount days after it.
func (c Calendar) ListSpans(now time.Time, dayCount int) Spans {
	var spans Spans
	year, month, today := now.In(c.Location).Date()
	for day := today - 1; c.hasShifts && day <= today+dayCount; day++ {
		getTimeAt := func(minute int) time.Time { return time.Date(year, month, day, 0, minute, 0, 0, c.Location) }
		for _, minuteRange := range c.spansByWeekday[getTimeAt(12*60).Weekday()] {
			span := Span{getTimeAt(minuteRange[0]).Unix(), getTimeAt(minuteRange[1]).Unix()}
			if lastIndex := len(spans) - 1; lastIndex >= 0 && span.Start <= spans[lastIndex].End {
				spans[lastIndex].End = max(spans[lastIndex].End, span.End)
			} else {
				spans = append(spans, span)
			}
		}
	}
	return spans
}

// Unbounded is the End of a Span that does not end.
const Unbounded = int64(1) << 60

// FindNext returns the remainder of the span that contains t, or otherwise the next span.
func (s Spans) FindNext(t int64) Span {
	i, _ := slices.BinarySearchFunc(s, t, func(span Span, t int64) int {
		if span.End <= t {
			return -1
		}
		return 1
	})
	if i == len(s) {
		return Span{t, Unbounded}
	}
	return Span{max(t, s[i].Start), s[i].End}
}
