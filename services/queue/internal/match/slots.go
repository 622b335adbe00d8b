package match

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/internal/filament"
)

const (
	// gramsMarginFactor multiplies the grams that a spool must have, to cover purging and the slicer's estimation
	// error.
	gramsMarginFactor = 1.05
	// maxCachedDistances limits the number of entries in Matcher.colorDistances.
	maxCachedDistances = 100_000
	// unassignedIndex marks a spool that feeds no filament.
	unassignedIndex = -1
)

// getColorDistance is a cached filament.ComputeColorDistance, except that an empty requiredColor matches any
// loadedColor.
func (m *Matcher) getColorDistance(requiredColor, loadedColor string) float64 {
	if requiredColor == "" || requiredColor == loadedColor {
		return 0
	}
	key := [2]string{requiredColor, loadedColor}
	distance, isCached := m.colorDistances[key]
	if !isCached {
		if m.colorDistances == nil || len(m.colorDistances) > maxCachedDistances {
			m.colorDistances = map[[2]string]float64{}
		}
		distance = filament.ComputeColorDistance(requiredColor, loadedColor)
		m.colorDistances[key] = distance
	}
	return distance
}

// canFeed reports whether spool, which is loaded in target, may supply usage. It considers the spool's remaining grams
// only if checkGrams.
func (m *Matcher) canFeed(
	target *printer.Status,
	spool printer.Filament,
	usage printer.FilamentUsage,
	checkGrams bool,
) bool {
	switch {
	case usage.Material != "" && usage.Material != spool.Material &&
		usage.Material != filament.NormalizeMaterial(spool.Material),
		!canShareExtruder(usage.ExtruderIndex, spool.ExtruderIndex),
		checkGrams && spool.RemainingG != nil && *spool.RemainingG < usage.Grams*gramsMarginFactor,
		// Plain G-code hard-codes its tool numbers, which cannot be remapped to other slots.
		!target.RemapsSlots && spool.Slot != strconv.Itoa(usage.FilamentNumber):
		return false
	}
	// An external holder retains its setting without a spool, so with a filament changer it is eligible only while
	// active.
	isChangerSlot := func(other printer.Filament) bool {
		return !other.IsExternal && canShareExtruder(other.ExtruderIndex, spool.ExtruderIndex)
	}
	if spool.IsExternal && !spool.IsActive && slices.ContainsFunc(target.Filaments, isChangerSlot) {
		return false
	}
	return m.getColorDistance(usage.Color, spool.Color) <= filament.MaxSameColorDistance
}

// canShareExtruder reports whether a and b are equal or one is unknown.
func canShareExtruder(a, b *int) bool { return a == nil || b == nil || *a == *b }

// AssignSlots returns, for each of filamentUsages, the index of a distinct spool in target.Filaments, preferring the
// nearest color. It reports false if there is no assignment. If checkGrams is set, each spool must also have enough
// filament.
func (m *Matcher) AssignSlots(
	target *printer.Status,
	filamentUsages []printer.FilamentUsage,
	checkGrams bool,
) ([]int, bool) {
	// Most pairs of a job and a printer fail here, without an allocation.
	for _, usage := range filamentUsages {
		canFeed := func(spool printer.Filament) bool { return m.canFeed(target, spool, usage, checkGrams) }
		if !slices.ContainsFunc(target.Filaments, canFeed) {
			return nil, false
		}
	}
	matching := bipartiteMatching{
		candidateSpools: m.listCandidateSpools(target, filamentUsages, checkGrams),
		spoolByUsage:    make([]int, len(filamentUsages)),
		usageBySpool:    slices.Repeat([]int{unassignedIndex}, len(target.Filaments)),
	}
	for usageIndex, usage := range filamentUsages {
		if matching.findAugmentingPath(usageIndex, make([]bool, len(target.Filaments))) {
			continue
		}
		// Two identical filaments may share a spool that has enough for both.
		duplicateIndex := slices.IndexFunc(filamentUsages[:usageIndex], func(other printer.FilamentUsage) bool {
			return usage.Color != "" && other.Material == usage.Material && other.Color == usage.Color
		})
		if duplicateIndex < 0 {
			return nil, false
		}
		usage.Grams += filamentUsages[duplicateIndex].Grams
		spoolIndex := matching.spoolByUsage[duplicateIndex]
		if !m.canFeed(target, target.Filaments[spoolIndex], usage, checkGrams) {
			return nil, false
		}
		matching.spoolByUsage[usageIndex] = spoolIndex
	}
	return matching.spoolByUsage, true
}

// listCandidateSpools returns, for each of filamentUsages, the indexes of the spools of target that may supply it,
// nearest color first. It considers their remaining grams only if checkGrams.
func (m *Matcher) listCandidateSpools(
	target *printer.Status,
	filamentUsages []printer.FilamentUsage,
	checkGrams bool,
) [][]int {
	candidateSpools := make([][]int, len(filamentUsages))
	spools := target.Filaments
	for usageIndex, usage := range filamentUsages {
		for spoolIndex, spool := range spools {
			if m.canFeed(target, spool, usage, checkGrams) &&
				(!spool.IsExternal || len(filamentUsages) == 1 || spool.ExtruderIndex != nil) {
				candidateSpools[usageIndex] = append(candidateSpools[usageIndex], spoolIndex)
			}
		}
		slices.SortStableFunc(candidateSpools[usageIndex], func(a, b int) int {
			return cmp.Compare(
				m.getColorDistance(usage.Color, spools[a].Color),
				m.getColorDistance(usage.Color, spools[b].Color),
			)
		})
	}
	return candidateSpools
}

// bipartiteMatching matches filament usages to spools, both by index.
type bipartiteMatching struct {
	candidateSpools            [][]int
	spoolByUsage, usageBySpool []int
}

// findAugmentingPath assigns a spool to usageIndex: a free spool, or else a spool whose usage can be reassigned. It
// reports whether it found one. isVisited marks the spools that were already tried.
func (b *bipartiteMatching) findAugmentingPath(usageIndex int, isVisited []bool) bool {
	for _, mayReassign := range []bool{false, true} {
		for _, spoolIndex := range b.candidateSpools[usageIndex] {
			ownerIndex := b.usageBySpool[spoolIndex]
			if isVisited[spoolIndex] || (ownerIndex != unassignedIndex) != mayReassign {
				continue
			}
			isVisited[spoolIndex] = true
			if !mayReassign || b.findAugmentingPath(ownerIndex, isVisited) {
				b.spoolByUsage[usageIndex] = spoolIndex
				b.usageBySpool[spoolIndex] = usageIndex
				return true
			}
		}
	}
	return false
}
