package bambu

import (
	"cmp"
	"strings"

	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/internal/fileformat/threemf"
)

// Model holds the properties that differ between Bambu Lab printer models.
type Model struct {
	Name         string // the name used by the farm and in sliced files
	SerialPrefix string
	// HasSmallController is true for models that send only changed fields, and serve their camera as JPEG frames
	// instead of RTSPS.
	HasSmallController  bool
	NozzleCount         int
	MaxNozzleC, MaxBedC float64
	HasHeatedChamber    bool
}

// mayHeatChamber reports whether the model has a chamber heater, or is unknown.
func (m Model) mayHeatChamber() bool { return m.HasHeatedChamber || m.SerialPrefix == "" }

// ListModels returns the known models. Where MaxBedC depends on the mains voltage, the lower limit is used.
func ListModels() []Model {
	return []Model{
		{"X1C", "00M", false, 1, 300, 110, false},
		{"X1", "00W", false, 1, 300, 110, false},
		{"X1E", "03W", false, 1, 320, 110, true},
		{"P1P", "01S", true, 1, 300, 100, false},
		{"P1S", "01P", true, 1, 300, 100, false},
		{"A1", "039", true, 1, 300, 100, false},
		{"A1 mini", "030", true, 1, 300, 80, false},
		{"A2L", "26A", true, 1, 300, 80, false},
		{"P2S", "22E", false, 1, 300, 110, false},
		{"H2S", "093", false, 1, 350, 120, true},
		{"H2D", "094", false, 2, 350, 120, true},
		{"H2D Pro", "239", false, 2, 350, 120, true},
		{"H2C", "31B", false, 2, 350, 120, true},
		{"H3C", "32X", false, 1, 350, 120, true},
		{"P3C", "331", false, 1, 300, 110, false},
		{"X2D", "20P", false, 2, 300, 110, true},
	}
}

// FindModel returns the model that text names, and whether there is one. text is a name, a product name or an id in
// SSDP, older firmware and 3MF files. The match is case-insensitive.
func FindModel(text string) (Model, bool) {
	key := printer.NormalizeModel(cmp.Or(threemf.FindBambuModel(strings.ToUpper(strings.TrimSpace(text))), text))
	key = printer.NormalizeModel(strings.TrimPrefix(strings.TrimPrefix(key, "bambu"), "3dprinter"))
	for _, m := range ListModels() {
		if key == printer.NormalizeModel(m.Name) {
			return m, true
		}
	}
	return Model{}, false
}

// findModelBySerial matches the first three characters of serial. For an unknown prefix it returns a model with no name
// and with limits that every known model supports.
func findModelBySerial(serial string) Model {
	for _, m := range ListModels() {
		if strings.HasPrefix(serial, m.SerialPrefix) {
			return m
		}
	}
	return Model{NozzleCount: 1, MaxNozzleC: 300, MaxBedC: 80}
}
