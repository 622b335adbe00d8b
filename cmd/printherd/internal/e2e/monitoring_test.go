package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/connectors/simulator"
	"github.com/printherd/printherd/internal/sample"
	"github.com/printherd/printherd/internal/storage/apitoken"
	"github.com/printherd/printherd/internal/testenv"
)

const alertRulesPath = "../../../../deploy/prometheus/rules.yml"

func readText(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func runPromtool(t *testing.T, input string, args ...string) {
	t.Helper()
	command := exec.Command(testenv.RequireProgram(t, "promtool"), args...)
	command.Stdin = strings.NewReader(input)
	if output, err := command.CombinedOutput(); err != nil {
		t.Errorf("promtool %v: %v\n%s", args, err, output)
	}
}

func TestEveryAlertRuleHasTestAndAction(t *testing.T) {
	t.Parallel()
	const ruleTestsPath = "../../../../deploy/prometheus/rules_test.yml"
	for _, rule := range strings.Split(readText(t, alertRulesPath), "- alert: ")[1:] {
		name, _, _ := strings.Cut(rule, "\n")
		if !strings.Contains(rule, "action: ") ||
			!strings.Contains(readText(t, ruleTestsPath), "- alertname: "+name+"\n") ||
			!strings.Contains(readText(t, "../../../../docs/monitoring.md"), name) {
			t.Errorf("%s lacks an action, a test or its row in the manual", name)
		}
	}
	runPromtool(t, "", "check", "rules", alertRulesPath)
	runPromtool(t, "", "test", "rules", ruleTestsPath)
}

// startPrometheus runs Prometheus against f with the shipped configuration, and returns a function that counts the
// non-NaN series of a query.
func startPrometheus(t *testing.T, f *servedFarm) func(query string) int {
	rulesPath, _ := filepath.Abs(alertRulesPath)
	configPath := writeTempFile(t, "prometheus.yml", []byte(strings.NewReplacer(
		"15s", "500ms", "rules.yml", rulesPath, "printherd:3977", strings.TrimPrefix(f.url, "http://"),
		"/run/printherd/viewer.token", apitoken.GetTokenPath(f.dataDir, string(access.RoleViewer)),
	).Replace(readText(t, "../../../../deploy/prometheus/prometheus.yml"))))
	runPromtool(t, "", "check", "config", configPath)
	address := findFreeAddress(t)
	startProcess(
		t,
		testenv.RequireProgram(t, "prometheus"),
		"--config.file",
		configPath,
		"--storage.tsdb.path",
		t.TempDir(),
		"--web.listen-address",
		address,
	)
	return func(query string) (seriesCount int) {
		response, err := http.PostForm("http://"+address+"/api/v1/query", url.Values{"query": {query}})
		if err != nil {
			return 0
		}
		defer response.Body.Close()
		var queryResult struct {
			Error string
			Data  struct{ Result []struct{ Value [2]any } }
		}
		_ = json.NewDecoder(response.Body).Decode(&queryResult)
		if queryResult.Error != "" {
			t.Fatalf("%s: %s", query, queryResult.Error)
		}
		for _, series := range queryResult.Data.Result {
			if series.Value[1] != "NaN" {
				seriesCount++
			}
		}
		return seriesCount
	}
}

// listDashboardQueries returns the query of every panel and variable, with the Grafana variables substituted: group for
// $group and printer for $printer.
func listDashboardQueries(t *testing.T, group, printer string) (queries []string) {
	replacer := strings.NewReplacer("$group", group, "$printer", printer, "$__range", "1h", "$__rate_interval", "1m")
	labelValuesPattern := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`)
	files, _ := filepath.Glob("../../../../dashboards/*.json")
	for _, file := range files {
		var dashboard struct {
			Panels     []struct{ Targets []struct{ Expr string } }
			Templating struct {
				List []struct{ Type, Query string }
			}
		}
		if err := json.Unmarshal([]byte(readText(t, file)), &dashboard); err != nil {
			t.Fatal(err)
		}
		for _, panel := range dashboard.Panels {
			for _, target := range panel.Targets {
				queries = append(queries, replacer.Replace(target.Expr))
			}
		}
		for _, variable := range dashboard.Templating.List {
			if variable.Type == "query" {
				queries = append(
					queries,
					labelValuesPattern.ReplaceAllString(
						replacer.Replace(variable.Query),
						`count_values("n", $1) by ($2)`,
					),
				)
			}
		}
	}
	if len(files) != 5 || len(queries) < len(files) {
		t.Fatalf("found %d queries in %v", len(queries), files)
	}
	return queries
}

func TestPrometheusHasDataForEveryPanel(t *testing.T) {
	t.Parallel()
	testenv.RequireProgram(t, "prusa-slicer")
	printers := simulatorSet{startSimulator(t, "bay-1", "", 200), startSimulator(t, "bay-2", "", 200)}
	printers[0].entry.Groups = []string{"front"}
	channelConfig, _ := startWebhookReceiver(t)
	f := serveFarm(t, printers, channelConfig)
	f.waitForPrinters(printers)
	countSeries := startPrometheus(t, f)
	bustest.WaitUntil(t, "Prometheus has a first scrape", func() bool { return countSeries("printherd_printers") > 0 })

	f.mustRun[wire.RawJSON]("slice", bustest.Args{"model": "sample:cube-20", "wait_s": 50})
	f.operateUntilJobDone(printers, f.submitJob(f.uploadFile("part.gcode", sample.Print{}.EncodeKlipper()), 2))
	f.submitJob(f.uploadFile("long.gcode", sample.Print{Duration: 100 * time.Hour}.EncodeKlipper()), 3)
	f.waitForState("bay-1", printer.StatePrinting)
	f.waitForState("bay-2", printer.StatePrinting)
	printers[1].InjectFault(simulator.Runout)
	bustest.WaitUntil(t, "an alarm is acknowledged", func() bool {
		alarms := f.mustCall[watchapi.AlarmList]("alarm_list", wire.None{}).Alarms
		return len(alarms) > 0 && f.tryCall("alarm_ack", watchapi.AlarmRef{AlarmID: alarms[0].ID}) == nil
	})

	pendingQueries := slices.Concat(listDashboardQueries(t, ".+", "bay-1"), listDashboardQueries(t, "front", "bay-1"))
	t.Cleanup(func() { t.Logf("without data: %q", pendingQueries) })
	bustest.WaitUntil(t, "every query has data", func() bool {
		pendingQueries = slices.DeleteFunc(pendingQueries, func(query string) bool { return countSeries(query) > 0 })
		return len(pendingQueries) == 0
	})
	text := f.scrapeMetrics()
	runPromtool(t, text, "check", "metrics")
	for _, name := range regexp.MustCompile(`printherd_\w+`).FindAllString(readText(t, alertRulesPath), -1) {
		if countSeries(name) == 0 {
			t.Errorf("an alert rule reads %s, which the farm does not have", name)
		}
	}
	for _, family := range regexp.MustCompile(`# TYPE printherd_(\w+)`).FindAllStringSubmatch(text, -1) {
		if !strings.Contains(readText(t, "../../../../docs/monitoring.md"), "`"+family[1]) {
			t.Errorf("the manual does not list printherd_%s", family[1])
		}
	}

	if err := os.WriteFile(
		f.getConfigPath(),
		[]byte(readText(t, writePrintersConfig(t, printers[:1]))+channelConfig),
		0o600,
	); err != nil {
		t.Fatal(err)
	}
	bustest.WaitUntil(
		t,
		"a removed printer's series are removed",
		func() bool { return countSeries(`{printer="bay-2"}`) == 0 },
	)
}

// BenchmarkScrape measures a complete HTTP scrape of a farm with 1,000 printing printers.
func BenchmarkScrape(b *testing.B) {
	const printerCount = 1000
	simProcess := startProcess(b, buildBinary(b), "sim", "--moonraker", fmt.Sprint(printerCount), "--printing")
	const readyMessage = "1000 simulated printers are running"
	bustest.WaitUntil(
		b,
		readyMessage,
		func() bool { return strings.Contains(simProcess.output.String(), readyMessage) },
	)
	configYAML, _, _ := strings.Cut(simProcess.output.String(), readyMessage)
	f := runFarm(b, "serve", "--config", writeTempFile(b, "printherd.yaml", []byte(configYAML)))
	f.waitForSeries(fmt.Sprint(`printherd_printers{state="printing"} `, printerCount))
	f.waitForSeries(fmt.Sprint(`printherd_plates{state="occupied"} `, printerCount))
	var latenciesMS []float64
	for b.Loop() {
		startTime := time.Now()
		f.scrapeMetrics()
		latenciesMS = append(latenciesMS, time.Since(startTime).Seconds()*1000)
	}
	slices.Sort(latenciesMS)
	b.ReportMetric(latenciesMS[0], "fastest-ms")
	b.ReportMetric(latenciesMS[len(latenciesMS)/2], "median-ms")
	b.ReportMetric(latenciesMS[len(latenciesMS)-1], "slowest-ms")
}
