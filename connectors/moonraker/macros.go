package moonraker

import (
	"slices"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/printherd/printherd/connectors/lenientjson"
)

const macroPrefix = "gcode_macro "

// The objects whose variables the connector reads. Klipper ignores the case of a macro's name in a
// command, but keeps it in the object's name and in SET_GCODE_VARIABLE.
const (
	resumeMacro         = macroPrefix + "RESUME"
	clientVariableMacro = macroPrefix + "_CLIENT_VARIABLE" // the settings of Mainsail's and Fluidd's macros
	printerParamMacro   = macroPrefix + "PRINTER_PARAM"    // the settings of Creality's macros
	frameMacro          = macroPrefix + "TIMELAPSE_TAKE_FRAME"
	renderMacro         = macroPrefix + "TIMELAPSE_RENDER"
	hyperlapseMacro     = macroPrefix + "HYPERLAPSE"
)

// macroVariables are the subscribed variables of the printers' stock macros.
type macroVariables struct {
	// hasIdleState is set for Mainsail's and Fluidd's RESUME. It reheats to savedNozzleC,
	// which their PAUSE stored, only if isRestoreEnabled and isIdleStateSet.
	hasIdleState, isIdleStateSet, isRestoreEnabled bool
	savedNozzleC                                   float64
	// runoutSensor is the object that Mainsail's and Fluidd's RESUME checks, and pauseIdleTimeoutS is the idle timeout
	// that their PAUSE sets.
	runoutSensor      string
	pauseIdleTimeoutS float64
	// crealityNozzleC is the temperature to which Creality's RESUME reheats.
	crealityNozzleC float64

	isTakingFrame, isRendering, isHyperlapseRunning bool
	areFramesEnabled, isParkEnabled                 bool
}

// listMacroFields returns the variables of object that macroVariables.merge reads.
func listMacroFields(object string) []string {
	switch {
	case strings.EqualFold(object, resumeMacro):
		return []string{"idle_state", "last_extruder_temp"}
	case strings.EqualFold(object, clientVariableMacro):
		return []string{"runout_sensor", "idle_timeout"}
	case strings.EqualFold(object, printerParamMacro):
		return []string{"hotend_temp"}
	case strings.EqualFold(object, frameMacro):
		return []string{"is_paused", "enable", "park"}
	case strings.EqualFold(object, renderMacro):
		return []string{"render"}
	case strings.EqualFold(object, hyperlapseMacro):
		return []string{"run"}
	}
	return nil
}

// merge stores value in the macro variable called field. Each name in listMacroFields belongs to one macro only.
func (m *macroVariables) merge(field string, value gjson.Result) {
	switch field {
	case "idle_state":
		m.hasIdleState = value.IsBool()
		lenientjson.SetBool(&m.isIdleStateSet, value)
	case "last_extruder_temp":
		lenientjson.SetBool(&m.isRestoreEnabled, value.Get("restore"))
		lenientjson.SetNumber(&m.savedNozzleC, value.Get("temp"))
	case "runout_sensor":
		lenientjson.SetText(&m.runoutSensor, value)
	case "idle_timeout":
		lenientjson.SetNumber(&m.pauseIdleTimeoutS, value)
	case "hotend_temp":
		lenientjson.SetNumber(&m.crealityNozzleC, value)
	case "is_paused":
		lenientjson.SetBool(&m.isTakingFrame, value)
	case "enable":
		lenientjson.SetBool(&m.areFramesEnabled, value)
	case "park":
		lenientjson.SetBool(&m.isParkEnabled, value.Get("enable"))
	case "render":
		lenientjson.SetBool(&m.isRendering, value)
	case "run":
		lenientjson.SetBool(&m.isHyperlapseRunning, value)
	}
}

// findMacroName returns the name of the macro object in the letter case that objects has, or "" if it is absent. The
// result has only the letters of object, and so is safe in G-code.
func findMacroName(objects []string, object string) string {
	index := slices.IndexFunc(objects, func(name string) bool {
		return len(name) == len(object) && strings.EqualFold(name, object)
	})
	if index < 0 {
		return ""
	}
	return objects[index][len(macroPrefix):]
}

// macroSources maps the name of each macro, in upper case, to its template.
type macroSources map[string]string

func readMacroSources(settings gjson.Result) macroSources {
	sources := macroSources{}
	lenientjson.ForEachMember(settings, func(section string, options gjson.Result) {
		name, isMacro := strings.CutPrefix(section, macroPrefix)
		if isMacro {
			sources[strings.ToUpper(name)] = options.Get("gcode").Str
		}
	})
	return sources
}

// callsAny reports whether the macro, or one that it calls, contains one of commands.
func (sources macroSources) callsAny(macro string, commands ...string) bool {
	isSeparator := func(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	isQueued := map[string]bool{macro: true}
	for queue := []string{macro}; len(queue) > 0; queue = queue[1:] {
		for line := range strings.Lines(strings.ToUpper(sources[queue[0]])) {
			code, _, _ := strings.Cut(line, ";")
			for token := range strings.FieldsFuncSeq(code, isSeparator) {
				if slices.Contains(commands, token) {
					return true
				}
				// SET_GCODE_VARIABLE names a macro without calling it.
				if sources[token] != "" && !isQueued[token] && !strings.Contains(code, "MACRO="+token) {
					isQueued[token] = true
					queue = append(queue, token)
				}
			}
		}
	}
	return false
}
