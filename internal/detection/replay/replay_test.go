package replay

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"strings"
	"testing"
)

const telemetryHeader = "t_s,nozzle_c,nozzle_target_c,nozzle_power,bed_c,bed_target_c,bed_power,file_pos\n"

// formatSagRecording returns 20 minutes of a print whose nozzle loses 1 °C per minute after the first five. formatLine
// formats each second.
func formatSagRecording(formatLine func(second int, nozzleC float64) string) string {
	var text strings.Builder
	for second := range 1200 {
		text.WriteString(formatLine(second, 220-max(0, float64(second-300))/60))
	}
	return text.String()
}

func formatRampRecording(format string) string {
	var text strings.Builder
	for layer := 1; layer <= 100; layer++ {
		fmt.Fprintf(&text, format, layer, 0.005*float64(layer))
	}
	return text.String()
}

func replayToString(text string, options Options) string {
	result, err := Read(strings.NewReader(text), options)
	if err != nil {
		return err.Error()
	}
	var alarms []string
	for _, a := range result.Alarms {
		if a.TimestampS != nil {
			alarms = append(alarms, fmt.Sprint(a.Level, " ", a.Code, " ", *a.TimestampS))
		} else {
			alarms = append(alarms, fmt.Sprint(a.Level, " ", a.Code, " ", *a.Layer))
		}
	}
	return strings.Join(alarms, ", ")
}

func TestAllFormatsYieldSameAlarms(t *testing.T) {
	csv := telemetryHeader + formatSagRecording(
		func(s int, c float64) string { return fmt.Sprintf("%d,%.1f,220,0.5,60,60,0.3,%d\n", s, c, s*400) },
	)
	var compressed bytes.Buffer
	gzipWriter := gzip.NewWriter(&compressed)
	fmt.Fprint(gzipWriter, csv)
	gzipWriter.Close()
	log := "Starting Klippy...\nStarting SD card print (position 0)\n" + formatSagRecording(
		func(s int, c float64) string {
			return fmt.Sprintf(
				"Stats %d.3: gcodein=0  mcu: mcu_awake=0.002 freq=72000000 sd_pos=%d heater_bed: target=60 "+
					"temp=60.0 pwm=0.300 chamber: temp=31.0 sysload=0.20 print_stall=0 extruder: target=220 "+
					"temp=%.1f pwm=0.500\n",
				9000+s,
				s*400,
				c,
			)
		},
	) + "Stats 10200.3: sd_pos=480000 extruder: target=220 temp=2"
	for name, text := range map[string]string{"CSV": csv, "gzip": compressed.String(), "klippy.log": log} {
		if actual, expected := replayToString(
			text,
			Options{},
		), "WATCH nozzle_sag 523, STOP nozzle_sag 628"; actual != expected {
			t.Errorf("%s: %s, expected %s", name, actual, expected)
		}
	}
	if actual := replayToString(
		compressed.String()[:compressed.Len()/2],
		Options{},
	); !strings.Contains(
		actual,
		"unexpected EOF",
	) {
		t.Errorf("half of a gzip file: %s", actual)
	}
}

func TestMeasurements(t *testing.T) {
	const expected = "WATCH deviation_trend 78, STOP deviation_trend 86"
	for name, text := range map[string]string{
		"plain": "layer,value_mm\n" + formatRampRecording("%d,%.3f\n"),
		"from a German spreadsheet": "\ufeffFront left corner;\r\n;\r\nLayer;Value (mm)\r\n" +
			strings.ReplaceAll(formatRampRecording("%d;%.3f mm\r\n"), ".", ",") + "101;1,234\r\n102;\r\n",
	} {
		if actual := replayToString(text, Options{ToleranceMM: 0.5, TotalLayerCount: 200}); actual != expected {
			t.Errorf("%s: %s, expected %s", name, actual, expected)
		}
	}
}

func TestInvalidRecordingErrors(t *testing.T) {
	options := Options{ToleranceMM: 0.5, TotalLayerCount: 10}
	for _, c := range []struct {
		text     string
		options  Options
		expected string
	}{
		{"layer,value_mm\n1,0.1\n", Options{}, "--tolerance-mm"},
		{"layer,value_mm\n1,0.1\n2,lots\n", options, `line 3`},
		{"layer,value_mm\n1,NaN\n", options, `line 2`},
		{"layer,value_mm\n1.5,0.1\n", options, "is not an integer"},
		{"layer,value_mm\n2,0.1\n1,0.1\n", options, "line 3: layer 1 follows layer 2"},
		{"layer,value_mm\n11,0.1\n", options, "--total-layers 10"},
		{"layer,value_mm\n", options, "no readings"},
		{"t_s,nozzle_c,setpoint\n1,20,200\n", options, "nozzle_target_c"},
		{"Starting Klippy...\n", options, "no readings"},
		{telemetryHeader + "5,20,0,0,20,0,0,\n4,20,0,0,20,0,0,\n", options, "line 3: t_s decreases"},
	} {
		if actual := replayToString(c.text, c.options); !strings.Contains(actual, c.expected) {
			t.Errorf("%q: %q, expected %q", c.text, actual, c.expected)
		}
	}
}
