package moonraker

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors/lenientjson"
	"github.com/printherd/printherd/internal/fileformat/gcode"
)

// klipperState holds Klipper's merged objects. A field that is absent or of the wrong type keeps its value, and any
// number may be encoded as a float.
type klipperState struct {
	stableFields
	heaters                       []heaterState
	chamberC, fanSpeed            float64
	filePosition                  int64
	printSeconds                  float64
	layerNumber, layerCount       int  // as the file reported them to the firmware
	hasVendorLayers               bool // Creality's fork counts layers itself
	sensors                       []sensor
	objects, excludedObjects      []string
	filamentTypes, filamentColors []string // by head, on a Snapmaker U1
	filamentPresence              []string
	haveListsChanged              bool
	macros                        macroVariables
	// hasLiveIdleTimeout is whether idleTimeoutS is a field of the idle_timeout object, which older versions lack.
	hasLiveIdleTimeout, hasIdleTimeoutExpired bool
	// isGCodeQueueUnknown is set while a request without a waiting caller may be queued for the G-code lock.
	isGCodeQueueUnknown bool
}

// stableFields are the comparable fields that change infrequently.
type stableFields struct {
	klippyState, klippyMessage  string
	jobState, filename, message string
	homedAxes, activeExtruder   string
	hasPauseFlag                bool
	fileSize                    int64
	speedFactor, idleTimeoutS   float64
}

type heaterState struct {
	name                    string
	celsius, targetC, power float64
	hasPower                bool
}

type sensor struct {
	name                   string
	isEnabled, hasFilament bool
	// isTriggered is set if the sensor lost its filament during this print. A sensor that never had any belongs to a
	// spare tool, or is a motion sensor that has not moved yet.
	isTriggered bool
}

const (
	switchSensorPrefix = "filament_switch_sensor "
	motionSensorPrefix = "filament_motion_sensor "
)

func isExtruder(name string) bool {
	number, ok := strings.CutPrefix(name, "extruder")
	return ok && strings.Trim(number, "0123456789") == ""
}

func isHeater(name string) bool {
	return name == "heater_bed" || isExtruder(name) || strings.HasPrefix(name, "heater_generic ")
}

func isSensor(name string) bool {
	return strings.HasPrefix(name, switchSensorPrefix) || strings.HasPrefix(name, motionSensorPrefix)
}

func isChamber(name string) bool {
	switch strings.ToLower(name) {
	case "temperature_sensor chamber",
		"temperature_sensor chamber_temp",
		"heater_generic chamber",
		"temperature_fan chamber":
		return true
	}
	return false
}

// listObjectFields returns the fields that merge reads of the object called name, or nil if merge ignores it.
func listObjectFields(name string) []string {
	switch {
	case isHeater(name):
		return []string{"temperature", "target", "power"}
	case isSensor(name):
		return []string{"enabled", "filament_detected"}
	case isChamber(name):
		return []string{"temperature"}
	case strings.HasPrefix(name, macroPrefix):
		return listMacroFields(name)
	}
	return map[string][]string{
		"webhooks":          {"state", "state_message"},
		"print_stats":       {"state", "filename", "message", "print_duration", "info"},
		"virtual_sdcard":    {"file_position", "file_size", "layer", "layer_count"},
		"pause_resume":      {"is_paused"},
		"toolhead":          {"homed_axes", "extruder"},
		"gcode_move":        {"speed_factor"},
		"fan":               {"speed"},
		"idle_timeout":      {"state", "idle_timeout"},
		"exclude_object":    {"objects", "excluded_objects"},
		"print_task_config": {"filament_type", "filament_color_rgba", "filament_exist"},
	}[name]
}

// maxComponentCount limits the number of heaters and the number of sensors that are tracked per printer.
const maxComponentCount = 64

func (s *klipperState) merge(status gjson.Result) {
	lenientjson.ForEachMember(status, func(name string, object gjson.Result) {
		switch {
		case name == "heater_bed" || isExtruder(name):
			s.mergeHeater(name, object)
		case isHeater(name):
			s.mergeHeater(name, object)
			if isChamber(name) {
				lenientjson.SetNumber(&s.chamberC, object.Get("temperature"))
			}
		case isSensor(name):
			s.mergeSensor(name, object)
		case isChamber(name):
			lenientjson.SetNumber(&s.chamberC, object.Get("temperature"))
		case strings.HasPrefix(name, macroPrefix):
			lenientjson.ForEachMember(object, func(field string, value gjson.Result) { s.macros.merge(field, value) })
		default:
			lenientjson.ForEachMember(
				object,
				func(field string, value gjson.Result) { s.mergeField(name, field, value) },
			)
		}
	})
}

func (s *klipperState) mergeField(object, field string, value gjson.Result) {
	type key struct{ object, field string }
	switch (key{object, field}) {
	case key{"virtual_sdcard", "file_position"}:
		if lenientjson.SetNumber(&s.filePosition, value) {
			s.isGCodeQueueUnknown = false // the file advances only while no request is queued
		}
	case key{"print_stats", "print_duration"}:
		lenientjson.SetNumber(&s.printSeconds, value)
	case key{"print_stats", "info"}:
		if value.IsObject() && (value.Get("total_layer").Type != gjson.Null || !s.hasVendorLayers) {
			s.layerNumber, s.layerCount = 0, 0 // null is a value: this file reports no layers
			lenientjson.SetNumber(&s.layerNumber, value.Get("current_layer"))
			lenientjson.SetNumber(&s.layerCount, value.Get("total_layer"))
		}
	case key{"virtual_sdcard", "layer"}:
		lenientjson.SetNumber(&s.layerNumber, value)
	case key{"virtual_sdcard", "layer_count"}:
		s.hasVendorLayers = lenientjson.SetNumber(&s.layerCount, value) || s.hasVendorLayers
	case key{"virtual_sdcard", "file_size"}:
		lenientjson.SetNumber(&s.fileSize, value)
	case key{"fan", "speed"}:
		lenientjson.SetNumber(&s.fanSpeed, value)
	case key{"gcode_move", "speed_factor"}:
		lenientjson.SetNumber(&s.speedFactor, value)
	case key{"idle_timeout", "idle_timeout"}:
		lenientjson.SetNumber(&s.idleTimeoutS, value)
		s.hasLiveIdleTimeout = s.hasLiveIdleTimeout || value.Type == gjson.Number
	case key{"idle_timeout", "state"}:
		s.hasIdleTimeoutExpired = value.Str == "Idle"
	case key{"print_stats", "state"}:
		lenientjson.SetText(&s.jobState, value)
	case key{"print_stats", "filename"}:
		lenientjson.SetText(&s.filename, value)
	case key{"print_stats", "message"}:
		lenientjson.SetText(&s.message, value)
	case key{"webhooks", "state"}:
		lenientjson.SetText(&s.klippyState, value)
	case key{"webhooks", "state_message"}:
		lenientjson.SetText(&s.klippyMessage, value)
	case key{"toolhead", "homed_axes"}:
		lenientjson.SetText(&s.homedAxes, value)
	case key{"toolhead", "extruder"}:
		lenientjson.SetText(&s.activeExtruder, value)
	case key{"pause_resume", "is_paused"}:
		lenientjson.SetBool(&s.hasPauseFlag, value)
	case key{"exclude_object", "objects"}:
		s.setList(&s.objects, value.Get("#.name"))
	case key{"exclude_object", "excluded_objects"}:
		s.setList(&s.excludedObjects, value)
	case key{"print_task_config", "filament_type"}:
		s.setList(&s.filamentTypes, value)
	case key{"print_task_config", "filament_color_rgba"}:
		s.setList(&s.filamentColors, value)
	case key{"print_task_config", "filament_exist"}:
		s.setList(&s.filamentPresence, value)
	}
}

func (s *klipperState) setList(target *[]string, value gjson.Result) {
	if !value.IsArray() {
		return
	}
	*target, s.haveListsChanged = nil, true
	lenientjson.ForEachItem(
		value,
		func(item gjson.Result) { *target = append(*target, lenientjson.SanitizeText(item.String())) },
	)
}

func (s *klipperState) findHeater(name string) heaterState {
	for _, h := range s.heaters {
		if h.name == name {
			return h
		}
	}
	return heaterState{}
}

func (s *klipperState) mergeHeater(name string, object gjson.Result) {
	i := slices.IndexFunc(s.heaters, func(h heaterState) bool { return h.name == name })
	if i < 0 {
		i = len(s.heaters)
		if i == maxComponentCount {
			return
		}
		s.heaters = append(s.heaters, heaterState{name: strings.Clone(name)})
	}
	h := &s.heaters[i]
	lenientjson.ForEachMember(object, func(field string, value gjson.Result) {
		switch field {
		case "temperature":
			lenientjson.SetNumber(&h.celsius, value)
		case "target":
			lenientjson.SetNumber(&h.targetC, value)
		case "power":
			lenientjson.SetNumber(&h.power, value)
			h.hasPower = h.hasPower || value.Type == gjson.Number
		}
	})
}

func (s *klipperState) mergeSensor(name string, object gjson.Result) {
	i := slices.IndexFunc(s.sensors, func(candidate sensor) bool { return candidate.name == name })
	if i < 0 {
		i = len(s.sensors)
		if i == maxComponentCount {
			return
		}
		// With hasFilament initially set, a sensor that is empty in the first report counts as triggered.
		s.sensors = append(s.sensors, sensor{name: strings.Clone(name), hasFilament: true})
	}
	current := &s.sensors[i]
	before := *current
	lenientjson.SetBool(&current.isEnabled, object.Get("enabled"))
	lenientjson.SetBool(&current.hasFilament, object.Get("filament_detected"))
	current.isTriggered = !current.hasFilament && (before.hasFilament || before.isTriggered)
	s.haveListsChanged = s.haveListsChanged || *current != before
}

func (s sensor) buildFault() printer.Fault {
	if name, ok := strings.CutPrefix(s.name, motionSensorPrefix); ok {
		return printer.Fault{
			Code: "filament_jam",
			Kind: printer.FaultJam,
			Message: "The sensor " + lenientjson.SanitizeText(
				name,
			) + " sees no filament moving: it has jammed or run out.",
		}
	}
	name := strings.TrimPrefix(s.name, switchSensorPrefix)
	return printer.Fault{
		Code:    "filament_runout",
		Kind:    printer.FaultRunout,
		Message: "The sensor " + lenientjson.SanitizeText(name) + " has no filament. Load more and resume.",
	}
}

// listFilaments returns the loaded filaments, if the firmware has a table of its heads. Slots are numbered from 1.
func (s *klipperState) listFilaments() (filaments []printer.Filament) {
	for head, material := range s.filamentTypes[:min(len(s.filamentTypes), len(s.filamentPresence), 9)] {
		if s.filamentPresence[head] != "true" || material == "" || material == "NONE" {
			continue
		}
		f := printer.Filament{Slot: string(rune('1' + head)), Material: material}
		if head < len(s.filamentColors) {
			f.Color = gcode.NormalizeColor("#" + s.filamentColors[head])
		}
		filaments = append(filaments, f)
	}
	return filaments
}
