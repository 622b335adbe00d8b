package slicersettings

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Severity determines the consequence of a finding.
type Severity string

// The values of Severity.
const (
	// SeverityError stops a slice.
	SeverityError Severity = "error"
	// SeverityNeedsApproval requires operator approval.
	SeverityNeedsApproval Severity = "needs_approval"
	SeverityWarning       Severity = "warning"
)

// Finding is one error or warning about a setting.
type Finding struct {
	Key      string   `json:"key"`
	Severity Severity `json:"severity" enum:"error,needs_approval,warning"`
	Message  string   `json:"message"`
}

// Findings is a list of findings in order of detection.
type Findings []Finding

func (f *Findings) addFinding(severity Severity, key, format string, args ...any) {
	*f = append(*f, Finding{key, severity, fmt.Sprintf(format, args...)})
}

// ListMessages returns the messages of one severity.
func (f Findings) ListMessages(severity Severity) []string {
	var messages []string
	for _, finding := range f {
		if finding.Severity == severity {
			messages = append(messages, finding.Message)
		}
	}
	return messages
}

// Err joins the findings with SeverityError into one error. It returns nil if there are none.
func (f Findings) Err() error {
	if messages := f.ListMessages(SeverityError); len(messages) > 0 {
		return errors.New(strings.Join(messages, ". "))
	}
	return nil
}

// Check returns the findings for changes applied to base, with material and a nozzle of nozzleMM. Only findings that
// involve a changed setting are reported: the owner's profiles are assumed to be intentional.
func (c *Catalog) Check(base, changes Values, nozzleMM float64, material string) Findings {
	settingsChecker := checker{effective: base.With(changes), changes: changes, nozzleMM: nozzleMM}
	m, isKnownMaterial := c.FindMaterial(material)
	for _, s := range c.Settings {
		if _, isChanged := changes[s.Key]; !isChanged || s.Rule != RuleGuarded {
			continue
		}
		value := changes.GetNumber(s.Key)
		if minValue, maxValue := s.GetUsualRange(m); !isKnownMaterial && s.UsualBounds == nil {
			settingsChecker.addFinding(
				SeverityNeedsApproval,
				s.Key,
				"%s %g %s cannot be checked, because the usual range for the material %.30q is not known",
				s.Key,
				value,
				s.Unit,
				material,
			)
		} else if value < minValue || value > maxValue {
			settingsChecker.addFinding(
				SeverityNeedsApproval,
				s.Key,
				"%s %g %s is outside the usual %g to %g for %s",
				s.Key,
				value,
				s.Unit,
				minValue,
				maxValue,
				material,
			)
		}
	}
	settingsChecker.checkGeometry()
	settingsChecker.checkConflicts()
	settingsChecker.checkFlow()
	if m.IsAbrasive && nozzleMM < 0.4 {
		settingsChecker.addFinding(
			SeverityWarning,
			"nozzle_diameter",
			"the fibers in %s clog nozzles under 0.4 mm",
			m.Name,
		)
	}
	if m.IsFlexible && changes.GetNumber("retraction_length") > 2 {
		settingsChecker.addFinding(
			SeverityWarning,
			"retraction_length",
			"%s stretches and jams with retractions over 2 mm",
			m.Name,
		)
	}
	return settingsChecker.Findings
}

// GetUsualRange returns the range of the guarded setting s that needs no approval for the material m.
func (s Setting) GetUsualRange(m Material) (minValue, maxValue float64) {
	switch {
	case s.UsualBounds != nil:
		return s.UsualBounds[0], s.UsualBounds[1]
	case strings.HasPrefix(s.Key, "nozzle_temperature"):
		return m.NozzleC[0], m.NozzleC[2]
	case strings.HasPrefix(s.Key, "hot_plate_temp"):
		return m.BedC[0], m.BedC[2]
	case s.Key == "chamber_temperature":
		return 0, m.MaxChamberC
	}
	return *s.Min, m.FlowMM3S[1]
}

type checker struct {
	Findings
	effective, changes Values
	nozzleMM           float64
}

func (c *checker) isAnyChanged(keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return c.changes[key] != "" })
}

func (c *checker) checkGeometry() {
	for _, key := range []string{"layer_height", "initial_layer_print_height"} {
		switch height := c.changes.GetNumber(key); {
		case height > c.nozzleMM:
			c.addFinding(
				SeverityError,
				key,
				"%s %g mm exceeds the %g mm nozzle diameter; use at most %s",
				key,
				height,
				c.nozzleMM,
				FormatNumber(0.75*c.nozzleMM),
			)
		case height > 0.75*c.nozzleMM+1e-9:
			c.addFinding(
				SeverityWarning,
				key,
				"%s %g mm is over 75%% of the %g mm nozzle, so layers will bond poorly",
				key,
				height,
				c.nozzleMM,
			)
		case height > 0 && height < 0.2*c.nozzleMM-1e-9:
			c.addFinding(
				SeverityWarning,
				key,
				"%s %g mm is under 20%% of the %g mm nozzle, which is slow and flows unevenly",
				key,
				height,
				c.nozzleMM,
			)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(c.effective)) {
		width := c.effective.GetNumber(key)
		heightKey := "layer_height"
		if !strings.HasSuffix(key, "line_width") || width == 0 {
			continue
		}
		if key == "initial_layer_line_width" {
			heightKey = "initial_layer_print_height"
		}
		switch height := c.effective.GetNumber(heightKey); {
		case c.isAnyChanged(key, heightKey) && width <= height && height <= c.nozzleMM:
			c.addFinding(
				SeverityError,
				key,
				"%s %g mm must be more than %s, which is %g mm",
				key,
				width,
				heightKey,
				height,
			)
		case c.isAnyChanged(key) && width >= 3*c.nozzleMM:
			c.addFinding(
				SeverityError,
				key,
				"%s %g mm exceeds the maximum line width of the %g mm nozzle; use at most %s",
				key,
				width,
				c.nozzleMM,
				FormatNumber(2*c.nozzleMM),
			)
		case c.isAnyChanged(key) && (width < 0.8*c.nozzleMM || width > 2*c.nozzleMM):
			c.addFinding(
				SeverityWarning,
				key,
				"%s %g mm is outside 80 to 200%% of the %g mm nozzle, so lines will be uneven",
				key,
				width,
				c.nozzleMM,
			)
		}
	}
}

func (c *checker) checkConflicts() {
	requiredValues := getSpiralRequirements()
	for _, key := range slices.Sorted(maps.Keys(requiredValues)) {
		if c.effective["spiral_mode"] == "1" && c.isAnyChanged(key) && c.effective[key] != requiredValues[key] {
			c.addFinding(
				SeverityError,
				key,
				"spiral_mode requires %s = %s, actual %s; remove one of the two settings",
				key,
				requiredValues[key],
				c.effective[key],
			)
		}
	}
	pattern := c.effective["sparse_infill_pattern"]
	if c.effective["sparse_infill_density"] == "100%" && c.isAnyChanged("sparse_infill_pattern") &&
		pattern != "zig-zag" &&
		pattern != "concentric" {
		c.addFinding(
			SeverityError,
			"sparse_infill_pattern",
			"%s does not support 100%% density; use zig-zag or concentric",
			pattern,
		)
	}
	if minValue, maxValue := c.effective.GetNumber(
		"fan_min_speed",
	), c.effective.GetNumber(
		"fan_max_speed",
	); c.isAnyChanged("fan_min_speed", "fan_max_speed") && minValue > maxValue &&
		c.effective["fan_max_speed"] != "" {
		c.addFinding(
			SeverityError,
			"fan_min_speed",
			"fan_min_speed %g%% is above fan_max_speed %g%%; set both",
			minValue,
			maxValue,
		)
	}
	if c.isAnyChanged("sparse_infill_density") && c.effective.GetNumber("sparse_infill_density") < 5 &&
		c.effective.GetNumber("top_shell_layers") > 0 {
		c.addFinding(
			SeverityWarning,
			"sparse_infill_density",
			"with under 5%% infill, wide top surfaces are unsupported",
		)
	}
	for _, key := range slices.Sorted(maps.Keys(c.changes)) {
		for _, rule := range [][3]string{
			{"support_", "enable_support", "0"},
			{"ironing_", "ironing_type", "no ironing"},
			{"fuzzy_skin_", "fuzzy_skin", "none"},
		} {
			if prefix, controllingKey, disabledValue := rule[0], rule[1], rule[2]; strings.HasPrefix(key, prefix) &&
				key != controllingKey &&
				c.effective[controllingKey] == disabledValue {
				c.addFinding(
					SeverityWarning,
					key,
					"%s has no effect while %s is %q",
					key,
					controllingKey,
					disabledValue,
				)
			}
		}
	}
}

func (c *checker) checkFlow() {
	limit := c.effective.GetNumber("filament_max_volumetric_speed")
	for _, role := range []string{"outer_wall", "inner_wall", "sparse_infill", "internal_solid_infill", "top_surface"} {
		crossSectionMM2 := c.effective.GetNumber(role+"_line_width") * c.effective.GetNumber("layer_height")
		if speed := c.changes.GetNumber(role + "_speed"); limit > 0 && speed*crossSectionMM2 > limit {
			c.addFinding(
				SeverityWarning,
				role+"_speed",
				"%s_speed %g mm/s will be limited to about %.0f by filament_max_volumetric_speed %g mm³/s",
				role,
				speed,
				limit/crossSectionMM2,
				limit,
			)
		}
	}
}
