package e2e

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/cmd/printherd/app"
	"github.com/printherd/printherd/cmd/printherd/internal/doctor"
	"github.com/printherd/printherd/cmd/printherd/internal/paths"
	"github.com/printherd/printherd/connectors/simulator"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/services/broker"
)

// startWebhookReceiver starts a webhook server, and returns the notify configuration for it and its request counter.
func startWebhookReceiver(t testing.TB) (configYAML string, requestCount *atomic.Int32) {
	requestCount = new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requestCount.Add(1) }))
	t.Cleanup(server.Close)
	return "notify: {channels: [{kind: webhook, secret: a-key-for-this-test, url: '" + server.URL +
		"'}]}\n", requestCount
}

func TestDoctorReportsFailures(t *testing.T) {
	t.Parallel()
	printers := simulatorSet{startSimulator(t, "bay-1", "", 1), startSimulator(t, "bay-2", "P1S", 1)}
	channelConfig, notificationCount := startWebhookReceiver(t)
	f := serveFarm(t, printers, channelConfig+"slicer: {prusaslicer: 'off', orcaslicer: 'off'}\n")
	f.waitForPrinters(printers)
	expectFindings := func(expectedStatus int, flags []string, findings ...string) {
		t.Helper()
		command := exec.Command(buildBinary(t), append([]string{
			"doctor",
			"--data",
			f.dataDir,
			"--config",
			f.getConfigPath(),
		}, flags...)...)
		output, _ := command.CombinedOutput()
		for _, finding := range findings {
			if !regexp.MustCompile("(?m)^"+finding).Match(output) || command.ProcessState.ExitCode() != expectedStatus {
				t.Errorf(
					"expected status %d and %q, actual %v:\n%s",
					expectedStatus,
					finding,
					command.ProcessState,
					output,
				)
			}
		}
	}
	expectFindings(
		0,
		nil,
		"ok +configuration",
		"ok +policy",
		"warning +slicers +no slicer found",
		"ok +printers +2 of 2",
		"warning +notifications +notify.heartbeat is not set",
		`\w+ +clock`,
		`\w+ +disk`,
	)
	if notificationCount.Load() != 0 {
		t.Error("a notification was sent without --notify")
	}
	expectFindings(0, []string{"--notify"}, "ok +notifications +webhook accepted")

	printers[0].InjectFault(simulator.LinkDrop)
	f.waitForState("bay-1", printer.StateOffline)
	expectFindings(1, nil, "FAILED +printers +bay-1", "ok +printers +1 of 2")
	f.terminate()
	futureTime := time.Now().Add(24 * time.Hour)
	if err := os.Chtimes(broker.LogPath(f.dataDir), futureTime, futureTime); err != nil {
		t.Fatal(err)
	}
	expectFindings(
		1,
		[]string{"--policy", writeTempFile(t, "policy.json", []byte("{"))},
		"FAILED +policy",
		"FAILED +printers +bay-1: could not",
		"ok +printers +1 of 2",
		"FAILED +clock",
	)
	expectFindings(1, []string{
		"--config",
		writeTempFile(t, "wrong.yaml", []byte("retention:\n  log_days: -1\n")),
		"--data",
		filepath.Dir(writeTempFile(t, "format", []byte("9"))),
	},
		"FAILED +configuration .* line 2: retention.log_days", "FAILED +disk .* has format 9")
}

func TestDoctorOmitsDependentFindings(t *testing.T) {
	t.Parallel()
	dataDir := filepath.Join(t.TempDir(), "not", "yet")
	policyPath := writeTempFile(t, "policy.json", []byte(`{"printers": {"bay-1": {"start": "allow"}}}`))
	listFindings := func(flags ...string) string {
		output, _ := runCLI(t, append([]string{"doctor", "--data", dataDir, "--policy", policyPath}, flags...)...)
		findings := regexp.MustCompile(`(?m)^\w+ +(configuration|policy|services|printers|notifications)`).
			FindAllString(output, -1)
		return strings.Join(strings.Fields(strings.Join(findings, ", ")), " ")
	}
	for settings, expected := range map[string]string{
		"printers: 3":                  "FAILED configuration, ok policy",
		"slicer: {prusaslicer: 'off'}": "ok configuration, warning policy, warning printers, warning notifications",
	} {
		if actual := listFindings("--config", writeTempFile(t, "farm.yaml", []byte(settings))); actual != expected {
			t.Errorf("with %q: %s", settings, actual)
		}
	}
	if actual := listFindings(); actual != "warning configuration, ok policy" || paths.Exists(dataDir) {
		t.Errorf("with no configuration: %s", actual)
	}
}

func TestExampleConfigAndPolicyLoad(t *testing.T) {
	for name, value := range map[string]string{
		"BAY_1_ACCESS_CODE": "12345678",
		"NTFY_URL":          "http://127.0.0.1/topic",
		"HEARTBEAT_URL":     "http://127.0.0.1/",
	} {
		t.Setenv(name, value)
	}
	settings, err := config.Load("../../../../deploy/printherd.example.yaml", app.NewDrivers().ListKinds())
	if err != nil {
		t.Fatal(err)
	}
	policy, warnings, err := broker.LoadPolicy("../../../../deploy/policy.example.json")
	if unknownPrinterWarnings := doctor.FindUnknownPolicyPrinters(
		settings,
		policy,
	); err != nil ||
		len(warnings)+len(unknownPrinterWarnings) > 0 {
		t.Errorf("the example policy: %v %v %v", err, warnings, unknownPrinterWarnings)
	}
}

func TestInvalidConfigReferencesAreReported(t *testing.T) {
	t.Parallel()
	const circuit, machines = "queue: {circuits: [{name: north, printers: [bay-l], max_heating: 1}]}\n", "slicer: " +
		"{machines: {P1S: klipper-250, bay-1: nosuch}}\n"
	printers := simulatorSet{startSimulator(t, "bay-1", "P1S", 1)}
	f := serveFarm(t, printers, machines)
	f.waitForPrinters(printers)
	f.process.waitForOutput(t, "slicer.machines: bay-1: unknown profile")
	settings, err := os.ReadFile(f.getConfigPath())
	if err != nil {
		t.Fatal(err)
	}
	invalidConfigPath := writeTempFile(t, "farm.yaml", append(settings, circuit...))
	hubConfigPath := writeTempFile(t, "hub.yaml", []byte(circuit+"bus: {site_listen: '127.0.0.1:0', sites: [annex]}\n"))
	policyPath := writeTempFile(
		t,
		"policy.json",
		[]byte(`{"printers": {"bay-1": {"start": "allow"}, "bay-2": {"start": "allow"}}}`),
	)
	for _, c := range [][3]string{
		{invalidConfigPath, f.dataDir, "FAILED queue.circuits, FAILED slicer.machines"},
		{invalidConfigPath, t.TempDir(), "FAILED queue.circuits, warning slicer.machines, FAILED slicer.machines"},
		{hubConfigPath, t.TempDir(), "warning queue.circuits"},
		// The running farm has the printer bay-1, which the hub's configuration file does not list.
		{hubConfigPath, f.dataDir, "warning queue.circuits, warning policy"},
	} {
		output, _ := runCLI(t, "doctor", "--config", c[0], "--data", c[1], "--policy", policyPath)
		var findings []string
		for _, line := range regexp.MustCompile(`(?m)^(\w+) +names +([\w.]+)`).FindAllStringSubmatch(output, -1) {
			findings = append(findings, line[1]+" "+line[2])
		}
		if strings.Join(findings, ", ") != c[2] {
			t.Errorf("expected %s:\n%s", c[2], output)
		}
	}
	farmWithoutSlicer := serveFarm(t, printers[:0], "slicer: {machines: {P1S: klipper-250}}\n", "--only", "broker,web")
	if output, _ := runCLI(
		t,
		"doctor",
		"--config",
		farmWithoutSlicer.getConfigPath(),
		"--data",
		farmWithoutSlicer.dataDir,
	); strings.Contains(
		output,
		"profile_get",
	) {
		t.Errorf("a missing service was reported as a missing profile:\n%s", output)
	}
	startProcess(
		t,
		buildBinary(t),
		"serve",
		"--config",
		invalidConfigPath,
		"--data",
		t.TempDir(),
		"--listen",
		"127.0.0.1:0",
	).requireFailure(t, `unknown printer or group "bay-l"`)
}

func TestNotifyTestListsConfiguredChannels(t *testing.T) {
	t.Parallel()
	channelConfig, _ := startWebhookReceiver(t)
	for settings, expected := range map[string]string{
		"":            "has no channel to test",
		channelConfig: `has no channel "pager"; expected one of webhook`,
	} {
		if output, expectedStatus := runCLI(
			t,
			"notify",
			"test",
			"pager",
			"--config",
			writeTempFile(t, "farm.yaml", []byte(settings)),
		); expectedStatus != 1 ||
			!strings.Contains(output, expected) {
			t.Errorf("status %d: %s", expectedStatus, output)
		}
	}
}
