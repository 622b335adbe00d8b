// Package job defines a stored job and the values derived from it. It performs no I/O.
package job

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/api/slicerapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/token"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/filament"
	"github.com/printherd/printherd/internal/workhours"
	"github.com/printherd/printherd/services/queue/internal/plate"
	"github.com/printherd/printherd/services/queue/internal/schedule"
)

const (
	AnyColor = "any"
	// maxRecentAttempts limits the length of Job.RecentAttempts. The history stream stores all attempts.
	maxRecentAttempts = 50
	// defaultPrintSeconds is the fallback for a file without a print time estimate.
	defaultPrintSeconds = 3600
)

// Variant is one sliced plate that can produce a job's parts.
type Variant struct {
	// File has its Plates field cleared; the selected plate is Plate.
	File  printer.File        `json:"file"`
	Plate printer.SlicedPlate `json:"plate"`
	// SlicedFor is the key of the hardware that a model was sliced for. No other hardware may run the variant.
	SlicedFor string `json:"sliced_for,omitempty"`
	// HasPauseData is false in a variant stored by a version that did not read Plate.Pauses.
	HasPauseData bool `json:"has_pause_data,omitempty"`
}

// PrintSeconds is the slicer's estimate, or defaultPrintSeconds without one.
func (v *Variant) PrintSeconds() int64 {
	return cmp.Or(int64(v.Plate.EstimatedSeconds), defaultPrintSeconds)
}

// Model is the mesh of a job that is sliced for each kind of printer.
type Model struct {
	Process     string         `json:"process,omitempty"`
	Overrides   map[string]any `json:"overrides,omitempty"`
	PlateNumber int            `json:"plate,omitempty"`
	// SliceErrors maps a hardware key to the message of its slicing error.
	SliceErrors map[string]string `json:"unsliceable,omitempty"`
}

// Job is the stored record of a print job. Its methods have no side effects.
type Job struct {
	ID       string    `json:"id"`
	Name     string    `json:"name"`
	Order    string    `json:"order,omitempty"`
	FileID   string    `json:"file_id"`
	Variants []Variant `json:"variants"`
	Model    *Model    `json:"model,omitempty"`
	Material string    `json:"material,omitempty"`
	// Color is empty for the color in the file, AnyColor, or #RRGGBB.
	Color         string    `json:"color,omitempty"`
	CopyCount     int       `json:"copies"`
	PartsPerPlate int       `json:"parts_per_plate"`
	Priority      int       `json:"priority,omitempty"`
	Due           time.Time `json:"due,omitzero"`
	// Printers are sorted printer IDs, with groups expanded at submit or edit time. Empty means any printer.
	Printers             []string `json:"printers,omitempty"`
	AllowUnstaffedPauses bool     `json:"allow_unstaffed_pauses,omitempty"`

	SubmittedBy string    `json:"submitted_by"`
	SubmittedAt time.Time `json:"submitted_at"`
	// SubmissionDigest is the hash of the submit arguments, which a repeated idempotency key must match.
	SubmissionDigest string `json:"submission,omitempty"`
	// Revision is incremented by each edit of CopyCount, Color, Printers or AllowUnstaffedPauses.
	Revision      int                           `json:"revision,omitempty"`
	Authorization *token.SignedJobAuthorization `json:"release,omitempty"`
	HoldReason    string                        `json:"held,omitempty"`
	IsCancelled   bool                          `json:"cancelled,omitempty"`

	GoodPartCount           int                `json:"good,omitempty"`
	ConsecutiveFailureCount int                `json:"failures,omitempty"`
	RecentAttempts          []queueapi.Attempt `json:"recent,omitempty"`
	// LastCountedNumbers maps plate.Attempt.CounterID to the Number of the last attempt included in GoodPartCount.
	LastCountedNumbers map[string]int `json:"counted,omitempty"`
	ChangedAt          time.Time      `json:"changed_at"`
}

// IsOpen reports whether the job is not cancelled and GoodPartCount is less than CopyCount.
func (j *Job) IsOpen() bool { return !j.IsCancelled && j.GoodPartCount < j.CopyCount }

// CountAttempt returns j with the closed attempt a counted. It is idempotent, so it can be repeated after a crash.
func (j Job) CountAttempt(a plate.Attempt) Job {
	if j.LastCountedNumbers[a.CounterID()] >= a.Number {
		return j
	}
	numbers := map[string]int{}
	maps.Copy(numbers, j.LastCountedNumbers)
	numbers[a.CounterID()], j.LastCountedNumbers = a.Number, numbers
	j.RecentAttempts = append(
		slices.Clone(j.RecentAttempts[max(0, len(j.RecentAttempts)-maxRecentAttempts+1):]),
		a.Attempt,
	)
	if a.GoodPartCount != nil && *a.GoodPartCount > 0 {
		j.GoodPartCount += *a.GoodPartCount
		j.ConsecutiveFailureCount = 0
	} else if a.State != queueapi.AttemptNotStarted {
		j.ConsecutiveFailureCount++
	}
	return j
}

// ScheduleOption returns the job as an input of schedule.Choose, without PrintSeconds.
func (j *Job) ScheduleOption() schedule.Option {
	option := schedule.Option{Priority: j.Priority, DueAt: workhours.Unbounded, SubmittedAt: j.SubmittedAt.Unix()}
	if !j.Due.IsZero() {
		option.DueAt = j.Due.Unix()
	}
	return option
}

// CompareUrgency returns a negative number if a precedes b in the order that schedule.Choose requires: by descending
// priority, then by deadline.
func CompareUrgency(a, b *Job) int {
	if comparison := cmp.Or(
		cmp.Compare(b.Priority, a.Priority),
		cmp.Compare(a.ScheduleOption().Deadline(), b.ScheduleOption().Deadline()),
		a.SubmittedAt.Compare(b.SubmittedAt),
	); comparison != 0 {
		return comparison
	}
	return strings.Compare(a.ID, b.ID)
}

// TargetsPrinter reports whether Printers is empty or contains printerID.
func (j *Job) TargetsPrinter(printerID string) bool {
	_, isListed := slices.BinarySearch(j.Printers, printerID)
	return isListed || len(j.Printers) == 0
}

// IsAuthorizedFor reports whether Release covers printerID. After an unapproved edit it may cover fewer printers than
// TargetsPrinter.
func (j *Job) IsAuthorizedFor(printerID string) bool {
	if j.Authorization == nil {
		return false
	}
	_, isListed := slices.BinarySearch(j.Authorization.Authorization.PrinterIDs, printerID)
	return isListed || len(j.Authorization.Authorization.PrinterIDs) == 0
}

// BuildAuthorization returns the scope that an approval of the job's current version authorizes.
func (j *Job) BuildAuthorization() token.JobAuthorization {
	authorization := token.JobAuthorization{
		JobID:      j.ID,
		FileIDs:    j.ListFileIDs(),
		CopyCount:  j.CopyCount,
		PrinterIDs: j.Printers,
	}
	if j.Model != nil {
		authorization.FileIDs, authorization.SettingsHash = []string{j.FileID}, ComputeDigest(j.BuildSliceInput(""))
	}
	return authorization
}

// PlateNumber is the number of the job's plate in FileID.
func (j *Job) PlateNumber() int {
	if j.Model != nil {
		return max(1, j.Model.PlateNumber)
	}
	return j.Variants[0].Plate.Number
}

// ListFileIDs returns FileID and the distinct file ids of the variants.
func (j *Job) ListFileIDs() []string {
	fileIDs := []string{j.FileID}
	for _, v := range j.Variants {
		if !slices.Contains(fileIDs, v.File.ID) {
			fileIDs = append(fileIDs, v.File.ID)
		}
	}
	return fileIDs
}

// IsWidenedBy reports whether editedJob adds copies or printers to j, changes its color or newly allows unstaffed
// pauses.
func (j *Job) IsWidenedBy(editedJob *Job) bool {
	addsPrinters := slices.ContainsFunc(editedJob.Printers, func(id string) bool { return !j.TargetsPrinter(id) }) ||
		(len(editedJob.Printers) == 0 && len(j.Printers) > 0)
	addsUnstaffedPauses := editedJob.AllowUnstaffedPauses && !j.AllowUnstaffedPauses
	return editedJob.CopyCount > j.CopyCount || editedJob.Color != j.Color || addsPrinters || addsUnstaffedPauses
}

// ListFilamentUsages returns the filaments that v requires. An empty material or color matches any.
func (j *Job) ListFilamentUsages(v *Variant) []printer.FilamentUsage {
	filamentUsages := slices.Clone(v.Plate.Filaments)
	if len(filamentUsages) == 0 && (j.Material != "" || (j.Color != "" && j.Color != AnyColor)) {
		filamentUsages = []printer.FilamentUsage{{FilamentNumber: 1}}
	}
	for i := range filamentUsages {
		filamentUsages[i].Material = filament.NormalizeMaterial(cmp.Or(filamentUsages[i].Material, j.Material))
		filamentUsages[i].Color = cmp.Or(j.Color, filamentUsages[i].Color)
		if j.Color == AnyColor {
			filamentUsages[i].Color = ""
		}
	}
	return filamentUsages
}

// ComputeDigest returns the hexadecimal SHA-256 of the JSON encoding of value.
func ComputeDigest(value any) string {
	encoded, _ := wire.Marshal(value)
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:])
}

// BuildSliceInput returns the arguments that slice the job's Model for printerID.
func (j *Job) BuildSliceInput(printerID string) slicerapi.SliceInput {
	return slicerapi.SliceInput{
		Model: j.FileID, PrinterID: printerID, Process: j.Model.Process, Filament: j.Material,
		Overrides: j.Model.Overrides, PlateNumber: j.Model.PlateNumber, CopyCount: j.PartsPerPlate,
	}
}

// MinPrintSeconds returns the shortest print time of the job's variants, or 0 for a model that is not sliced yet.
func (j *Job) MinPrintSeconds() (seconds int64) {
	for i := range j.Variants {
		if variantSeconds := j.Variants[i].PrintSeconds(); i == 0 || variantSeconds < seconds {
			seconds = variantSeconds
		}
	}
	return seconds
}

// NewVariant returns the variant for plateNumber of file, or for its first plate if plateNumber is 0.
func NewVariant(file printer.File, plateNumber int) (Variant, error) {
	i := slices.IndexFunc(
		file.Plates,
		func(p printer.SlicedPlate) bool { return plateNumber == 0 || p.Number == plateNumber },
	)
	if i < 0 {
		var numbers []int
		for _, p := range file.Plates {
			numbers = append(numbers, p.Number)
		}
		return Variant{}, errcode.Errorf(
			errcode.InvalidInput,
			"plate: %q has no sliced plate %d; expected one of %v",
			file.Name,
			plateNumber,
			numbers,
		)
	}
	v := Variant{File: file, Plate: file.Plates[i], HasPauseData: true}
	v.File.Plates = nil
	return v, nil
}

// CheckFilament returns an error if Material or Color conflicts with a sliced file.
func (j *Job) CheckFilament() error {
	for _, v := range j.Variants {
		for _, usage := range v.Plate.Filaments {
			if j.Material != "" && usage.Material != "" && filament.NormalizeMaterial(usage.Material) != j.Material {
				return errcode.Errorf(
					errcode.InvalidInput,
					"material: %q was sliced with the temperatures for %s; slice the model again for %s",
					v.File.Name,
					usage.Material,
					j.Material,
				)
			}
		}
		if len(v.Plate.Filaments) > 1 && j.Color != "" && j.Color != AnyColor {
			return errcode.Errorf(
				errcode.InvalidInput,
				"color: %q uses %d filaments, so a single color is ambiguous; omit color, or specify \"any\"",
				v.File.Name,
				len(v.Plate.Filaments),
			)
		}
	}
	return nil
}
