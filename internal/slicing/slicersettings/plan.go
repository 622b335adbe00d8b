package slicersettings

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
)

// Change is one planned modification of a slicer setting.
type Change struct {
	Key    string `json:"key"`
	From   string `json:"from,omitempty"`
	To     string `json:"to"`
	Reason string `json:"why"`
}

// goalStep is one of the setting changes that implement a goal.
type goalStep struct {
	Key            string  `yaml:"key"`
	To             string  `yaml:"to"`
	NozzleMultiple float64 `yaml:"nozzles"`
	AtLeast        float64 `yaml:"at_least"`
	Reason         string  `yaml:"why"`
}

// ListGoals returns the goal names that PlanForGoal accepts.
func (c *Catalog) ListGoals() []string { return slices.Sorted(maps.Keys(c.goals)) }

// PlanForMaterial returns the settings derived from the material m.
func PlanForMaterial(m Material) []Change {
	var changes []Change
	addChange := func(key string, value float64, format string, args ...any) {
		changes = append(changes, Change{Key: key, To: FormatNumber(value), Reason: fmt.Sprintf(format, args...)})
	}
	addChange("nozzle_temperature", m.NozzleC[1], "%s prints at %g to %g °C.", m.Name, m.NozzleC[0], m.NozzleC[2])
	addChange("nozzle_temperature_initial_layer", m.NozzleC[1]+5, "A slightly hotter first layer sticks better.")
	addChange("hot_plate_temp", m.BedC[1], "%s holds to a bed at about %g °C.", m.Name, m.BedC[1])
	addChange("hot_plate_temp_initial_layer", m.BedC[1], "%s holds to a bed at about %g °C.", m.Name, m.BedC[1])
	const coolingReason = "This is as much cooling as %s takes without weak layers or warping."
	addChange("fan_min_speed", m.FanPercent[0], coolingReason, m.Name)
	addChange("fan_max_speed", m.FanPercent[1], coolingReason, m.Name)
	addChange("overhang_fan_speed", min(100, m.FanPercent[1]+30), "Overhangs need more cooling than the rest.")
	if m.NeedsEnclosure {
		addChange("close_fan_the_first_x_layers", 3, "%s warps if its base is cooled.", m.Name)
	}
	addChange(
		"filament_max_volumetric_speed",
		m.FlowMM3S[0],
		"A standard hotend melts about this much %s in a second.",
		m.Name,
	)
	addChange("filament_density", m.Density, "The estimated weight depends on it.")
	return changes
}

// PlanForNozzle returns the settings derived from the nozzle diameter nozzleMM.
func (c *Catalog) PlanForNozzle(nozzleMM float64) []Change {
	var changes []Change
	for _, s := range c.Settings {
		if strings.HasSuffix(s.Key, "line_width") || s.Key == "layer_height" || s.Key == "initial_layer_print_height" {
			nozzleRatio := Values{s.Key: s.Default}.GetNumber(s.Key) / 0.4
			changes = append(changes, Change{
				Key:    s.Key,
				To:     s.formatClamped(nozzleRatio * nozzleMM),
				Reason: fmt.Sprintf("About %.0f%% of the %g mm nozzle suits it.", nozzleRatio*100, nozzleMM),
			})
		}
	}
	return changes
}

// formatClamped returns length as a setting's value, rounded to two decimals and clamped to the bounds of s.
func (s Setting) formatClamped(length float64) string {
	return FormatNumber(min(max(math.Round(length*100)/100, *s.Min), *s.Max))
}

// PlanForGoal returns the changes to current that implement goal for a nozzle of nozzleMM.
func (c *Catalog) PlanForGoal(goal string, current Values, nozzleMM float64) ([]Change, error) {
	steps, isKnownGoal := c.goals[goal]
	if !isKnownGoal {
		return nil, fmt.Errorf("the goal %.30q is not one of: %s", goal, strings.Join(c.ListGoals(), ", "))
	}
	var changes []Change
	for _, step := range steps {
		s, target := c.byName[step.Key], step.To
		if step.NozzleMultiple > 0 {
			target = s.formatClamped(step.NozzleMultiple * nozzleMM)
		} else if step.AtLeast > 0 {
			target = FormatNumber(max(step.AtLeast, min(current.GetNumber(step.Key), *s.Max)))
		}
		value, err := s.parseValue(target)
		if err != nil {
			return nil, fmt.Errorf("%s %w", step.Key, err)
		}
		changes = append(changes, Change{Key: step.Key, To: value, Reason: step.Reason})
	}
	return changes, nil
}

// CompactChanges returns the last of changes for each setting, unless it is a no-op, with From filled in from current.
func CompactChanges(current Values, changes []Change) []Change {
	var compacted []Change
	for i, change := range changes {
		isSuperseded := slices.ContainsFunc(changes[i+1:], func(later Change) bool { return later.Key == change.Key })
		change.From = current[change.Key]
		if !isSuperseded && change.From != change.To {
			compacted = append(compacted, change)
		}
	}
	return compacted
}

// CollectValues returns the values that result from changes.
func CollectValues(changes []Change) Values {
	values := Values{}
	for _, change := range changes {
		values[change.Key] = change.To
	}
	return values
}
