package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/printherd/printherd/cmd/printherd/internal/output"
	"github.com/printherd/printherd/internal/detection/chart"
	"github.com/printherd/printherd/internal/detection/replay"
)

type watchCommands struct {
	Watch struct {
		Replay replayCommand `cmd:"" help:"Run the night watch's detectors over recordings. Needs no farm."`
	} `cmd:"" help:"Replay recordings through the night watch."`
	Notify struct {
		Test notifyTestCommand `cmd:"" help:"Send a test message through each configured channel. Needs no farm."`
	} `cmd:"" help:"Test the notification channels."`
}

type replayCommand struct {
	Files           []string `arg:"" name:"file" help:"A klippy.log, telemetry as CSV, or measurements as layer,value_mm. Any may be gzipped."`
	JSON            bool     `help:"Print one line of JSON for each file."`
	ToleranceMM     float64  `name:"tolerance-mm" placeholder:"T" help:"For measurements: the deviation at which the part is scrap."`
	TotalLayerCount int      `name:"total-layers" placeholder:"N" help:"For measurements: the print's total layer count."`
	SVGPath         string   `name:"svg" placeholder:"FILE" help:"Draw the signals and their alarms in this file."`
}

// Run continues after an unreadable file, and returns all errors joined.
func (c *replayCommand) Run(streams *console) error {
	if c.TotalLayerCount < 0 {
		return fmt.Errorf("--total-layers must not be negative, actual %d", c.TotalLayerCount)
	}
	// Without the extension check, an omitted --svg value would select a recording as the output file and overwrite it.
	if c.SVGPath != "" && !strings.EqualFold(filepath.Ext(c.SVGPath), ".svg") {
		return fmt.Errorf("--svg: %s does not end in .svg; expected the path of the output image", c.SVGPath)
	}
	var charts []chart.Chart
	var joinedErr error
	for _, path := range c.Files {
		result, err := replay.ReadFile(path, replay.Options{
			ToleranceMM:     c.ToleranceMM,
			TotalLayerCount: c.TotalLayerCount,
			IncludeCharts:   c.SVGPath != "",
		})
		switch {
		case err != nil:
		case c.JSON:
			err = json.NewEncoder(streams.Out).Encode(result)
		default:
			output.NewRenderer(streams.Out).PrintReplayResult(result)
		}
		joinedErr = errors.Join(joinedErr, err)
		for _, signalChart := range result.Charts {
			if c.SVGPath != "" {
				signalChart.Title += ", " + filepath.Base(path)
				charts = append(charts, signalChart)
			}
		}
	}
	if len(charts) > 0 {
		joinedErr = errors.Join(joinedErr, os.WriteFile(c.SVGPath, []byte(chart.Stack(charts...)), 0o644))
	}
	return joinedErr
}
