package sim

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/printherd/printherd/connectors/simulator"
)

// reportField is one key of a report, with its JSON-encoded value.
type reportField struct{ key, json string }

// sendReport sends every field if isFullReport is set, and otherwise only those that changed since this client's last
// report.
func (s *session) sendReport(isFullReport bool) {
	s.sendMu.Lock()
	defer s.sendMu.Unlock()
	if s.HasFault(simulator.Unresponsive) {
		return
	}
	state := s.State()
	// a real printer sends at least one report before a print ends
	if state.PrintCount != s.printCount && !state.IsActive() && state.Job != nil {
		running := state
		running.Phase = simulator.Heating
		s.sendState(running, isFullReport)
	}
	s.printCount = state.PrintCount
	s.sendState(state, isFullReport)
}

func (s *session) sendState(m simulator.State, isFullReport bool) {
	payload := make([]byte, 0, 8<<10)
	payload = append(payload, `{"print":{`...)
	if isFullReport {
		payload = append(payload, constantFields...)
		if !s.model.HasSmallController {
			payload = append(payload, largeControllerFields...)
		}
	}
	for _, f := range s.buildFields(m) {
		if isFullReport || s.sentFields[f.key] != f.json {
			payload = append(append(append(append(append(payload, '"'), f.key...), `":`...), f.json...), ',')
		}
		if s.model.HasSmallController {
			s.sentFields[f.key] = f.json
		}
	}
	s.sequence++
	messageKind := 1
	if isFullReport {
		messageKind = 0
	}
	s.Network.ReportCount.Add(1)
	s.publishPayload(
		fmt.Appendf(payload, `"command":"push_status","msg":%d,"sequence_id":"%d"}}`, messageKind, s.sequence),
	)
}

func (p *Printer) buildFields(m simulator.State) []reportField {
	p.mu.Lock()
	override := p.override
	p.mu.Unlock()
	if override.printCount != m.PrintCount || override.bootCount != m.BootCount {
		override = statusOverride{}
	}
	state, stage, printError := p.getJobState(m)
	var layerCount, percent, remainingMinutes int
	if m.Job != nil {
		layerCount = len(m.Job.LayerOffsets)
		percent = int(100 * m.ElapsedS / m.Job.DurationS)
		remainingMinutes = int(math.Ceil((m.Job.DurationS - m.ElapsedS) / 60))
	}
	job := cmp.Or(override.job, m.Job, &simulator.Job{})
	gcodeFile := job.Name
	if !p.model.HasSmallController && gcodeFile != "" {
		gcodeFile = "/data/Metadata/plate_1.gcode"
	}
	fields := []reportField{
		{"gcode_state", strconv.Quote(cmp.Or(override.state, state))},
		{"stg_cur", strconv.Itoa(stage)},
		{"print_error", strconv.Itoa(int(cmp.Or(override.printError, printError)))},
		{"hms", p.formatHMSList()},
		{"subtask_name", strconv.Quote(strings.TrimSuffix(job.Name, ".gcode.3mf"))},
		{"subtask_id", strconv.Quote(cmp.Or(job.ID, "0"))},
		{"task_id", strconv.Quote(cmp.Or(job.ID, "0"))},
		{"gcode_file", strconv.Quote(gcodeFile)},
		{"layer_num", strconv.Itoa(m.LayerNumber)},
		{"total_layer_num", strconv.Itoa(layerCount)},
		{"mc_percent", strconv.Itoa(percent)},
		{"mc_remaining_time", strconv.Itoa(remainingMinutes)},
		{"nozzle_temper", p.formatTemperature(m.Nozzle.Celsius)},
		{"nozzle_target_temper", p.formatTemperature(m.Nozzle.TargetC)},
		{"bed_temper", p.formatTemperature(m.Bed.Celsius)},
		{"bed_target_temper", p.formatTemperature(m.Bed.TargetC)},
		{"nozzle_diameter", fmt.Sprintf(`"%g"`, p.nozzleMM)},
		{"spd_mag", strconv.Itoa(m.SpeedPercent)},
		{"spd_lvl", strconv.Itoa(slices.Index(listSpeedLevels(), m.SpeedPercent) + 1)},
		{"s_obj", "[" + strings.Join(m.SkippedObjects, ",") + "]"},
		{"home_flag", map[bool]string{true: "-1066934785", false: "-1066934888"}[m.IsHomed]},
		{"ams", p.formatAMS(m)},
	}
	if p.HasFault(simulator.InvalidField) {
		fields = append(
			fields,
			reportField{"cooling_fan_speed", `{"now":[1]}`},
			reportField{"fail_reason", "\"\xff\xfe\""},
			reportField{"xcam", "7"},
		)
	}
	if p.model.HasSmallController {
		return append(
			fields,
			reportField{"chamber_temper", "5"},
			reportField{"vt_tray", formatTray(m, simulator.ExternalSlot, 254)},
		)
	}
	funFlags := `"11FFF9CFF"`
	if p.HasFault(simulator.DeveloperModeOff) {
		funFlags = `"13FFF9CFF"`
	}
	return append(
		fields,
		reportField{"fun", funFlags},
		reportField{"fun2", `"20"`},
		reportField{"device", p.formatDevice(m)},
		reportField{"vir_slot", "[" + formatTray(m, simulator.ExternalSlot, 255) + "]"},
	)
}

// formatTemperature returns celsius as text, rounded to the resolution of the model's sensors.
func (p *Printer) formatTemperature(celsius float64) string {
	if p.model.HasSmallController {
		return strconv.FormatFloat(math.Round(celsius*32)/32, 'f', -1, 64)
	}
	return strconv.FormatFloat(math.Round(celsius), 'f', 1, 64)
}

func (p *Printer) getJobState(m simulator.State) (state string, stage int, printError uint32) {
	switch m.Phase {
	case simulator.Heating:
		return "RUNNING", 2, 0
	case simulator.Printing:
		return "RUNNING", 0, 0
	case simulator.Paused:
		switch m.Cause {
		case simulator.Runout:
			return "PAUSE", 6, 0x0700_8011
		case simulator.Jam:
			return "PAUSE", 0, 0x0700_8010
		case simulator.Clog:
			return "PAUSE", 35, 0x0300_8016
		case simulator.LostSteps:
			return "PAUSE", 23, 0
		default:
			return "PAUSE", 16, 0x0300_8001
		}
	case simulator.Idle:
	}
	if !p.model.HasSmallController {
		stage = -1
	}
	switch m.Outcome {
	case simulator.Finished:
		return "FINISH", stage, 0
	case simulator.Cancelled:
		if p.HasFault(simulator.CancelCodeClears) {
			return "FAILED", stage, 0
		}
		return "FAILED", stage, 0x0300_400C
	case simulator.Failed:
		return "FAILED", stage, 0x0300_4000
	}
	return "IDLE", stage, 0
}

func (p *Printer) formatHMSList() string {
	var entries []string
	addEntry := func(isActive bool, attr, code uint32) {
		if isActive {
			entries = append(entries, fmt.Sprintf(`{"attr":%d,"code":%d}`, attr, code))
		}
	}
	addEntry(p.HasFault(simulator.Smoke), 0x0C00_0300, 0x0001_001E)
	addEntry(p.HasFault(simulator.HeaterDamaged), 0x0300_0100, 0x0001_0005)
	addEntry(p.HasFault(simulator.Spaghetti), 0x0C00_0300, 0x0003_0008)
	addEntry(p.HasFault(simulator.FirstLayer), 0x0C00_0300, 0x0003_0007)
	addEntry(p.model.HasSmallController && p.HasFault(simulator.DeveloperModeOff), 0x0500_0500, 0x0001_0007)
	return "[" + strings.Join(entries, ",") + "]"
}

func (p *Printer) formatAMS(m simulator.State) string {
	var presenceBits uint
	unitCount := 0
	for _, f := range m.Filaments {
		if f.Slot < 16 {
			presenceBits |= 1 << f.Slot
			unitCount = max(unitCount, f.Slot/4+1)
		}
	}
	var unitEntries []string
	for unit := range unitCount {
		var trays []string
		for slot := range 4 {
			trays = append(trays, formatTray(m, unit*4+slot, slot))
		}
		info := "1003"
		if unit == 0 && p.OtherHeaters().IsDrying {
			info = "1023"
		}
		unitEntries = append(unitEntries, fmt.Sprintf(`{"id":"%d","humidity":"4","temp":"26.1","info":%q,"tray":[%s]}`,
			unit, info, strings.Join(trays, ",")))
	}
	trayNow := m.ActiveSlot
	switch trayNow {
	case -1:
		trayNow = 255
	case simulator.ExternalSlot:
		trayNow = 254
	}
	return fmt.Sprintf(
		`{"ams":[%s],"ams_exist_bits":"%x","tray_exist_bits":"%x","tray_now":"%d","tray_tar":"%[4]d","insert_flag":true,"power_on_flag":true}`,
		strings.Join(unitEntries, ","),
		1<<unitCount-1,
		presenceBits,
		trayNow,
	)
}

// formatTray returns the JSON of the tray id, which holds the filament of m in slot. An empty tray has only its id.
func formatTray(m simulator.State, slot, id int) string {
	for _, f := range m.Filaments {
		if f.Slot == slot {
			color := strings.ToUpper(strings.TrimPrefix(f.Color, "#")) + "FF"
			return fmt.Sprintf(
				`{"id":"%d","tray_type":%q,"tray_color":%q,"cols":[%[3]q],%s}`,
				id,
				f.Material,
				color,
				trayFields,
			)
		}
	}
	return fmt.Sprintf(`{"id":"%d"}`, id)
}

func (p *Printer) formatDevice(m simulator.State) string {
	packTemperature := func(r simulator.HeaterReading) int { return int(r.TargetC)<<16 | int(math.Round(r.Celsius)) }
	feedSlot := m.ActiveSlot/4<<8 | m.ActiveSlot%4
	switch m.ActiveSlot {
	case -1:
		feedSlot = 0xFFFF
	case simulator.ExternalSlot:
		feedSlot = 0xFF00
	}
	otherHeaters := p.OtherHeaters()
	extruders := fmt.Sprintf(`{"id":0,"info":79,"snow":%d,"stat":0,"temp":%d}`, feedSlot, packTemperature(m.Nozzle))
	nozzles := fmt.Sprintf(`{"id":0,"diameter":%g,"type":"HS01","wear":0}`, p.nozzleMM)
	if p.model.NozzleCount == 2 {
		extruders += fmt.Sprintf(`,{"id":1,"info":8,"snow":65279,"stat":0,"temp":%d}`, otherHeaters.LeftNozzleC<<16|31)
		nozzles += fmt.Sprintf(`,{"id":1,"diameter":%g,"type":"HS01","wear":0}`, p.nozzleMM)
	}
	return fmt.Sprintf(
		`{"bed":{"info":{"temp":%d},"state":2},"ctc":{"info":{"temp":%d},"state":0},"extruder":{"info":[%s],"state":%d},"nozzle":{"exist":3,"info":[%s],"state":0},"type":1}`,
		packTemperature(m.Bed),
		otherHeaters.ChamberC<<16|31,
		extruders,
		p.model.NozzleCount,
		nozzles,
	)
}
