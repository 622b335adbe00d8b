package moonraker

import (
	"image"
	"image/color"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
)

const (
	cancelledObjects = `"print_stats":{"state":"cancelled"},"virtual_sdcard":{"file_position":0,"file_size":0}`
	pausedObjects    = `"print_stats":{"state":"paused"},"pause_resume":{"is_paused":true}`
)

func formatResponse(line string) string {
	return `{"jsonrpc":"2.0","method":"notify_gcode_response","params":[` + strconv.Quote(line) + `]}`
}

// advanceClock delivers an update that changes nothing, after delay, and returns r.
func (r *replayer) advanceClock(delay time.Duration) *replayer {
	r.now = r.now.Add(delay)
	return r.feedMessage(formatUpdate(`"fan":{"speed":0}`))
}

func TestCancelIsClassifiedByPrecedingError(t *testing.T) {
	moveErrorMessage := formatResponse("!! Move out of range")
	progressUpdate := formatUpdate(`"virtual_sdcard":{"file_position":160}`)
	for name, test := range map[string]struct {
		replayer *replayer
		expected printer.PrintOutcome
	}{
		"error": {newPrintingReplayer().feedMessage(moveErrorMessage), printer.PrintFailed},
		"progress before error": {
			newPrintingReplayer().feedMessage(moveErrorMessage).feedMessage(progressUpdate),
			printer.PrintFailed,
		},
		"slow cancel macro": {
			newPrintingReplayer().feedMessage(moveErrorMessage).advanceClock(15 * time.Second),
			printer.PrintFailed,
		},
		"error just after resume": {
			newPrintingReplayer().feedMessage(formatUpdate(pausedObjects)).feedMessage(moveErrorMessage),
			printer.PrintFailed,
		},
		"no error": {
			newPrintingReplayer().feedMessage(formatResponse("// Unknown command")),
			printer.PrintCancelled,
		},
		"progress after error": {
			newPrintingReplayer().feedMessage(moveErrorMessage).advanceClock(time.Second).feedMessage(progressUpdate),
			printer.PrintCancelled,
		},
		"old error": {
			newPrintingReplayer().feedMessage(moveErrorMessage).advanceClock(time.Minute),
			printer.PrintCancelled,
		},
		"error during a pause": {
			newPrintingReplayer().feedMessage(formatUpdate(pausedObjects)).feedMessage(moveErrorMessage).advanceClock(
				time.Second,
			),
			printer.PrintCancelled,
		},
		"error before the start": {
			newPrintingReplayer().feedMessage(moveErrorMessage).feedMessage(formatResponse("File selected")),
			printer.PrintCancelled,
		},
	} {
		actual := test.replayer.feedMessage(formatUpdate(cancelledObjects)).Job.Outcome
		if actual != test.expected {
			t.Errorf("%s: outcome = %q, expected %q", name, actual, test.expected)
		}
	}
}

func TestErrorDeliveredAfterCancelledStateFailsPrint(t *testing.T) {
	r := newPrintingReplayer()
	r.review = reviewIdle
	actual := r.feedMessage(formatUpdate(cancelledObjects)).Job.Outcome
	if actual != "" {
		t.Fatalf("outcome before the review = %q", actual)
	}
	job := r.feedMessage(formatResponse("!! Move out of range")).Job
	if job.Outcome != printer.PrintFailed {
		t.Fatalf("job = %+v", job)
	}
}

func TestFindFileError(t *testing.T) {
	selected := consoleEntry{text: "File selected", timeS: 100}
	failure := consoleEntry{text: "!! bad", timeS: 200}
	for name, test := range map[string]struct {
		entries  []consoleEntry
		endTimeS float64
		expected string
	}{
		"at the end":          {[]consoleEntry{selected, failure}, 200.1, "bad"},
		"no history":          {[]consoleEntry{selected, failure}, 0, "bad"},
		"row of an old print": {[]consoleEntry{selected, failure}, 50, "bad"},
		"after a frame": {
			[]consoleEntry{{"SET_GCODE_VARIABLE MACRO=TIMELAPSE_TAKE_FRAME", 199.5, true}, failure},
			200.1,
			"bad",
		},
		"long before the end":  {[]consoleEntry{selected, failure}, 300, ""},
		"after the end":        {[]consoleEntry{selected, failure}, 150, ""},
		"of an earlier print":  {[]consoleEntry{failure, {text: "File selected", timeS: 201}}, 203, ""},
		"of a console command": {[]consoleEntry{selected, {"G1 X999", 199.9, true}, failure}, 203, ""},
		"console cancel":       {[]consoleEntry{selected, failure, {"cancel_print", 202, true}}, 203, ""},
	} {
		actual := findFileError(test.entries, test.endTimeS)
		if actual != test.expected {
			t.Errorf("%s: error = %q, expected %q", name, actual, test.expected)
		}
	}
}

func TestTimelapseFrameIsPrintingUntilTimeout(t *testing.T) {
	r := newPrintingReplayer().feedMessage(
		formatUpdate(pausedObjects + `,"gcode_macro timelapse_take_frame":{"is_paused":true}`),
	)
	r.advanceClock(50 * time.Second)
	if r.State != printer.StatePrinting || r.Stage != "" || r.isPauseFlagStale {
		t.Fatalf("in a frame: %+v", r.Report)
	}
	r.feedMessage(
		formatUpdate(`"pause_resume":{"is_paused":false},"gcode_macro timelapse_take_frame":{"is_paused":false}`),
	)
	if r.State != printer.StatePrinting {
		t.Fatalf("state at the end of a frame = %s", r.State)
	}
	r.feedMessage(formatUpdate(`"print_stats":{"state":"printing"}`))
	r.feedMessage(formatUpdate(pausedObjects + `,"gcode_macro timelapse_take_frame":{"is_paused":true}`))
	r.advanceClock(50 * time.Second)
	if r.State != printer.StatePrinting {
		t.Fatalf("state in the second frame = %s", r.State)
	}
	r.advanceClock(15 * time.Second)
	if r.State != printer.StatePaused {
		t.Fatalf("state in a stuck frame = %s", r.State)
	}
}

func TestTimelapseRenderingIsStage(t *testing.T) {
	r := newPrintingReplayer().feedMessage(
		formatUpdate(pausedObjects + `,"gcode_macro TIMELAPSE_RENDER":{"render":true}`),
	)
	r.advanceClock(5 * time.Minute)
	if r.State != printer.StatePrinting || r.Stage != renderStage {
		t.Fatalf("report = %+v", r.Report)
	}
}

func TestPauseBeforeFirstExtrusionIsNoFault(t *testing.T) {
	for name, objects := range map[string]string{
		"PAUSE":          `"print_stats":{"state":"paused","print_duration":0},"pause_resume":{"is_paused":true}`,
		"M25":            `"print_stats":{"state":"paused","print_duration":0}`,
		"M25 while cold": `"print_stats":{"state":"paused","print_duration":4e-16},"extruder":{"target":0}`,
	} {
		r := newPrintingReplayer().feedMessage(formatUpdate(objects)).advanceClock(time.Minute)
		if r.State != printer.StatePaused || !r.PausedInWarmUp || len(r.Faults) > 0 {
			t.Errorf("%s: report = %+v", name, r.Report)
		}
	}
	if newPrintingReplayer().feedMessage(formatUpdate(pausedObjects)).PausedInWarmUp {
		t.Error("a pause in mid print has PausedInWarmUp")
	}
}

func TestClassifyShutdown(t *testing.T) {
	const adc = "MCU 'mcu' shutdown: ADC out of range"
	for message, expected := range map[string]printer.FaultKind{
		adc + "  Sensor 'extruder1' temperature 289.890 not in range 0.000:280.000":                  printer.FaultOverheat,
		adc + "  Sensor 'temperature_sensor chamber' temperature 101.000 not in range 0.000:100.000": printer.FaultOverheat,
		adc + "  Sensor 'heater_bed' temperature -90.037 not in range -10.000:120.000":               printer.FaultHeaterSensor,
		adc + "  Sensor 'heater_generic dryer' temperature 3000.000 not in range 0.000:90.000":       printer.FaultHeaterSensor,
		adc + " extruder_temp:-51.2 mcu_temp:-3":                                                     printer.FaultHeaterSensor,
		adc:                                                                                          printer.FaultHeaterSensor,
		"MCU 'mcu' shutdown: Thermocouple reader fault":                                              printer.FaultHeaterSensor,
		adc + "  Sensor 'temperature_sensor mcu' temperature 100.000 not in range 0.000:90.000":      "",
		adc + "  Sensor 'temperature_sensor chamber' temperature -90.000 not in range 0.000:100.000": "",
		adc + " mcu_temp:-3":                           "",
		"Heater extruder not heating at expected rate": "",
		"Shutdown due to webhooks request":             "",
	} {
		actual := classifyShutdown(message)
		if actual != expected {
			t.Errorf("classifyShutdown(%q) = %q, expected %q", message, actual, expected)
		}
	}
}

func TestMacroNamesIgnoreCase(t *testing.T) {
	objects := []string{"gcode_macro load_filament", "gcode_macro Unload_Filament", "gcode_macro cancel_print"}
	f := readFeatures(objects, gjson.Result{}, gjson.Result{}, gjson.Result{})
	if !f.hasLoadMacro || !f.hasUnloadMacro || !f.hasCancelMacro {
		t.Fatalf("features = %+v", f)
	}
}

func TestColdResumeNeedsReheatingMacro(t *testing.T) {
	for source, expected := range map[string]bool{
		`m109 S{temp}\nRESUME_BASE`:            true,
		`_REHEAT\nRESUME_BASE`:                 true,
		``:                                     true,
		`G1 E2 ; no M109\nRESUME_BASE\nRESUME`: false,
	} {
		r := newPrintingReplayer().feedMessage(
			formatUpdate(pausedObjects + `,"extruder":{"temperature":140,"target":140}`),
		)
		configStatus := gjson.Parse(`{"configfile":{"settings":{"gcode_macro resume":{"gcode":"` + source + `"},` +
			`"gcode_macro _reheat":{"gcode":"TEMPERATURE_WAIT SENSOR=extruder MINIMUM=200"}}}}`)
		r.features = readFeatures([]string{"gcode_macro RESUME"}, gjson.Result{}, gjson.Result{}, configStatus)
		if err := r.checkResumable("bay-4"); (err == nil) != expected {
			t.Errorf("RESUME %q: error = %v", source, err)
		}
	}
}

func TestCooledResumeWithoutFilamentIsRefusedBeforeReheating(t *testing.T) {
	r := newPrintingReplayer().feedMessage(formatUpdate(pausedObjects +
		`,"gcode_macro _CLIENT_VARIABLE":{"runout_sensor":"filament_switch_sensor spare"},` +
		`"gcode_macro RESUME":{"idle_state":true,"last_extruder_temp":{"restore":true,"temp":210}}`))
	if err := r.checkResumable(
		"bay-4",
	); errcode.CodeOf(err) != errcode.Refused ||
		!strings.Contains(err.Error(), "no filament") {
		t.Fatalf("error = %v", err)
	}
}

func TestTransformPixels(t *testing.T) {
	source := image.NewRGBA(image.Rect(0, 0, 3, 2))
	for i := range 6 {
		source.SetRGBA(i%3, i/3, color.RGBA{R: uint8(i + 1)})
	}
	for webcam, expected := range map[string][]uint8{
		`{"rotation":90}`:                        {4, 1, 5, 2, 6, 3},
		`{"rotation":180}`:                       {6, 5, 4, 3, 2, 1},
		`{"rotation":270}`:                       {3, 6, 2, 5, 1, 4},
		`{"rotation":45,"flip_horizontal":true}`: {3, 2, 1, 6, 5, 4},
		`{"flip_vertical":true}`:                 {4, 5, 6, 1, 2, 3},
		`{"rotation":90,"flip_horizontal":true}`: {1, 4, 2, 5, 3, 6},
	} {
		var actual []uint8
		for pixel := range slices.Chunk(readOrientation(gjson.Parse(webcam)).transformPixels(source).Pix, 4) {
			actual = append(actual, pixel[0])
		}
		if !slices.Equal(actual, expected) {
			t.Errorf("%s: pixels = %v, expected %v", webcam, actual, expected)
		}
	}
}

func TestUpdateDoesNotAllocate(t *testing.T) {
	r := newPrintingReplayer()
	messages := []gjson.Result{
		gjson.Parse(formatUpdate(`"extruder":{"temperature":209.87},"virtual_sdcard":{"file_position":412},` +
			`"idle_timeout":{"state":"Printing"}`)),
		gjson.Parse(formatResponse("B:60.0 /60.0 T0:209.9 /210.0")),
	}
	allocationCount := testing.AllocsPerRun(10, func() {
		for _, message := range messages {
			e := parseEnvelope(message)
			r.applyNotification(e.method.Str, e.params)
			r.buildReport(r.now)
		}
	})
	if allocationCount != 0 {
		t.Fatalf("an update made %v allocations, expected 0", allocationCount)
	}
}
