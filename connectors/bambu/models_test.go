package bambu

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
)

func formatStartMapping(t *testing.T, r *replayer, assignments ...printer.SlotAssignment) string {
	t.Helper()
	slots, err := r.validateStart("ours", printer.Command{Slots: assignments}, plateInfo{})
	if err != nil {
		t.Fatal(err)
	}
	body := r.buildStartFields(startRecord{}, "", 1, slots)
	return fmt.Sprint(body["ams_mapping"], body["ams_mapping2"])
}

func TestTrackSwitchSpoolsFeedEitherNozzle(t *testing.T) {
	const report = `{"print":{"command":"push_status","gcode_state":"IDLE",%s,"vir_slot":[{"id":"255","tray_type":"TPU"}],
"ams":{"ams":[{"id":"0","info":"2E03","tray":[{"id":"1","tray_type":"PLA"}]},
{"id":"1","info":"1002E03","tray":[{"id":"2","tray_type":"PC"}]},{"id":"2","info":"E002E03","tray":[{"id":"0","tray_type":"PA"}]}]}}}`
	for _, switchMember := range []string{`"aux":"20000004"`, `"device":{"fila_switch":{"in":[-1,-1],"out":[0,1]}}`} {
		r := newReplayer("094").feedMessage(fmt.Sprintf(report, switchMember))
		hasExtruder := slices.ContainsFunc(r.Filaments, func(f printer.Filament) bool { return f.ExtruderIndex != nil })
		if !slices.Equal(r.listSlots(), []string{"A2 PLA", "B3 PC"}) || hasExtruder {
			t.Fatalf("with %s: %+v", switchMember, r.Filaments)
		}
		actual := formatStartMapping(
			t,
			r,
			printer.SlotAssignment{FilamentNumber: 1, Slot: "B3", Material: "PC"},
			printer.SlotAssignment{FilamentNumber: 2, Slot: "A2", Material: "PLA"},
		)
		if actual != "[6 1] [{1 2} {0 1}]" {
			t.Errorf("the mapping is %s", actual)
		}
		loadRequest, err := r.buildRequest(printer.Command{Kind: printer.CommandLoadFilament, Slot: "B3"})
		if err != nil || loadRequest.body["extruder_id"] != 0 {
			t.Errorf("loading sends %v, %v", loadRequest.body, err)
		}
	}
}

func TestRackTraysAreListedAndMapped(t *testing.T) {
	for _, test := range []struct {
		serial, model        string
		unitID, hardwareType int
		firstTrayIndex       int
		expectedLimits       printer.Limits
		expectedMapping      string
	}{
		{"32X", "H3C", 32, 6, 28, printer.Limits{NozzleMaxC: 350, BedMaxC: 120}, "[34] [{32 6}]"},
		{"331", "P3C", 33, 7, 37, printer.Limits{NozzleMaxC: 300, BedMaxC: 110}, "[43] [{33 6}]"},
	} {
		r := newReplayer(test.serial).feedMessage(fmt.Sprintf(`{"print":{"command":"push_status","gcode_state":"IDLE",
"device":{"extruder":{"state":1,"info":[{"id":0,"snow":%d}]}},"ams":{"tray_exist_bits":"%x","ams":[{"id":"%d","info":"240002E0%d",
"tray":[{"id":"0","tray_type":"PLA"},{"id":"1","tray_type":"ABS"},{"id":"6","tray_type":"PC"}]}]}}}`,
			test.unitID<<8|6, int64(0b1000001)<<test.firstTrayIndex, test.unitID, test.hardwareType))
		if r.Model != test.model || r.Limits != test.expectedLimits ||
			!slices.Equal(r.listSlots(), []string{"Rack1 PLA", "Rack7 PC"}) || !r.Filaments[1].IsActive {
			t.Fatalf("%s: %+v", test.model, r.DeviceState)
		}
		if actual := formatStartMapping(
			t,
			r,
			printer.SlotAssignment{FilamentNumber: 1, Slot: "Rack7", Material: "PC"},
		); actual != test.expectedMapping {
			t.Errorf("%s: the mapping is %s, expected %s", test.model, actual, test.expectedMapping)
		}
	}
}

func TestH2CRefusesStart(t *testing.T) {
	assignments := []printer.SlotAssignment{{FilamentNumber: 1, Slot: "A1", Material: "PLA", Color: "#FF0000"}}
	_, err := newReplayer(
		"31B",
	).feedMessage(finishedP1SReport).
		validateStart("ours", printer.Command{Slots: assignments}, plateInfo{})
	if errcode.CodeOf(err) != errcode.Refused || !strings.Contains(err.Error(), "rack") {
		t.Fatal(err)
	}
}
