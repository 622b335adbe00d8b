package demo

import (
	"fmt"

	bambusim "github.com/printherd/printherd/connectors/bambu/sim"
	klippersim "github.com/printherd/printherd/connectors/moonraker/sim"
	"github.com/printherd/printherd/connectors/simulator"
)

// ListSimulatorFamilies returns the simulator of each driver in app.NewDrivers.
func ListSimulatorFamilies() []simulator.Family {
	return []simulator.Family{
		bambusim.NewFamily(),
		klippersim.NewFamily(),
	}
}

// Green, Black, White and Red are the #RRGGBB filament colors of the simulators and the sample files.
const (
	Green = "#00AE42"
	Black = "#000000"
	White = "#FFFFFF"
	Red   = "#C12E1F"
)

func startSimulators(speed float64) (printers []simulator.Simulator, err error) {
	ams := []simulator.Filament{
		{Slot: 0, Material: "PLA", Color: Green}, {Slot: 1, Material: "PLA", Color: Black},
		{Slot: 2, Material: "PLA", Color: White}, {Slot: 3, Material: "PETG", Color: Black},
	}
	bambu := bambusim.NewFamily()
	klipper := klippersim.NewFamily()
	for i, spec := range []struct {
		family    simulator.Family
		model     string
		filaments []simulator.Filament
		seed      int
	}{
		{bambu, "P1S", ams, 0},
		{bambu, "X1C", ams, 1},
		{bambu, "A1", ams, 2},
		{klipper, "", []simulator.Filament{{Material: "PETG", Color: Red}}, 0},
		{klipper, "", []simulator.Filament{{Material: "PLA", Color: White}}, 1},
	} {
		printer, err := spec.family.Start(simulator.FamilyOptions{
			ID: fmt.Sprint("bay-", i+1), Model: spec.model, Speed: speed, Filaments: spec.filaments, Seed: spec.seed,
		})
		if err != nil {
			return printers, err
		}
		printer.Entry.Groups = []string{spec.family.Name}
		printers = append(printers, printer)
	}
	return printers, nil
}
