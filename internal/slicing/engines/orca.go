package engines

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/printherd/printherd/internal/fileformat/fileinfo"
	"github.com/printherd/printherd/internal/slicing/profile"
)

// sliceOrca slices the model at modelPath with recipe in dir, reports progress to onProgress, and returns the output
// path. It runs OrcaSlicer or Bambu Studio, which share a command line.
func (e Engine) sliceOrca(
	ctx context.Context,
	dir, modelPath string,
	recipe profile.Recipe,
	onProgress ProgressFunc,
) (string, error) {
	const archiveName = "out.gcode.3mf" // must be relative: the slicer appends archiveName to --outputdir
	resolvePath := func(name string) string { return filepath.Join(dir, name) }
	args := []string{
		"--load-settings",
		resolvePath(profile.MachineFile) + ";" + resolvePath(profile.ProcessFile),
		"--load-filaments",
		resolvePath(profile.FilamentFile),
		"--curr-bed-type",
		recipe.BedType,
		"--arrange",
		"0",
		"--orient",
		"0",
		"--slice",
		"0",
		"--allow-newer-file",
		"--outputdir",
		dir,
		"--export-3mf",
		archiveName,
		"--min-save",
	}
	pipePath, stop := listenOnPipe(dir, func(line string) {
		var report struct {
			Percent float64 `json:"total_percent"`
			Message string  `json:"message"`
		}
		if json.Unmarshal([]byte(line), &report) == nil && report.Message != "" {
			onProgress(report.Percent/100, report.Message)
		}
	})
	if pipePath != "" {
		args = append(args, "--pipe", pipePath)
	}
	err := e.runProcess(ctx, dir, append(args, modelPath), func(string) {})
	stop()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		if reason := describeOrcaExit(dir, exit.ExitCode()); reason != "" {
			err = newSliceError("%s reported: %s", filepath.Base(e.Path), reason)
		}
	}
	if recipe.IsBambu {
		return resolvePath(archiveName), err
	}
	return resolvePath("plate_1.gcode"), err
}

// describeOrcaExit returns the meaning of the exit status of a slicer that ran in dir. Unix reports the slicer's
// negative codes modulo 256.
func describeOrcaExit(dir string, status int) string {
	code := int(int8(status))
	reason := map[int]string{
		-2:   "invalid command-line arguments; the slicer version may be unsupported",
		-3:   "an input file was missing",
		-5:   "cannot load a profile",
		-6:   "cannot load the model",
		-13:  "cannot write the output file",
		-14:  "out of memory",
		-17:  "the process is incompatible with the machine",
		-50:  "nothing on the plate is printable",
		-51:  "the combination of settings is invalid",
		-52:  "the model is partially outside the plate",
		-58:  "slicing timed out",
		-59:  "the triangle count exceeds the slicer's limit",
		-61:  "the filament is incompatible with this plate; see slicer.bed_type",
		-62:  "the filaments' temperature difference exceeds the slicer's limit",
		-63:  "objects would collide",
		-64:  "objects would collide",
		-66:  "the filament cannot be mapped to a nozzle",
		-100: "cannot slice the model",
		-101: "toolpaths conflict",
		-102: "a toolpath leaves the printable area",
		-104: "a toolpath leaves the printable area",
	}[code]
	var result struct {
		Error string `json:"error_string"`
	}
	// Not every build writes result.json.
	if data, err := os.ReadFile(
		filepath.Join(dir, "result.json"),
	); err == nil && json.Unmarshal(data, &result) == nil &&
		result.Error != "" {
		return fmt.Sprintf("%s (code %d: %q)", reason, code, fileinfo.SanitizeLine(result.Error, 300))
	}
	if reason == "" {
		return ""
	}
	return fmt.Sprintf("%s (code %d)", reason, code)
}
