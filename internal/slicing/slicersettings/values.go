package slicersettings

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Values holds settings by catalog key, written as OrcaSlicer writes them: "0.2", "15%", "1", "gyroid".
type Values map[string]string

// GetNumber returns the value of key as a number, or 0 if it is absent or is a length relative to another.
func (v Values) GetNumber(key string) float64 {
	text := v[key]
	if key == "sparse_infill_density" {
		text = strings.TrimSuffix(text, "%")
	}
	number, _ := strconv.ParseFloat(text, 64)
	return number
}

// With returns v overlaid with others, in order.
func (v Values) With(others ...Values) Values {
	merged := Values{}
	maps.Copy(merged, v)
	for _, other := range others {
		maps.Copy(merged, other)
	}
	return merged
}

// FormatNumber returns number as a setting's value, rounded to four decimals.
func FormatNumber(number float64) string {
	return strconv.FormatFloat(math.Round(number*1e4)/1e4+0, 'f', -1, 64)
}

// Parse validates input, a caller's settings, whose values are JSON strings, numbers or booleans. It returns the valid
// ones, and an error finding for each of the others.
func (c *Catalog) Parse(input map[string]any) (Values, Findings) {
	values := Values{}
	var findings Findings
	for _, name := range slices.Sorted(maps.Keys(input)) {
		s, err := c.Lookup(name)
		if err != nil {
			findings.addFinding(SeverityError, fmt.Sprintf("%.60s", name), "%v", err)
			continue
		}
		value, err := s.parseValue(input[name])
		switch previous, isDuplicate := values[s.Key]; {
		case s.Rule == RuleRead:
			findings.addFinding(
				SeverityError,
				s.Key,
				"%s describes the hardware and cannot be set; choose another profile",
				s.Key,
			)
		case err != nil:
			findings.addFinding(SeverityError, s.Key, "%s %v, actual %.40q", name, err, fmt.Sprint(input[name]))
		case isDuplicate && previous != value:
			findings.addFinding(
				SeverityError,
				s.Key,
				"%s is set twice, under different names, as %s and %s; keep one",
				s.Key,
				previous,
				value,
			)
		default:
			values[s.Key] = value
		}
	}
	return values, findings
}

func (s Setting) parseValue(input any) (string, error) {
	text := strings.ToLower(strings.TrimSpace(fmt.Sprint(input)))
	switch s.Type {
	case "switch":
		switch text {
		case "1", "true", "yes", "on":
			return "1", nil
		case "0", "false", "no", "off":
			return "0", nil
		}
		return "", fmt.Errorf("must be true or false")
	case "choice":
		names := make([]string, len(s.Choices))
		for i, choice := range s.Choices {
			names[i] = choice.Name
			if text == choice.Name || text+"(auto)" == choice.Name || (text == choice.PrusaValue && len(text) > 1) {
				return choice.Name, nil
			}
		}
		return "", fmt.Errorf("must be one of: %s", strings.Join(names, ", "))
	}
	digits, hasUnit := strings.CutSuffix(text, strings.ToLower(s.Unit))
	// "0,2" has a decimal comma, but "5,000" is ambiguous.
	if integerPart, fraction, hasComma := strings.Cut(
		strings.TrimSpace(digits),
		",",
	); hasComma &&
		(len(fraction) != 3 || integerPart == "0") {
		digits = integerPart + "." + fraction
	}
	number, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	switch {
	case err != nil || !(number >= *s.Min && number <= *s.Max):
		return "", fmt.Errorf("must be a number from %s to %s (%s)", FormatNumber(*s.Min), FormatNumber(*s.Max), s.Unit)
	case s.Unit == "%" && !hasUnit && number > 0 && number < 1:
		return "", fmt.Errorf(
			"is in percent, so the fraction %g must be written as %s",
			number,
			FormatNumber(number*100),
		)
	case s.Type == "integer" && number != math.Trunc(number):
		return "", fmt.Errorf("must be an integer, actual %g", number)
	case s.Type == "percent":
		return FormatNumber(number) + "%", nil
	}
	return FormatNumber(number), nil
}

// GetDefaults returns the default values of a section's editable settings.
func (c *Catalog) GetDefaults(section Section) Values {
	values := Values{}
	for _, s := range c.Settings {
		if s.Section == section && s.Rule != RuleRead {
			values[s.Key] = s.Default
		}
	}
	return values
}

// ToPrusa returns PrusaSlicer's keys and values for a value, or nil if it has none.
func (s Setting) ToPrusa(value string) map[string]string {
	if s.PrusaKey == "" {
		return nil
	}
	i := slices.IndexFunc(s.Choices, func(choice Choice) bool { return choice.Name == value })
	if i < 0 {
		return map[string]string{s.PrusaKey: value}
	}
	var pairs map[string]string
	for pair := range strings.FieldsSeq(s.Choices[i].PrusaValue) {
		key, value, hasKey := strings.Cut(pair, ":")
		if !hasKey {
			key, value = s.PrusaKey, pair
		}
		if pairs == nil {
			pairs = map[string]string{}
		}
		pairs[key] = value
	}
	return pairs
}

// FromPrusa returns the value of s in the PrusaSlicer profile that getValue reads, or "" if the profile does not set
// it.
func (s Setting) FromPrusa(getValue func(key string) string) string {
	for _, choice := range s.Choices {
		pairs := s.ToPrusa(choice.Name)
		isMatch := pairs != nil
		for key, value := range pairs {
			isMatch = isMatch && getValue(key) == value
		}
		if isMatch {
			return choice.Name
		}
	}
	return getValue(s.PrusaKey)
}

// ComputeImpliedValues returns the additional changes without which changes would have no effect or be rejected.
func ComputeImpliedValues(changes Values) Values {
	implied := Values{}
	if changes["spiral_mode"] == "1" {
		implied = getSpiralRequirements()
	}
	if changes["sparse_infill_density"] == "100%" {
		implied["sparse_infill_pattern"] = "zig-zag"
	}
	if changes.GetNumber("brim_width") > 0 {
		implied["brim_type"] = "outer_only"
	}
	if changes["pressure_advance"] != "" {
		implied["enable_pressure_advance"] = "1"
	}
	if changes["fan_max_speed"] == "0" {
		implied["fan_min_speed"] = "0"
	}
	return implied
}

func getSpiralRequirements() Values {
	return Values{"wall_loops": "1", "top_shell_layers": "0", "sparse_infill_density": "0%", "enable_support": "0"}
}
