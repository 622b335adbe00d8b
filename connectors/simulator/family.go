package simulator

import "github.com/printherd/printherd/internal/config"

// FamilyOptions are the options that the simulator of every family accepts. Only ID is required.
type FamilyOptions struct {
	ID, Model string
	Speed     float64
	Filaments []Filament
	Seed      int
}

// Simulator is a running simulated printer of any family.
type Simulator struct {
	*Machine
	// Entry is the configuration entry that connects to it.
	Entry config.Printer
	Close func()
}

// Family describes one family's simulator to `printherd sim`.
type Family struct {
	// Kind is the driver's kind. The flag --KIND sets the number of simulators.
	Kind string
	// Name is the prefix of the simulators' ids and of the flag --NAME-model.
	Name                 string
	CountHelp, ModelHelp string
	// DefaultModel is set if the model determines the protocol. The model flag is then a list, applied round-robin.
	DefaultModel string
	// SlotCount is the number of spools to load.
	SlotCount int
	Start     func(FamilyOptions) (Simulator, error)
}
