package dateparse

import (
	"strings"
	"testing"
	"time"
)

func TestRead(t *testing.T) {
	location := time.FixedZone("", 3600)
	for expected, texts := range map[string][]string{
		"2027-03-05T22:59:59Z": {
			"2027-03-05",
			" 2027/3/5 ",
			"05.03.2027",
			"5 Mar 2027",
			"March 5th, 2027",
			"Friday, 5 March 2027",
			"05-MAR-27",
			"20270305",
		},
		"2027-03-25T16:00:00Z": {
			"2027-03-25T16:00:00Z",
			"2027-03-25T17:00",
			"25/03/2027 17:00",
			"3/25/27 5:00 pm",
			"2027-03-25 18:00:00+02:00",
		},
	} {
		for _, text := range texts {
			if actual, err := NewReader(
				location,
			).Read(text); err != nil ||
				actual.End().UTC().Format(time.RFC3339) != expected {
				t.Errorf("%q: %v, %v; expected %s", text, actual.End().UTC(), err, expected)
			}
		}
	}
	for text, expected := range map[string]string{
		"03/04/2027": "is ambiguous",
		"31/02/2027": "not a date",
		"13/13/2027": "not a date",
		"Friday":     "not a date",
		"46451":      "not a date",
	} {
		if _, err := NewReader(location).Read(text); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q: actual error %v, expected %q", text, err, expected)
		}
	}
	for sample, expected := range map[string]time.Month{"25/04/2027": time.April, "04/25/2027": time.March} {
		if actual, err := NewReader(
			location,
			sample,
		).Read("03/04/2027"); err != nil ||
			actual.Time.Month() != expected {
			t.Errorf("with sample %s: actual %v, %v", sample, actual, err)
		}
	}
}
