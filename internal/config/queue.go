package config

import (
	"fmt"
	"time"

	"github.com/printherd/printherd/internal/workhours"
)

// Queue configures dispatch and planning.
type Queue struct {
	// Timezone applies to StaffedHours and to due dates without a time zone. The default is the machine's time zone.
	Timezone string `yaml:"timezone"`
	// StaffedHours are when an operator can clear plates, such as "mon-sat 08:00-18:00". If it is empty, all hours are
	// staffed.
	StaffedHours []string `yaml:"staffed_hours"`
	// MaxUploads is the maximum number of concurrent uploads; 0 selects the default of 32.
	MaxUploads int `yaml:"max_uploads"`
	// FilamentCostPerKG determines the cost of each attempt in the history; 0 selects the default of 20.
	FilamentCostPerKG float64           `yaml:"filament_cost_per_kg"`
	Circuits          []Circuit         `yaml:"circuits"`
	Eject             []Eject           `yaml:"eject"`
	Maintenance       []MaintenanceTask `yaml:"maintenance"`
}

// Circuit limits how many of its printers heat concurrently.
type Circuit struct {
	Name string `yaml:"name"`
	// Printers are ids or group names.
	Printers        []string `yaml:"printers"`
	MaxHeatingCount int      `yaml:"max_heating"`
}

// Eject configures printers to push a finished part off the plate.
type Eject struct {
	// Printers are ids or group names.
	Printers []string `yaml:"printers"`
	GCode    string   `yaml:"gcode"`
	// BelowC is the temperature, in °C, below which the bed must cool before the ejection.
	BelowC float64 `yaml:"below_c"`
	// MaxCycles is the maximum number of consecutive ejections before an operator must clear the plate.
	MaxCycles int `yaml:"max_cycles"`
}

// MaintenanceTask is a task that is due after every IntervalH print hours.
type MaintenanceTask struct {
	Task      string  `yaml:"task"`
	IntervalH float64 `yaml:"every_h"`
}

// ParseCalendar returns the calendar of StaffedHours in Timezone.
func (q Queue) ParseCalendar() (workhours.Calendar, error) {
	location := time.Local
	if q.Timezone != "" {
		var err error
		location, err = time.LoadLocation(q.Timezone)
		if err != nil {
			return workhours.Calendar{}, fmt.Errorf(
				"timezone: %q is not a time zone; expected a name such as Europe/Berlin",
				q.Timezone,
			)
		}
	}
	calendar, err := workhours.Parse(location, q.StaffedHours...)
	if err != nil {
		return calendar, fmt.Errorf("staffed_hours: %w", err)
	}
	return calendar, nil
}

// Validate returns the first error in the section. The error message begins with the invalid key.
func (q Queue) Validate() error {
	if q.MaxUploads < 0 || q.MaxUploads > 1000 {
		return fmt.Errorf("max_uploads: %d is outside the range 1 to 1000", q.MaxUploads)
	}
	if !(q.FilamentCostPerKG >= 0 && q.FilamentCostPerKG < 1e9) {
		return fmt.Errorf(
			"filament_cost_per_kg: %g is invalid; expected a non-negative number below 1e9",
			q.FilamentCostPerKG,
		)
	}
	for _, circuit := range q.Circuits {
		if circuit.Name == "" || len(circuit.Printers) == 0 || circuit.MaxHeatingCount < 1 {
			return fmt.Errorf(
				"circuits: expected a name, at least 1 printer and max_heating >= 1, actual name %.64q, %d "+
					"printers and max_heating %d",
				circuit.Name,
				len(circuit.Printers),
				circuit.MaxHeatingCount,
			)
		}
	}
	for _, eject := range q.Eject {
		if len(eject.Printers) == 0 || eject.GCode == "" || eject.BelowC < 15 || eject.BelowC > 80 ||
			eject.MaxCycles < 1 {
			return fmt.Errorf(
				"eject: expected gcode, at least 1 printer, below_c from 15 to 80 and max_cycles >= 1, actual "+
					"gcode %.20q, %d printers, below_c %v and max_cycles %d",
				eject.GCode,
				len(eject.Printers),
				eject.BelowC,
				eject.MaxCycles,
			)
		}
	}
	for _, task := range q.Maintenance {
		if task.Task == "" || !(task.IntervalH > 0) {
			return fmt.Errorf(
				"maintenance: expected a task and every_h > 0, actual task %.64q and every_h %v",
				task.Task,
				task.IntervalH,
			)
		}
	}
	_, err := q.ParseCalendar()
	return err
}
