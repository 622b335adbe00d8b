package engines

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"time"

	"github.com/printherd/printherd/internal/fileformat/threemf"
	"github.com/printherd/printherd/internal/slicing/profile"
)

var bannerPattern = regexp.MustCompile(`^(PrusaSlicer|SuperSlicer|OrcaSlicer|BambuStudio)-(\d[\w.+-]{0,40})`)

// ErrFailed means that the slicer failed, or that its output failed verification.
var ErrFailed = errors.New("the slice failed")

func newSliceError(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrFailed, fmt.Sprintf(format, args...))
}

// Engine is an installed slicer.
type Engine struct {
	Dialect profile.Dialect
	Path    string
	// Timeout limits the duration of one run. MemoryBytes limits its memory, on Linux only.
	Timeout     time.Duration
	MemoryBytes uint64
}

// FindExecutable returns the absolute path of program or, if program is empty, of the first installed slicer of
// dialect.
func FindExecutable(dialect profile.Dialect, program string) (path string, found bool) {
	candidates := []string{program}
	if program == "" && dialect == profile.Prusa {
		candidates = []string{
			"prusa-slicer",
			"prusa-slicer-console",
			"PrusaSlicer",
			"/Applications/PrusaSlicer.app/Contents/MacOS/PrusaSlicer",
		}
	} else if program == "" {
		candidates = []string{
			"orca-slicer",
			"OrcaSlicer",
			"bambu-studio",
			"BambuStudio",
			"/Applications/OrcaSlicer.app/Contents/MacOS/OrcaSlicer",
			"/Applications/BambuStudio.app/Contents/MacOS/BambuStudio",
		}
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			path, err = filepath.Abs(path)
			return path, err == nil
		}
	}
	return "", false
}

// DetectVersion runs the slicer with --help in dir, and returns the name and version from the output. The name defaults
// to that of the executable.
func (e Engine) DetectVersion(ctx context.Context, dir string) (name, version string) {
	name, version = filepath.Base(e.Path), "unknown"
	e.Timeout = time.Minute
	e.MemoryBytes = max(e.MemoryBytes, 4<<30)
	// PrusaSlicer has no --version, and the exit status of --help differs between builds.
	_ = e.runProcess(ctx, dir, []string{"--help"}, func(line string) {
		if match := bannerPattern.FindStringSubmatch(line); match != nil {
			name, version = match[1], match[2]
		}
	})
	return name, version
}

// ProgressFunc receives the slicer's progress, from 0 to 1, and the slicer's name for the current step.
type ProgressFunc func(fraction float64, step string)

// Slice slices layout with options in dir, an empty private directory, and returns the path of the verified output in
// dir. It reports progress to onProgress.
func (e Engine) Slice(
	ctx context.Context,
	dir string,
	layout Layout,
	options SliceOptions,
	onProgress ProgressFunc,
) (string, error) {
	recipe := options.Recipe
	for _, name := range []string{profile.PrusaFile, profile.MachineFile, profile.ProcessFile, profile.FilamentFile} {
		if content, exists := recipe.Files[name]; exists {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
				return "", err
			}
		}
	}
	if layout.hasCutouts() && e.Dialect == profile.Orca {
		return "", newModelError(
			"the model has negative parts, which cannot be exported to %s; slice it in that program, and add the "+
				"sliced file",
			e.Dialect.FormatSlicerNames(),
		)
	}
	modelPath, err := writeModel(dir, layout)
	if err != nil {
		return "", err
	}
	runSlicer := e.slicePrusa
	if e.Dialect == profile.Orca {
		runSlicer = e.sliceOrca
	}
	outputPath, err := runSlicer(ctx, dir, modelPath, recipe, onProgress)
	if err != nil {
		return "", err
	}
	layers, err := verifyOutput(ctx, outputPath, recipe)
	if err != nil || len(options.Steps) == 0 {
		return outputPath, err
	}
	return insertTemperatureSteps(outputPath, layers, options.Steps)
}

// writeModel writes layout to a file in dir, and returns its path. The file is one positioned STL, or a geometry-only
// 3MF if layout has negative parts, which STL cannot represent.
func writeModel(dir string, layout Layout) (string, error) {
	path := filepath.Join(dir, "plate.stl")
	if layout.hasCutouts() {
		path = filepath.Join(dir, "plate.3mf")
	}
	file, err := os.Create(path)
	if err != nil {
		return "", err
	}
	if layout.hasCutouts() {
		err = threemf.Write(file, layout.Items)
	} else {
		err = threemf.Merge(threemf.ListSolids(layout.Items)).WriteSTL(file)
	}
	return path, errors.Join(err, file.Close())
}
