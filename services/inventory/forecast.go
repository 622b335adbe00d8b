package inventory

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/filament"
)

type filamentForecast struct {
	Filaments []filamentBalance `json:"filaments" doc:"Largest shortfall first."`
}

type filamentBalance struct {
	queueapi.FilamentRequirement
	KnownStockG float64 `json:"known_g" doc:"In spools whose weight is known, less other rows' allocations."`
	// UnweighedSpoolCount counts the spools of unknown weight. If it is nonzero, ShortfallG is only an upper bound.
	UnweighedSpoolCount int     `json:"unweighed_spools" doc:"Matching spools of unknown weight, which may cover short_g."`
	ShortfallG          float64 `json:"short_g"`
}

func (v *inventory) getForecast(ctx context.Context, _ access.Caller, _ wire.None) (filamentForecast, error) {
	requirements, err := queueapi.GetFilamentRequirements.Request(ctx, v.conn, wire.None{})
	if err != nil {
		return filamentForecast{}, err
	}
	stock, err := v.listStock(ctx)
	return filamentForecast{computeBalances(requirements, stock)}, err
}

// listStock returns each spool once, whether it is on a printer, in Spoolman or both.
func (v *inventory) listStock(ctx context.Context) (stock []printer.Filament, _ error) {
	if v.spoolman != nil {
		spools, err := v.spoolman.listSpools(ctx)
		if err != nil {
			return nil, err
		}
		for _, s := range spools {
			stock = append(stock, printer.Filament{
				Material:   s.Filament.Material,
				Color:      s.parseColor(),
				RemainingG: s.RemainingG,
			})
		}
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, printer := range v.printerCache.Printers() {
		storedRecord, _ := v.records.Get(printer.MachineID)
		for _, loadedFilament := range printer.Filaments {
			if _, isLinked := storedRecord.SpoolIDs[loadedFilament.Slot]; !isLinked || v.spoolman == nil {
				stock = append(stock, loadedFilament)
			}
		}
	}
	return stock, nil
}

// computeBalances allocates stock to requirements, each gram once, and returns their balances, largest shortfall first.
// Requirements that specify a material and a color are allocated first.
func computeBalances(
	requirements []queueapi.FilamentRequirement,
	stock []printer.Filament,
) (balances []filamentBalance) {
	type stockKey struct {
		material, color string
	}
	gramsByKey := map[stockKey]float64{}
	unweighedCounts := map[stockKey]int{}
	var keys []stockKey
	for _, s := range stock {
		key := stockKey{filament.NormalizeMaterial(s.Material), s.Color}
		if _, exists := gramsByKey[key]; !exists {
			keys, gramsByKey[key] = append(keys, key), 0
		}
		if s.RemainingG == nil {
			unweighedCounts[key]++
		} else {
			gramsByKey[key] += *s.RemainingG
		}
	}
	computeWildcardRank := func(requirement queueapi.FilamentRequirement) (rank int) {
		if requirement.Material == queueapi.AnyMaterial {
			rank += 2
		}
		if requirement.Color == "" {
			rank++
		}
		return rank
	}
	slices.SortStableFunc(
		requirements,
		func(a, b queueapi.FilamentRequirement) int { return computeWildcardRank(a) - computeWildcardRank(b) },
	)
	for _, requirement := range requirements {
		balance := filamentBalance{FilamentRequirement: requirement, ShortfallG: requirement.RequiredG}
		for _, key := range keys {
			if (requirement.Material != queueapi.AnyMaterial && requirement.Material != key.material) ||
				(requirement.Color != "" &&
					filament.ComputeColorDistance(requirement.Color, key.color) > filament.MaxSameColorDistance) {
				continue
			}
			allocatedGrams := min(gramsByKey[key], balance.ShortfallG)
			balance.KnownStockG += gramsByKey[key]
			balance.UnweighedSpoolCount += unweighedCounts[key]
			balance.ShortfallG -= allocatedGrams
			gramsByKey[key] -= allocatedGrams
		}
		balance.RequiredG = math.Round(balance.RequiredG)
		balance.KnownStockG = math.Round(balance.KnownStockG)
		balance.ShortfallG = math.Round(balance.ShortfallG)
		balances = append(balances, balance)
	}
	slices.SortStableFunc(balances, func(a, b filamentBalance) int { return cmp.Compare(b.ShortfallG, a.ShortfallG) })
	return balances
}
