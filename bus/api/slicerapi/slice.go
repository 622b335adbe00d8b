package slicerapi

import (
	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/wire"
)

// SliceStream, SliceOutputStore, SlicesBucket and ProfilesBucket are the stores of the slicer service and its workers.
const (
	// SliceStream is the work queue, with a subject and a consumer for each dialect of profile.
	SliceStream = "SLICE_TASKS"
	// SliceOutputStore belongs to the workers. It holds a result until the library has imported it.
	SliceOutputStore = "slice_output"

	SlicesBucket   = "slices"
	ProfilesBucket = "profiles"
)

// FormatTaskSubject returns the subject of the tasks for workers with an engine of dialect.
func FormatTaskSubject(dialect string) string { return "slice.task." + dialect }

// SliceRun identifies one run of a slice. Equal inputs have the same SliceID, and each run has a new RunID.
type SliceRun struct {
	SliceID string `json:"slice_id"`
	RunID   string `json:"run_id"`
}

// SliceTask is one entry of the work queue. A worker needs only the task and the model, which is in
// libraryapi.FileStore or is a sample.
type SliceTask struct {
	SliceRun
	ModelID string `json:"model"`
	// EngineRequest is the JSON encoding of the request for a slicing engine.
	EngineRequest wire.RawJSON `json:"order"`
}

// Engine identifies a slicer that is installed on a worker.
type Engine struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

// SliceProgress is a worker's progress report, which is also its heartbeat.
type SliceProgress struct {
	SliceRun
	bus.Progress
}

// SliceResult ends a run, with an object in SliceOutputStore or with an error.
type SliceResult struct {
	SliceRun
	Engine Engine         `json:"engine"`
	Object string         `json:"object,omitempty"`
	Notes  []string       `json:"notes,omitempty"`
	Error  *errcode.Error `json:"error,omitempty"`
}

// FindEngine, ReportProgress, CheckSlice and FinishSlice are the endpoints between the slicer service and its workers.
const (
	// FindEngine is handled by any worker with an engine of the dialect. The wildcard is the dialect.
	FindEngine bus.Endpoint[wire.None, Engine] = "worker.engine.*"
	// ReportProgress responds with whether the worker should continue the run.
	ReportProgress bus.Endpoint[SliceProgress, bool] = "slicer.progress"
	// CheckSlice validates the arguments of slice, and responds with the error that slice would return immediately. It
	// has no side effects.
	CheckSlice bus.Endpoint[wire.RawJSON, wire.None] = "slicer.check"
	// FinishSlice responds after the result is durable. It is idempotent.
	FinishSlice bus.Endpoint[SliceResult, wire.None] = "slicer.finish"
)

// SliceSetup selects the profiles of a slice.
type SliceSetup struct {
	PrinterID string `json:"printer,omitempty" maxlen:"64" doc:"Printer id: sets the machine, nozzle and loaded filament."`
	Machine   string `json:"machine,omitempty" maxlen:"200" doc:"From profile_list; default klipper-220."`
	Process   string `json:"process,omitempty" maxlen:"200" doc:"standard (default), draft, fine, strong, or from profile_list."`
	Filament  string `json:"filament,omitempty" maxlen:"200" doc:"A material such as PETG, or from profile_list."`
}

// SliceInput is the input of slice.
type SliceInput struct {
	Model string `json:"model" maxlen:"200" doc:"A file_id, or sample:cube-20."`
	SliceSetup
	Overrides   map[string]any `json:"overrides,omitempty" items:"0,200" doc:"Settings from settings_find, such as {\"wall_loops\": 4}."`
	Color       string         `json:"color,omitempty" maxlen:"32" doc:"#RRGGBB or a name; default the printer's."`
	CopyCount   int            `json:"copies" default:"1" min:"1" max:"200" doc:"On one plate."`
	PlateNumber int            `json:"plate,omitempty" min:"1" max:"100" doc:"Of a project."`
	Scale       float64        `json:"scale,omitempty" min:"0.001" max:"1000" doc:"25.4 for a model drawn in inches."`
	WaitS       float64        `json:"wait_s" default:"50" min:"0" max:"900"`
}

// SliceRef is the input of slice_cancel.
type SliceRef struct {
	SliceID string `json:"slice_id" maxlen:"64"`
}

// SliceGetInput is the input of slice_get.
type SliceGetInput struct {
	SliceID string  `json:"slice_id" maxlen:"64"`
	WaitS   float64 `json:"wait_s,omitempty" min:"0" max:"900" doc:"Seconds to wait for completion."`
}

// The values of Slice.State.
const (
	SliceQueued    = "queued"
	SliceSlicing   = "slicing"
	SliceDone      = "done"
	SliceFailed    = "failed"
	SliceCancelled = "cancelled"
)

// Slice is the result of slice, slice_get and slice_cancel.
type Slice struct {
	SliceID   string  `json:"slice_id"`
	State     string  `json:"state" enum:"queued,slicing,done,failed,cancelled"`
	Progress  float64 `json:"progress" doc:"From 0 to 1."`
	Step      string  `json:"step,omitempty" doc:"The slicer's status text."`
	Engine    string  `json:"engine" doc:"The slicer, or \"estimate\" for rough values with no file."`
	Version   string  `json:"engine_version,omitempty"`
	Machine   string  `json:"machine"`
	Process   string  `json:"process"`
	Filament  string  `json:"filament"`
	CopyCount int     `json:"copies" doc:"On the plate: pass it to job_submit as parts_per_plate."`

	FileID           string         `json:"file_id" doc:"For job_submit, once the state is done."`
	LayerCount       int            `json:"layers"`
	EstimatedSeconds float64        `json:"estimated_seconds"`
	FilamentG        float64        `json:"filament_g"`
	IsEstimate       bool           `json:"rough,omitempty" doc:"No slicer ran: the values are derived from volume and area, and there is nothing to print."`
	IsCached         bool           `json:"cached,omitempty"`
	Notes            []string       `json:"notes"`
	Error            *errcode.Error `json:"error,omitempty"`
}

// HasEnded reports whether State is terminal.
func (s Slice) HasEnded() bool { return s.State != SliceQueued && s.State != SliceSlicing }

// SliceSettings is a SliceSetup with its overrides.
type SliceSettings struct {
	SliceSetup
	Overrides map[string]any `json:"overrides,omitempty"`
	Color     string         `json:"color,omitempty"`
}

// ResolvedSetup holds the values that SliceSettings resolves to.
type ResolvedSetup struct {
	Machine  string `json:"machine"`
	Material string `json:"material"`
	// IsBambu is set for a machine whose prints are packed in a 3MF.
	IsBambu     bool         `json:"bambu"`
	BedOutline  [][2]float64 `json:"bed_outline"`
	BedExcluded [][2]float64 `json:"bed_excluded"`
	HeightMM    float64      `json:"height_mm"`
	BrimMM      float64      `json:"brim_mm"`
	// BorderMM is how far the brim, skirt, raft and supports of a plate may extend beyond its parts.
	BorderMM  float64 `json:"border_mm"`
	NozzleMM  float64 `json:"nozzle_mm"`
	FlowRatio float64 `json:"flow_ratio"`
	// UnusualSettings lists the settings that need an operator's approval, and Notes lists the other warnings.
	UnusualSettings []string `json:"unusual"`
	Notes           []string `json:"notes"`
}

// AuthorizedSlice is a slice within an operation that the broker has already authorized.
type AuthorizedSlice struct {
	SliceSettings
	Model string `json:"model"`
	// UnusualSettings lists the unusual settings in that operation's plan. A slice with any other unusual setting is
	// rejected.
	UnusualSettings []string `json:"unusual"`
	WaitS           float64  `json:"wait_s"`
	// Steps are in ascending order of height, and are not supported on a Bambu Lab machine.
	Steps []NozzleStep `json:"steps,omitempty"`
}

// NozzleStep sets the nozzle's temperature from the first layer above a height.
type NozzleStep struct {
	AboveMM float64 `json:"above_mm"`
	NozzleC float64 `json:"nozzle_c"`
}

// SliceSummary is the state of a slice, with its estimates.
type SliceSummary struct {
	SliceID          string   `json:"slice_id"`
	State            string   `json:"state"`
	FileID           string   `json:"file_id,omitempty"`
	LayerCount       int      `json:"layers"`
	EstimatedSeconds float64  `json:"estimated_seconds"`
	FilamentG        float64  `json:"filament_g"`
	Notes            []string `json:"notes"`
}

// ResolveSetup and RunAuthorizedSlice are the slicer's endpoints for the workbench.
const (
	ResolveSetup       bus.Endpoint[SliceSettings, ResolvedSetup]  = "slicer.resolve"
	RunAuthorizedSlice bus.Endpoint[AuthorizedSlice, SliceSummary] = "slicer.slice"
)

// ProfileRef is the input of profile_get.
type ProfileRef struct {
	Name string `json:"name" maxlen:"200"`
	Type string `json:"type,omitempty" enum:"machine,process,filament"`
	Raw  bool   `json:"raw,omitempty" doc:"Also every key under the slicer's own name."`
}

// SettingRef is the input of settings_explain.
type SettingRef struct {
	Key string `json:"key" maxlen:"100"`
}
