package match

import (
	"strings"
	"testing"

	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/services/queue/internal/job"
)

func newTarget() *Target {
	status := printer.Status{
		ID:          "p",
		Formats:     printer.NewFormatSet(printer.FormatGCode),
		GCodeFlavor: printer.FlavorKlipper,
		Model:       "Voron 2.4",
		NozzleMM:    0.4,
		Limits: printer.Limits{
			MinMM:      [3]float64{0, -2.5, 0},
			MaxMM:      [3]float64{350, 350, 330},
			NozzleMaxC: 300,
			BedMaxC:    120,
		},
		Filaments: []printer.Filament{{Slot: "1", Material: "PLA", RemainingG: new(100.0)}},
	}
	return &Target{
		Status:                       status,
		Hardware:                     NewHardware(status),
		CanStartAuthorized:           true,
		CanStartWithoutAuthorization: true,
	}
}

func newVariant(material string, grams float64) job.Variant {
	filamentUsages := []printer.FilamentUsage{{FilamentNumber: 1, Material: material, Grams: grams}}
	return job.Variant{
		File:  printer.File{Format: printer.FormatGCode},
		Plate: printer.SlicedPlate{Number: 1, Filaments: filamentUsages},
	}
}

// version1Key and version2Key are stored in data directories, and must never change.
const (
	version1Key = "gcode|voron2.4|0.4 {[0 -2.5 0] [350 350 330] 300 120 0} false"
	version2Key = `v2 format="gcode" model="voron2.4" nozzle_mm=0.4 min_mm=[0 -2.5 0] max_mm=[350 350 330] ` +
		`max_c=300,120,0 simulated=false flavor="Klipper" no_file_transfer=false remaps_slots=false`
)

func TestHardwareKeyIsStable(t *testing.T) {
	if actual := newTarget().Hardware.Key(); actual != version2Key {
		t.Errorf("expected %s, actual %s", version2Key, actual)
	}
}

func TestStoredHardwareKeysMatch(t *testing.T) {
	otherKey := strings.Replace(version1Key, "0.4", "0.6", 1)
	for key, isMatch := range map[string]bool{version1Key: true, version2Key: true, otherKey: false} {
		variant := newVariant("PLA", 1)
		variant.SlicedFor = key
		slicedCandidate := Candidate{Job: &job.Job{Model: &job.Model{}, Variants: []job.Variant{variant}}}
		if actual := slicedCandidate.FindCompatibility(newTarget()).Variant != nil; actual != isMatch {
			t.Errorf("variant sliced for %s: expected a match %t, actual %t", key, isMatch, actual)
		}
		expected := queueapi.IncompatibleUntilSliced
		if isMatch {
			expected = queueapi.IncompatibleSliceFailed
		}
		failedCandidate := Candidate{Job: &job.Job{Model: &job.Model{SliceErrors: map[string]string{key: "too tall"}}}}
		if actual := failedCandidate.FindCompatibility(newTarget()).Incompatibility.Code; actual != expected {
			t.Errorf("slicing failed for %s: expected %s, actual %s", key, expected, actual)
		}
	}
}

func TestFindBlockReason(t *testing.T) {
	for expected, edit := range map[BlockReason]func(*job.Job, *Target){
		NotTargeted:          func(j *job.Job, _ *Target) { j.Printers = []string{"other"} },
		Incompatible:         func(j *job.Job, _ *Target) { j.Variants[0].Plate.NozzleMM = 0.6 },
		StartsDisabled:       func(_ *job.Job, target *Target) { target.CanStartAuthorized = false },
		Unauthorized:         func(_ *job.Job, target *Target) { target.CanStartWithoutAuthorization = false },
		FilamentMissing:      func(j *job.Job, _ *Target) { j.Variants[0] = newVariant("ABS", 20) },
		FilamentInsufficient: func(j *job.Job, _ *Target) { j.Variants[0] = newVariant("PLA", 99) },
		NotBlocked:           func(*job.Job, *Target) {},
	} {
		j := &job.Job{Variants: []job.Variant{newVariant("PLA", 20)}}
		target := newTarget()
		edit(j, target)
		if actual := new(Matcher).FindBlockReason(&Candidate{Job: j}, target); actual != expected {
			t.Errorf("expected the block reason %d, actual %d", expected, actual)
		}
	}
}

func TestSnapshotIgnoresLaterVersionOfJob(t *testing.T) {
	target := newTarget()
	candidate := Candidate{Job: &job.Job{Variants: []job.Variant{newVariant("PLA", 20)}}}
	snapshot := candidate.Snapshot([]*Target{target})
	editedJob := *candidate.Job
	editedJob.Color = "#FF0000"
	candidate.SetJob(&editedJob)
	snapshotColor := snapshot.FindCompatibility(target).Filaments[0].Color
	currentColor := candidate.FindCompatibility(target).Filaments[0].Color
	if snapshotColor != "" || currentColor != editedJob.Color {
		t.Errorf("expected no color and %s, actual %q and %q", editedJob.Color, snapshotColor, currentColor)
	}
}
