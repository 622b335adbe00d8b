package gcode

import (
	"fmt"
	"strings"
	"testing"
)

// buildLayeredFile returns four equal layers with startCode before them, layerCode at the start of the
// third and endCode after them.
func buildLayeredFile(startCode, layerCode, endCode string) string {
	const layerMoves = "G1 X10 E1 F600\nG1 X0 E1\n"
	const layer = ";LAYER_CHANGE\n" + layerMoves
	thirdLayer := ";LAYER_CHANGE\n" + layerCode + "\n" + layerMoves
	return "M83\n" + startCode + "\n" + layer + layer + thirdLayer + layer + endCode + "\n"
}

func formatPauses(metadata *Metadata) string {
	var pauses []string
	for _, pause := range metadata.Pauses {
		pauses = append(pauses, fmt.Sprintf("%s at layer %d", pause.Command, pause.LayerNumber))
	}
	return strings.Join(pauses, ", ")
}

func TestScanFindsPauseCommandsAndMarkers(t *testing.T) {
	for code, command := range map[string]string{
		"M600": "M600", "m601": "M601", "M0": "M0", "M1 Insert magnets 2": "M1", "M0 S0": "M0", "M25": "M25",
		"M125": "M125", "M226": "M226", "PAUSE": "PAUSE", "pause ; magnets": "PAUSE", "@pause": "PAUSE",
		"M400 U1": "M400 U1", "N12 M600": "M600", ";PAUSE_PRINT\nM601": "M601", "; PAUSE_PRINTING\nM400 U1": "M400 U1",
		";COLOR_CHANGE,T0,#FF0000\nCHANGE_SPOOL": "COLOR_CHANGE", "M600\nG1 E5\nPAUSE": "M600",
	} {
		expected := command + " at layer 3"
		if actual := formatPauses(mustScan(t, buildLayeredFile("", code, ""))); actual != expected {
			t.Errorf("%q: expected %q, actual %q", code, expected, actual)
		}
	}
}

func TestScanIgnoresCommandsSimilarToPause(t *testing.T) {
	var files []string
	for _, code := range []string{
		"; M600", "M117 PAUSE", "M400", "M400 U0", "M400 S2", "M0 S10", "M1 P500", "M226 P4 S1", "M250", "M6000",
		"CLEAR_PAUSE", "PAUSE_LIGHTS", "; pause_print_gcode = M601",
	} {
		files = append(files, buildLayeredFile("", code, ""))
	}
	files = append(files,
		buildLayeredFile("M600\nG1 X5 E1\nPAUSE\nG1 X0 E1\nM25", "", ""),
		buildLayeredFile("", "", "G1 E-2\nM0\nG1 X50\nM600"),
		"M83\nM0\nG1 X5 Z0.2 E1\nM0\n")
	for _, file := range files {
		if actual := formatPauses(mustScan(t, file)); actual != "" {
			t.Errorf("expected no pause, actual %q in:\n%s", actual, file)
		}
	}
}

func TestPausesBeyondLimitExtendLastEntry(t *testing.T) {
	metadata := mustScan(t, buildLayeredFile("", strings.Repeat("M600\nG1 X10 E1\nG1 X0 E1\n", MaxPauses+30), "M0"))
	last := metadata.Pauses[len(metadata.Pauses)-1]
	if len(metadata.Pauses) != MaxPauses || last.Count != 31 || last.LastProgress <= last.Progress {
		t.Errorf(
			"expected %d entries, the last for 31 pauses; actual %d and %+v",
			MaxPauses,
			len(metadata.Pauses),
			last,
		)
	}
}
