package fileinfo

import "encoding/json"

// List is a slice that encodes as JSON null instead of [] if it is nil, which means that the file does not specify the
// list.
type List[T any] []T

// MarshalJSON returns l as JSON, so that a nil list is null with every encoder.
func (l List[T]) MarshalJSON() ([]byte, error) { return json.Marshal([]T(l)) }

// At returns the item at index i, or nil if i is out of range.
func (l List[T]) At(i int) *T {
	if i >= len(l) {
		return nil
	}
	return &l[i]
}

// Report describes a file. A value that the file does not specify is null, never an estimate. For a sliced file with
// several plates, the top-level values are those of its first plate. Names and versions are copied from the file, and
// so are untrusted.
type Report struct {
	Kind      string `json:"kind" enum:"mesh,project,sliced"`
	Format    string `json:"format"`
	SizeBytes int64  `json:"bytes"`
	SHA256    string `json:"sha256"`

	TriangleCount *int          `json:"triangles"`
	SizeMM        List[float64] `json:"size_mm" nullable:"true"`
	// VolumeMM3 is null unless the mesh is closed. Bodies that overlap are counted twice.
	VolumeMM3 *float64 `json:"volume_mm3"`
	// VolumeSignedSumMM3 approximates the volume of an open mesh as a sum of signed tetrahedra.
	VolumeSignedSumMM3   *float64 `json:"volume_signed_sum_mm3,omitempty"`
	IsWatertight         *bool    `json:"watertight"`
	OpenEdgeCount        *int     `json:"open_edges"`
	NonManifoldEdgeCount *int     `json:"overshared_edges"`

	Application         *string  `json:"application"`
	Unit                *string  `json:"unit"`
	BuildItemCount      *int     `json:"build_items"`
	Items               []Item   `json:"items,omitempty"`
	ConfiguredMaterials []string `json:"configured_materials,omitempty"`
	ConfiguredColors    []string `json:"configured_colours,omitempty"`
	// ExtentWithNonPrinting is set if a project has modifiers, blockers or negative parts.
	ExtentWithNonPrinting *Extent `json:"including_non_printing_parts,omitempty"`

	IsSliced       bool     `json:"sliced"`
	Slicer         *string  `json:"slicer" doc:"This and other names come from the file: untrusted text."`
	SlicerVersion  *string  `json:"slicer_version"`
	PrinterModel   *string  `json:"printer_model"`
	PrinterModelID *string  `json:"printer_model_id"`
	NozzleMM       *float64 `json:"nozzle_mm"`
	PlateCount     *int     `json:"plates"`
	Print
	// FilamentGDerived is computed from the file's length, diameter and density, if it specifies no weight.
	FilamentGDerived *float64      `json:"filament_g_derived,omitempty"`
	PlateDetails     []PlateDetail `json:"plate_details,omitempty"`
	ThumbnailCount   int           `json:"thumbnails"`
	IsSimulatorOnly  bool          `json:"simulator_only,omitempty"`

	// Notes lists user-facing warnings to read before slicing or printing the file.
	Notes []string `json:"notes"`
}

// Extent is the size and triangle count of a set of parts.
type Extent struct {
	SizeMM        List[float64] `json:"size_mm" nullable:"true"`
	TriangleCount int           `json:"triangles"`
}

// Item is one object of a 3MF.
type Item struct {
	Name        string `json:"name,omitempty"`
	PlateNumber int    `json:"plate"`
	Extent
}

// Print describes the time, filament and temperatures of one plate. The lists hold used filaments only, in slot order.
type Print struct {
	LayerCount       *int          `json:"layers"`
	LayerHeightMM    *float64      `json:"layer_height_mm"`
	EstimatedSeconds *int          `json:"estimated_seconds"`
	FilamentG        *float64      `json:"filament_g"`
	FilamentMM       *float64      `json:"filament_mm"`
	Slots            List[int]     `json:"slots" nullable:"true"`
	Materials        List[string]  `json:"materials" nullable:"true" doc:"Untrusted text."`
	Colors           List[string]  `json:"colours" nullable:"true"`
	ExtruderColors   []string      `json:"extruder_colours,omitempty"`
	FilamentGBySlot  List[float64] `json:"filament_g_each" nullable:"true"`
	MaxNozzleC       *float64      `json:"max_nozzle_c"`
	MaxBedC          *float64      `json:"max_bed_c"`
	MaxChamberC      *float64      `json:"max_chamber_c"`
	// BoundsMM encloses the printed layers, in printer coordinates.
	BoundsMM *Bounds `json:"extrusion_bounds_mm"`
	// SensitiveCommands lists commands that change the printer's saved configuration or run programs on its host.
	SensitiveCommands []Command `json:"sensitive_commands,omitempty"`
	Pauses            []Pause   `json:"pauses,omitempty" doc:"Where the print waits for an operator."`
}

// Pause is a scheduled pause. See gcode.Pause.
type Pause struct {
	LayerNumber  int     `json:"layer"`
	Command      string  `json:"command"`
	AfterSeconds float64 `json:"after_seconds" doc:"From the start of the print."`
	// OmittedCount and LastAfterSeconds are set in the last entry of a list that is truncated at gcode.MaxPauses.
	OmittedCount     int     `json:"more_count,omitempty"`
	LastAfterSeconds float64 `json:"last_after_seconds,omitempty"`
}

// PlateDetail is one plate of a sliced 3MF.
type PlateDetail struct {
	Index int    `json:"index"`
	GCode string `json:"gcode"`
	// MD5 is "right", "wrong" or "absent".
	MD5 string `json:"md5"`
	Print
	TrayInfo List[string] `json:"tray_info_idx" nullable:"true"`
}

// Bounds is a bounding box, with coordinates in the order X, Y, Z.
type Bounds struct {
	Min []float64 `json:"min"`
	Max []float64 `json:"max"`
}

// Command is a sensitive command, with the line of its first occurrence.
type Command struct {
	Name   string `json:"name"`
	Line   int    `json:"line"`
	Effect string `json:"effect"`
}
