package sim

import (
	"github.com/printherd/printherd/connectors/bambu"
	"github.com/printherd/printherd/connectors/simulator"
)

// NewFamily returns the simulator.Family of the Bambu Lab simulator.
func NewFamily() simulator.Family {
	return simulator.Family{
		Kind: bambu.Kind, Name: "bambu", DefaultModel: "P1S", SlotCount: 4, Start: Start,
		CountHelp: "The number of Bambu Lab printers.", ModelHelp: "Their models, assigned round-robin.",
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
