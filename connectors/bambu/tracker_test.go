package bambu

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/internal/fileformat/threemf"
)

// replayer passes messages to a stateTracker as a session does, at one message per second.
type replayer struct {
	stateTracker
	now time.Time
	connectors.Report
	printer.TelemetrySample
}

func newReplayer(serial string) *replayer {
	return &replayer{
		reportState:       newReportState(),
		model:             findModelBySerial(serial),
		cancelCodeTimeout: 5 * time.Second,
		now:               time.Unix(1e9, 0),
	}
}

func (r *replayer) feedMessage(message string) *replayer {
	r.now = r.now.Add(time.Second)
	buffer := []byte(message)
	r.applyMessage(buffer, &messageBuffer{})
	clear(buffer) // overwrites the buffer, as the next message would
	if r.isComplete {
		var report *connectors.Report
		report, r.TelemetrySample = r.buildReport(r.now)
		if report != nil {
			r.Report = *report
		}
	}
	return r
}

func (r *replayer) feedDelta(members string) *replayer {
	return r.feedMessage(`{"print":{` + members + `,"command":"push_status","msg":1}}`)
}

func (r *replayer) listSlots() (names []string) {
	for _, f := range r.Filaments {
		names = append(names, f.Slot+" "+f.Material)
	}
	return names
}

const finishedP1SReport = `{"print":{"gcode_state":"FINISH","subtask_name":"old","stg_cur":0,"layer_num":90,"total_layer_num":90,"mc_percent":100,
"mc_remaining_time":7,"nozzle_temper":25.5,"nozzle_target_temper":0,"bed_temper":24,"chamber_temper":5,"nozzle_diameter":"0.4","print_error":0,
"hms":[],"home_flag":-1,"cooling_fan_speed":"0","ams":{"tray_exist_bits":"10003","tray_now":"255","ams":[
{"id":"0","tray":[{"id":"0","tray_type":"PLA","tray_color":"FF0000FF","remain":50,"tray_weight":"1000"},{"id":"1","tray_type":"PETG","tray_color":"00000000"},{"id":"2"}]},
{"id":"128","tray":[{"id":"0","tray_type":"PA","tray_color":"101010FF"}]}]},
"vt_tray":{"id":"254","tray_type":"TPU","tray_color":"FFFFFFFF"},"command":"push_status","msg":0}}`

func newFinishedReplayer() *replayer {
	return newReplayer("01P00A000000001").feedMessage(finishedP1SReport)
}

func newPrintingReplayer() *replayer {
	return newFinishedReplayer().feedDelta(`"gcode_state":"RUNNING","subtask_name":"new","layer_num":5,"mc_percent":10`)
}

func TestFullReport(t *testing.T) {
	r := newFinishedReplayer()
	expected := []printer.Filament{
		{Slot: "A1", Material: "PLA", Color: "#FF0000", RemainingG: new(500.0)},
		{Slot: "A2", Material: "PETG", Color: "#000000"}, {Slot: "HT-A", Material: "PA", Color: "#101010"},
	}
	if !cmp.Equal(r.Filaments, expected) || r.Model != "P1S" || r.State != printer.StateIdle ||
		r.TelemetrySample != (printer.TelemetrySample{
			NozzleC:         25.5,
			BedC:            24,
			LayerNumber:     90,
			TotalLayerCount: 90,
			Progress:        1,
		}) {
		t.Fatalf("%+v %+v", r.Report, r.TelemetrySample)
	}
}

func TestFailure05ScreenDismissalIsNotStart(t *testing.T) {
	r := newFinishedReplayer().feedMessage(
		`{"print":{"command":"project_file","subtask_name":"new","gcode_state":"RUNNING","result":"success"}}`,
	)
	for _, members := range []string{`"subtask_name":"new"`, `"gcode_state":"IDLE"`} {
		r.feedDelta(members)
		if r.State != printer.StateIdle || r.Job != (connectors.Job{Name: "old", Outcome: printer.PrintFinished}) {
			t.Fatalf("after %s: %+v", members, r.Report)
		}
	}
}

func TestFailure11CancelIsReportedOnce(t *testing.T) {
	r := newPrintingReplayer().feedDelta(`"gcode_state":"FAILED"`)
	for range 3 {
		r.feedDelta(`"bed_temper":50`)
		if r.Job.Outcome != "" {
			t.Fatalf("outcome set before the code could arrive: %+v", r.Job)
		}
	}
	r.feedDelta(`"print_error":50348044`)
	for i := range 10 {
		r.feedDelta(fmt.Sprintf(`"print_error":%d`, i%2*50348044))
		if r.Job.Outcome != printer.PrintCancelled || len(r.Faults) > 0 {
			t.Fatalf("%+v", r.Report)
		}
	}
	r = newPrintingReplayer().feedDelta(`"gcode_state":"FAILED"`)
	for range 5 {
		r.feedMessage("")
	}
	if r.Job.Outcome != printer.PrintFailed {
		t.Fatalf("with no code at all: %+v", r.Job)
	}
}

func TestFailure12NoStateBeforeFullReport(t *testing.T) {
	r := newReplayer(
		"01P",
	).feedDelta(`"gcode_state":"IDLE"`).
		feedMessage(`{"print":{"command":"push_status","bed_temper":60}}`)
	if r.State != "" {
		t.Fatalf("reported from partial reports: %+v", r.Report)
	}
	r.feedMessage(strings.NewReplacer("FINISH", "RUNNING", `"stg_cur":0`, `"stg_cur":4`).Replace(finishedP1SReport))
	if r.State != printer.StatePrinting || r.Stage != "changing filament" || r.LayerNumber != 90 ||
		r.Job != (connectors.Job{Name: "old"}) {
		t.Fatalf("%+v %+v", r.Report, r.TelemetrySample)
	}
}

func TestFailure15LayerIsZeroDuringWarmUpAndTotalIsKept(t *testing.T) {
	r := newFinishedReplayer()
	for _, members := range []string{
		`"gcode_state":"PREPARE"`,
		`"gcode_state":"RUNNING","layer_num":0,"stg_cur":2`,
		`"layer_num":1,"stg_cur":8`,
	} {
		r.feedDelta(members)
		if r.State != printer.StatePreparing || r.LayerNumber != 0 {
			t.Fatalf("after %s: %s on layer %d", members, r.State, r.LayerNumber)
		}
	}
	r.feedDelta(`"stg_cur":0`)
	if r.State != printer.StatePrinting || r.LayerNumber != 1 || r.TotalLayerCount != 90 {
		t.Fatalf("%s %+v", r.State, r.TelemetrySample)
	}
}

func TestFailure24SpoolMergeRules(t *testing.T) {
	r := newFinishedReplayer()
	for _, step := range [][2]string{
		{`{"tray_exist_bits":"0","power_on_flag":false}`, "A1 PLA,A2 PETG,HT-A PA"},
		{`{"ams":[{"id":"128","tray":[{"id":"0","state":9}]}]}`, "A1 PLA,A2 PETG,HT-A PA"},
		{`{"ams":[{"id":"0","tray":[{"id":"1","remain":3}]}]}`, "A1 PLA,A2 PETG,HT-A PA"},
		{`{"ams":[{"id":"0","tray":[{"id":"1","state":10}]}]}`, "A1 PLA,HT-A PA"},
		{`{"tray_exist_bits":"3"}`, "A1 PLA"},
		{`{"tray_now":"254"}`, "A1 PLA,Ext TPU"},
		{
			`{"tray_now":"255","tray_exist_bits":"2000000","ams":[{"id":"16","tray":[{"id":"1","tray_type":"ASA"}]}]}`,
			"Lite2 ASA",
		},
	} {
		if actual := strings.Join(r.feedDelta(`"ams":`+step[0]).listSlots(), ","); actual != step[1] {
			t.Fatalf("after %s: %s, expected %s", step[0], actual, step[1])
		}
	}
	if actual := r.feedMessage(`{"print":{"command":"push_status","gcode_state":"IDLE","ams":{"ams":[]}}}`).
		listSlots(); !slices.Equal(
		actual,
		[]string{"Ext TPU"},
	) {
		t.Fatalf("a full report without units leaves %q", actual)
	}
}

func TestFailure25CodesAreClassified(t *testing.T) {
	for members, expected := range map[string]printer.FaultKind{
		`"print_error":50364417`:                                    "",
		`"print_error":83902465`:                                    "",
		`"print_error":50331650`:                                    "",
		`"print_error":83935249`:                                    printer.FaultAdvisory,
		`"print_error":83902467`:                                    printer.FaultStartRefused,
		`"print_error":117538833`:                                   printer.FaultRunout,
		`"print_error":134184977`:                                   printer.FaultRunout,
		`"print_error":50364419`:                                    printer.FaultSpaghetti,
		`"gcode_state":"PAUSE","stg_cur":23`:                        printer.FaultLostSteps,
		`"gcode_state":"PAUSE","stg_cur":20,"print_error":50364424`: printer.FaultThermal,
		`"hms":[{"attr":201327360,"code":196615}]`:                  printer.FaultFirstLayer,
		`"hms":[{"attr":83887616,"code":131184}]`:                   printer.FaultAdvisory,
		`"hms":[{"attr":50331904,"code":65537}]`:                    printer.FaultOverheat,
	} {
		var actual printer.FaultKind
		if faults := newPrintingReplayer().feedDelta(members).Faults; len(faults) > 0 {
			actual = faults[0].Kind
		}
		if actual != expected {
			t.Errorf("%s is %q, expected %q", members, actual, expected)
		}
	}
}

func TestUnknownStateAllowsNoStartAndEndsNoPrint(t *testing.T) {
	if idle, busy := newFinishedReplayer().feedDelta(`"gcode_state":"INIT"`),
		newPrintingReplayer().feedDelta(`"gcode_state":"DRYING"`); idle.State != printer.StateError ||
		busy.State != printer.StatePrinting {
		t.Fatal(idle.State, busy.State)
	}
}

func TestFindModelAcceptsEveryAlias(t *testing.T) {
	for _, m := range ListModels() {
		id := threemf.FindBambuModelID("Bambu Lab " + strings.Replace(m.Name, "X1C", "X1 Carbon", 1))
		for _, name := range []string{m.Name, id, strings.ToLower(id), "Bambu Lab " + strings.ToUpper(m.Name)} {
			if actual, _ := FindModel(name); actual != m || findModelBySerial(m.SerialPrefix+"00A1") != m {
				t.Errorf("%q is %+v", name, actual)
			}
		}
	}
	for alias, expected := range map[string]string{
		"3DPrinter-X1-Carbon": "X1C",
		"bambu a1_mini":       "A1 mini",
		"O2D":                 "H2D Pro",
		"O1C2":                "H2C",
	} {
		if actual, _ := FindModel(alias); actual.Name != expected {
			t.Errorf("%q is %+v", alias, actual)
		}
	}
	r := newReplayer(
		"99Z",
	).feedMessage(
		`{"info":{"command":"get_version","module":[{"name":"ota","sw_ver":"01.02","product_name":"Bambu Lab Z9"}]}}`,
	).
		feedMessage(finishedP1SReport)
	if r.Model != "Z9" || r.Firmware != "01.02" || r.Limits.BedMaxC != 80 {
		t.Errorf("unknown model: %+v", r.DeviceState)
	}
}

func TestInvalidFieldDoesNotDiscardReport(t *testing.T) {
	keys := []string{
		"ams",
		"hms",
		"device",
		"vt_tray",
		"vir_slot",
		"xcam",
		"s_obj",
		"fun",
		"stg_cur",
		"nozzle_temper",
		"gcode_state",
		"print_error",
		"sequence_id",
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
		`[null,7,{"id":{}}]`,
		`{}`,
		`{"ams":7,"info":"x","extruder":{"info":[{"id":1e9}]}}`,
	}
	rapid.Check(t, func(t *rapid.T) {
		invalidMember := fmt.Sprintf(
			`%q:%s`,
			rapid.SampledFrom(keys).Draw(t, "key"),
			rapid.SampledFrom(invalidValues).Draw(t, "value"),
		)
		r := newPrintingReplayer().feedDelta(`"bed_temper":61.5,` + invalidMember + `,"layer_num":6.0`)
		if _, err := json.Marshal(
			r.TelemetrySample,
		); err != nil || r.BedC != 61.5 || r.LayerNumber != 6 ||
			r.State != printer.StatePrinting {
			t.Fatalf("%s: %s %+v, %v", invalidMember, r.State, r.TelemetrySample, err)
		}
	})
}

func FuzzReport(f *testing.F) {
	f.Add(
		finishedP1SReport,
		`{"print":{"command":"push_status","msg":1,"gcode_state":"PAUSE","stg_cur":6,"print_error":117473297,"hms":[{"attr":1,"code":2}],"s_obj":[1]}}`,
	)
	f.Add(
		`{"print":{"command":"push_status","gcode_state":"RUNNING","fun":"3FFF","xcam":{"spaghetti_detector":true},"vir_slot":[{"id":"254","tray_type":"PLA"}],`+
			`"ams":{"ams":[{"id":"1","info":"1103","tray":[{"id":"3","tray_type":"ABS","remain":5,"tray_weight":"750"}]}]},`+
			`"device":{"bed":{"info":{"temp":65}},"extruder":{"state":18,"info":[{"id":1,"snow":259,"temp":16056565}]},"nozzle":{"info":[{"id":1,"diameter":0.6}]}}}}`,
		`{"info":{"command":"get_version","result":"fail","module":[{"name":"ota","project_name":"O1D"}]}}`,
	)
	f.Fuzz(func(t *testing.T, first, second string) {
		for _, r := range []*replayer{
			newReplayer("094").feedMessage(first).feedMessage(second),
			newPrintingReplayer().feedMessage(first).feedMessage(second),
		} {
			if _, err := json.Marshal([]any{r.Report, r.TelemetrySample}); err != nil {
				t.Fatalf("the report cannot be encoded as JSON: %v", err)
			}
			_, _ = r.validateStart("ours", printer.Command{}, plateInfo{})
			_, _ = r.buildRequest(printer.Command{Kind: printer.CommandUnloadFilament})
		}
	})
}

func TestOwnJobIsMatchedByNameOrID(t *testing.T) {
	for members, expected := range map[string]string{
		`"subtask_name":"ours.gcode.3mf"`:        "ours",
		`"subtask_id":"42"`:                      "ours",
		`"subtask_name":"","task_id":"42"`:       "ours",
		`"subtask_name":"theirs","task_id":"42"`: "theirs",
		`"task_id":"7"`:                          "old",
	} {
		r := newFinishedReplayer()
		r.lastStart = startRecord{Name: "ours", ID: "42", NameAtStart: "old"}
		if actual := r.feedDelta(`"gcode_state":"PREPARE",` + members).Job.Name; actual != expected {
			t.Errorf("%s is %q, expected %q", members, actual, expected)
		}
	}
}

func TestTwoNozzles(t *testing.T) {
	r := newReplayer("094").feedMessage(`{"print":{"command":"push_status","gcode_state":"IDLE","nozzle_temper":40,
"device":{"extruder":{"state":18,"info":[{"id":0,"temp":40,"snow":65535},{"id":1,"temp":16056564,"snow":259}]},"nozzle":{"info":[{"id":1,"diameter":0.6},{"id":16,"diameter":0.2}]}},
"vir_slot":[{"id":"254","tray_type":"TPU"},{"id":"255","tray_type":"ASA"}],"ams":{"tray_now":"3","ams":[
{"id":"1","info":"2103","tray":[{"id":"3","tray_type":"PLA"}]},{"id":"2","info":"2E03","tray":[{"id":"0","tray_type":"PC"}]}]}}}`)
	expected := []printer.Filament{
		{Slot: "B4", Material: "PLA", IsActive: true, ExtruderIndex: new(1)},
		{Slot: "Ext", Material: "ASA", IsExternal: true, ExtruderIndex: new(0)},
	}
	if !cmp.Equal(r.Filaments, expected) || r.ToolIndex != 1 || r.NozzleC != 244 || r.NozzleTargetC != 245 ||
		r.NozzleMM != 0.6 {
		t.Fatalf("%+v %+v", r.DeviceState, r.TelemetrySample)
	}
	for address, expectedIndex := range map[slotAddress]int{
		{1, 3}:              7,
		{129, 0}:            129,
		{liteUnitID, 2}:     2,
		{secondHolderID, 0}: -1,
		{noTray, noTray}:    -1,
	} {
		if address.toFlatIndex() != expectedIndex {
			t.Errorf("%v maps to %d, expected %d", address, address.toFlatIndex(), expectedIndex)
		}
	}
}
