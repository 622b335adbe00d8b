package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/api/slicerapi"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/cmd/printherd/internal/terminal"
)

var fileIDPattern = regexp.MustCompile(`^[0-9a-f]{64}$`)

// countPlates returns the number of printable plates of file.
func countPlates(file libraryapi.InspectedFile) int {
	if !file.IsSliced && file.PlateCount != nil {
		return *file.PlateCount
	}
	return len(file.PlateDetails)
}

// resolveFile returns the library file for name. It uploads name if it is a local file, and otherwise resolves it as a
// stored file id or a sample name.
func (s clientSession) resolveFile(ctx context.Context, name string) (libraryapi.InspectedFile, error) {
	file, err := os.Open(name)
	switch {
	case err == nil:
		defer file.Close()
		return s.unwrapOutcome(s.uploadFile(ctx, file))
	case fileIDPattern.MatchString(name):
		return libraryapi.FileInspectOp.Call(ctx, s.client, libraryapi.FileInspectInput{FileID: name})
	case strings.HasPrefix(name, "sample:"):
		return s.unwrapOutcome(libraryapi.FileAddOp.Call(ctx, s.client, libraryapi.FileAddInput{Path: name}))
	default:
		return libraryapi.InspectedFile{}, fmt.Errorf(
			"%w; expected a file path, a stored file id, or sample:cube-20",
			err,
		)
	}
}

func (s clientSession) uploadFile(
	ctx context.Context,
	file *os.File,
) (outcome operation.TypedOutcome[libraryapi.InspectedFile], err error) {
	info, err := file.Stat()
	if err != nil {
		return outcome, err
	} else if !info.Mode().IsRegular() {
		return outcome, fmt.Errorf("%s is not a regular file; expected a model or a sliced file", file.Name())
	}
	defer terminal.ShowProgress(s.Err, 0, "")
	name := filepath.Base(file.Name())
	response, err := s.client.Upload(ctx, name, io.TeeReader(file, &uploadProgressWriter{
		out:        s.Err,
		label:      "Uploading " + name,
		totalBytes: info.Size(),
	}), info.Size())
	if err != nil {
		return outcome, err
	}
	if err := wire.Unmarshal(response, &outcome.Outcome); err != nil {
		return outcome, err
	}
	return libraryapi.FileAddOp.DecodeOutcome(outcome.Outcome)
}

// uploadProgressWriter renders a progress bar from the number of bytes written to it.
type uploadProgressWriter struct {
	out                   io.Writer
	label                 string
	totalBytes, sentBytes int64
}

func (w *uploadProgressWriter) Write(chunk []byte) (int, error) {
	previousBytes := w.sentBytes
	totalBytes := max(w.totalBytes, 1)
	w.sentBytes += int64(len(chunk))
	if 100*w.sentBytes/totalBytes != 100*previousBytes/totalBytes {
		terminal.ShowProgress(w.out, float64(w.sentBytes)/float64(totalBytes), w.label)
	}
	return len(chunk), nil
}

type settingsFlag struct {
	Process   string            `placeholder:"PROFILE" help:"The process profile to slice a model with."`
	Overrides map[string]string `name:"set" placeholder:"KEY=VALUE" mapsep:"none" help:"A slicer setting to change. Repeat it for several."`
}

// parseOverrides returns the --set values by key, each parsed as JSON, or as a string if it is not valid JSON.
func (f settingsFlag) parseOverrides() map[string]any {
	overrides := map[string]any{}
	for key, text := range f.Overrides {
		var value any
		if wire.Unmarshal([]byte(text), &value) != nil {
			value = text
		}
		overrides[key] = value
	}
	return overrides
}

type submitCommand struct {
	File           string   `arg:"" help:"A sliced file or a model: a path, a stored file's id, or sample:cube-20."`
	CopyCount      int      `name:"copies" short:"n" default:"1" help:"Good parts required. Scrap is reprinted."`
	PartsPerPlate  int      `default:"1" help:"Parts that one plate yields."`
	PlateNumber    int      `name:"plate" placeholder:"N" help:"Which plate of a file with several."`
	Printers       []string `name:"printer" short:"p" placeholder:"ID" help:"Only these printers or groups."`
	Priority       int      `placeholder:"N" help:"Higher starts first."`
	Due            string   `placeholder:"DATE" help:"The due date, such as 2027-03-05."`
	Name           string   `help:"The job's name. By default, the file's."`
	Order          string   `placeholder:"REF" help:"Your order reference."`
	Material       string   `help:"Such as PETG. Required for a model."`
	Color          string   `help:"#RRGGBB, a name, or any."`
	Hold           bool     `help:"Hold the job until it is released."`
	IdempotencyKey string   `name:"key" help:"Repeating the command with the same key creates no duplicate."`

	AllowUnstaffedPauses bool `help:"Start even if the file pauses outside the staffed hours."`

	settingsFlag       `embed:""`
	clientCommandFlags `embed:""`
}

func (c *submitCommand) Help() string {
	return "Examples:\n\n\tprintherd submit bracket.gcode.3mf --copies 12 --due 2027-03-05\n\tprintherd submit " +
		"hook.stl --material PETG --printer rack-a --set wall_loops=4"
}

func (c *submitCommand) Run(ctx context.Context, streams *console) error {
	if c.CopyCount < 1 {
		return &exitError{2, fmt.Sprintf("--copies must be at least 1, actual %d", c.CopyCount)}
	}
	if c.PartsPerPlate < 1 {
		return &exitError{2, fmt.Sprintf("--parts-per-plate must be at least 1, actual %d", c.PartsPerPlate)}
	}
	return c.runSession(streams, func(session clientSession) error {
		file, err := session.resolveFile(ctx, c.File)
		if err != nil {
			return err
		}
		return session.callGated(ctx, queueapi.JobSubmitOp, queueapi.JobSubmitInput{
			FileID:               file.FileID,
			CopyCount:            c.CopyCount,
			PartsPerPlate:        c.PartsPerPlate,
			PlateNumber:          c.PlateNumber,
			Printers:             c.Printers,
			Priority:             c.Priority,
			Due:                  c.Due,
			Name:                 c.Name,
			Order:                c.Order,
			Material:             c.Material,
			Color:                c.Color,
			Process:              c.Process,
			Overrides:            c.parseOverrides(),
			Hold:                 c.Hold,
			IdempotencyKey:       c.IdempotencyKey,
			AllowUnstaffedPauses: c.AllowUnstaffedPauses,
		}, func(job queueapi.Job) { session.renderer.PrintQueuedJob(job, countPlates(file)) })
	})
}

type sliceCommand struct {
	Model              string  `arg:"" help:"An STL, OBJ or 3MF file: a path, a stored file's id, or sample:cube-20."`
	PrinterID          string  `name:"printer" short:"p" placeholder:"ID" help:"The printer to slice for."`
	Machine            string  `placeholder:"PROFILE" help:"The machine profile, instead of a printer."`
	Filament           string  `placeholder:"PROFILE" help:"The filament profile or material."`
	CopyCount          int     `name:"copies" short:"n" default:"1" help:"Copies on the plate."`
	PlateNumber        int     `name:"plate" placeholder:"N" help:"Which plate of a project with several."`
	Scale              float64 `placeholder:"FACTOR" help:"Scale the model first: 25.4 for one drawn in inches."`
	settingsFlag       `embed:""`
	clientCommandFlags `embed:""`
}

func (c *sliceCommand) Help() string {
	return "Example:\n\n\tprintherd slice hook.stl --printer bay-4 --copies 6 --set layer_height=0.28"
}

func (c *sliceCommand) Run(ctx context.Context, streams *console) error {
	return c.runSession(streams, func(session clientSession) error {
		file, err := session.resolveFile(ctx, c.Model)
		if err != nil {
			return err
		}
		input := slicerapi.SliceInput{
			Model:       file.FileID,
			PlateNumber: c.PlateNumber,
			CopyCount:   c.CopyCount,
			Scale:       c.Scale,
			Overrides:   c.parseOverrides(),
			PrinterID:   c.PrinterID,
			Machine:     c.Machine,
			Filament:    c.Filament,
			Process:     c.Process,
		}
		slice, err := session.unwrapOutcome(slicerapi.SliceOp.Call(ctx, session.client, input))
		for err == nil && (slice.State == slicerapi.SliceQueued || slice.State == slicerapi.SliceSlicing) {
			terminal.ShowProgress(session.Err, slice.Progress, "Slicing: "+slice.Step)
			slice, err = slicerapi.SliceGetOp.Call(
				ctx,
				session.client,
				slicerapi.SliceGetInput{SliceID: slice.SliceID, WaitS: 1},
			)
		}
		terminal.ShowProgress(session.Err, 0, "")
		switch {
		case err != nil:
			return err
		case slice.Error != nil:
			return slice.Error
		case slice.State != slicerapi.SliceDone:
			return fmt.Errorf(
				"slice %s ended in state %s; expected %s",
				slice.SliceID,
				slice.State,
				slicerapi.SliceDone,
			)
		}
		return session.printResponse(slice, func(io.Writer) { session.renderer.PrintSlice(slice) })
	})
}
