package config_test

import (
	"strings"
	"testing"

	"github.com/printherd/printherd/connectors/bambu"
	"github.com/printherd/printherd/connectors/moonraker"
	"github.com/printherd/printherd/internal/config"
)

func TestSettingsMustNameExistingPrinters(t *testing.T) {
	printers := []config.Printer{
		{ID: "bay-1", Kind: bambu.Kind, Groups: []string{"rack"}, Model: "P1S"},
		{ID: "bay-4", Kind: moonraker.Kind, Groups: []string{"rack"}},
	}
	newCircuitConfig := func(names ...string) config.Config {
		return config.Config{Queue: config.Queue{Circuits: []config.Circuit{{Name: "north", Printers: names}}}}
	}
	newEjectConfig := func(names ...string) config.Config {
		return config.Config{Queue: config.Queue{Eject: []config.Eject{{Printers: names}}}}
	}
	newMachineConfig := func(key string) config.Config {
		return config.Config{Slicer: config.Slicer{Machines: map[string]string{key: "klipper-250"}}}
	}
	for _, validConfig := range []config.Config{
		newCircuitConfig("bay-1", "rack"),
		newEjectConfig("bay-4"),
		newMachineConfig("bay-4"),
		newMachineConfig("rack"),
		newMachineConfig("P1S"),
	} {
		if actual := validConfig.CheckPrinterReferences(printers, listKinds(), true); actual != nil {
			t.Error(actual)
		}
	}
	for _, test := range []struct {
		config       config.Config
		expectedText string
		// The expected Warning.IsCertain in a standalone farm and in one with sites.
		isCertainStandalone, isCertainWithSites bool
	}{
		{newCircuitConfig("bay-1", "Rack"), "(similar: rack)", true, false},
		{newEjectConfig("annex-9"), `queue.eject: unknown printer or group "annex-9"`, true, false},
		{newEjectConfig("bay-1"), "cannot eject", true, true},
		{newEjectConfig("rack"), `"rack" includes bay-1, and`, false, false},
		{
			newMachineConfig("Voron"),
			`slicer.machines: unknown printer, group or reported model "Voron"`,
			false,
			false,
		},
	} {
		for isCompleteList, expectedIsCertain := range map[bool]bool{
			true:  test.isCertainStandalone,
			false: test.isCertainWithSites,
		} {
			if actual := test.config.CheckPrinterReferences(
				printers,
				listKinds(),
				isCompleteList,
			); len(actual) != 1 || !strings.Contains(actual[0].Text, test.expectedText) ||
				actual[0].IsCertain != expectedIsCertain {
				t.Errorf("expected %q, certain %t, actual %+v", test.expectedText, expectedIsCertain, actual)
			}
		}
	}
	if actual := newMachineConfig(
		"Voron",
	).CheckPrinterReferences(printers[:1], listKinds(), true); len(actual) != 1 ||
		!actual[0].IsCertain {
		t.Errorf("expected one certain warning when every model is known, actual %+v", actual)
	}
}
