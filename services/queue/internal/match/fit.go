// Package match decides whether a job can run on a printer, with which file and from which slots.
// It performs no I/O. Its caches are not safe for concurrent use.
package match

import (
	"slices"

	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/services/queue/internal/job"
	"github.com/printherd/printherd/services/queue/internal/schedule"
)

// Target is a printer with the values that matching derives from its status and the policy.
type Target struct {
	printer.Printer
	Hardware Hardware
	// HardwareIndex numbers the farm's distinct Hardware values from 0.
	HardwareIndex                                    int
	CanStartAuthorized, CanStartWithoutAuthorization bool
}

// Compatibility is the variant of a job that is compatible with one Hardware.
type Compatibility struct {
	// Variant is nil if no variant is compatible, and Incompatibility is then set.
	Variant         *job.Variant
	Incompatibility queueapi.Incompatibility
	Filaments       []printer.FilamentUsage
	Pauses          []schedule.Interval
}

// Candidate is a job with a cache of its fits. The value that Job points to must not be modified.
type Candidate struct {
	*job.Job
	// fits is indexed by Target.HardwareIndex. An element is written once.
	fits []*Compatibility
}

// SetJob replaces the job with its next version, and drops the fits unless they are still valid.
func (c *Candidate) SetJob(next *job.Job) {
	isValid := c.Job != nil && len(next.Variants) == len(c.Variants) && next.Color == c.Color &&
		next.Model == c.Model &&
		next.AllowUnstaffedPauses == c.AllowUnstaffedPauses &&
		!c.HasVariantWithoutPauseData()
	if !isValid {
		c.fits = nil
	}
	c.Job = next
}

// FindCompatibility returns the job's fit for the hardware of target.
func (c *Candidate) FindCompatibility(target *Target) *Compatibility {
	index := target.HardwareIndex
	if index >= len(c.fits) {
		c.fits = append(c.fits, make([]*Compatibility, index+1-len(c.fits))...)
	}
	if c.fits[index] == nil {
		c.fits[index] = computeFit(c.Job, target)
	}
	return c.fits[index]
}

// Snapshot returns a copy that another goroutine may use concurrently with c, for the hardware of targets only.
func (c *Candidate) Snapshot(targets []*Target) Candidate {
	for _, target := range targets {
		c.FindCompatibility(target)
	}
	return *c
}

func computeFit(j *job.Job, target *Target) *Compatibility {
	var keys []string
	var incompatibility queueapi.Incompatibility
	if j.Model != nil {
		keys = target.Hardware.listKeys()
		incompatibility = findSlicingState(j.Model, keys)
	}
	var bestVariant *job.Variant
	for i := range j.Variants {
		variant := &j.Variants[i]
		if variant.SlicedFor != "" && !slices.Contains(keys, variant.SlicedFor) {
			continue
		}
		if err := printer.Preflight(variant.File, variant.Plate, target.Status); err != nil {
			incompatibility.Code, incompatibility.Params.Message = queueapi.IncompatiblePreflight, err.Error()
			continue
		}
		// Among files for models that share their G-code, prefer the one for the printer's own model.
		if bestVariant == nil ||
			printer.NormalizeModel(variant.Plate.PrinterModel) == printer.NormalizeModel(target.Model) {
			bestVariant = variant
		}
	}
	if bestVariant == nil {
		return &Compatibility{Incompatibility: incompatibility}
	}
	return &Compatibility{
		Variant:   bestVariant,
		Filaments: j.ListFilamentUsages(bestVariant),
		Pauses:    j.ListPauseIntervals(bestVariant),
	}
}

// findSlicingState returns the reason that model has no variant for the hardware that keys identify.
func findSlicingState(model *job.Model, keys []string) queueapi.Incompatibility {
	for _, key := range keys {
		if message, hasFailed := model.SliceErrors[key]; hasFailed {
			return queueapi.Incompatibility{
				Code:   queueapi.IncompatibleSliceFailed,
				Params: queueapi.IncompatibilityParams{Message: message},
			}
		}
	}
	return queueapi.Incompatibility{Code: queueapi.IncompatibleUntilSliced}
}
