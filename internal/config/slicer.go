package config

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
)

// Slicer configures how models are sliced. Every key is optional.
type Slicer struct {
	// PrusaSlicer and OrcaSlicer are executables, by path or by name on PATH, or "off". If omitted, they are detected
	// automatically. OrcaSlicer may also name Bambu Studio.
	PrusaSlicer string `yaml:"prusaslicer"`
	OrcaSlicer  string `yaml:"orcaslicer"`
	// ProfileDirectories are directories or files of profiles, read before the slicers' default directories.
	ProfileDirectories []string `yaml:"profile_dirs"`
	// Machines names the machine profile for a printer id, a group or a printer model.
	Machines map[string]string `yaml:"machines"`
	// BedType is the plate in the farm's Bambu Lab printers.
	BedType string `yaml:"bed_type"`

	// Concurrency is the number of slices that one worker runs concurrently on each engine.
	Concurrency int `yaml:"parallel"`
	TimeoutS    int `yaml:"time_limit_s"`
	MemoryMB    int `yaml:"memory_mb"`

	// MachineCostPerHour is added to the filament cost by the estimate operation.
	MachineCostPerHour float64 `yaml:"machine_cost_per_hour"`
}

// EngineOff, as the value of an executable, disables that slicer on a worker.
const EngineOff = "off"

// Validate rejects values that would otherwise fail at the first slice.
func (s Slicer) Validate() error {
	for _, engine := range [][2]string{{"prusaslicer", s.PrusaSlicer}, {"orcaslicer", s.OrcaSlicer}} {
		if key, program := engine[0], engine[1]; program != "" && program != EngineOff {
			if _, err := exec.LookPath(program); err != nil {
				return fmt.Errorf("%s: %w; expected the executable's path, or %q", key, err, EngineOff)
			}
		}
	}
	for _, directory := range s.ProfileDirectories {
		if _, err := os.Stat(directory); err != nil {
			return fmt.Errorf("profile_dirs: %w", err)
		}
	}
	bedTypes := []string{"Textured PEI Plate", "High Temp Plate", "Cool Plate", "Engineering Plate"}
	switch {
	case s.BedType != "" && !slices.Contains(bedTypes, s.BedType):
		return fmt.Errorf("bed_type: %q is not one of %q", s.BedType, bedTypes)
	case s.Concurrency < 0 || s.Concurrency > 64:
		return fmt.Errorf("parallel: %d is outside the range 1 to 64", s.Concurrency)
	case s.TimeoutS < 0 || s.TimeoutS > 86_400:
		return fmt.Errorf("time_limit_s: %d is outside the range 1 to 86400", s.TimeoutS)
	case s.MemoryMB != 0 && (s.MemoryMB < 128 || s.MemoryMB > 1<<20):
		return fmt.Errorf("memory_mb: %d is outside the range 128 to %d", s.MemoryMB, 1<<20)
	case !(s.MachineCostPerHour >= 0 && s.MachineCostPerHour < 1e9):
		return fmt.Errorf(
			"machine_cost_per_hour: %g is invalid; expected a non-negative number below 1e9",
			s.MachineCostPerHour,
		)
	}
	return nil
}
