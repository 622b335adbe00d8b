package match

import (
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/services/queue/internal/plate"
)

// BlockReason is the condition that prevents a job from running on a printer, regardless of the printer's state. A
// greater value means that more checks have passed.
type BlockReason int

// The values of BlockReason.
const (
	NotTargeted BlockReason = iota
	Incompatible
	StartsDisabled
	Unauthorized
	FilamentMissing
	FilamentInsufficient
	// PauseUnstaffed depends on the time, so the caller of FindBlockReason checks it.
	PauseUnstaffed
	NotBlocked
)

// Matcher matches jobs to printers. Its zero value is ready to use.
type Matcher struct {
	// colorDistances caches filament.ComputeColorDistance, which costs far more than the rest of a match.
	colorDistances map[[2]string]float64
}

// FindBlockReason returns the first check that candidate fails on target, or NotBlocked.
func (m *Matcher) FindBlockReason(candidate *Candidate, target *Target) BlockReason {
	if !candidate.TargetsPrinter(target.ID) {
		return NotTargeted
	}
	compatibility := candidate.FindCompatibility(target)
	switch {
	case compatibility.Variant == nil:
		return Incompatible
	case !target.CanStartAuthorized:
		return StartsDisabled
	case !candidate.IsAuthorizedFor(target.ID) &&
		(!target.CanStartWithoutAuthorization || len(compatibility.Variant.Plate.PrivilegedCommands) > 0):
		return Unauthorized
	}
	if _, isAssigned := m.AssignSlots(&target.Status, compatibility.Filaments, true); isAssigned {
		return NotBlocked
	}
	if _, isAssigned := m.AssignSlots(&target.Status, compatibility.Filaments, false); isAssigned {
		return FilamentInsufficient
	}
	return FilamentMissing
}

// NewAttempt returns the attempt attemptID of candidate on target, with slots assigned from the loaded spools.
// FindBlockReason must be NotBlocked.
func (m *Matcher) NewAttempt(candidate *Candidate, target *Target, attemptID string) plate.Attempt {
	compatibility := candidate.FindCompatibility(target)
	file := &compatibility.Variant.File
	slicedPlate := &compatibility.Variant.Plate
	attempt := plate.Attempt{
		ID:               attemptID,
		JobID:            candidate.ID,
		Name:             candidate.Name,
		Order:            candidate.Order,
		Revision:         candidate.Revision,
		PrinterID:        target.ID,
		State:            queueapi.AttemptUploading,
		PartCount:        candidate.PartsPerPlate,
		FileID:           file.ID,
		Format:           file.Format,
		IsSimulatorOnly:  file.SimulatorOnly,
		PlateNumber:      slicedPlate.Number,
		IsPrivileged:     len(slicedPlate.PrivilegedCommands) > 0,
		EstimatedSeconds: slicedPlate.EstimatedSeconds,
		SlotGrams:        map[string]float64{},
	}
	spoolIndexes, _ := m.AssignSlots(&target.Status, compatibility.Filaments, true)
	for usageIndex, spoolIndex := range spoolIndexes {
		usage := compatibility.Filaments[usageIndex]
		spool := target.Filaments[spoolIndex]
		slot := printer.SlotAssignment{
			FilamentNumber: usage.FilamentNumber,
			Slot:           spool.Slot,
			Material:       spool.Material,
			Color:          spool.Color,
		}
		attempt.Slots = append(attempt.Slots, slot)
		if usage.Grams > 0 {
			attempt.SlotGrams[spool.Slot] += usage.Grams
		}
	}
	return attempt
}
