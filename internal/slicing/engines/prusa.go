package engines

import (
	"context"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/printherd/printherd/internal/slicing/profile"
)

func (e Engine) slicePrusa(
	ctx context.Context,
	dir, modelPath string,
	_ profile.Recipe,
	onProgress ProgressFunc,
) (string, error) {
	outputPath := filepath.Join(dir, "out.gcode")
	return outputPath, e.runProcess(ctx, dir, []string{
		"--export-gcode", "--load", filepath.Join(dir, profile.PrusaFile),
		// Without --config-compatibility disable, PrusaSlicer silently replaces a value from a newer version with a
		// default.
		"--config-compatibility", "disable",
		"--post-process", "", "--dont-arrange", "--output", outputPath, modelPath,
	}, func(line string) {
		// "20 => Generating perimeters"
		percentText, step, found := strings.Cut(strings.TrimSpace(line), " => ")
		if percent, err := strconv.Atoi(percentText); found && err == nil {
			onProgress(float64(percent)/100, step)
		}
	})
}
