package slicer

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/printherd/printherd/bus/api/slicerapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/slicing/profile"
	"github.com/printherd/printherd/internal/slicing/slicersettings"
)

func TestSavedProfileIsApprovedPersistedAndApplied(t *testing.T) {
	f := newPrusaFixture(t)
	saveArgs := bustest.Args{"name": "Hot PETG", "base": "petg", "settings": bustest.Args{"nozzle_temperature": 280}}
	if request := f.Agent.ExpectApprovalRequest(
		"profile_save",
		saveArgs,
	); !slices.Contains(
		request.Details,
		"nozzle_temperature = 280",
	) {
		t.Errorf("actual %+v", request)
	}
	f.Viewer.ExpectError(errcode.NotFound, "profile_get", slicerapi.ProfileRef{Name: "Hot PETG"})
	f.Operator.MustRun[profile.SavedProfile]("profile_save", saveArgs)
	f.Operator.MustRun[profile.SavedProfile]("profile_save", bustest.Args{
		"name":     "Hotter bed",
		"base":     "hot petg",
		"settings": bustest.Args{"hot_plate_temp": 85},
	})
	f.slicer.Restart()
	detail := f.Viewer.MustCall[profile.Detail]("profile_get", slicerapi.ProfileRef{Name: "hotter BED"})
	if detail.Source != "saved" || detail.Settings["nozzle_temperature"] != "280" ||
		detail.Settings["filament_density"] != "1.27" {
		t.Errorf("actual %+v", detail)
	}
	if listResult := f.Viewer.MustCall[profileList](
		"profile_list",
		bustest.Args{"query": "saved hot", "type": "filament", "limit": 1},
	); listResult.TotalCount != 2 ||
		len(listResult.Profiles) != 1 {
		t.Errorf("actual %+v", listResult)
	}
	plate := f.describeFile(
		f.mustSlice(bustest.Args{"model": "sample:x-mark", "filament": "Hotter bed"}).FileID,
	).Plates[0]
	if plate.MaxNozzleC != 280 || plate.MaxBedC != 85 || plate.Filaments[0].Material != "PETG" {
		t.Errorf("actual %+v", plate)
	}
	for expected, args := range map[string]bustest.Args{
		"from 150 to 350": {
			"name":     "x",
			"base":     "PLA",
			"settings": bustest.Args{"nozzle_temperature": 900},
		},
		"cannot be set": {
			"name":     "x",
			"base":     "klipper-220",
			"settings": bustest.Args{"start_gcode": "G28"},
		},
		"a process setting": {"name": "x", "base": "PLA", "settings": bustest.Args{"wall_loops": 3}},
		"no built-in or slicer profile": {
			"name":     "Draft",
			"base":     "standard",
			"settings": bustest.Args{"wall_loops": 3},
		},
	} {
		if message := f.Operator.ExpectError(
			errcode.InvalidInput,
			"profile_save",
			args,
		); !strings.Contains(
			message,
			expected,
		) {
			t.Errorf("actual %q, expected %q", message, expected)
		}
	}
}

func TestSettingsOperations(t *testing.T) {
	f := newFixture(t, config.Slicer{})
	if result := f.Viewer.MustCall[findSettingsOutput](
		"settings_find",
		bustest.Args{"query": "brim width"},
	); result.Settings[0].Key != "brim_width" {
		t.Errorf("actual %+v", result)
	}
	if explanation := f.Viewer.MustCall[settingExplanation](
		"settings_explain",
		slicerapi.SettingRef{Key: "temperature"},
	); explanation.Key != "nozzle_temperature" ||
		explanation.UsualByMaterial["PLA"][1] != 235 {
		t.Errorf("actual %+v", explanation)
	}
	for expected, args := range map[string]bustest.Args{
		"false [layer_height]":      {"settings": bustest.Args{"layer_height": 0.45}},
		"true []":                   {"settings": bustest.Args{"layer_height": 0.45}, "nozzle_mm": 0.6},
		"false [nope wall_loops]":   {"settings": bustest.Args{"nope": 1, "wall_loops": "many"}},
		"false [printer]":           {"settings": bustest.Args{"nozzle_temperature": 260}, "printer": "klipper"},
		"true [nozzle_temperature]": {"settings": bustest.Args{"nozzle_temperature": 260}, "filament": "PLA"},
	} {
		out := f.Viewer.MustCall[checkOutput]("settings_check", args)
		var keys []string
		for _, finding := range out.Findings {
			keys = append(keys, finding.Key)
		}
		if actual := fmt.Sprint(out.OK, keys); actual != expected {
			t.Errorf("%v: actual %+v, expected %s", args, out, expected)
		}
	}
	plan := f.Viewer.MustCall[settingsPlan]("settings_plan", planInput{
		ToFilament: "ABS",
		ToNozzleMM: 0.6,
		Goals:      slicersettings.Load().ListGoals(),
	})
	if plan.Overrides["hot_plate_temp"] != "100" || plan.Overrides["line_width"] != "0.68" ||
		!strings.Contains(strings.Join(plan.Notes, " "), "enclosure") {
		t.Errorf("actual %+v", plan)
	}
	if out := f.Viewer.MustCall[checkOutput]("settings_check", bustest.Args{
		"settings":  plan.Overrides,
		"filament":  "ABS",
		"nozzle_mm": 0.6,
	}); !out.OK {
		t.Errorf("expected the planned overrides to pass settings_check, actual %+v", out)
	}
}
