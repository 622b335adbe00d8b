package sim

import (
	"github.com/printherd/printherd/connectors/moonraker"
	"github.com/printherd/printherd/connectors/simulator"
)

// NewFamily returns the simulator.Family of the Klipper simulator.
func NewFamily() simulator.Family {
	return simulator.Family{
		Kind: moonraker.Kind, Name: "klipper", SlotCount: 1, Start: Start,
		CountHelp: "The number of Klipper printers.", ModelHelp: "Their model, as sliced files name it.",
	}
}

// Start returns a running simulator configured by o, the options that all families share.
func Start(o simulator.FamilyOptions) (simulator.Simulator, error) {
	printer, err := New(Options{ID: o.ID, Model: o.Model, Speed: o.Speed, Filaments: o.Filaments, Seed: o.Seed})
	if err != nil {
		return simulator.Simulator{}, err
	}
	return simulator.Simulator{Machine: printer.Machine, Entry: printer.Config(), Close: printer.Close}, nil
}
