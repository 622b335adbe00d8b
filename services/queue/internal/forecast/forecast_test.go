package forecast

import (
	"testing"
	"time"

	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/internal/workhours"
	"github.com/printherd/printherd/services/queue/internal/job"
	"github.com/printherd/printherd/services/queue/internal/match"
	"github.com/printherd/printherd/services/queue/internal/plate"
	"github.com/printherd/printherd/services/queue/internal/schedule"
)

// newSnapshot returns an always staffed farm with jobs and one printer, which has a clear plate and PLA.
func newSnapshot(jobs ...Job) Snapshot {
	target := Printer{Record: plate.Record{Plate: queueapi.PlateClear}, AcceptsJobs: true}
	target.Status = printer.Status{ID: "p", Filaments: []printer.Filament{{Slot: "1", Material: "PLA"}}}
	target.CanStartAuthorized = true
	target.CanStartWithoutAuthorization = true
	now := time.Unix(1e9, 0).UTC()
	return Snapshot{
		Now:          now,
		StaffedSpans: workhours.Spans{{Start: 0, End: workhours.Unbounded}},
		Printers:     []Printer{target},
		Jobs:         jobs,
	}
}

// newJob returns a pending job of plateCount plates in material, which take one hour each.
func newJob(material string, plateCount int) Job {
	filamentUsages := []printer.FilamentUsage{{FilamentNumber: 1, Material: material}}
	variants := []job.Variant{{Plate: printer.SlicedPlate{
		Number:           1,
		EstimatedSeconds: 3600,
		Filaments:        filamentUsages,
	}}}
	candidate := match.Candidate{Job: &job.Job{ID: material, Variants: variants}}
	return Job{Candidate: candidate, IsPending: true, UnstartedPlateCount: plateCount}
}

func TestComputePlansOnlyRunnableJobs(t *testing.T) {
	snapshot := newSnapshot(newJob("ABS", 1), newJob("PLA", 2))
	result := Compute(snapshot)
	if actual := result.Jobs[0].UnplannedPlateCount; actual != 1 {
		t.Errorf("expected 1 unplanned plate of ABS, actual %d", actual)
	}
	expected := snapshot.Now.Add(2*time.Hour + schedule.TurnaroundSeconds*time.Second)
	if actual := result.Jobs[1].FinishAt; !actual.Equal(expected) {
		t.Errorf("expected PLA to finish at %v, actual %v", expected, actual)
	}
}

func TestRunningAttemptDelaysNextRunAndIsMarkedLate(t *testing.T) {
	snapshot := newSnapshot(newJob("PLA", 1))
	j := snapshot.Jobs[0].Job
	printer := &snapshot.Printers[0]
	j.Due = snapshot.Now.Add(time.Hour)
	snapshot.AttemptJobs = map[string]*job.Job{j.ID: j}
	printer.Record.OnPlate = []plate.Attempt{{JobID: j.ID, State: queueapi.AttemptPrinting, StartedAt: snapshot.Now}}
	printer.Sample.RemainingS = 600
	result := Compute(snapshot)
	if len(result.ActiveRuns) != 1 || !result.ActiveRuns[0].IsLate {
		t.Errorf("expected one late attempt, actual %+v", result.ActiveRuns)
	}
	expected := snapshot.Now.Unix() + 600 + schedule.TurnaroundSeconds
	if len(result.Runs) != 1 || result.Runs[0].StartAt != expected {
		t.Errorf("expected one run at %d, actual %+v", expected, result.Runs)
	}
}

func TestUnplannedJobIsLateOnlyIfDueDateIsUnreachable(t *testing.T) {
	for dueIn, expected := range map[time.Duration]bool{2 * time.Hour: true, 3 * time.Hour: false} {
		snapshot := newSnapshot(newJob("ABS", 2))
		snapshot.Jobs[0].Due = snapshot.Now.Add(dueIn)
		if actual := Compute(snapshot).Jobs[0].IsLate(); actual != expected {
			t.Errorf("due in %v: expected late %t, actual %t", dueIn, expected, actual)
		}
	}
}
