package replay

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/printherd/printherd/internal/detection/chart"
	"github.com/printherd/printherd/internal/detection/detector"
	"github.com/printherd/printherd/internal/detection/recovery"
	"github.com/printherd/printherd/internal/fileformat/csvtable"
)

func readTable(r io.Reader, options Options) (Result, error) {
	columns := []csvtable.Column{
		{Name: "layer", Aliases: []string{"layer number"}},
		{Name: "value_mm", Aliases: []string{"deviation_mm"}},
	}
	for _, name := range []string{
		"t_s",
		"nozzle_c",
		"nozzle_target_c",
		"nozzle_power",
		"bed_c",
		"bed_target_c",
		"file_pos",
	} {
		columns = append(columns, csvtable.Column{Name: name})
	}
	table, err := csvtable.Read(r, columns...)
	if err != nil {
		return Result{}, err
	}
	hasColumn := func(column string) bool {
		return slices.ContainsFunc(table.Rows, func(r csvtable.Row) bool { return r.GetText(column) != "" })
	}
	switch {
	case len(table.Rows) == 0:
		return Result{}, nil
	case hasColumn("layer") && hasColumn("value_mm"):
		return replayMeasurements(table.Rows, options)
	// Require both columns of a pair: a misnamed column would otherwise be evaluated as a healthy heater.
	case hasColumn("t_s") && (hasColumn("nozzle_c") || hasColumn("bed_c")) &&
		hasColumn("nozzle_c") == hasColumn("nozzle_target_c") && hasColumn("bed_c") == hasColumn("bed_target_c"):
		return replayTelemetry(table.Rows, options)
	}
	return Result{}, errors.New(
		"required columns are missing; expected layer and value_mm, or t_s with nozzle_c and nozzle_target_c, " +
			"bed_c and bed_target_c, or both pairs",
	)
}

// rowParser parses the numbers of one row and retains the first error.
type rowParser struct {
	csvtable.Row
	err error
}

// parseNumber returns the value in column, or defaultValue if the cell is empty.
func (p *rowParser) parseNumber(column string, defaultValue float64) float64 {
	text := p.GetText(column)
	if text == "" {
		return defaultValue
	}
	// "1,234" is unambiguous for value_mm, which is small, and for file_pos, which is an integer.
	switch column {
	case "file_pos":
		text = strings.ReplaceAll(text, ",", "")
	case "value_mm":
		text = strings.Replace(strings.TrimSpace(strings.TrimSuffix(strings.ToLower(text), "mm")), ",", ".", 1)
	}
	value, err := strconv.ParseFloat(text, 64)
	if err != nil || !isFinite(value) {
		value, err = p.ParseNumber(column, "s", "°c")
	}
	p.err = cmp.Or(p.err, err)
	return value
}

func replayTelemetry(rows []csvtable.Row, options Options) (Result, error) {
	p := newReplayer(options)
	previousS := math.Inf(-1)
	missing := math.NaN()
	for _, row := range rows {
		r := rowParser{Row: row}
		s := sample{
			timestampS: r.parseNumber("t_s", missing),
			nozzle: detector.HeaterReading{
				C:       r.parseNumber("nozzle_c", missing),
				TargetC: r.parseNumber("nozzle_target_c", missing),
			},
			bed: detector.HeaterReading{
				C:       r.parseNumber("bed_c", missing),
				TargetC: r.parseNumber("bed_target_c", missing),
			},
			filePosition: int64(r.parseNumber("file_pos", -1)),
			dutyCycle:    r.parseNumber("nozzle_power", -1),
			layerNumber:  int(r.parseNumber("layer", 0)),
		}
		switch {
		case r.err != nil:
			return Result{}, r.err
		case math.IsNaN(s.timestampS):
			return Result{}, r.Errorf("t_s is blank; expected a time in seconds")
		case s.timestampS < previousS:
			return Result{}, r.Errorf(
				"t_s decreases from %g to %g; sort the rows by time, and keep one run per file",
				previousS,
				s.timestampS,
			)
		}
		previousS = s.timestampS
		p.processSample(s)
	}
	return p.buildResult(), nil
}

func replayMeasurements(rows []csvtable.Row, options Options) (Result, error) {
	if !(options.ToleranceMM >= 0.01 && options.ToleranceMM <= 50) {
		return Result{}, fmt.Errorf(
			"a recording of measurements requires --tolerance-mm from 0.01 to 50, actual %g",
			options.ToleranceMM,
		)
	}
	result := Result{Alarms: []Alarm{}}
	series := detector.Series{Tolerance: options.ToleranceMM}
	deviationChart := chart.Chart{
		Title:     "Measured deviation",
		XLabel:    "layer",
		YLabel:    "mm",
		Tolerance: &options.ToleranceMM,
	}
	deviations := recovery.Deviations{ToleranceMM: options.ToleranceMM, TotalLayerCount: options.TotalLayerCount}
	for _, row := range rows {
		r := rowParser{Row: row}
		value := r.parseNumber("value_mm", math.NaN())
		layer, err := r.ParseInteger("layer")
		layerX := float64(layer)
		switch {
		case r.err != nil || err != nil:
			return Result{}, cmp.Or(err, r.err)
		case r.GetText("layer") == "" || layer < 0 || layer > 100_000:
			return Result{}, r.Errorf(
				"layer is missing or out of range; expected an integer from 0 to 100000, actual %.20q",
				r.GetText("layer"),
			)
		case math.IsNaN(value): // a layer that was not measured
			continue
		case math.Abs(value) > 50:
			return Result{}, r.Errorf(
				"value_mm is %g; expected a deviation in mm with an absolute value of at most 50",
				value,
			)
		case options.TotalLayerCount > 0 && layer > options.TotalLayerCount:
			return Result{}, r.Errorf("layer %d exceeds --total-layers %d", layer, options.TotalLayerCount)
		}
		previousLevel := series.Level
		level, err := series.Add(
			detector.Point{LayerNumber: layer, Value: value},
			max(options.TotalLayerCount, layer-1)-layer,
		)
		if err != nil {
			return Result{}, r.Errorf("%w; sort the rows by layer", err)
		}
		if finding := (detector.Finding{Level: level, Code: detector.Deviation}); level > previousLevel {
			alarm := newAlarm(finding, series.FormatEvidence())
			alarm.Layer = &layer
			result.Alarms, deviationChart.Marks = append(
				result.Alarms,
				alarm,
			), append(
				deviationChart.Marks,
				newChartMark(finding, layerX),
			)
		}
		result.ReadingCount++
		if lastIndex := len(
			deviations.LayerNumbers,
		) - 1; lastIndex >= 0 &&
			deviations.LayerNumbers[lastIndex] == layer {
			deviations.LayerNumbers = deviations.LayerNumbers[:lastIndex]
			deviations.DeviationsMM = deviations.DeviationsMM[:lastIndex]
			deviationChart.Values = deviationChart.Values[:lastIndex]
		}
		deviations.LayerNumbers = append(deviations.LayerNumbers, layer)
		deviations.DeviationsMM = append(deviations.DeviationsMM, math.Abs(value))
		deviationChart.Values = append(deviationChart.Values, chart.Point{X: layerX, Y: math.Abs(value)})
	}
	if trend, err := deviations.ComputeTrend(); err == nil && trend.ProjectedFinalMM > 0 &&
		trend.CurrentLayer < options.TotalLayerCount {
		startLayer := float64(trend.CurrentLayer)
		endLayer := float64(options.TotalLayerCount)
		deviationChart.Projection = []chart.Point{
			{X: startLayer, Y: max(0, trend.ProjectedFinalMM-trend.SlopeMMPerLayer*(endLayer-startLayer))},
			{X: endLayer, Y: trend.ProjectedFinalMM},
		}
	}
	result.Charts = []chart.Chart{deviationChart}
	return result, nil
}
