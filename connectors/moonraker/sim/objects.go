package sim

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/printherd/printherd/connectors/simulator"
)

type object = map[string]any

const moveError = "Move out of range: 999.000 119.000 0.400 [12.000]"

func (p *Printer) findShutdownMessage() string {
	const adcFormat = "MCU 'mcu' shutdown: ADC out of range\n\nSensor 'extruder' temperature %.3f not in range " +
		"0.000:280.000\n"
	switch {
	case p.HasFault(simulator.SensorOpen):
		return fmt.Sprintf(adcFormat, -90.037)
	case p.HasFault(simulator.MaxTemp):
		return fmt.Sprintf(adcFormat, 289.89)
	}
	return "Heater extruder not heating at expected rate\nSee the 'verify_heater' section in docs/Config_Reference.md"
}

// isCancelled reports whether Klipper reports the print of machine as cancelled. Mainsail's macros cancel it after a
// G-code error.
func (p *Printer) isCancelled(machine simulator.State) bool {
	isError := machine.Outcome == simulator.Failed && machine.Cause == simulator.GCodeError
	return machine.Outcome == simulator.Cancelled || (isError && p.findMacroSet() == mainsailMacros)
}

// getObjects returns Klipper's current printer objects.
func (p *Printer) getObjects() map[string]object {
	return p.buildObjects(p.readStateAndUpdateHistory())
}

func (p *Printer) buildObjects(machine simulator.State) map[string]object {
	job := machine.Job
	if job == nil {
		job = &simulator.Job{}
	}
	position, size := machine.FilePosition, job.SizeBytes
	if p.isCancelled(machine) {
		position, size = 0, 0
	}
	state, message := p.getJobState(machine)
	webhooks := object{"state": "ready", "state_message": "Printer is ready"}
	if p.HasFault(simulator.KlippyShutdown) {
		webhooks = object{"state": "shutdown", "state_message": p.findShutdownMessage()}
	}
	info := object{"current_layer": nil, "total_layer": nil}
	if job.ReportsLayers {
		info = object{"current_layer": machine.LayerNumber, "total_layer": len(job.LayerOffsets)}
	}
	definedObjects := []object{}
	for _, name := range job.Objects {
		definedObjects = append(definedObjects, object{"name": name})
	}
	duration := machine.ElapsedS
	if machine.LayerNumber > 0 {
		duration += 0.01 // Klipper's clock starts with the first extrusion
	}
	objects := map[string]object{
		"webhooks": webhooks,
		"print_stats": {
			"state": state, "message": message, "filename": job.Name, "info": info,
			"print_duration": duration, "total_duration": duration, "filament_used": 1.7 * machine.ElapsedS,
		},
		"virtual_sdcard": {
			"file_position": position, "file_size": size, "is_active": state == "printing",
			"progress": float64(position) / float64(max(size, 1)),
		},
		"pause_resume": {"is_paused": hasPauseFlag(machine) || p.HasFault(simulator.StalePauseFlag)},
		"idle_timeout": {"state": "Ready", "idle_timeout": machine.IdleTimeoutS},
		"extruder":     buildHeaterObject(machine.Nozzle),
		"heater_bed":   buildHeaterObject(machine.Bed),
		"toolhead": {
			"homed_axes": map[bool]string{true: "xyz"}[machine.IsHomed], "extruder": "extruder", "stalls": 0,
			"position": []float64{
				150 + 60*math.Sin(machine.ElapsedS),
				150 + 60*math.Cos(machine.ElapsedS),
				0.2 * float64(machine.LayerNumber),
				1.7 * machine.ElapsedS,
			},
		},
		"gcode_move": {"speed_factor": float64(machine.SpeedPercent) / 100, "extrude_factor": 1},
		"fan":        {"speed": min(1, float64(machine.LayerNumber/2)), "rpm": nil},
		"exclude_object": {
			"objects":          definedObjects,
			"excluded_objects": append([]string{}, machine.SkippedObjects...),
			"current_object":   nil,
		},
		"configfile": {"settings": object{
			"extruder": object{
				"max_temp":         280,
				"min_extrude_temp": minExtrudeC,
				"nozzle_diameter":  p.options.NozzleMM,
			},
			"heater_bed":   object{"max_temp": 120},
			"idle_timeout": object{"timeout": machine.ConfiguredIdleTimeoutS},
		}},
		"filament_switch_sensor runout": {"enabled": true, "filament_detected": !p.HasFault(simulator.Runout)},
		"filament_motion_sensor encoder": {
			"enabled":           true,
			"filament_detected": machine.PrintCount > 0 && !p.HasFault(simulator.Jam) && !p.HasFault(simulator.Clog),
		},
		"gcode_macro load_filament":   {},
		"gcode_macro UNLOAD_FILAMENT": {},
	}
	p.mu.Lock()
	objects["heater_generic enclosure"] = object{"temperature": 24, "target": p.chamberC, "power": 0}
	p.mu.Unlock()
	if machine.Cause == simulator.KlippyShutdown { // a shutdown switches the heaters off, and leaves their targets
		objects["extruder"]["target"], objects["heater_bed"]["target"] = job.NozzleC, job.BedC
	}
	p.addMacroObjects(objects, machine)
	p.applyVariant(objects, machine, len(job.LayerOffsets))
	return objects
}

// applyVariant converts stock Klipper's objects to the variant's, using the state of machine and the print's
// layerCount. It corrupts them under the fault InvalidField.
func (p *Printer) applyVariant(objects map[string]object, machine simulator.State, layerCount int) {
	switch p.options.Variant {
	case Creality:
		sdCard := objects["virtual_sdcard"]
		sdCard["layer"], sdCard["layer_count"] = machine.LayerNumber, layerCount
		position, _ := json.Marshal(sdCard["file_position"])
		sdCard["file_position"] = json.Number(string(position) + ".0")
		delete(objects["print_stats"], "info")
	case Elegoo:
		delete(objects["print_stats"], "info")
	case Snapmaker:
		types := make([]any, 4)
		colors := make([]any, 4)
		isPresent := make([]bool, 4)
		for _, f := range machine.Filaments {
			types[f.Slot%4] = f.Material
			colors[f.Slot%4] = strings.TrimPrefix(f.Color, "#") + "FF"
			isPresent[f.Slot%4] = true
		}
		objects["print_task_config"] = object{
			"filament_type":       types,
			"filament_color_rgba": colors,
			"filament_exist":      isPresent,
		}
	case Rinkhals:
		p.mu.Lock()
		if machine.Outcome == simulator.Finished && time.Since(p.endedAt) < time.Second {
			objects["print_stats"]["state"] = "standby"
		}
		p.mu.Unlock()
	}
	if p.HasFault(simulator.InvalidField) {
		objects["fan"]["speed"], objects["extruder"]["power"], objects["exclude_object"]["objects"] = object{
			"now": 1,
		}, "full", 7
	}
}

func buildHeaterObject(r simulator.HeaterReading) object {
	return object{
		"temperature": math.Round(r.Celsius*100) / 100,
		"target":      r.TargetC,
		"power":       math.Round(r.Power*100) / 100,
	}
}

func (p *Printer) getJobState(machine simulator.State) (state, message string) {
	switch {
	case machine.Phase == simulator.Paused, machine.Cause == simulator.KlippyShutdown:
		return "paused", ""
	case machine.IsActive():
		return "printing", ""
	case machine.Outcome == simulator.Finished:
		return "complete", ""
	case p.isCancelled(machine):
		return "cancelled", ""
	case machine.Cause == simulator.IdleTimeout:
		return "error", "Must home axis first"
	case machine.Outcome == simulator.Failed:
		return "error", "Move out of range"
	}
	return "standby", ""
}

// selection maps objects to their requested fields. Nil selects all fields, and an empty list none.
type selection map[string][]string

func (sel selection) selectFields(objects map[string]object) map[string]object {
	selected := make(map[string]object, len(sel))
	for name, fields := range sel {
		if fields == nil && objects[name] != nil {
			selected[name] = objects[name]
			continue
		}
		selected[name] = object{}
		for _, field := range fields {
			selected[name][field] = objects[name][field]
		}
	}
	return selected
}
