package knowledge

import (
	"slices"
	"strings"
	"testing"
)

func TestEntriesAreCompleteAndMatchCatalog(t *testing.T) {
	b := Load()
	for _, material := range b.Catalog.Materials {
		if f, found := b.FindFilament(
			strings.ToLower(material.Name),
		); !found || f.NozzleC != material.NozzleC || f.Care == "" ||
			len(f.Sources) == 0 {
			t.Errorf("%s: incomplete filament %+v", material.Name, f)
		}
	}
	indicators := map[Indicator]bool{}
	for _, conditions := range []PrinterConditions{
		{
			Model:              "A1",
			Material:           "PA-CF",
			NozzleC:            200,
			BedC:               30,
			ChamberC:           90,
			SpeedPercent:       150,
			FailedFileCount:    2,
			FailedPrinterCount: 2,
		},
		{Material: "TPU", NozzleC: 260},
	} {
		for indicator := range b.DetectIndicators(conditions) {
			indicators[indicator] = true
		}
	}
	for _, f := range b.Failures {
		if !slices.Contains([]StopAdvice{StopYes, StopLookFirst, StopNo}, f.Stop) || f.StopReason == "" {
			t.Errorf("%s has invalid stop advice or no reason: %q", f.ID, f.Stop)
		}
		for _, cause := range f.Causes {
			if cause.Check == "" || cause.Fix == "" || len(f.Sources) == 0 ||
				slices.ContainsFunc(cause.Indicators, func(s Indicator) bool { return !indicators[s] }) {
				t.Errorf("%s has the invalid cause %+v", f.ID, cause)
			}
			for _, key := range cause.Settings {
				if _, err := b.Catalog.Lookup(key); err != nil {
					t.Errorf("%s: %v", f.ID, err)
				}
			}
		}
	}
	for _, e := range b.BuildEntries() {
		if e.Kind == "alarm" && e.Title == e.ID {
			t.Errorf("the watch has no alarm %s", e.ID)
		}
	}
}

func TestDiagnoseMatchesFreeTextSymptoms(t *testing.T) {
	b := Load()
	for symptom, expected := range map[string]string{
		"the corners are lifting off the bed":          "warping",
		"Warped!":                                      "warping",
		"it shifted at layer 80":                       "layer-shift",
		"lots of stringy hairs":                        "stringing",
		"my part won't stick":                          "bed-adhesion",
		"holes come out too small":                     "dimensions",
		"extruder is clicking and nothing comes out":   "clog",
		"under extrusion":                              "under-extrusion",
		"ghosting after corners":                       "ringing",
		"layers are splitting apart":                   "layer-separation",
		"heater extruder not heating at expected rate": "heater-fault",
	} {
		if actual := b.Diagnose(symptom, PrinterConditions{}); len(actual) == 0 || actual[0].ID != expected {
			t.Errorf("%q: actual %.1v, expected %s", symptom, actual, expected)
		}
	}
	if actual := b.Diagnose("zebra", PrinterConditions{}); len(actual) != 0 {
		t.Errorf("unrelated symptom: actual %v, expected no match", actual)
	}
}

func TestSearchFindsMaterialByUse(t *testing.T) {
	index := NewIndex(Load().BuildEntries())
	for query, expected := range map[string]string{
		"what material for outdoor parts in the sun": "asa",
		"NYLON":           "pa",
		"a flexible seal": "tpu",
		"P1S":             "bambu-lab-p1s",
		"tune retraction": "retraction",
	} {
		if hits := index.Search(query); len(hits) == 0 || hits[0].ID != expected {
			t.Errorf("%q: actual %.20v, expected %s", query, hits[:min(1, len(hits))], expected)
		}
	}
}

func TestConditionsDetermineCauseOrder(t *testing.T) {
	b := Load()
	findFirstCause := func(symptom string, conditions PrinterConditions) Cause {
		return b.Diagnose(symptom, conditions)[0].Causes[0]
	}
	if actual := findFirstCause(
		"warping",
		PrinterConditions{Model: "Bambu Lab A1 mini", Material: "abs"},
	); !strings.Contains(actual.Cause, "draught") ||
		len(actual.Evidence) != 1 {
		t.Errorf("ABS on an open printer: actual %+v", actual)
	}
	if actual := findFirstCause(
		"warping",
		PrinterConditions{Model: "P1S", Material: "abs"},
	); strings.Contains(actual.Cause, "draught") ||
		actual.Evidence != nil {
		t.Errorf("ABS in an enclosure: actual %+v", actual)
	}
	if actual := findFirstCause(
		"",
		PrinterConditions{AlarmCodes: []string{"lost_steps"}, FailedFileCount: 3},
	); !strings.Contains(
		actual.Cause,
		"belt",
	) {
		t.Errorf("a printer that keeps losing steps: actual %+v", actual)
	}
	if actual := b.Diagnose("", PrinterConditions{AlarmCodes: []string{"nozzle_sag"}})[0].ID; actual != "heater-fault" {
		t.Errorf("a sagging heater: actual %s", actual)
	}
}
