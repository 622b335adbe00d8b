package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestReplayContinuesAfterMissingFileAndWritesSVG(t *testing.T) {
	dir := t.TempDir()
	csvPath := filepath.Join(dir, "warp.csv")
	svgPath := filepath.Join(dir, "warp.svg")
	if err := os.WriteFile(csvPath, []byte("layer,value_mm\n1,0.6\n2,0.6\n3,0.6\n4,0.6\n5,0.6\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	command := replayCommand{
		Files:       []string{filepath.Join(dir, "absent.csv"), csvPath},
		JSON:        true,
		ToleranceMM: 0.5,
		SVGPath:     svgPath,
	}
	err := command.Run(&console{Out: &out})
	if err == nil || !strings.Contains(err.Error(), "absent.csv") ||
		!strings.Contains(out.String(), `{"level":"STOP","code":"deviation_trend","layer":5,`) {
		t.Errorf("expected an error for absent.csv and a STOP alarm; actual error %v, output %s", err, &out)
	}
	if svg, err := os.ReadFile(svgPath); err != nil || !strings.Contains(string(svg), "chart-stop") {
		t.Errorf("expected a chart with a STOP marker; actual error %v, SVG %s", err, svg)
	}
	command.SVGPath = csvPath
	if !strings.Contains(fmt.Sprint(command.Run(&console{Out: &out})), "--svg") {
		t.Error("--svg would overwrite a recording")
	}
}

func TestNotifyTestReportsFailedChannel(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/topic" {
			http.Error(w, "no_service", http.StatusNotFound)
		}
	}))
	defer server.Close()
	path := filepath.Join(t.TempDir(), "printherd.yaml")
	configText := fmt.Sprintf(
		"notify:\n  channels:\n    - {kind: slack, url: %q}\n    - {kind: ntfy, url: %q}\n",
		server.URL+"/revoked",
		server.URL+"/topic",
	)
	if err := os.WriteFile(path, []byte(configText), 0o600); err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	err := (&notifyTestCommand{ConfigPath: path}).Run(t.Context(), &console{Out: &out})
	if expected := "slack: failed: server returned status 404: no_service\nntfy: sent\n"; err == nil ||
		out.String() != expected {
		t.Errorf("expected an error and %q; actual error %v, output %q", expected, err, &out)
	}
}
