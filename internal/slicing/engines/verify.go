package engines

import (
	"cmp"
	"context"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/printherd/printherd/internal/fileformat/fileinfo"
	"github.com/printherd/printherd/internal/fileformat/gcode"
	"github.com/printherd/printherd/internal/geometry/packing"
	"github.com/printherd/printherd/internal/slicing/profile"
)

// verifyOutput parses the slicer's output at path and returns its layer index. It fails unless the output is complete,
// fits the bed and has the settings of recipe.
func verifyOutput(ctx context.Context, path string, recipe profile.Recipe) (gcode.Index, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, newSliceError(
			"the slicer reported no error but wrote no G-code; the model may be thinner than the minimum feature size",
		)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	output, err := fileinfo.Read(ctx, file, info.Size())
	if err != nil {
		return nil, cmp.Or(ctx.Err(), newSliceError("the slicer's output cannot be read from %s: %v", info.Name(), err))
	}
	if len(output.Plates) != 1 || output.Report.Format == fileinfo.FormatBinaryGCode {
		return nil, newSliceError(
			"the slicer wrote %s with %d sliced plates, expected 1 plate of text G-code",
			output.Report.Format,
			len(output.Plates),
		)
	}
	plate := output.Plates[0]
	if corruption := fileinfo.DescribeCorruption(plate); corruption != "" {
		return nil, newSliceError("the slicer's output is corrupt: %s", corruption)
	}
	if plate.LayerCount == 0 || plate.Bounds == nil {
		return nil, newSliceError(
			"the slicer's output contains no extrusion; the model may be thinner than the minimum feature size",
		)
	}
	if err := verifyBounds(*plate.Bounds, recipe); err != nil {
		return nil, err
	}
	for _, key := range slices.Sorted(maps.Keys(recipe.ExpectedSettings)) {
		if actual, exists := plate.Settings[key]; !exists || !isSameSetting(actual, recipe.ExpectedSettings[key]) {
			return nil, newSliceError(
				"the slicer did not apply %s = %s (actual %q); this slicer version may not support that setting",
				key,
				recipe.ExpectedSettings[key],
				fileinfo.SanitizeText(actual),
			)
		}
	}
	return plate.Index, nil
}

func verifyBounds(printBounds gcode.Bounds, recipe profile.Recipe) error {
	const toleranceMM = 0.05
	bed := packing.Extent(recipe.Bed.Outline)
	if max(
		bed.Min.X-printBounds.Min[0],
		bed.Min.Y-printBounds.Min[1],
		printBounds.Max[0]-bed.Max.X,
		printBounds.Max[1]-bed.Max.Y,
	) > toleranceMM {
		return newModelError(
			"the toolpath with brim, skirt and supports (X %.1f to %.1f, Y %.1f to %.1f mm) exceeds the bed of %s "+
				"(X %g to %g, Y %g to %g mm); lower brim_width or skirt_loops, or reduce scale",
			printBounds.Min[0],
			printBounds.Max[0],
			printBounds.Min[1],
			printBounds.Max[1],
			recipe.MachineName,
			bed.Min.X,
			bed.Max.X,
			bed.Min.Y,
			bed.Max.Y,
		)
	}
	if printBounds.Max[2] > recipe.Bed.HeightMM+toleranceMM {
		return newModelError(
			"the print height of %.1f mm exceeds the build height of %s (%g mm); disable the raft, or reduce scale",
			printBounds.Max[2],
			recipe.MachineName,
			recipe.Bed.HeightMM,
		)
	}
	return nil
}

// isSameSetting reports whether the first extruder's value in actual, from the slicer's output, matches the requested
// value expected.
func isSameSetting(actual, expected string) bool {
	if i := strings.IndexAny(actual, ",;"); i >= 0 {
		actual = actual[:i]
	}
	actual = strings.Trim(actual, `" `)
	a, errA := strconv.ParseFloat(strings.TrimSuffix(actual, "%"), 64)
	b, errB := strconv.ParseFloat(strings.TrimSuffix(expected, "%"), 64)
	if errA == nil && errB == nil {
		return math.Abs(a-b) <= 1e-4*max(1, math.Abs(b))
	}
	// OrcaSlicer 2.3.1 renamed this pattern, and still reads the old name.
	return actual == expected || (expected == "zig-zag" && actual == "rectilinear")
}
