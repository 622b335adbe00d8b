package engines

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/printherd/printherd/internal/fileformat/gcode"
)

// TemperatureStep sets the nozzle temperature from the first layer above AboveMM.
type TemperatureStep struct {
	AboveMM float64 `json:"above_mm"`
	NozzleC float64 `json:"nozzle_c"`
}

// insertTemperatureSteps copies the plain G-code at path to a sibling file, whose path it returns, and inserts each
// step after the first line of its layer in layers. steps must be sorted by ascending height.
func insertTemperatureSteps(path string, layers gcode.Index, steps []TemperatureStep) (outputPath string, err error) {
	source, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer source.Close()
	out, err := os.Create(path + ".stepped")
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, out.Close()) }()
	reader, copiedBytes := bufio.NewReader(source), int64(0)
	for _, step := range steps {
		i := slices.IndexFunc(layers, func(layer gcode.Layer) bool { return layer.Z > step.AboveMM+0.01 })
		if i < 0 {
			return "", newSliceError(
				"the G-code has no layer marker above %g mm, so the temperature step cannot be inserted",
				step.AboveMM,
			)
		}
		chunkBytes, err := io.CopyN(out, reader, layers[i].Offset-copiedBytes)
		if err != nil {
			return "", err
		}
		line, err := reader.ReadString('\n')
		if err != nil {
			return "", err
		}
		copiedBytes += chunkBytes + int64(len(line))
		if _, err := fmt.Fprintf(out, "%sM104 S%g\n", line, step.NozzleC); err != nil {
			return "", err
		}
	}
	_, err = io.Copy(out, reader)
	return out.Name(), err
}
