package match

import (
	"fmt"

	"github.com/printherd/printherd/bus/printer"
)

// Hardware has the properties of a printer that printer.Preflight and slot assignment read. Printers with equal
// Hardware share a Compatibility.
type Hardware struct {
	format, model                    string
	nozzleMM                         float64
	minMM, maxMM                     [3]float64
	nozzleMaxC, bedMaxC, chamberMaxC float64
	isSimulated                      bool
	flavor                           printer.GCodeFlavor
	noFileTransfer, remapsSlots      bool
}

// NewHardware returns the Hardware of target.
func NewHardware(target printer.Status) Hardware {
	limits := target.Limits
	return Hardware{
		format: target.Formats.String(), model: printer.NormalizeModel(target.Model), nozzleMM: target.NozzleMM,
		minMM: limits.MinMM, maxMM: limits.MaxMM,
		nozzleMaxC: limits.NozzleMaxC, bedMaxC: limits.BedMaxC, chamberMaxC: limits.ChamberMaxC,
		isSimulated: target.IsSimulated,
		flavor:      target.GCodeFlavor, noFileTransfer: target.NoFileTransfer, remapsSlots: target.RemapsSlots,
	}
}

// Key returns the key of h in job.Variant.SlicedFor and job.Model.SliceErrors. Keys are stored, so a change of the
// format needs a new version prefix, and listKeys must keep the earlier versions.
func (h Hardware) Key() string {
	return fmt.Sprintf("v2 format=%q model=%q nozzle_mm=%g min_mm=%g max_mm=%g max_c=%g,%g,%g simulated=%t"+
		" flavor=%q no_file_transfer=%t remaps_slots=%t",
		h.format, h.model, h.nozzleMM, h.minMM, h.maxMM, h.nozzleMaxC, h.bedMaxC, h.chamberMaxC, h.isSimulated,
		h.flavor, h.noFileTransfer, h.remapsSlots)
}

// listKeys returns the key of h in every version that a stored job can contain. Version 1 has no prefix.
func (h Hardware) listKeys() []string {
	version1 := fmt.Sprintf("%s|%s|%g {%g %g %g %g %g} %t",
		h.format, h.model, h.nozzleMM, h.minMM, h.maxMM, h.nozzleMaxC, h.bedMaxC, h.chamberMaxC, h.isSimulated)
	return []string{h.Key(), version1}
}
