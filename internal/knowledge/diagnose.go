package knowledge

import (
	"cmp"
	"fmt"
	"slices"
)

// Indicator is a printer condition that makes a cause more likely.
type Indicator string

// PrinterConditions is the observed state of a printer. A zero value means unknown.
type PrinterConditions struct {
	Model, Material string
	// NozzleC, BedC and ChamberC are set only during a print.
	NozzleC, BedC, ChamberC float64
	SpeedPercent            int
	// AlarmCodes lists the alarms that are active or were raised during the latest print.
	AlarmCodes []string
	// FailedFileCount is the number of distinct files that recently failed on the printer. FailedPrinterCount is the
	// number of printers on which its current file failed.
	FailedFileCount, FailedPrinterCount int
}

// DetectIndicators returns each indicator that conditions satisfies, with its evidence.
func (b *Base) DetectIndicators(conditions PrinterConditions) map[Indicator]string {
	indicators := map[Indicator]string{}
	addIndicator := func(indicator Indicator, isPresent bool, format string, args ...any) {
		if isPresent {
			indicators[indicator] = fmt.Sprintf(format, args...)
		}
	}
	addIndicator("fast", conditions.SpeedPercent > 100, "Its speed is set to %d%%.", conditions.SpeedPercent)
	addIndicator(
		"printer_repeats",
		conditions.FailedFileCount > 1,
		"%d different files have lately failed on this printer.",
		conditions.FailedFileCount,
	)
	addIndicator(
		"file_repeats",
		conditions.FailedPrinterCount > 1,
		"This file has lately failed on %d printers.",
		conditions.FailedPrinterCount,
	)
	filament, isKnown := b.FindFilament(conditions.Material)
	if !isKnown {
		return indicators
	}
	printer, _ := b.FindPrinter(conditions.Model)
	const temperatureFormat = "The %s is at %.0f °C, where %s usually takes %g."
	addIndicator(
		"nozzle_cold",
		conditions.NozzleC > 0 && conditions.NozzleC < (filament.NozzleC[0]+filament.NozzleC[1])/2,
		temperatureFormat,
		"nozzle",
		conditions.NozzleC,
		filament.Name,
		filament.NozzleC[1],
	)
	addIndicator(
		"nozzle_hot",
		conditions.NozzleC > (filament.NozzleC[1]+filament.NozzleC[2])/2,
		temperatureFormat,
		"nozzle",
		conditions.NozzleC,
		filament.Name,
		filament.NozzleC[1],
	)
	addIndicator(
		"bed_cold",
		conditions.BedC > 0 && conditions.BedC < filament.BedC[1]-10,
		temperatureFormat,
		"bed",
		conditions.BedC,
		filament.Name,
		filament.BedC[1],
	)
	addIndicator(
		"chamber_hot",
		conditions.ChamberC > filament.MaxChamberC,
		"The chamber is at %.0f °C, over the %g that %s takes.",
		conditions.ChamberC,
		filament.MaxChamberC,
		filament.Name,
	)
	addIndicator(
		"no_enclosure",
		filament.NeedsEnclosure && printer.Frame == "open",
		"%s needs an enclosure, and the %s has none.",
		filament.Name,
		printer.Name,
	)
	addIndicator("thirsty", filament.IsHygroscopic, "%s takes up water from the air.", filament.Name)
	addIndicator("abrasive", filament.IsAbrasive, "%s is filled with fibers.", filament.Name)
	addIndicator("flexible", filament.IsFlexible, "%s is flexible.", filament.Name)
	return indicators
}

// Diagnose returns up to three failures that match symptom and conditions.AlarmCodes. In each failure, the causes with
// evidence in conditions are listed first.
func (b *Base) Diagnose(symptom string, conditions PrinterConditions) []Failure {
	scores, maxScore := map[string]float64{}, 0.0
	hits := b.getSymptomIndex().Search(symptom)
	for _, hit := range hits {
		scores[hit.ID] = hit.Score / hits[0].Score
	}
	for _, f := range b.Failures {
		// An alarm has a lower weight than the symptom text, and its weight decreases with its index in f.AlarmCodes.
		if i := slices.IndexFunc(
			f.AlarmCodes,
			func(code string) bool { return slices.Contains(conditions.AlarmCodes, code) },
		); i >= 0 {
			scores[f.ID] += 0.4 + 0.1/float64(i+1) + 0.01*float64(len(f.AlarmCodes))
		}
		maxScore = max(maxScore, scores[f.ID])
	}
	matches := slices.DeleteFunc(slices.Clone(b.Failures), func(f Failure) bool { return scores[f.ID] <= maxScore/3 })
	slices.SortStableFunc(matches, func(x, y Failure) int { return cmp.Compare(scores[y.ID], scores[x.ID]) })
	matches = matches[:min(len(matches), 3)]
	indicators := b.DetectIndicators(conditions)
	for i := range matches {
		causes := slices.Clone(matches[i].Causes)
		for k, cause := range causes {
			for _, indicator := range cause.Indicators {
				if evidence, isPresent := indicators[indicator]; isPresent {
					causes[k].Evidence = append(causes[k].Evidence, evidence)
				}
			}
		}
		slices.SortStableFunc(causes, func(x, y Cause) int { return len(y.Evidence) - len(x.Evidence) })
		matches[i].Causes = causes
	}
	return matches
}

func (b *Base) indexFailures() *Index {
	entries := make([]Entry, len(b.Failures))
	for i, f := range b.Failures {
		// Many failures share the same stop advice, which would reduce the precision of the search.
		f.Stop, f.StopReason = "", ""
		entries[i] = f.toEntry()
	}
	return NewIndex(entries)
}
