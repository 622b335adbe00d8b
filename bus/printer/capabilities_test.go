package printer

import (
	"strings"
	"testing"

	"github.com/printherd/printherd/bus/wire"
)

func TestFormatSetEncodesAsString(t *testing.T) {
	for expected, set := range map[string]FormatSet{
		`"format":"gcode"`:            NewFormatSet(FormatGCode),
		`"format":"gcode.3mf"`:        NewFormatSet(FormatSliced3MF),
		`"format":"gcode, gcode.3mf"`: NewFormatSet(FormatSliced3MF, FormatGCode),
	} {
		encoded, err := wire.Marshal(Status{Formats: set})
		if err != nil || !strings.Contains(string(encoded), expected) {
			t.Fatalf("encoded %s, %v; expected %s", encoded, err, expected)
		}
		var decoded Status
		if err := wire.Unmarshal(encoded, &decoded); err != nil || decoded.Formats != set {
			t.Errorf("%s decodes to %q, %v", encoded, decoded.Formats, err)
		}
	}
}

func TestPreflightFollowsCapabilities(t *testing.T) {
	gcode := NewFormatSet(FormatGCode)
	for name, test := range map[string]struct {
		capabilities Capabilities
		plate        SlicedPlate
		expected     string
	}{
		"one of two formats": {Capabilities{Formats: NewFormatSet("bgcode", FormatGCode)}, SlicedPlate{}, ""},
		"only an unknown format": {
			Capabilities{Formats: NewFormatSet("bgcode")},
			SlicedPlate{},
			"file format gcode is not supported",
		},
		"no file transfer": {Capabilities{NoFileTransfer: true}, SlicedPlate{}, "cannot upload"},
		"another flavor": {
			Capabilities{Formats: gcode, GCodeFlavor: "Marlin"},
			SlicedPlate{IsForBambu: true},
			"runs Marlin",
		},
		"Klipper-only rule": {
			Capabilities{Formats: gcode, GCodeFlavor: "Marlin"},
			SlicedPlate{TextFault: "line 7"},
			"",
		},
	} {
		err := Preflight(File{Format: FormatGCode}, test.plate, Status{Capabilities: test.capabilities})
		if (err == nil) != (test.expected == "") || (err != nil && !strings.Contains(err.Error(), test.expected)) {
			t.Errorf("%s: Preflight returned %v, expected %q", name, err, test.expected)
		}
	}
}
