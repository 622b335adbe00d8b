package bambu

import (
	"hash/maphash"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/printherd/printherd/connectors/lenientjson"
)

// reportState is the merge of all reports of one connection. A key that is absent or has the wrong type keeps its
// previous value, so an invalid field does not affect other fields.
type reportState struct {
	stableFields
	isComplete bool // a full report has arrived

	nozzleC, nozzleTargetC, bedC, bedTargetC, chamberC, chamberTargetC float64
	// packed holds the temperatures of newer firmware: the target in the high 16 bits, the reading in the low 16 bits.
	packed struct {
		nozzles      [2]int64
		bed, chamber int64
	}
	layerNumber, layerCount, progressPercent, remainingMinutes int
	fanSpeed                                                   float64
	dryerModuleState                                           int // device.ht.state

	hms              []uint64
	skippedObjectIDs []int
	units            []amsUnit
	holders          []tray // vir_slot, by id
	holder           tray   // vt_tray
	lastHashes       map[string]uint64
	hashSeed         maphash.Seed
	// haveListsChanged is set when hms, skippedObjectIDs, units, holders or holder may have changed.
	haveListsChanged bool
}

// stableFields holds the comparable fields that change infrequently.
type stableFields struct {
	gcodeState, subtaskName, gcodeFile, taskID, subtaskID string
	fun, fun2, aux, trayExistBits                         string
	firmwareVersion, productName                          string
	stage, speedPercent, trayNow                          int
	printError, failReason, homeFlag                      int64
	nozzleMM                                              float64
	// bits 0 to 3 hold the extruder count, and bits 4 to 7 the active extruder
	extruderState                                int64
	feedSlots                                    [2]int64
	nozzleDiameters                              [2]float64
	reportsTrackSwitch                           bool // device.fila_switch is present
	hasSpaghettiDetector, hasFirstLayerInspector bool
}

const unknownValue = -1

func newReportState() *reportState {
	s := &reportState{lastHashes: map[string]uint64{}, hashSeed: maphash.MakeSeed()}
	s.stage = unknownValue
	s.trayNow = noTray
	s.homeFlag = unknownValue
	s.feedSlots = [2]int64{unknownValue, unknownValue}
	s.packed.nozzles = [2]int64{unknownValue, unknownValue}
	s.packed.bed = unknownValue
	return s
}

// envelope holds the keys that distinguish a report from a reply. They may be last in the message, so they are parsed
// before the merge.
type envelope struct {
	command, sequence, result, reason, msg, errorCode gjson.Result
}

type jsonMember struct {
	key   string
	value gjson.Result
}

// maxMembers limits the JSON members that splitSection appends to scratch; a typical report has about 100.
const maxMembers = 1024

// splitSection parses section in one pass. It returns the envelope, and appends the other members to scratch.
func splitSection(section gjson.Result, scratch []jsonMember) (envelope, []jsonMember) {
	var e envelope
	lenientjson.ForEachMember(section, func(key string, value gjson.Result) {
		switch key {
		case "command":
			e.command = value
		case "sequence_id":
			e.sequence = value
		case "result":
			e.result = value
		case "reason":
			e.reason = value
		case "msg":
			e.msg = value
		case "err_code":
			e.errorCode = value
		default:
			if len(scratch) < maxMembers {
				scratch = append(scratch, jsonMember{key, value})
			}
		}
	})
	return e, scratch
}

func (e envelope) isStatus() bool {
	return e.command.Str == "push_status" || (!e.command.Exists() && !e.result.Exists() && e.msg.Int() == 1)
}

func (s *reportState) merge(members []jsonMember, isPartial bool) {
	// Some firmware also omits msg from partial reports, so a full report must also contain gcode_state.
	isFullReport := !isPartial &&
		slices.ContainsFunc(members, func(m jsonMember) bool { return m.key == "gcode_state" })
	for _, m := range members {
		s.mergeMember(m.key, m.value, isFullReport)
	}
	s.isComplete = s.isComplete || (isFullReport && s.gcodeState != "")
}

func (s *reportState) mergeMember(key string, v gjson.Result, isFullReport bool) {
	switch key {
	case "gcode_state":
		if v.Type == gjson.String {
			lenientjson.SetText(&s.gcodeState, v)
		}
	case "subtask_name":
		lenientjson.SetText(&s.subtaskName, v)
	case "gcode_file":
		lenientjson.SetText(&s.gcodeFile, v)
	case "task_id":
		lenientjson.SetText(&s.taskID, v)
	case "subtask_id":
		lenientjson.SetText(&s.subtaskID, v)
	case "fun":
		lenientjson.SetText(&s.fun, v)
	case "fun2":
		lenientjson.SetText(&s.fun2, v)
	case "aux":
		lenientjson.SetText(&s.aux, v)
	case "ctt":
		lenientjson.SetNumber(&s.chamberTargetC, v)
	case "stg_cur":
		lenientjson.SetNumber(&s.stage, v)
	case "spd_mag":
		lenientjson.SetNumber(&s.speedPercent, v)
	case "print_error":
		lenientjson.SetNumber(&s.printError, v)
	case "fail_reason":
		lenientjson.SetNumber(&s.failReason, v)
	case "home_flag":
		lenientjson.SetNumber(&s.homeFlag, v)
	case "nozzle_diameter":
		lenientjson.SetNumber(&s.nozzleMM, v)
	case "nozzle_temper":
		lenientjson.SetNumber(&s.nozzleC, v)
	case "nozzle_target_temper":
		lenientjson.SetNumber(&s.nozzleTargetC, v)
	case "bed_temper":
		lenientjson.SetNumber(&s.bedC, v)
	case "bed_target_temper":
		lenientjson.SetNumber(&s.bedTargetC, v)
	case "chamber_temper":
		lenientjson.SetNumber(&s.chamberC, v)
	case "layer_num":
		lenientjson.SetNumber(&s.layerNumber, v)
	case "total_layer_num":
		lenientjson.SetNumber(&s.layerCount, v)
	case "mc_percent":
		lenientjson.SetNumber(&s.progressPercent, v)
	case "mc_remaining_time":
		lenientjson.SetNumber(&s.remainingMinutes, v)
	case "cooling_fan_speed":
		lenientjson.SetNumber(&s.fanSpeed, v)
	case "device":
		s.reportsTrackSwitch = s.reportsTrackSwitch && !isFullReport
		s.mergeDevice(v)
	case "ams", "vt_tray", "vir_slot", "hms", "s_obj", "xcam":
		// These keys make up most of a full report and rarely change, so their merge is skipped if the hash is
		// unchanged.
		if hash := maphash.String(s.hashSeed, v.Raw); s.lastHashes[key] != hash || (isFullReport && !s.isComplete) {
			s.lastHashes[lenientjson.SanitizeText(key)] = hash
			s.haveListsChanged = true
			s.mergeList(key, v, isFullReport)
		}
	}
}

func (s *reportState) mergeList(key string, v gjson.Result, isFullReport bool) {
	switch {
	case key == "ams":
		s.mergeAMS(v, isFullReport)
	case key == "vt_tray":
		s.holder.merge(v)
	case key == "xcam":
		lenientjson.SetBool(&s.hasSpaghettiDetector, v.Get("spaghetti_detector"))
		lenientjson.SetBool(&s.hasFirstLayerInspector, v.Get("first_layer_inspector"))
	case !v.IsArray():
	case key == "vir_slot":
		s.holders = mergeTrays(s.holders, v, false)
	case key == "hms":
		s.hms = s.hms[:0]
		lenientjson.ForEachItem(v, func(entry gjson.Result) {
			if code := entry.Get("attr").Uint()<<32 | entry.Get("code").Uint()&0xFFFF_FFFF; code != 0 {
				s.hms = append(s.hms, code)
			}
		})
	case key == "s_obj":
		s.skippedObjectIDs = s.skippedObjectIDs[:0]
		lenientjson.ForEachItem(
			v,
			func(id gjson.Result) { s.skippedObjectIDs = append(s.skippedObjectIDs, int(id.Int())) },
		)
	}
}

func (s *reportState) mergeDevice(device gjson.Result) {
	// Ids from 16 up are spare nozzles on a rack.
	forEachNozzle := func(jsonArray gjson.Result, visit func(id int, entry gjson.Result)) {
		lenientjson.ForEachItem(jsonArray, func(entry gjson.Result) {
			if id, ok := parseID(entry); ok && id < 2 {
				visit(id, entry)
			}
		})
	}
	var extruder, nozzle gjson.Result
	lenientjson.ForEachMember(device, func(key string, v gjson.Result) {
		switch key {
		case "bed":
			lenientjson.SetNumber(&s.packed.bed, v.Get("info.temp"))
		case "ctc":
			lenientjson.SetNumber(&s.packed.chamber, v.Get("info.temp"))
		case "fila_switch":
			s.reportsTrackSwitch = v.IsObject()
		case "ht":
			lenientjson.SetNumber(&s.dryerModuleState, v.Get("state"))
		case "extruder":
			extruder = v
		case "nozzle":
			nozzle = v
		}
	})
	lenientjson.SetNumber(&s.extruderState, extruder.Get("state"))
	forEachNozzle(extruder.Get("info"), func(id int, entry gjson.Result) {
		lenientjson.SetNumber(&s.packed.nozzles[id], entry.Get("temp"))
		lenientjson.SetNumber(&s.feedSlots[id], entry.Get("snow"))
	})
	forEachNozzle(nozzle.Get("info"), func(id int, entry gjson.Result) {
		lenientjson.SetNumber(&s.nozzleDiameters[id], entry.Get("diameter"))
	})
}

// mergeVersion merges info, the reply to get_version, into s.
func (s *reportState) mergeVersion(info gjson.Result) {
	lenientjson.ForEachItem(info.Get("module"), func(module gjson.Result) {
		if module.Get("name").Str == "ota" {
			lenientjson.SetText(&s.firmwareVersion, module.Get("sw_ver"))
			for _, key := range []string{"project_name", "product_name"} {
				if name := module.Get(key); name.Str != "" {
					lenientjson.SetText(&s.productName, name)
				}
			}
		}
	})
}

func parseID(entry gjson.Result) (int, bool) {
	id := unknownValue
	lenientjson.SetNumber(&id, entry.Get("id"))
	return id, id >= 0 && id <= 255
}

func (s *reportState) getActiveExtruder() int { return int(s.extruderState >> 4 & 1) }

// areCommandsBlocked reports whether the printer refuses commands, according to bit 29 of fun. P1 and A1 printers do
// not send fun, and report an HMS entry instead.
func (s *reportState) areCommandsBlocked() bool {
	if s.fun == "" {
		return slices.Contains(s.hms, hmsCommandRefused)
	}
	bits, _ := strconv.ParseUint(s.fun[max(0, len(s.fun)-8):], 16, 32)
	return bits&(1<<29) != 0
}
