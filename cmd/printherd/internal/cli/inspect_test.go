package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/printherd/printherd/internal/sample"
)

func TestInspectPrintsFileMetadata(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	for _, tc := range []struct {
		data     []byte
		isJSON   bool
		expected string
	}{
		{
			sample.EncodeSTL(sample.NewModel("sample:tower-20x60")),
			false,
			"Size 20.00 x 20.00 x 60.00 mm Volume 24000.0 mm³ Triangles 12 Watertight yes",
		},
		{
			sample.Print{Material: "ABS"}.EncodeBambu(),
			false,
			"Plate 1 MD5 right Layers 20 Time 10m0s Filament 2 g 670.6 mm Slot 1 ABS #00AE42 2 g Hottest nozzle " +
				"250 °C bed 100 °C",
		},
		{[]byte("G1 X1 E1\nSAVE_CONFIG\n"), false, "Needs a person SAVE_CONFIG, at line 2"},
		{[]byte("G1 X1 E1\n"), true, `"layers":null`},
	} {
		if err := os.WriteFile(path, tc.data, 0o600); err != nil {
			t.Fatal(err)
		}
		var out strings.Builder
		err := (&inspectCommand{File: path, JSON: tc.isJSON}).Run(t.Context(), &console{Out: &out})
		if actual := strings.Join(
			strings.Fields(out.String()),
			" ",
		); err != nil ||
			!strings.Contains(actual, tc.expected) {
			t.Errorf("actual %q, %v; expected %q", actual, err, tc.expected)
		}
	}
}
