package gcode

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
)

// scanCommand processes one line that is not a comment. Like firmware, it accepts either letter case, a line number,
// and G-code words without separating spaces.
func (s *scanner) scanCommand(line []byte) {
	// Older Klipper versions skip all characters before the first letter.
	for len(line) > 0 && line[0]&^0x20-'A' >= 26 && line[0] != ';' {
		line = line[1:]
	}
	if len(line) == 0 || line[0] == ';' {
		return
	}
	if line[0]&^0x20 == 'N' {
		if _, end, ok := parseNumber(line, 1); ok {
			line = bytes.TrimSpace(line[end:])
			if len(line) == 0 {
				return
			}
		}
	}
	code, end, ok := parseNumber(line, 1)
	if !ok {
		s.scanMacro(line)
		return
	}
	args, integerCode := line[end:], int(code)
	if float64(integerCode) != code {
		return
	}
	switch line[0] &^ 0x20 {
	case 'G':
		s.scanGCommand(integerCode, args)
	case 'M':
		s.scanMCommand(integerCode, args)
	case 'T':
		if integerCode >= 0 && integerCode < maxSlots {
			s.toolIndex = integerCode
		}
	}
}

func (s *scanner) scanGCommand(code int, args []byte) {
	switch code {
	case 0, 1, 2, 3:
		s.scanMove(code, args)
	case 4:
		forEachWord(args, func(letter byte, value float64) {
			switch letter {
			case 'P':
				s.nominalSeconds += max(value, 0) / 1000
			case 'S':
				s.nominalSeconds += max(value, 0)
			}
		})
	case 20:
		s.unitScale = 25.4
	case 21:
		s.unitScale = 1
	case 28:
		s.originOffset = [3]float64{}
	case 90, 91:
		s.isRelative = code == 91
	case 92:
		s.setPosition(args)
	}
}

func (s *scanner) scanMCommand(code int, args []byte) {
	switch code {
	case 0, 1, 25, 125, 226, 600, 601:
		s.recordPauseCode(code, args)
	case 400:
		if startsWithPositiveWord(args, 'U') {
			s.recordPause("M400 U1", false)
		}
	case 82, 83:
		s.isExtruderRelative = code == 83
	case 104, 109:
		raiseTarget(&s.metadata.MaxNozzleC, args)
	case 140, 190:
		raiseTarget(&s.metadata.MaxBedC, args)
	case 141, 191:
		raiseTarget(&s.metadata.MaxChamberC, args)
	case 73:
		forEachWord(args, func(letter byte, value float64) {
			if letter == 'P' {
				s.recordPercentMark(value)
			}
		})
	case 620, 621:
		// "M620 S1A" begins a filament change; "M620 M" only enables the AMS.
		forEachWord(args, func(letter byte, _ float64) {
			if letter == 'S' {
				s.isChangingFilament = code == 620
			}
		})
	case 1002:
		s.metadata.IsBambu = s.metadata.IsBambu || bytes.Contains(args, []byte("gcode_claim_action"))
	case 500:
		s.recordSave()
	case 92, 206, 218, 301, 304, 665, 666, 851:
		s.recordCommand(
			&s.calibrationCommands,
			"M"+strconv.Itoa(code),
			"changes a calibration value that M500 then saves",
		)
	case 502:
		s.recordCommand(&s.sensitiveCommands, "M502", "resets the printer's configuration to factory values")
	case 28, 30:
		s.recordCommand(&s.sensitiveCommands, "M"+strconv.Itoa(code), "writes or deletes a file on the printer")
	case 997:
		s.recordCommand(&s.sensitiveCommands, "M997", "updates the printer's firmware")
	}
}

func raiseTarget(maxTarget *float64, args []byte) {
	forEachWord(args, func(letter byte, value float64) {
		if letter == 'S' || letter == 'R' {
			*maxTarget = max(*maxTarget, value)
		}
	})
}

// scanMacro processes line, a Klipper command such as "PRINT_START BED=110".
func (s *scanner) scanMacro(line []byte) {
	line, _, _ = bytes.Cut(line, []byte(";"))
	// Klipper ends a name at the first character that cannot be part of one.
	end := bytes.IndexFunc(line, func(r rune) bool { return r != '_' && (r|0x20 < 'a' || r|0x20 > 'z') })
	if end < 0 {
		end = len(line)
	}
	name := strings.ToUpper(string(line[:end]))
	if name == "PAUSE" {
		s.recordPause(name, false)
	}
	if effect := describeMacroEffect(name); effect != "" {
		s.recordCommand(&s.sensitiveCommands, name, effect)
	}
	if name != "SET_HEATER_TEMPERATURE" && !strings.Contains(name, "START") {
		return
	}
	params := map[string]string{}
	for field := range strings.FieldsSeq(strings.ToUpper(string(line[end:]))) {
		key, value, _ := strings.Cut(field, "=")
		params[key] = strings.Trim(value, `"'`)
	}
	if name == "SET_HEATER_TEMPERATURE" {
		params = map[string]string{params["HEATER"]: params["TARGET"]}
	}
	for key, value := range params {
		// Unlike a G-code number, a macro parameter may have an exponent.
		target, err := strconv.ParseFloat(value, 64)
		if maxTarget := s.findMaxTarget(key); maxTarget != nil && err == nil && target > *maxTarget {
			*maxTarget = min(target, 1e6)
		}
	}
}

// findMaxTarget returns the maximum-target field of the heater that a name such as T_BED, EXTRUDER1 or HOTEND_TEMP
// refers to, or nil.
func (s *scanner) findMaxTarget(name string) *float64 {
	parts := slices.DeleteFunc(strings.Split(name, "_"), func(part string) bool {
		return slices.Contains([]string{
			"T",
			"TEMP",
			"TEMPERATURE",
			"HEATER",
			"FIRST",
			"INITIAL",
			"OTHER",
			"LAYER",
		}, part)
	})
	switch strings.TrimSuffix(strings.TrimRight(strings.Join(parts, "_"), "0123456789"), "TEMP") {
	case "EXTRUDER", "HOTEND", "NOZZLE":
		return &s.metadata.MaxNozzleC
	case "BED":
		return &s.metadata.MaxBedC
	case "CHAMBER":
		return &s.metadata.MaxChamberC
	}
	return nil
}

func describeMacroEffect(name string) string {
	switch name {
	case "SAVE_CONFIG":
		return "rewrites the printer's configuration file and restarts Klipper"
	case "SAVE_VARIABLE":
		return "changes a variable saved on the printer's host"
	case "Z_OFFSET_APPLY_PROBE", "Z_OFFSET_APPLY_ENDSTOP", "PID_CALIBRATE", "PROBE_CALIBRATE", "Z_ENDSTOP_CALIBRATE",
		"SHAPER_CALIBRATE", "DELTA_CALIBRATE":
		return "changes a calibration value that the next SAVE_CONFIG keeps"
	case "RUN_SHELL_COMMAND":
		return "runs a program on the printer's host"
	case "RESTART", "FIRMWARE_RESTART", "REBOOT", "SHUTDOWN":
		return "restarts or shuts down the printer"
	}
	return ""
}

func (s *scanner) recordCommand(commandList *[]Command, name, effect string) {
	if !slices.ContainsFunc(*commandList, func(c Command) bool { return c.Name == name }) {
		*commandList = append(*commandList, Command{Name: name, Line: s.lineNumber, Effect: effect})
	}
}

// saveCommand is one occurrence of M500, which saves the firmware settings.
type saveCommand struct {
	lineNumber    int
	isInStartCode bool
}

// recordSave records the first M500 in the start code and the first M500 after the start code.
func (s *scanner) recordSave() {
	save := saveCommand{lineNumber: s.lineNumber, isInStartCode: !s.hasLayerMarkers}
	if n := len(s.saves); n == 0 || s.saves[n-1].isInStartCode != save.isInStartCode {
		s.saves = append(s.saves, save)
	}
}

// listSensitiveCommands returns the sensitive commands in the file, except the M500 with which Bambu's stock start code
// saves its bed mesh.
func (s *scanner) listSensitiveCommands() []Command {
	commands := s.sensitiveCommands
	if len(s.saves) > 0 {
		commands = append(commands, s.calibrationCommands...)
	}
	for _, save := range s.saves {
		if isStockSave := s.metadata.IsBambu && s.hasLayerMarkers && save.isInStartCode; !isStockSave {
			commands = append(commands, Command{
				Name:   "M500",
				Line:   save.lineNumber,
				Effect: "overwrites the printer's saved configuration",
			})
			break
		}
	}
	slices.SortFunc(commands, func(a, b Command) int { return a.Line - b.Line })
	return commands
}
