package config_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v4"

	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/connectors/bambu"
	"github.com/printherd/printherd/connectors/moonraker"
	"github.com/printherd/printherd/internal/config"
)

const twoPrinterYAML = `# The back room.
printers:
  - id: bay-1 # by the door
    kind: bambu
    host: 192.0.2.11
    serial: 01P00A000000001
    access_code: "01234567"
    groups: [back room, pla]
  - id: bay-4
    kind: moonraker
    url: http://192.0.2.14:7125
    nozzle_mm: 0.4
    filaments: [{material: ABS, color: "#A768DF"}]
`

func newExpectedPrinters() []config.Printer {
	return []config.Printer{
		{
			ID:         "bay-1",
			Kind:       bambu.Kind,
			Connection: &bambu.Config{Host: "192.0.2.11", Serial: "01P00A000000001", AccessCode: "01234567"},
			Groups:     []string{"back room", "pla"},
		},
		{
			ID:         "bay-4",
			Kind:       moonraker.Kind,
			Connection: &moonraker.Config{URL: "http://192.0.2.14:7125"},
			NozzleMM:   0.4,
			Filaments:  []config.Filament{{Material: "ABS", Color: "#A768DF"}},
		},
	}
}

func listKinds() config.PrinterKinds {
	return connectors.Drivers{bambu.NewDriver(), moonraker.NewDriver()}.ListKinds()
}

func loadConfig(path string) (config.Config, error) { return config.Load(path, listKinds()) }

func saveConfig(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "printherd.yaml")
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestLoadAcceptsInputVariants(t *testing.T) {
	for _, replacement := range [][2]string{
		{"", ""},
		{"\n", "\r\n"},
		{"# The", "\uFEFF---\n# The"},
		{`"01234567"`, "01234567"},
		{"0.4", "0,4"},
		{"0.4", `"0.4"`},
		{"[back room, pla]", "back room, pla"},
		{"moonraker", "Klipper"},
		{"01P00A", "01p00a"},
		{"#A768DF", "a768dfff"},
		{"http://192.0.2.14:7125", "192.0.2.14"},
		{":7125", ":7125/#/console"},
		{"}]\n", "}]\n---\n"},
		{"    nozzle_mm:", "    host:\n    serial: ''\n    mqtt_port: 0\n    start_from_sdcard: false\n    nozzle_mm:"},
		{"    kind: bambu\n    host: 192.0.2.11", "    <<: {kind: bambu, host: 192.0.2.11}"},
		{"    host: 192.0.2.11", "    host: &address 192.0.2.11\n    <<: {host: *address}"},
	} {
		actual, err := loadConfig(saveConfig(t, strings.ReplaceAll(twoPrinterYAML, replacement[0], replacement[1])))
		if err != nil || !cmp.Equal(actual.Printers, newExpectedPrinters()) {
			t.Errorf("with %q: %+v, %v", replacement[1], actual.Printers, err)
		}
	}
	if actual, err := loadConfig(saveConfig(t, "# nothing yet\n")); err != nil || actual.Printers != nil {
		t.Errorf("expected no printers for an empty file, actual %+v, %v", actual, err)
	}
}

func TestLoadErrorsNameLineAndKey(t *testing.T) {
	for _, test := range [][3]string{
		{"serial:", "serail:", "line 6: serail: unknown key"},
		{"kind: bambu", "knid: bambu", "line 4: knid: unknown key"},
		{"filaments: [", "filament:\n      [", "line 13: filament: unknown key"},
		{
			"    kind: bambu\n",
			"",
			`line 3: printer "bay-1": kind: value is missing; expected bambu, or moonraker for any Klipper printer`,
		},
		{
			"host:",
			"url:",
			`line 5: printer "bay-1": url: unsupported setting for a bambu printer; remove the key, or check kind`,
		},
		{
			"url:",
			"host:",
			`line 11: printer "bay-4": host: unsupported setting for a moonraker printer; remove the key, or check kind (its address goes in url)`,
		},
		{"    groups:", "    mqtt_port: high\n    groups:", "line 8: mqtt_port: expected an integer"},
		{"    groups:", "    host: 192.0.2.12\n    groups:", `line 8: mapping key "host" already defined`},
		{"0.4", "wide", "line 12: nozzle_mm: expected a number"},
		{"0.4", "40", `line 12: printer "bay-4": nozzle_mm: 40`},
		{"kind: bambu", "kind: prusa", `line 4: printer "bay-1": kind:`},
		{"192.0.2.11", "192.0.2.11:8883", `line 5: printer "bay-1": host:`},
		{"192.0.2.11", "192.0.2.311", `line 5: printer "bay-1": host:`},
		{`"01234567"`, "“01234567”", `line 7: printer "bay-1": access_code:`},
		{`"01234567"`, "[01234567]", "line 7: access_code: expected a scalar value"},
		{
			`access_code: "01234567"`,
			"access_code_env: PRINTHERD_TEST_UNSET",
			`line 7: printer "bay-1": access_code_env:`,
		},
		{"http://", "http://pi:01234567@", `line 11: printer "bay-4": url:`},
		{"id: bay-4", "id: BAY-1", `line 9: printer "BAY-1": id: printer bay-1 already uses the value`},
		{
			` [{material: ABS, color: "#A768DF"}]`,
			"\n      - material: ABS\n        color: #A768DF",
			"line 14: filaments: color is empty",
		},
		{"    kind: bambu", "\tkind: bambu", "line 4:"},
		{"    nozzle_mm: 0.4", "    url: http://192.0.2.15", `line 12: mapping key "url" already defined`},
		{"}]\n", "}]\n---\nprinters: []\n", "line 15: unexpected second YAML document"},
		{"}]\n", "}]\nretention:\n  history_days: 30d\n", "line 15: history_days: expected a number of days"},
		{
			"}]\n",
			"}]\nretention:\n  log_days: 0\n  history_days: 0.001\n",
			"line 16: retention.history_days: 0.001 is outside the range 0.002 to 36500; set 0",
		},
		{"}]\n", "}]\nnotify:\n  repeat_every: 1s\n", "line 15: notify.repeat_every"},
	} {
		_, err := loadConfig(saveConfig(t, strings.Replace(twoPrinterYAML, test[0], test[1], 1)))
		if err == nil || !strings.Contains(err.Error(), "printherd.yaml "+test[2]) ||
			strings.Contains(err.Error(), "0123456") {
			t.Errorf("with %q: actual %v, expected %q and no secret", test[1], err, test[2])
		}
	}
}

func TestSecretFileIsRelativeToConfigDirectory(t *testing.T) {
	path := saveConfig(t, strings.Replace(twoPrinterYAML, `access_code: "01234567"`, "access_code_file: code", 1))
	file := filepath.Join(filepath.Dir(path), "code")
	if err := os.WriteFile(file, []byte("87654321\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	actual, err := loadConfig(path)
	if err != nil || bambu.GetConfig(actual.Printers[0]).AccessCode != "87654321" ||
		!cmp.Equal(actual.ListSecretFiles(), []string{file}) {
		t.Fatalf("%+v, %v", actual, err)
	}
}

func TestAddPrintersPreservesExistingContent(t *testing.T) {
	firstPrinterYAML, _, _ := strings.Cut(twoPrinterYAML, "  - id: bay-4")
	path := saveConfig(t, firstPrinterYAML)
	if err := config.AddPrinters(path, newExpectedPrinters()[1:], listKinds()); err != nil {
		t.Fatal(err)
	}
	duplicate := newExpectedPrinters()[0]
	duplicate.ID = "bay-2"
	if err := config.AddPrinters(
		path,
		[]config.Printer{duplicate},
		listKinds(),
	); err == nil ||
		!strings.Contains(err.Error(), "serial: printer bay-1") {
		t.Errorf("expected a duplicate serial error, actual %v", err)
	}
	actual, err := loadConfig(path)
	savedYAML, _ := os.ReadFile(path)
	if err != nil || !cmp.Equal(actual.Printers, newExpectedPrinters()) ||
		!strings.Contains(string(savedYAML), "# The back room.") ||
		!strings.Contains(string(savedYAML), "# by the door") {
		t.Fatalf("%v\n%s", err, savedYAML)
	}
	if info, _ := os.Stat(path); runtime.GOOS != "windows" && info.Mode().Perm() != 0o640 {
		t.Errorf("expected mode 0640 for a file with access codes, actual %v", info.Mode())
	}
}

func TestAddPrintersCreatesFile(t *testing.T) {
	for _, path := range []string{
		filepath.Join(t.TempDir(), "new.yaml"),
		saveConfig(t, "printers:\n"),
		saveConfig(t, "printers: []\n"),
	} {
		err := config.AddPrinters(path, newExpectedPrinters(), listKinds())
		if actual, loadErr := loadConfig(path); err != nil || !cmp.Equal(actual.Printers, newExpectedPrinters()) {
			t.Errorf("%+v, %v, %v", actual.Printers, err, loadErr)
		}
	}
}

func TestReadPrinters(t *testing.T) {
	const csvText = "Our printers;;\r\nName;Type;IP Address;Serial Number;Access " +
		"Code;Nozzle;Group;Filament;Colour;Bought\r\n" +
		"bay 1;;192.0.2.11;01p00a000000001;01234567;;back room, pla;;;2024\r\n\r\n" +
		"bay-4;Klipper;192.0.2.14;V2.1234;n/a;0,4 mm;;ABS;A768DF;2023\r\n"
	actual, ignored, err := config.ReadPrinters(strings.NewReader(csvText), listKinds())
	if err != nil || !cmp.Equal(actual, newExpectedPrinters()) || !cmp.Equal(ignored, []string{"Bought"}) {
		t.Fatalf("%+v, %q, %v", actual, ignored, err)
	}
	actual, _, err = config.ReadPrinters(
		strings.NewReader(strings.NewReplacer("01234567", "1234567", "Klipper", "Prusa").Replace(csvText)),
		listKinds(),
	)
	if actual != nil || err == nil || !strings.Contains(err.Error(), "line 3: access_code:") ||
		!strings.Contains(err.Error(), "line 5: kind:") {
		t.Fatalf("%+v, %v", actual, err)
	}
}

func TestWatchPrintersIgnoresInvalidFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := saveConfig(t, twoPrinterYAML)
		changes := make(chan []config.Printer, 1)
		var log strings.Builder
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go config.WatchPrinters(
			ctx,
			path,
			listKinds(),
			config.Config{Printers: newExpectedPrinters()},
			slog.New(slog.NewTextHandler(&log, nil)),
			changes,
		)
		for _, step := range []struct {
			text                string
			expectedChangeCount int
		}{
			{twoPrinterYAML, 0},
			{twoPrinterYAML + "# a remark\n", 0},
			{"printers: [", 0},
			{"", 0},
			{strings.Replace(twoPrinterYAML, "bay-4", "bay-40", 1), 1},
		} {
			if err := os.WriteFile(path, []byte(step.text), 0o600); err != nil {
				t.Fatal(err)
			}
			time.Sleep(time.Minute)
			synctest.Wait()
			if len(changes) != step.expectedChangeCount {
				t.Fatalf("expected %d changes after %q, actual %d", step.expectedChangeCount, step.text, len(changes))
			}
		}
		if actual := <-changes; actual[1].ID != "bay-40" || strings.Count(log.String(), "level=ERROR") != 2 {
			t.Fatal(actual, log.String())
		}
	})
}

func TestInvalidExtensionErrorNamesItsLine(t *testing.T) {
	if _, err := loadConfig(
		saveConfig(t, "extensions:\n  - Quiet\n  - scale\n"),
	); err == nil ||
		!strings.Contains(err.Error(), "line 2: ") {
		t.Error(err)
	}
}

func TestConcurrentAddPrintersLosesNoPrinter(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot lock a directory")
	}
	const printerCount = 8
	path := saveConfig(t, "printers: []")
	var writerGroup sync.WaitGroup
	for i := range printerCount {
		writerGroup.Go(func() {
			if err := config.AddPrinters(path, []config.Printer{{
				ID:         fmt.Sprint("bay-", i),
				Kind:       moonraker.Kind,
				Connection: &moonraker.Config{URL: fmt.Sprint("http://192.0.2.", i+1)},
			}}, listKinds()); err != nil {
				t.Error(err)
			}
		})
	}
	writerGroup.Wait()
	if printers, err := config.ListPrinters(path, listKinds()); len(printers) != printerCount {
		t.Errorf("expected %d printers, actual %d and error %v", printerCount, len(printers), err)
	}
}

func TestLoadReportsCommonAndDriverErrorsTogether(t *testing.T) {
	_, err := loadConfig(
		saveConfig(t, strings.NewReplacer("serial:", "serail:", "0.4", "wide").Replace(twoPrinterYAML)),
	)
	lines := strings.Split(fmt.Sprint(err), "\n")
	if len(lines) != 2 || !strings.Contains(lines[0], "line 6: serail") ||
		!strings.Contains(lines[1], "line 12: nozzle_mm") {
		t.Errorf("expected errors for lines 6 and 12, actual %v", err)
	}
}

func TestLoadResolvesAliasInDriverSetting(t *testing.T) {
	text := strings.NewReplacer("id: bay-1", "id: &name bay-1", "192.0.2.11", "*name").Replace(twoPrinterYAML)
	actual, err := loadConfig(saveConfig(t, text))
	if err != nil || actual.Printers[0].Address() != "bay-1" {
		t.Errorf("expected the host bay-1, actual %+v, %v", actual.Printers, err)
	}
}

func TestLoadRecoversDriverPanic(t *testing.T) {
	kinds := listKinds()
	kinds[0].DecodeConfig = func(*yaml.Node) (config.Connection, error) { panic("injected") }
	_, err := config.Load(saveConfig(t, twoPrinterYAML), kinds)
	if err == nil || !strings.Contains(err.Error(), "injected") {
		t.Errorf("expected an error with the panic's value, actual %v", err)
	}
}
