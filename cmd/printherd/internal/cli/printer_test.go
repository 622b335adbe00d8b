package cli

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/cmd/printherd/app"
	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/connectors/bambu"
	"github.com/printherd/printherd/connectors/moonraker"
	"github.com/printherd/printherd/connectors/probe"
	"github.com/printherd/printherd/internal/config"
)

func runPrinterCommand(ctx context.Context, in io.Reader, out io.Writer, args ...string) error {
	kongCtx, err := newParser(&printerCommands{}).Parse(args)
	if err != nil {
		return err
	}
	kongCtx.BindTo(ctx, (*context.Context)(nil))
	return kongCtx.Run(&console{In: in, Out: out, Err: io.Discard, Log: slog.New(slog.DiscardHandler)})
}

func TestPrinterImportAndCheckAgainstSimulators(t *testing.T) {
	dir := t.TempDir()
	simConfigPath := filepath.Join(dir, "sim.yaml")
	configPath := filepath.Join(dir, "printherd.yaml")
	simConfigFile, err := os.Create(simConfigPath)
	if err != nil {
		t.Fatal(err)
	}
	defer simConfigFile.Close()
	commandReader, commandWriter := io.Pipe()
	defer commandWriter.Close()
	ctx, stop := context.WithCancel(t.Context())
	simResult := make(chan error, 1)
	go func() {
		simResult <- runPrinterCommand(
			ctx,
			commandReader,
			simConfigFile,
			"sim",
			"--bambu=2",
			"--moonraker=1",
			"--fault=bambu-2:login-refused",
			"--interactive",
		)
	}()
	defer func() {
		stop()
		if <-simResult != nil {
			t.Error("sim failed")
		}
	}()
	var simConfig config.Config
	bustest.WaitUntil(t, "sim prints its configuration", func() bool {
		simConfig, _ = config.Load(simConfigPath, listPrinterKinds())
		return len(simConfig.Printers) == 3
	})
	runSubcommand := func(input string, args ...string) (string, error) {
		var out bytes.Buffer
		err := runPrinterCommand(
			t.Context(),
			strings.NewReader(input),
			&out,
			append(append([]string{"printer"}, args...), "--config", configPath)...)
		return out.String(), err
	}
	expectOutput := func(expected string, shouldFail bool, args ...string) {
		t.Helper()
		if out, err := runSubcommand(
			"",
			args...); !strings.Contains(out+fmt.Sprint(err), expected) || (err != nil) != shouldFail ||
			strings.Contains(out, "24681357") {
			t.Fatalf("%q: expected %q in:\n%s%v", args, expected, out, err)
		}
	}

	csvText := "Name;IP;Serial;Access code;MQTT port;FTP port;Camera port\n"
	for i, entry := range simConfig.Printers[:2] {
		p := bambu.GetConfig(entry)
		csvText += fmt.Sprintf(
			"Bay %d;%s;%s;%s;%d;%d;%d\n",
			i+1,
			p.Host,
			p.Serial,
			p.AccessCode.Reveal(),
			p.MQTTPort,
			p.FTPPort,
			p.CameraPort,
		)
	}
	csvPath := filepath.Join(dir, "printers.csv")
	if err := os.WriteFile(csvPath, []byte(csvText), 0o600); err != nil {
		t.Fatal(err)
	}
	expectOutput("Would add 2 of 2", false, "import", csvPath, "--dry-run")
	expectOutput("Added 2 of 2", false, "import", csvPath)
	expectOutput("Added 0 of 2", false, "import", csvPath)
	expectOutput("Added voron (moonraker", false, "add", "voron", simConfig.Printers[2].Address())
	expectOutput("printer voron already uses the value", true, "add", "duplicate", simConfig.Printers[2].Address())
	expectOutput("Bay-2: FAILED to log in", true, "check", "--data", dir)
	expectOutput("ok       list the card", false, "check", "Bay-1", "--data", dir)
	expectOutput("Saved", false, "record", "voron", "--for=3s", "-o", filepath.Join(dir, "voron.jsonl"), "--data", dir)
	fmt.Fprintln(commandWriter, "clear login-refused bambu-2")
	bustest.WaitUntil(t, "every printer passes", func() bool {
		_, err := runSubcommand("", "check", "--data", dir)
		return err == nil
	})

	unpinned := simConfig.Printers[0]
	bambu.GetConfig(unpinned).CertSHA256 = ""
	// the first connection pins the certificate
	probe.Check(t.Context(), *app.NewPinExportingDrivers(dir).Find(bambu.Kind), unpinned)
	fmt.Fprintln(commandWriter, "inject certificate-changed bambu-1")
	bustest.WaitUntil(t, "check rejects a certificate that differs from the pin", func() bool {
		out, _ := runSubcommand("", "check", "Bay-1", "--data", dir)
		return strings.Contains(out, "FAILED to verify the certificate")
	})

	expectOutput("access code is empty", true, "add", "bay-9", "192.0.2.11", "--serial", "01P00A000000001")
	if _, err := runSubcommand("01234567\n", "add", "bay-9", "192.0.2.11", "--serial", "01P00A000000001"); err != nil {
		t.Fatal(err)
	}
	if actual, err := config.Load(
		configPath,
		listPrinterKinds(),
	); err != nil ||
		bambu.GetConfig(actual.Printers[3]).AccessCode != "01234567" {
		t.Fatal(actual, err)
	}
}

func TestDiscoveredNamesAreSanitized(t *testing.T) {
	var out bytes.Buffer
	err := writeDiscoveredCSV(&out, map[string]connectors.DiscoveredPrinter{
		"192.0.2.11":             {Name: "=SUM(A1)", Kind: bambu.Kind, Serial: "@01P00A000000001", Model: "P1S"},
		"http://192.0.2.14:7125": {Name: "sum a1", Kind: moonraker.Kind},
	})
	printers, _, readErr := config.ReadPrinters(
		strings.NewReader(strings.Replace(out.String(), ",,P1S", ",12345678,P1S", 1)),
		listPrinterKinds(),
	)
	if err != nil || readErr != nil || strings.ContainsAny(out.String(), "=@") || printers[1].ID != "sum-a1_2" ||
		printers[1].Address() != "http://192.0.2.14:7125" {
		t.Fatal(out.String(), err, readErr)
	}
}
