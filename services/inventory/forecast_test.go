package inventory

import (
	"testing"

	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/printer"
)

func TestAnyMaterialRequirementIsAllocatedLast(t *testing.T) {
	requirements := []queueapi.FilamentRequirement{
		{Material: queueapi.AnyMaterial, RequiredG: 100},
		{Material: "PLA", RequiredG: 100},
	}
	stock := []printer.Filament{{Material: "PLA", RemainingG: new(100.0)}, {Material: "PETG", RemainingG: new(70.0)}}
	if balances := computeBalances(
		requirements,
		stock,
	); balances[0].Material != queueapi.AnyMaterial || balances[0].ShortfallG != 30 ||
		balances[1].ShortfallG != 0 {
		t.Errorf("%+v", balances)
	}
}
