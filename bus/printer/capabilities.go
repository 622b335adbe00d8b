package printer

import (
	"slices"
	"strings"
)

// Capabilities describe the features that differ between printer families. Services check Capabilities, and never
// compare a printer's kind. The zero value represents a printer that has reported nothing, which Preflight does not
// reject.
type Capabilities struct {
	// Commands are those that the printer accepts besides upload, start, pause, resume, cancel and safe stop.
	Commands []CommandKind `json:"can,omitempty"`
	// DetectableFaults are the faults that the printer detects itself.
	DetectableFaults []FaultKind `json:"senses,omitempty"`
	// GCodeFlavor is the firmware's G-code dialect. It must be set if Formats is not empty.
	GCodeFlavor GCodeFlavor `json:"gcode_flavor,omitempty"`
	// Formats are the file formats that the printer runs.
	Formats FormatSet `json:"format,omitzero"`
	// NoFileTransfer is set if the farm can monitor and control a print, but cannot upload or start one.
	NoFileTransfer bool `json:"no_file_transfer,omitzero"`
	// CanStage is set if a file may be uploaded while the plate is occupied.
	CanStage bool `json:"can_stage,omitzero"`
	// ReportsFilament is set if the printer's report is authoritative for each slot's material and color.
	ReportsFilament bool `json:"reports_filament,omitzero"`
	// RemapsSlots is set if a start command can map a file's filament to any slot. Otherwise filament N needs slot N.
	RemapsSlots bool `json:"remaps_slots,omitzero"`
}

// Supports reports whether kind is among the optional commands.
func (c *Capabilities) Supports(kind CommandKind) bool { return slices.Contains(c.Commands, kind) }

// GCodeFlavor is a firmware's G-code dialect. Its value is the name that messages show.
type GCodeFlavor string

// The values of GCodeFlavor for which Preflight or the slicer has a rule. A driver may declare another value.
const (
	FlavorKlipper GCodeFlavor = "Klipper"
	FlavorBambu   GCodeFlavor = "Bambu Lab"
)

// The values of File.Format that printers can print.
const (
	FormatGCode     = "gcode"
	FormatSliced3MF = "gcode.3mf"
)

// formatOther represents any format that this version does not recognize. No file has it.
const formatOther = "other"

// listFormats returns the format of each bit of a FormatSet.
func listFormats() [3]string { return [...]string{FormatGCode, FormatSliced3MF, formatOther} }

// formatSeparator joins the formats of a FormatSet in JSON and in messages.
const formatSeparator = ", "

// FormatSet is a set of file formats. It is a bit mask, so that a status needs no allocation for it.
type FormatSet uint8

// NewFormatSet returns the set of formats.
func NewFormatSet(formats ...string) (set FormatSet) {
	knownFormats := listFormats()
	for _, format := range formats {
		index := slices.Index(knownFormats[:], format)
		if index < 0 {
			index = len(knownFormats) - 1
		}
		set |= 1 << index
	}
	return set
}

// Has reports whether format is in the set.
func (s FormatSet) Has(format string) bool {
	knownFormats := listFormats()
	index := slices.Index(knownFormats[:], format)
	return index >= 0 && s&(1<<index) != 0
}

func (s FormatSet) String() (text string) {
	for index, format := range listFormats() {
		switch {
		case s&(1<<index) == 0:
		case text == "":
			text = format
		default:
			text += formatSeparator + format
		}
	}
	return text
}

// AppendText appends the result of String to buffer, and returns the extended buffer.
func (s FormatSet) AppendText(buffer []byte) ([]byte, error) {
	return append(buffer, s.String()...), nil
}

// MarshalText returns the result of AppendText, for encoders that do not support encoding.TextAppender.
func (s FormatSet) MarshalText() ([]byte, error) { return s.AppendText(nil) }

// UnmarshalText decodes text, a result of AppendText, into s.
func (s *FormatSet) UnmarshalText(text []byte) error {
	*s = 0
	for remaining := string(text); remaining != ""; {
		var format string
		format, remaining, _ = strings.Cut(remaining, formatSeparator)
		*s |= NewFormatSet(format)
	}
	return nil
}
