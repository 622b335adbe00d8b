//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/printherd/printherd/internal/sample"
)

type arguments = map[string]any

// runScript calls the operations that require arguments, in dependency order, on a Klipper printer that it leaves idle.
// The round index makes its files and slices unique.
func (r *round) runScript() {
	r.runJobOperations()
	r.runModelOperations()
	r.runPrinterOperations()
	for operation, args := range map[string]arguments{
		"printer_status":   r.newPrinterArgs(),
		"printer_timeline": r.newPrinterArgs(),
		"diagnose":         r.newPrinterArgs("symptom", "warping"),
		"settings_find":    {"query": "wall"},
		"settings_explain": {"key": "wall_loops"},
		"settings_plan":    {"to_filament": "PETG"},
		"settings_check":   {"settings": arguments{"wall_loops": 4}},
		"profile_get":      {"name": "standard"},
		"profile_save": {
			"name":     fmt.Sprint("thick ", r.index),
			"base":     "standard",
			"settings": arguments{"wall_loops": 4},
		},
		"knowledge_search": {"query": "warping"},
		"knowledge_get":    {"kind": "filament", "id": "petg"},
		"theme_create":     {"radius_px": 4},
		"filament_order":   {"material": "PLA", "color": "black", "kg": 1},
		"check_functional_geometry": {
			"outer_radius_mm":   40,
			"wall_thickness_mm": 2,
			"height_mm":         90,
			"base_thickness_mm": 3,
			"min_capacity_mL":   300,
		},
		"check_recovery_feasibility": {
			"correction_mm":               1,
			"max_correction_per_layer_mm": 0.05,
			"remaining_layers":            100,
			"layer_height_mm":             0.2,
		},
		"early_stop_trend_alarm": {
			"layer_numbers": []int{10, 20, 30, 40},
			"deviations_mm": []float64{0.1, 0.2, 0.3, 0.4},
			"tolerance_mm":  1,
			"total_layers":  200,
		},
		"expected_recovery_savings": {
			"restart_time_h":      9,
			"recovery_time_h":     3,
			"intervention_time_h": 1,
			"restart_filament_g":  200,
			"recovery_filament_g": 60,
			"success_probability": 0.7,
		},
		"layer_shift_strength_check": {
			"section_width_mm":           20,
			"section_depth_mm":           10,
			"shift_mm":                   1,
			"axial_force_N":              100,
			"bending_moment_Nmm":         500,
			"tensile_strength_MPa":       50,
			"interlayer_strength_factor": 0.6,
		},
	} {
		r.measureCall(operation, args)
	}
}

func (r *round) runJobOperations() {
	addFile := func(name string) string {
		path := filepath.Join(r.getInboxDir(), fmt.Sprintf("%s-%d.gcode", name, r.index))
		_ = os.WriteFile(path, sample.Print{Name: path}.EncodeKlipper(), 0o600) // file_add reports a missing file
		return r.measureCall("file_add", arguments{"path": path}).Get("file_id").Str
	}
	r.measureCall("file_delete", arguments{"file_id": addFile("unused")})
	fileID := addFile("queued")
	r.measureCall("file_inspect", arguments{"file_id": fileID})
	r.measureCall("job_import", arguments{"csv": "file,copies\n" + fileID + ",2\n"})
	jobID := r.measureCall("job_submit", arguments{"file_id": fileID}).Get("job_id").Str
	r.measureCall("job_edit", arguments{"job_id": jobID, "copies": 2})
	for _, operation := range []string{"job_get", "job_hold", "job_release", "job_cancel", "job_wait"} {
		r.measureCall(operation, arguments{"job_id": jobID})
	}
}

func (r *round) runModelOperations() {
	const cube = "sample:cube-20"
	scale := 1 + float64(r.index)/100
	r.measureCall("mesh_scale", arguments{"model": cube, "factor": scale})
	r.measureCall("mesh_cut", arguments{"model": cube, "at_mm": 10 * scale})
	r.measureCall("mesh_split", arguments{"model": cube, "fit_mm": []float64{100, 100, 15 * scale}})
	r.measureCall("mesh_repair", arguments{"model": cube})
	r.measureCall("estimate", arguments{"model": cube, "scale": scale / 2, "wait_s": 50})
	sliceResult := r.measureCall("slice", arguments{"model": cube, "scale": scale, "wait_s": 50})
	r.measureCall("slice_get", arguments{"slice_id": sliceResult.Get("slice_id").Str})
	r.measureCall("resume_plan", arguments{"file_id": sliceResult.Get("file_id").Str, "failed_layer": 40})
	r.measureCall(
		"slice_cancel",
		arguments{
			"slice_id": r.callUntimed("slice", arguments{"model": cube, "scale": 5 * scale, "wait_s": 0}).
				Get("slice_id").
				Str,
		},
	)
	r.measureCall("calibration_print", arguments{"test": "flow"})

	projectID := r.measureCall("project_open", arguments{"model": cube, "copies": 2, "scale": scale}).
		Get("project_id").
		Str
	r.measureCall("project_add", arguments{"project_id": projectID, "model": "sample:x-mark"})
	r.measureCall("project_set", arguments{"project_id": projectID, "filament": "PETG"})
	for _, operation := range []string{
		"project_orient",
		"project_arrange",
		"project_show",
		"project_slice",
		"project_delete",
	} {
		r.measureCall(operation, arguments{"project_id": projectID})
	}
}

func (r *round) runPrinterOperations() {
	// An out-of-service printer is assigned no job when its plate is cleared.
	r.measureCall("printer_service", r.newPrinterArgs("in_service", false))
	r.measureCall("printer_set_filament", r.newPrinterArgs("material", "PLA", "color", "black"))
	r.measureCall("printer_gcode", r.newPrinterArgs("gcode", "M106 S0"))
	r.measureCall("printer_set_temperature", r.newPrinterArgs("heater", "bed", "celsius", 40))
	r.measureCall("printer_snapshot", r.newPrinterArgs())
	r.measureCall("printer_unload_filament", r.newPrinterArgs())
	r.measureCall("printer_load_filament", r.newPrinterArgs())

	job := newLongJob()
	job.Objects = []string{"LEFT", "RIGHT"}
	r.machine.BeginMidPrint(job, 50)
	r.waitForState("printing")
	r.measureCall("printer_skip_object", r.newPrinterArgs("object", "LEFT"))
	r.measureCall("printer_set_speed", r.newPrinterArgs("percent", 110))
	r.measureCall("printer_pause", r.newPrinterArgs())
	r.waitForState("paused")
	r.measureCall("printer_resume", r.newPrinterArgs())
	r.waitForState("printing")
	for layer := range 6 {
		r.measureCall(
			"watch_report",
			r.newPrinterArgs("signal", "warp", "layer", 44+layer, "value_mm", 2, "tolerance_mm", 1),
		)
	}
	alarmArgs := arguments{"alarm_id": r.callUntimed("alarm_list", r.newPrinterArgs()).Get("alarms.0.id").Str}
	r.measureCall("alarm_ack", alarmArgs)
	r.measureCall("printer_cancel", r.newPrinterArgs())
	r.waitForState("idle")
	r.measureCall("alarm_snapshot", alarmArgs)
	r.measureCall("printer_emergency_stop", r.newPrinterArgs())
	r.waitForState("error")
	r.measureCall("printer_restart", r.newPrinterArgs())
	r.waitForState("idle")
	r.machine.RemovePart()
	r.measureCall("plate_clear", r.newPrinterArgs())
}
