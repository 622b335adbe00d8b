package demo

import (
	"slices"
	"testing"

	"github.com/printherd/printherd/cmd/printherd/app"
	"github.com/printherd/printherd/connectors/simulator"
)

func TestEachDriverHasSimulator(t *testing.T) {
	for _, driver := range app.NewDrivers() {
		if !slices.ContainsFunc(
			ListSimulatorFamilies(),
			func(family simulator.Family) bool { return family.Kind == driver.Kind },
		) {
			t.Errorf("ListSimulatorFamilies lacks the kind %q", driver.Kind)
		}
	}
}
