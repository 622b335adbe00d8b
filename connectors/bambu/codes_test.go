package bambu

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/printherd/printherd/bus/printer"
)

// formatCodeMember returns the report member that contains code: print_error or hms, depending on the length of code.
func formatCodeMember(code string) string {
	value, _ := strconv.ParseUint(strings.ReplaceAll(code, "_", ""), 16, 64)
	if len(code) == len("0300_8044") {
		return fmt.Sprintf(`"print_error":%d`, value)
	}
	return fmt.Sprintf(`"hms":[{"attr":%d,"code":%d}]`, value>>32, value&0xFFFF_FFFF)
}

func classifyInState(t *testing.T, serial, members, code string) printer.Fault {
	t.Helper()
	faults := newReplayer(
		serial,
	).feedMessage(finishedP1SReport).
		feedDelta(members + "," + formatCodeMember(code)).
		Faults
	if len(faults) != 1 || faults[0].Code != code {
		t.Fatalf("expected one fault with code %s, actual %+v", code, faults)
	}
	return faults[0]
}

func TestCodeKindIsIndependentOfState(t *testing.T) {
	for expected, codes := range map[printer.FaultKind]string{
		printer.FaultSmoke: "0C00_0300_0001_001E",
		printer.FaultFire:  "0300_8044 0300_C056 0500_C059",
		printer.FaultDisconnectPower: "0300_806E 0300_806F 0300_8070 0300_408A 0300_0200_0001_0005 " +
			"0300_1E00_0001_0005 0300_B600_0001_0005 0300_0100_0001_0005 0300_9200_0001_0005 0300_BC00_0001_0002 " +
			"0703_9600_0001_0001 1807_9600_0001_0001 2A00_9600_0001_0001 2E00_9600_0001_0001",
		printer.FaultOverheat:     "0300_0100_0001_0003 0300_0100_0001_000A 0300_1E00_0001_0001 0300_9000_0001_0007",
		printer.FaultHeaterSensor: "0300_0100_0001_0007 0300_0200_0001_0006 0300_B000_0001_0007 0300_9300_0001_0003",
		printer.FaultSpaghetti:    "0C00_0300_0003_001B 0C00_C004 0500_8099",
		printer.FaultFirstLayer:   "0300_8002 0C00_8001 0C00_C003",
		printer.FaultClog:         "0300_801E 0315_801E 0302_802F 0C00_8043 1802_8007 0C00_0300_0003_0010",
		printer.FaultJam:          "1201_8010 0702_8004 2A03_8006",
		printer.FaultRunout:       "07FE_8011 2A08_8011 0700_801A 07FF_8030",
		printer.FaultLostSteps:    "0300_800C 0300_4057 2A11_804A 0300_E500_0002_0001",
		printer.FaultThermal:      "0300_8008 0300_801B 0300_0200_0001_0002 0300_0100_0001_000C",
		printer.FaultStartRefused: "0502_4014 0500_4037 05FE_403C 2A00_8012",
		// The vendor's text for each of the following codes mentions smoke, fire, heat or the power.
		printer.FaultOther: "0300_4044 0300_801D 0300_807F 0300_8063 0300_A500_0001_0003 0300_9500_0001_0003 " +
			"0500_0300_0001_000C 0300_0500_0001_0001 0300_D100_0001_0002 07FF_8007 0700_8030",
		printer.FaultAdvisory: "07FF_C010 0300_C070 0C00_0400_0003_0026 0500_0400_0002_0030 0500_0400_0003_0054 " +
			"0300_0100_0003_0008 0700_2100_0001_0082 0700_2500_0002_0001",
	} {
		for code := range strings.FieldsSeq(codes) {
			for _, state := range []string{"IDLE", "RUNNING", "PAUSE", "FAILED"} {
				actual := classifyInState(t, "01P", `"gcode_state":"`+state+`"`, code)
				if actual.Kind != expected {
					t.Errorf("%s in state %s is %q, expected %q", code, state, actual.Kind, expected)
				}
			}
		}
	}
}

func TestCodeMeaningDependsOnModelAndState(t *testing.T) {
	const idle, running, paused = `"gcode_state":"IDLE"`, `"gcode_state":"RUNNING"`, `"gcode_state":"PAUSE"`
	const drying = running + `,"ams":{"ams":[{"id":"0","info":"1023"}]}`
	for _, test := range []struct {
		serial, members, code string
		expected              printer.FaultKind
	}{
		{"094", idle, "0300_9300_0001_0005", printer.FaultHeaterSensor},
		{"00M", idle, "0300_9300_0001_0005", printer.FaultOther},
		{"094", idle, "0300_9100_0001_0007", printer.FaultHeaterSensor},
		{"20P", idle, "0300_9100_0001_0007", printer.FaultOverheat},
		{"094", idle, "0300_9100_0001_0008", printer.FaultThermal},
		{"331", idle, "0300_9100_0001_0008", printer.FaultOverheat},
		{"331", paused, "2A03_8006", printer.FaultRunout},
		{"094", running, "0700_9400_0001_0001", printer.FaultOther},
		{"094", drying, "0700_9400_0001_0001", printer.FaultHeaterSensor},
		{"094", drying, "0700_8000_0001_0003", printer.FaultOverheat},
		{"01P", running, "0700_2100_0002_0001", printer.FaultAdvisory},
		{"01P", paused + `,"stg_cur":16`, "0700_2100_0002_0001", printer.FaultAdvisory},
		{"01P", paused, "0700_2100_0002_0001", printer.FaultRunout},
		{"01P", paused, "1200_8100_0002_0001", printer.FaultJam},
	} {
		if actual := classifyInState(t, test.serial, test.members, test.code); actual.Kind != test.expected {
			t.Errorf("%+v: actual kind %q", test, actual.Kind)
		}
	}
}

func TestHazardIsReportedAsPauseReason(t *testing.T) {
	r := newPrintingReplayer().feedDelta(
		`"gcode_state":"PAUSE",` + formatCodeMember("0300_8008") + "," + formatCodeMember("0300_0200_0001_0005"),
	)
	if r.Faults[0].Kind != printer.FaultDisconnectPower || !strings.Contains(r.Message, "Disconnect the power") {
		t.Fatalf("message %q, faults %+v", r.Message, r.Faults)
	}
}

func TestRulePatternsAreWellFormed(t *testing.T) {
	codeFormat := regexp.MustCompile(`^(AM|[0-9A-F?]{2})[0-9A-F?]{2}_[0-9A-F?]{4}(_[0-9A-F?]{4}_[0-9A-F?]{4})?$`)
	digitClass := regexp.MustCompile(`\[[0-9A-F-]+\]`)
	for _, model := range ListModels() {
		c := classifier{model: model}
		rules := slices.Concat(
			c.listHazardRules(),
			c.listErrorRules(),
			c.listHMSRules(),
			listStartRefusalRules(),
			listHaltCauseRules(),
		)
		for _, rule := range rules {
			for pattern := range strings.FieldsSeq(rule.patterns) {
				_, err := path.Match(pattern, "")
				if err != nil || !codeFormat.MatchString(digitClass.ReplaceAllString(pattern, "?")) {
					t.Fatalf("pattern %q matches no code (syntax error: %v)", pattern, err)
				}
			}
		}
	}
}
