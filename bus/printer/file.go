package printer

import "time"

// File is the library's record of a stored file.
type File struct {
	ID        string    `json:"file_id"`
	Name      string    `json:"name"`
	SizeBytes int64     `json:"bytes"`
	AddedAt   time.Time `json:"added_at"`
	// Format is "gcode" or "gcode.3mf" for a file that some printer can run.
	Format string `json:"format"`
	// Plates is empty for a file that is not sliced. Plain G-code has one plate, whose Number is 1.
	Plates []SlicedPlate `json:"plates,omitempty"`
	// SizeMM is the bounding box of a file that is not sliced.
	SizeMM [3]float64 `json:"size_mm,omitzero"`
	// SimulatorOnly marks a sample that no real printer may run.
	SimulatorOnly bool `json:"simulator_only,omitempty"`
	// UnprintableReason describes why no printer may run the file, such as truncation or a rough estimate.
	UnprintableReason string `json:"unprintable,omitempty"`
	// Origin is set for a file that this farm sliced.
	Origin *SliceOrigin `json:"origin,omitempty"`
}

// SlicedPlate is the metadata of one plate of a sliced file. A zero value means that the file does not specify it.
type SlicedPlate struct {
	Number           int             `json:"number"`
	PrinterModel     string          `json:"printer_model,omitempty"`
	NozzleMM         float64         `json:"nozzle_mm,omitempty"`
	LayerCount       int             `json:"layers,omitempty"`
	EstimatedSeconds float64         `json:"estimated_seconds,omitempty"`
	Filaments        []FilamentUsage `json:"filaments,omitempty"`
	// PrivilegedCommands lists the commands that change the printer's saved configuration or run host programs. A plate
	// with such a command needs an operator's authorization.
	PrivilegedCommands []string         `json:"privileged,omitempty"`
	Pauses             []ScheduledPause `json:"pauses,omitempty"`

	// MinMM and MaxMM enclose the printed layers, without purge lines and other start and end code.
	MinMM       [3]float64 `json:"min_mm,omitzero"`
	MaxMM       [3]float64 `json:"max_mm,omitzero"`
	MaxNozzleC  float64    `json:"max_nozzle_c,omitempty"`
	MaxBedC     float64    `json:"max_bed_c,omitempty"`
	MaxChamberC float64    `json:"max_chamber_c,omitempty"`
	// IsForBambu marks G-code written for Bambu Lab firmware, regardless of the container format.
	IsForBambu bool `json:"for_bambu,omitempty"`
	// CorruptionReason describes why the plate is incomplete. TextFault describes a defect in the G-code text that
	// would abort the print on Klipper.
	CorruptionReason string `json:"damage,omitempty"`
	TextFault        string `json:"text_fault,omitempty"`
}

// ScheduledPause is a point at which a sliced file waits for an operator.
type ScheduledPause struct {
	LayerNumber  int     `json:"layer"`
	Command      string  `json:"command"`
	AfterSeconds float64 `json:"after_seconds" doc:"From the start of the print."`
	// OmittedCount is the number of later pauses that are not listed, and LastAfterSeconds is the time of the last one.
	// Both are set only in the last entry of a truncated list.
	OmittedCount     int     `json:"more_count,omitempty"`
	LastAfterSeconds float64 `json:"last_after_seconds,omitempty"`
}

// FilamentUsage is one filament that a plate uses.
type FilamentUsage struct {
	// FilamentNumber is 1-based, as in the file, and the numbers may have gaps.
	FilamentNumber int     `json:"filament"`
	Material       string  `json:"material,omitempty"`
	Color          string  `json:"color,omitempty"`
	Grams          float64 `json:"grams,omitempty"`
	// ExtruderIndex is the 0-based nozzle that the slicer assigned, on a printer with several nozzles.
	ExtruderIndex *int `json:"extruder,omitempty"`
}

// Layer is one entry of a plate's layer index.
type Layer struct {
	Offset int64   `json:"offset"`
	ZMM    float64 `json:"z_mm"`
	// DurationS is the slicer's estimate for this layer alone; 0 is unknown.
	DurationS float64 `json:"seconds,omitempty"`
}

// SliceOrigin holds the inputs from which a file was sliced.
type SliceOrigin struct {
	Model       string  `json:"model"`
	PlateNumber int     `json:"plate"`
	Scale       float64 `json:"scale"`
	CopyCount   int     `json:"copies"`
}
