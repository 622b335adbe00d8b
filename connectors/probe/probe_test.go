package probe

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/printherd/printherd/connectors/bambu"
	bambusim "github.com/printherd/printherd/connectors/bambu/sim"
	"github.com/printherd/printherd/connectors/moonraker"
	klippersim "github.com/printherd/printherd/connectors/moonraker/sim"
	"github.com/printherd/printherd/connectors/simulator"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/testenv"
)

func newBambuSimulator(t *testing.T, id string) *bambusim.Printer {
	p, err := bambusim.New(bambusim.Options{ID: id})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

func assertFailedStep(t *testing.T, result Result, expected string) {
	t.Helper()
	if step, hasFailed := result.FindFailure(); hasFailed != (expected != "") ||
		!strings.HasPrefix(step.Name, expected) {
		t.Errorf("expected a failure at %q: %+v", expected, result.Steps)
	}
}

func TestCheckReportsFailedBambuStep(t *testing.T) {
	for fault, expected := range map[simulator.Fault]string{
		"":                           "",
		simulator.CertificateChanged: "verify the certificate",
		simulator.LoginRefused:       "log in",
		simulator.DeveloperModeOff:   "see that it is ready",
	} {
		p := newBambuSimulator(t, "bay-1")
		p.InjectFault(fault)
		assertFailedStep(t, Check(t.Context(), bambu.NewDriver(), p.Config()), expected)
		if commands := p.Commands(); len(commands) > 0 {
			t.Errorf("a check sent %q", commands)
		}
	}
	p := newBambuSimulator(t, "bay-1")
	other := newBambuSimulator(t, "bay-2")
	entry := p.Config()
	bambu.GetConfig(entry).CertSHA256, bambu.GetConfig(entry).CameraPort = "", bambu.GetConfig(
		other.Config(),
	).CameraPort
	result := Check(t.Context(), bambu.NewDriver(), entry)
	assertFailedStep(t, result, "")
	if lastStep := result.Steps[len(result.Steps)-1]; result.DeviceState.CertSHA256 != bambu.GetConfig(
		p.Config(),
	).CertSHA256 ||
		lastStep.Err == nil ||
		!lastStep.IsOptional {
		t.Errorf("with no pin and a broken camera: %+v", result)
	}
}

func TestCheckReportsFailedMoonrakerStep(t *testing.T) {
	for fault, expected := range map[simulator.Fault]string{
		"":                       "",
		simulator.LinkDrop:       "reach",
		simulator.LoginRefused:   "log in",
		simulator.KlippyShutdown: "see that it is ready",
	} {
		p, err := klippersim.New(klippersim.Options{ID: "bay-4"})
		if err != nil {
			t.Fatal(err)
		}
		p.InjectFault(fault)
		assertFailedStep(t, Check(t.Context(), moonraker.NewDriver(), p.Config()), expected)
		p.Close()
	}
}

func TestCheckWarnsOfUnsafePause(t *testing.T) {
	for fault, expected := range map[simulator.Fault][]string{
		"":                 {"idle timeout (10 minutes)"},
		simulator.NoMacros: {"idle timeout (10 minutes)", "stays at extrusion temperature"},
		simulator.K1Macros: nil,
	} {
		p, err := klippersim.New(klippersim.Options{ID: "bay-4"})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(p.Close)
		p.InjectFault(fault)
		steps := Check(t.Context(), moonraker.NewDriver(), p.Config()).Steps
		warnings := slices.DeleteFunc(steps, func(step Step) bool { return step.Err == nil })
		isExpected := func(step Step, text string) bool {
			return step.IsOptional &&
				strings.Contains(step.Err.Error(), text)
		}
		if !slices.EqualFunc(warnings, expected, isExpected) || len(p.ListScripts()) > 0 {
			t.Errorf("fault %q: warnings = %v, expected %q; scripts = %q", fault, warnings, expected, p.ListScripts())
		}
	}
}

func TestScrubRemovesConsoleAndSerialNumber(t *testing.T) {
	const message = `{"gcode_store":[{"message":"M117 for Acme"}],"cpu_info":{"serial_number":"4711"}}`
	actual := string(newScrubber(config.Printer{Connection: &moonraker.Config{}}).scrubMessage([]byte(message)))
	if strings.Contains(actual, "Acme") || strings.Contains(actual, "4711") {
		t.Fatalf("scrubbed message = %s", actual)
	}
}

// cancellingWriter calls cancel when a write contains trigger.
type cancellingWriter struct {
	bytes.Buffer
	trigger string
	cancel  func()
}

func (w *cancellingWriter) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte(w.trigger)) {
		w.cancel()
	}
	return w.Buffer.Write(p)
}

func TestRecordKeepsStateAndRemovesIdentifiers(t *testing.T) {
	p := newBambuSimulator(t, "bay-1")
	p.BeginMidPrint(simulator.NewSampleJob("for Acme.gcode.3mf", 80), 30)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	out := &cancellingWriter{trigger: "RUNNING", cancel: cancel}
	if n, err := Record(ctx, bambu.NewDriver(), p.Config(), out); err != nil || n < 2 {
		t.Fatal(n, err)
	}
	for _, secret := range []string{
		bambu.GetConfig(p.Config()).Serial,
		bambu.GetConfig(p.Config()).AccessCode.Reveal(),
		"Acme",
		"16777343",
	} {
		if strings.Contains(out.String(), secret) {
			t.Errorf("the recording contains %q", secret)
		}
	}
	report := gjson.Get(out.String(), `..#(msg.print.msg==0).msg.print`)
	if actual := report.Get(
		`[gcode_state,layer_num,nozzle_diameter,ams.ams.0.tray.0.tray_type,ams.tray_now]`,
	).Raw; actual != `["RUNNING",30,"0.4","PLA","0"]` {
		t.Errorf("expected the printer state in the recording, actual %s", actual)
	}
}

func TestScrubRemovesUnknownFields(t *testing.T) {
	s := newScrubber(config.Printer{Connection: &moonraker.Config{URL: "http://voron.local:7125", APIKey: "feedface"}})
	actual := string(
		s.scrubMessage(
			[]byte(
				`{"result":{"owner":"Ada","hostname":"abc","pin":1234,"temperature":245.0,"filename":"a b.gcode","again":"a b.gcode",` +
					`"state_message":"Lost 192.0.2.9 in /home/ada/printer.cfg on voron.local with feedface","settings":{"gcode_macro x":{"token":"t"},"extruder":{"max_temp":280}}}}`,
			),
		),
	)
	const expected = `{"result":{"again":"text3.gcode","filename":"text3.gcode","hostname":"text2","owner":"text1","pin":0,"settings":{"extruder":{"max_temp":280}},` +
		`"state_message":"Lost removed in removed on removed with removed","temperature":245.0}}`
	if actual != expected {
		t.Errorf("actual  %s\nexpected %s", actual, expected)
	}
}

func TestScrubOnRealCaptures(t *testing.T) {
	paths, _ := filepath.Glob(testenv.RequireCorpusPath(t, "bambu", "*-*.json"))
	identifier := regexp.MustCompile(`FAKE|FA4E|192\.0\.2|Sample job|"1000000\d\d"|US0000|"ip":[1-9]`)
	for _, path := range paths {
		data, _ := os.ReadFile(path)
		if !identifier.Match(data) {
			t.Fatalf("%s contains no identifier to remove", path)
		}
		if match := identifier.Find(
			newScrubber(config.Printer{Connection: &moonraker.Config{}}).scrubMessage(data),
		); match != nil {
			t.Errorf("%s still contains %s", path, match)
		}
	}
}
