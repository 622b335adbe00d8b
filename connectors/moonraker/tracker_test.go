package moonraker

import (
	"encoding/json"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/mdns"
	"github.com/tidwall/gjson"
	"pgregory.net/rapid"

	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/connectors/lenientjson"
	"github.com/printherd/printherd/internal/fileformat/gcode"
	"github.com/printherd/printherd/internal/testenv"
)

// replayer passes messages to a stateTracker as a session does.
type replayer struct {
	stateTracker
	now time.Time
	connectors.Report
	printer.TelemetrySample
}

func (r *replayer) refreshReport() {
	var report *connectors.Report
	report, r.TelemetrySample = r.buildReport(r.now)
	if report != nil {
		r.Report = *report
	}
}

func (r *replayer) feedMessage(message string) *replayer {
	r.now = r.now.Add(250 * time.Millisecond)
	buffer := []byte(message)
	e := parseEnvelope(lenientjson.Parse(buffer))
	r.applyNotification(e.method.Str, e.params)
	clear(buffer) // overwrites the buffer, as the next message would
	r.refreshReport()
	return r
}

func formatUpdate(objects string) string {
	return `{"jsonrpc":"2.0","method":"notify_status_update","params":[{` + objects + `},857.1]}`
}

const midPrintStatus = `{"webhooks":{"state":"ready"},"print_stats":{"state":"printing","filename":"a.gcode","print_duration":9,"info":{"current_layer":null,"total_layer":null}},
"virtual_sdcard":{"file_position":150,"file_size":1000},"extruder":{"temperature":210,"target":210,"power":0.4},"toolhead":{"homed_axes":"xyz","extruder":"extruder"},
"filament_switch_sensor spare":{"enabled":true,"filament_detected":false},"exclude_object":{"objects":[{"name":"A"}],"excluded_objects":[]},
"print_task_config":{"filament_type":["PLA","NONE"],"filament_color_rgba":["FF0000FF",null],"filament_exist":[true,false]}}`

func newPrintingReplayer() *replayer {
	r := &replayer{now: time.Unix(1e9, 0)}
	r.applySnapshot(gjson.Parse(midPrintStatus))
	r.refreshReport()
	return r
}

func TestLayerAndRemainingTimeDeriveFromFilePosition(t *testing.T) {
	r := newPrintingReplayer()
	r.layout = newFileLayout("a.gcode", &gcode.Metadata{
		SizeBytes:        1000,
		EndOffset:        500,
		EstimatedSeconds: 100,
		Index:            gcode.Index{{Offset: 100, Seconds: 80}, {Offset: 300, Seconds: 20}},
	})
	for _, expected := range []printer.TelemetrySample{
		{FilePosition: 50, RemainingS: 100},
		{FilePosition: 200, LayerNumber: 1, Progress: 0.25, RemainingS: 60},
		{FilePosition: 400, LayerNumber: 2, Progress: 0.75, RemainingS: 10},
	} {
		r.feedMessage(formatUpdate(fmt.Sprintf(`"virtual_sdcard":{"file_position":%d.0}`, expected.FilePosition)))
		if r.LayerNumber != expected.LayerNumber || r.TotalLayerCount != 2 || r.Progress != expected.Progress ||
			r.RemainingS != expected.RemainingS {
			t.Errorf("actual %+v, expected %+v", r.TelemetrySample, expected)
		}
	}
	r.feedMessage(formatUpdate(`"virtual_sdcard":{"file_size":1200}`))
	if r.LayerNumber != 0 {
		t.Errorf("the index of a rewritten file returned layer %d", r.LayerNumber)
	}
}

func TestLongPauseMacroIsNotStaleFlag(t *testing.T) {
	r := newPrintingReplayer().feedMessage(
		formatUpdate(`"pause_resume":{"is_paused":true},"virtual_sdcard":{"file_position":160}`),
	)
	for range 40 {
		r.feedMessage(formatUpdate(`"extruder":{"temperature":209}`))
		if r.isPauseFlagStale {
			t.Fatal("clearing this flag would leave a print that cannot resume")
		}
	}
}

func TestEmptySpareToolSensorIsNotRunout(t *testing.T) {
	if r := newPrintingReplayer().feedMessage(
		formatUpdate(`"print_stats":{"state":"paused"},"pause_resume":{"is_paused":true}`),
	); len(
		r.Faults,
	) > 0 {
		t.Fatal(r.Faults)
	}
	for isDetected, expectedFaultCount := range map[string]int{"true": 0, "false": 2} { // the state at connection time
		r := &replayer{}
		r.applySnapshot(gjson.Parse(strings.NewReplacer(
			`"printing"`,
			`"paused"`,
			`"toolhead"`,
			`"filament_switch_sensor tool":{"enabled":true,"filament_detected":`+isDetected+`},"toolhead"`,
		).Replace(midPrintStatus)))
		r.refreshReport()
		if len(r.Faults) != expectedFaultCount {
			t.Fatal(isDetected, r.Faults)
		}
	}
}

func TestVendorErrorsAndStates(t *testing.T) {
	r := newPrintingReplayer().feedMessage(formatUpdate(`"print_stats":{"state":"self_check"}`))
	if r.State != printer.StatePrinting {
		t.Errorf("an unknown state ended the print: %s", r.State)
	}
	r.feedMessage(
		formatUpdate(
			`"print_stats":{"state":"error","message":"{\"code\":\"key243\",\"msg\":\"Move out of range\",\"values\":[]}"}`,
		),
	)
	if r.Job != (connectors.Job{Name: "a.gcode", Outcome: printer.PrintFailed, Message: "Move out of range"}) {
		t.Errorf("%+v", r.Job)
	}
	r.feedMessage(formatUpdate(`"print_stats":{"state":"self_check"}`))
	if r.State != printer.StateError {
		t.Errorf("an unknown state allows a start: %s", r.State)
	}
}

func TestCameraURLIsRestrictedToPrinterHost(t *testing.T) {
	for _, test := range [][3]string{
		{"http://192.0.2.14:7125", "/webcam/?action=snapshot", "http://192.0.2.14/webcam/?action=snapshot"},
		{"http://192.0.2.14:4408", "/webcam/?action=snapshot", "http://192.0.2.14:4408/webcam/?action=snapshot"},
		{"http://[2001:db8::1]:7125", "http://me:pw@localhost:8080/still", "http://[2001:db8::1]:8080/still"},
		{"http://192.0.2.14:7125", "http://192.0.2.99/still", ""},
		{"http://192.0.2.14:7125", "//example.com/still", ""},
		{"http://192.0.2.14:7125", "file:///still", ""},
	} {
		base, _ := url.Parse(test[0])
		if actual, err := resolveCameraURL(base, test[1]); actual != test[2] || (actual == "") != (err != nil) {
			t.Errorf("%s from %s is %q, %v", test[1], test[0], actual, err)
		}
	}
}

func TestUploadDigestIgnoresOnlyObjectProcessing(t *testing.T) {
	computeDigest := func(text string) *gcodeDigest {
		d := newGCodeDigest()
		for chunk := range slices.Chunk([]byte(text), 5) {
			_, _ = d.Write(chunk)
		}
		return d
	}
	const sent = "G28\r\nM486 S0\r\nG1 X1 E1 ; wall\r\n"
	for stored, expected := range map[string]bool{
		"; Pre-Processed\nEXCLUDE_OBJECT_DEFINE NAME=a\nG28\n\nG1 X1 E1\n": true,
		"G28\nG1 X2 E1\n": false,
		"G28\nG1 X1":      false,
		"G28G1 X1 E1\n":   false,
	} {
		if computeDigest(sent).isEqual(computeDigest(stored)) != expected {
			t.Errorf("%q: expected %v", stored, expected)
		}
	}
}

func TestInvalidFieldDoesNotDiscardUpdate(t *testing.T) {
	objects := []string{
		"print_stats",
		"virtual_sdcard",
		"extruder",
		"toolhead",
		"exclude_object",
		"print_task_config",
		"filament_switch_sensor spare",
	}
	invalidValues := []string{
		`null`,
		`true`,
		`-1`,
		`1e999`,
		`NaN`,
		`""`,
		"\"\xff\"",
		`[]`,
		`[null,7,{"name":{}}]`,
		`{}`,
		`{"total_layer":[]}`,
	}
	rapid.Check(t, func(t *rapid.T) {
		object := rapid.SampledFrom(objects).Draw(t, "object")
		value := rapid.SampledFrom(invalidValues).Draw(t, "value")
		if rapid.Bool().Draw(t, "in a field") {
			value = fmt.Sprintf(`{%q:%s}`, rapid.SampledFrom(listObjectFields(object)).Draw(t, "field"), value)
		}
		r := newPrintingReplayer().feedMessage(
			formatUpdate(fmt.Sprintf(`"fan":{"speed":0.5},%q:%s,"heater_bed":{"temperature":61}`, object, value)),
		)
		if _, err := json.Marshal(
			r.TelemetrySample,
		); err != nil || r.FanSpeed != 0.5 || r.BedC != 61 ||
			r.State != printer.StatePrinting {
			t.Fatalf("%s: %s %+v, %v", value, r.State, r.TelemetrySample, err)
		}
	})
}

func FuzzUpdate(f *testing.F) {
	f.Add(
		midPrintStatus,
		formatUpdate(
			`"print_stats":{"state":"paused","info":{"current_layer":1,"total_layer":2}},"pause_resume":{"is_paused":true},"gcode_move":{"speed_factor":1}`,
		),
	)
	f.Add(
		`{"configfile":{"settings":{"extruder":{"max_temp":250}}},"filename":"a","status":"error"}`,
		`{"method":"notify_klippy_shutdown"}`,
	)
	f.Fuzz(func(t *testing.T, snapshot, message string) {
		r := newPrintingReplayer()
		parsed := gjson.Parse(snapshot)
		r.layout = newFileLayout("a.gcode", &gcode.Metadata{
			SizeBytes:        1000,
			EndOffset:        500,
			EstimatedSeconds: 9,
			Index:            gcode.Index{{Offset: 100, Seconds: 8}, {Offset: 300, Seconds: 1}},
		})
		r.features = readFeatures(nil, parsed, parsed, parsed)
		r.feedMessage(message).applySnapshot(parsed)
		r.applyHistoryRow(parsed)
		if _, err := json.Marshal([]any{r.feedMessage(message).Report, r.TelemetrySample}); err != nil {
			t.Fatalf("the report cannot be encoded as JSON: %v", err)
		}
	})
}

func BenchmarkUpdate(b *testing.B) {
	r := newPrintingReplayer()
	message := []byte(
		formatUpdate(
			`"extruder":{"temperature":209.87,"power":0.4137},"heater_bed":{"temperature":60.02,"power":0.2511},` +
				`"virtual_sdcard":{"file_position":412},"print_stats":{"print_duration":1234.56789}`,
		),
	)
	b.ReportAllocs()
	for b.Loop() {
		r.feedMessage(string(message))
	}
}

// replayTrace replays the recording at path, and returns each change of state, outcome or fault, separated by spaces.
func replayTrace(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var transitions []string
	r := &replayer{}
	methods := map[string]string{}
	wasHomed := false // not every recording includes the homing state
	for line := range strings.Lines(string(data)) {
		entry := gjson.Parse(line)
		message := entry.Get("msg")
		direction := entry.Get("dir").Str
		e := parseEnvelope(message)
		r.now = time.Unix(1e9, 0).Add(time.Duration(entry.Get("t").Num * float64(time.Second)))
		switch status := message.Get("result.status"); {
		case entry.Get("conn").Exists():
		case direction == "send":
			methods[e.id.Raw] = e.method.Str
		case direction != "recv":
		case methods[e.id.Raw] == "printer.objects.subscribe" && status.Get("print_stats.state").Exists():
			r.applySnapshot(status)
			r.isReportable = true
		case status.IsObject() && r.isSubscribed:
			r.merge(status)
		// the recorder kept its subscription, whereas a session resubscribes
		case e.method.Str == "notify_klippy_ready" && r.klippyState == "ready":
		default:
			r.applyNotification(e.method.Str, e.params)
		}
		if !r.isReportable {
			continue
		}
		r.refreshReport()
		label := string(r.State)
		if r.Job.Outcome != "" {
			label += ":" + string(r.Job.Outcome)
		}
		for _, f := range r.Faults {
			label += "!" + f.Code
		}
		if r.State == printer.StatePaused && (r.isFalsePause || r.homedAxes == "" && wasHomed) &&
			r.checkResumable("") != nil {
			label += "(cannot resume)"
		}
		wasHomed = wasHomed || r.homedAxes == "xyz"
		if r.isPauseFlagStale {
			label += "(stale flag)"
		}
		transitions = append(transitions, label)
	}
	return strings.Join(slices.Compact(transitions), " ")
}

func TestTraces(t *testing.T) {
	for name, expected := range map[string]string{
		"a_print_with_layers":    "idle preparing printing idle:finished",
		"b_print_without_layers": "idle:finished preparing printing idle:finished",
		"c1_pause_resume_cancel": "idle preparing printing paused printing idle:finished preparing " +
			"printing idle:cancelled preparing printing paused idle:cancelled",
		"c2_commands_during_heat_wait": "idle preparing paused idle:cancelled preparing idle:cancelled " +
			"preparing error:failed!klippy_shutdown",
		"c3_idle_timeout_while_paused": "idle preparing paused paused(cannot resume) idle:failed",
		"d1_gcode_error":               "idle preparing printing idle:failed",
		"d2_damaged_files": "idle:failed preparing printing idle:finished preparing paused " +
			"paused!file_stopped(cannot resume) idle:failed",
		"e1_shutdown_and_firmware_restart": "idle preparing error:failed!klippy_shutdown error:failed idle:failed",
		"e2_klippy_killed":                 "idle preparing error:failed idle:failed",
		"e3_moonraker_restart_mid_print":   "idle preparing idle:finished preparing idle:finished",
		"e4_heater_fault_mcu_loss_config_error": "idle preparing error:failed!klippy_shutdown error:failed " +
			"idle:failed preparing error:failed!klippy_shutdown error:failed",
		"e5_start_too_soon_after_ready": "idle preparing paused paused(cannot resume) idle:failed",
		"f1_error_replies":              "idle preparing idle:cancelled preparing idle:finished",
		"f2_pause_when_idle_start_when_paused": "idle:finished preparing preparing(stale flag) paused preparing " +
			"preparing(stale flag) idle:cancelled",
		"f3_auth":               "", // the recording has no subscription to the job state
		"f4_concurrent_uploads": "", // the recording has no subscription to the job state
		"g_sensors_exclude_webcam_spoolman": "idle preparing printing paused!filament_runout paused printing " +
			"paused!filament_jam idle:cancelled",
		"h_large_upload": "idle:failed",
	} {
		if actual := replayTrace(t, testenv.RequireCorpusPath(t, "moonraker", name+".jsonl")); actual != expected {
			t.Errorf("%s:\nactual   %s\nexpected %s", name, actual, expected)
		}
	}
}

func TestRecordedPrintReportsAllLayers(t *testing.T) {
	data, err := os.ReadFile(testenv.RequireCorpusPath(t, "moonraker", "a_print_with_layers.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	r, layers := &replayer{isSubscribed: true}, []int{}
	r.klippyState = "ready"
	for line := range strings.Lines(string(data)) {
		r.feedMessage(gjson.Get(line, "msg").Raw)
		if r.State == printer.StatePrinting && r.LayerNumber > 0 {
			layers = append(layers, r.LayerNumber)
		}
	}
	if actual := slices.Compact(
		layers,
	); !slices.Equal(actual, []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 10}) ||
		r.TotalLayerCount != 10 {
		t.Fatal(actual, r.TotalLayerCount)
	}
}

func TestOnlyRecordedLoginErrorsCountAsRefusedLogins(t *testing.T) {
	for name, expected := range map[string]bool{"f3_auth": true, "f1_error_replies": false, "e2_klippy_killed": false} {
		data, err := os.ReadFile(testenv.RequireCorpusPath(t, "moonraker", name+".jsonl"))
		rpcErrors := gjson.GetBytes(data, `..#(dir=="recv")#.msg.error`).Array()
		if err != nil || len(rpcErrors) == 0 {
			t.Fatal(name, err)
		}
		for _, rpcErr := range rpcErrors {
			if (&rpcError{rpcErr.Get("code").Int(), rpcErr.Get("message").Str}).isUnauthorized() != expected {
				t.Errorf("%s: %s", name, rpcErr)
			}
		}
	}
}

func TestDiscoveryIgnoresOtherServices(t *testing.T) {
	entry := &mdns.ServiceEntry{
		Name:   "voron._moonraker._tcp.local.",
		Host:   "voron.local.",
		AddrV4: net.IPv4(192, 0, 2, 14),
		Port:   7125,
	}
	if actual, _ := parseServiceEntry(entry); actual != (connectors.DiscoveredPrinter{
		Name:    "voron",
		Kind:    "moonraker",
		Address: "http://192.0.2.14:7125",
	}) {
		t.Errorf("%+v", actual)
	}
	entry.Name = "speaker._airplay._tcp.local."
	if actual, ok := parseServiceEntry(entry); ok {
		t.Errorf("%+v", actual)
	}
}

func TestReadingReportsActiveTool(t *testing.T) {
	r := newPrintingReplayer().feedMessage(
		formatUpdate(`"extruder2":{"temperature":170,"target":210},"toolhead":{"extruder":"extruder2"}`),
	)
	if r.ToolIndex != 2 || r.NozzleC != 170 {
		t.Errorf("%+v", r.TelemetrySample)
	}
}
