package cli

import (
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/printherd/printherd/connectors/bambu"
	"github.com/printherd/printherd/connectors/moonraker"
	"github.com/printherd/printherd/internal/config"
)

func TestPrinterAddWithSerialIsBambuOnAnyPort(t *testing.T) {
	const serial = "01P00A000000001"
	addPrinter := func(args ...string) (string, error) {
		path := filepath.Join(t.TempDir(), "printherd.yaml")
		args = append([]string{"printer", "add", "bay-1", "--config", path}, args...)
		return path, runPrinterCommand(t.Context(), strings.NewReader("12345678\n"), io.Discard, args...)
	}
	for address, expected := range map[string]bambu.Config{
		"127.0.0.1:8883": {Host: "127.0.0.1", MQTTPort: 8883},
		"[::1]:18883":    {Host: "::1", MQTTPort: 18883},
		"::1":            {Host: "::1"},
	} {
		path, err := addPrinter(address, "--serial", serial)
		if err != nil {
			t.Fatal(address, err)
		}
		printers, err := config.ListPrinters(path, listPrinterKinds())
		if err != nil {
			t.Fatal(address, err)
		}
		actual := bambu.GetConfig(printers[0])
		if printers[0].Kind != bambu.Kind || actual.Serial != serial || actual.Host != expected.Host ||
			actual.MQTTPort != expected.MQTTPort {
			t.Errorf("%s: expected %+v, actual %+v", address, expected, actual)
		}
	}
	for _, args := range [][]string{
		{"127.0.0.1:8883"}, {"127.0.0.1", "--kind", "moonraker", "--serial", serial},
		{"http://127.0.0.1:7125", "--serial", serial}, {"127.0.0.1:0", "--serial", serial},
	} {
		if _, err := addPrinter(args...); err == nil {
			t.Errorf("%q: expected an error", args)
		}
	}
}

func TestPrinterAddAppliesDriverFlags(t *testing.T) {
	keyPath, err := filepath.Abs("key")
	if err != nil {
		t.Fatal(err)
	}
	for flags, expected := range map[string]config.Connection{
		"":                   &moonraker.Config{URL: "http://127.0.0.1:7125"},
		"--ask-api-key":      &moonraker.Config{URL: "http://127.0.0.1:7125", APIKey: "12345678"},
		"--api-key-file key": &moonraker.Config{URL: "http://127.0.0.1:7125", APIKeyFile: keyPath},
		"--serial 01P1": &bambu.Config{
			Host:       "127.0.0.1",
			Serial:     "01P1",
			AccessCode: "12345678",
		},
		"--serial 01P1 --access-code-env CODE": &bambu.Config{Host: "127.0.0.1", Serial: "01P1", AccessCodeEnv: "CODE"},
	} {
		path := filepath.Join(t.TempDir(), "printherd.yaml")
		args := append([]string{"printer", "add", "bay-1", "127.0.0.1", "--config", path}, strings.Fields(flags)...)
		if err := runPrinterCommand(t.Context(), strings.NewReader("12345678\n"), io.Discard, args...); err != nil {
			t.Fatal(flags, err)
		}
		actual, err := config.ListPrinters(path, listPrinterKinds())
		if err != nil || !cmp.Equal(actual[0].Connection, expected) {
			t.Errorf("%q adds %+v, %v; expected %+v", flags, actual, err, expected)
		}
	}
}
