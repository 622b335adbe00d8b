package config_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/printherd/printherd/connectors/bambu"
	"github.com/printherd/printherd/connectors/moonraker"
	"github.com/printherd/printherd/internal/config"
)

func TestNewPrinterInfersKindFromPort(t *testing.T) {
	const accessCode = "12345678"
	for _, test := range []struct {
		values       config.SettingValues
		expectedKind string
		expected     config.Connection
	}{
		{
			config.SettingValues{"host": "192.0.2.1:9000", "serial": "01P1", "access_code": accessCode},
			bambu.Kind, &bambu.Config{Host: "192.0.2.1", MQTTPort: 9000, Serial: "01P1", AccessCode: accessCode},
		},
		{
			config.SettingValues{"host": "192.0.2.1:8883", "serial": "01P1"},
			bambu.Kind, &bambu.Config{Host: "192.0.2.1", MQTTPort: 8883, Serial: "01P1"},
		},
		{
			config.SettingValues{"host": "2001:db8::1", "serial": "01P1"},
			bambu.Kind, &bambu.Config{Host: "2001:db8::1", Serial: "01P1"},
		},
		{
			config.SettingValues{"host": "192.0.2.1:7125", "serial": "V2-1234"},
			moonraker.Kind, &moonraker.Config{URL: "http://192.0.2.1:7125"},
		},
	} {
		actual, err := config.NewPrinter(config.Printer{ID: "bay-1"}, test.values, listKinds())
		if err != nil && !strings.HasPrefix(err.Error(), "access_code: value is missing") {
			t.Error(err)
		}
		if actual.Kind != test.expectedKind || !cmp.Equal(actual.Connection, test.expected) {
			t.Errorf(
				"%s: actual kind %q and %+v, expected %+v",
				actual.Address(),
				actual.Kind,
				actual.Connection,
				test.expected,
			)
		}
	}
}
