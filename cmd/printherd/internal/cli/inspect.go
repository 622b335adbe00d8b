package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"os"

	"github.com/printherd/printherd/cmd/printherd/internal/output"
	"github.com/printherd/printherd/internal/fileformat/fileinfo"
)

type fileCommands struct {
	Inspect inspectCommand `cmd:"" help:"Print the metadata of a model or a sliced file. Needs no farm."`
}

type inspectCommand struct {
	File string `arg:"" type:"path" help:"An STL, OBJ, 3MF, G-code or .gcode.3mf file."`
	JSON bool   `help:"Print every value as JSON, with null for values that the file omits."`
}

func (c *inspectCommand) Run(ctx context.Context, streams *console) error {
	info, err := os.Stat(c.File)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is a directory, pipe or device; expected a regular file", c.File)
	}
	file, err := os.Open(c.File)
	if err != nil {
		return err
	}
	defer file.Close()
	result, err := fileinfo.Read(ctx, file, info.Size())
	if err != nil {
		return fmt.Errorf("%s: %w", c.File, err)
	}
	if c.JSON {
		return json.NewEncoder(streams.Out).Encode(result.Report)
	}
	return output.NewRenderer(streams.Out).PrintFileReport(result.Report)
}
