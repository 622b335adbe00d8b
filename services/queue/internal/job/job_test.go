package job

import (
	"strings"
	"testing"
	"time"

	"github.com/printherd/printherd/services/queue/internal/plate"
)

func TestCountAttemptIsIdempotent(t *testing.T) {
	a := plate.Attempt{PrinterID: "p", GoodPartCount: new(3), Number: 1}
	if j := (Job{CopyCount: 9}).CountAttempt(a).CountAttempt(a); j.GoodPartCount != 3 || len(j.RecentAttempts) != 1 {
		t.Errorf("%+v", j)
	}
}

func TestClosedAttemptsOfSwappedPrintersAreAllCounted(t *testing.T) {
	t.Parallel()
	closeAttempt := func(record plate.Record) plate.Attempt {
		return record.CloseAttempt(
			plate.Attempt{PrinterID: "left", GoodPartCount: new(1)},
			"",
			time.Time{},
		).ClosedAttempts[0]
	}
	actual := Job{}.CountAttempt(closeAttempt(plate.Record{ID: "bay1", ClosedCount: 10})).
		CountAttempt(closeAttempt(plate.Record{ID: "bay2"}))
	if actual.GoodPartCount != 2 {
		t.Errorf("expected 2 good parts, actual %d", actual.GoodPartCount)
	}
}

func TestModelApprovalDetailsDescribeSettings(t *testing.T) {
	j := Job{
		FileID:        "3c8aec",
		Material:      "PLA",
		CopyCount:     8,
		PartsPerPlate: 4,
		Model:         &Model{Process: "fine", PlateNumber: 2, Overrides: map[string]any{"wall_loops": 4.0}},
	}
	const expected = `The model with the SHA-256 3c8aec, plate 2, is sliced for each kind of printer, in PLA with the process "fine", 4 copies to a plate. Changed setting: wall_loops = 4`
	if actual := strings.Join(j.ListApprovalDetails()[:2], " "); actual != expected {
		t.Error(actual)
	}
}
