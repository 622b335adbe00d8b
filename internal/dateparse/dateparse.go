// Package dateparse parses dates and times in common manual and spreadsheet formats, and rejects ambiguous dates.
package dateparse

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	numericDatePattern = regexp.MustCompile(`^(\d\d?)([/.-])(\d\d?)[/.-](\d{4}|\d\d)\b(.*)$`)
	ordinalPattern     = regexp.MustCompile(`(\d)(st|nd|rd|th)\b`)
)

// Result is a parsed date or time. If IsDateOnly is set, Time is the start of the day.
type Result struct {
	Time       time.Time
	IsDateOnly bool
}

// End returns the last second of the day if IsDateOnly is set, and otherwise Time.
func (r Result) End() time.Time {
	if r.IsDateOnly {
		return r.Time.AddDate(0, 0, 1).Add(-time.Second)
	}
	return r.Time
}

// Reader reads the dates of one source, such as a column.
type Reader struct {
	location                 *time.Location
	isDayFirst, isMonthFirst bool
}

// NewReader returns a Reader that interprets times without a time zone in location. samples are other values of the
// source; an unambiguous one determines whether 03/04/2027 is in March or April.
func NewReader(location *time.Location, samples ...string) *Reader {
	r := &Reader{location: location}
	for _, sample := range samples {
		if match := numericDatePattern.FindStringSubmatch(strings.TrimSpace(sample)); match != nil {
			r.isDayFirst, r.isMonthFirst = r.isDayFirst ||
				parseDigits(match[1]) > 12, r.isMonthFirst ||
				parseDigits(match[3]) > 12
		}
	}
	return r
}

func parseDigits(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

// Read returns the date that text, a single value, specifies.
func (r *Reader) Read(text string) (Result, error) {
	normalized := strings.Join(
		strings.Fields(strings.ReplaceAll(ordinalPattern.ReplaceAllString(text, "$1"), ",", " ")),
		" ",
	)
	if match := numericDatePattern.FindStringSubmatch(normalized); match != nil {
		first := parseDigits(match[1])
		second := parseDigits(match[3])
		year := parseDigits(match[4])
		if year < 100 {
			year += 2000
		}
		switch {
		case first > 12 || first == second || (second <= 12 && (match[2] == "." || (r.isDayFirst && !r.isMonthFirst))):
			first, second = second, first
		case second <= 12 && r.isDayFirst == r.isMonthFirst:
			return Result{}, fmt.Errorf(
				"%q is ambiguous (day/month or month/day); expected year-month-day, such as %d-%02d-%02d",
				text,
				year,
				second,
				first,
			)
		}
		normalized = fmt.Sprintf("%d-%d-%d%s", year, first, second, match[5])
	}
	for _, weekdayLayout := range []string{"", "Mon ", "Monday "} {
		for _, dateLayout := range []string{
			"2006-1-2",
			"2006/1/2",
			"2006.1.2",
			"20060102",
			"2 Jan 2006",
			"2 January 2006",
			"2-Jan-2006",
			"2-Jan-06",
			"Jan 2 2006",
			"January 2 2006",
		} {
			for _, timeLayout := range []string{
				"",
				"T15:04:05Z07:00",
				"T15:04Z07:00",
				"T15:04:05",
				"T15:04",
				" 15:04:05Z07:00",
				" 15:04:05",
				" 15:04",
				" 3:04:05 PM",
				" 3:04 PM",
				" 3:04PM",
				" 3 PM",
				" 3PM",
			} {
				if parsed, err := time.ParseInLocation(
					weekdayLayout+dateLayout+timeLayout,
					strings.ToUpper(normalized),
					r.location,
				); err == nil {
					return Result{parsed, timeLayout == ""}, nil
				}
			}
		}
	}
	return Result{}, fmt.Errorf("%q is not a date; expected a value such as 2027-03-05 or 2027-03-05 17:00", text)
}
