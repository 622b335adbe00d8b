// Command generate writes the Grafana dashboards. Run it from the repository root:
//
//	go run ./dashboards/generate dashboards
package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/grafana/grafana-foundation-sdk/go/bargauge"
	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/cog/variants"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
	"github.com/grafana/grafana-foundation-sdk/go/stat"
	"github.com/grafana/grafana-foundation-sdk/go/timeseries"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: generate DIRECTORY")
		os.Exit(2)
	}
	for _, spec := range listDashboards() {
		encoded, err := spec.renderJSON()
		if err == nil {
			err = os.WriteFile(filepath.Join(os.Args[1], spec.name+".json"), encoded, 0o644)
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, spec.name+":", err)
			os.Exit(1)
		}
	}
}

type panel = cog.Builder[dashboard.Panel]

// dashboardSpec defines one dashboard. Its panels fill rows of 24 columns in order.
type dashboardSpec struct {
	name, title, description string
	// isSinglePrinter disables multi-select on the printer variable.
	isSinglePrinter bool
	timeRange       string
	panels          []panel
}

func newDataSourceRef() common.DataSourceRef {
	return common.DataSourceRef{Type: new("prometheus"), Uid: new("${datasource}")}
}

//nolint:staticcheck // The classic schema is the one that every Grafana imports; its successor needs version 12.
func (s dashboardSpec) renderJSON() ([]byte, error) {
	newQueryVariable := func(name, label, query string) *dashboard.QueryVariableBuilder {
		return dashboard.NewQueryVariableBuilder(name).
			Label(label).
			Datasource(newDataSourceRef()).
			Query(dashboard.StringOrMap{String: &query}).
			Refresh(dashboard.VariableRefreshOnTimeRangeChanged).
			Sort(dashboard.VariableSortAlphabeticalAsc)
	}
	enableMultiSelect := func(variable *dashboard.QueryVariableBuilder) *dashboard.QueryVariableBuilder {
		return variable.Multi(true).IncludeAll(true).AllValue(".+").Current(dashboard.VariableOption{
			Text:  dashboard.StringOrArrayOfString{String: new("All")},
			Value: dashboard.StringOrArrayOfString{String: new("$__all")},
		})
	}
	printerVariable := newQueryVariable(
		"printer",
		"Printer",
		`label_values(printherd_printer_group{group=~"$group"}, printer)`,
	)
	if !s.isSinglePrinter {
		printerVariable = enableMultiSelect(printerVariable)
	}
	builder := dashboard.NewDashboardBuilder("printherd: "+s.title).
		Uid("printherd-"+s.name).
		Description(s.description).
		Tags([]string{"printherd"}).
		Timezone(common.TimeZoneBrowser).
		Time("now-"+s.timeRange, "now").
		Refresh("30s").
		Tooltip(dashboard.DashboardCursorSyncCrosshair).
		Link(
			dashboard.NewDashboardLinkBuilder("printherd").
				Type(dashboard.DashboardLinkTypeDashboards).
				Tags([]string{"printherd"}).
				KeepTime(true),
		).
		WithVariable(dashboard.NewDatasourceVariableBuilder("datasource").Label("Data source").Type("prometheus")).
		WithVariable(
			enableMultiSelect(newQueryVariable("group", "Group", "label_values(printherd_printer_group, group)")),
		).
		WithVariable(printerVariable)
	for _, panelBuilder := range s.panels {
		builder.WithPanel(panelBuilder)
	}
	model, err := builder.Build()
	if err != nil {
		return nil, err
	}
	for i, panelOrRow := range model.Panels {
		panelOrRow.Panel.Id = new(uint32(i + 1))
	}
	encoded, err := json.MarshalIndent(model, "", "  ")
	return append(encoded, '\n'), err
}

// query is a PromQL expression and its legend format.
type query struct{ expr, legend string }

func newTargets(isInstant bool, queries ...query) (builders []cog.Builder[variants.Dataquery]) {
	for i, q := range queries {
		target := prometheus.NewDataqueryBuilder().
			RefId(string(rune('A' + i))).
			Datasource(newDataSourceRef()).
			Expr(q.expr).
			LegendFormat(q.legend).
			Range()
		if isInstant {
			target.Instant()
		}
		builders = append(builders, target)
	}
	return builders
}

func newThresholds(baseColor string, thresholds ...dashboard.Threshold) *dashboard.ThresholdsConfigBuilder {
	return dashboard.NewThresholdsConfigBuilder().
		Mode(dashboard.ThresholdsModeAbsolute).
		Steps(append([]dashboard.Threshold{{Color: baseColor}}, thresholds...))
}

func newThreshold(value float64, color string) dashboard.Threshold {
	return dashboard.Threshold{Value: &value, Color: color}
}

func newLastValueReducer() *common.ReduceDataOptionsBuilder {
	return common.NewReduceDataOptionsBuilder().Calcs([]string{"lastNotNull"})
}

// newStatPanel returns a single-value panel with title that shows the query expr in unit. It is a sixth of a row wide.
func newStatPanel(title, unit, expr string) *stat.PanelBuilder {
	return stat.NewPanelBuilder().
		Title(title).
		Unit(unit).
		Span(4).
		Height(4).
		Datasource(newDataSourceRef()).
		Targets(newTargets(true, query{expr, title})).
		ReduceOptions(newLastValueReducer()).
		GraphMode(common.BigValueGraphModeNone).
		Thresholds(newThresholds("text"))
}

// newAlertCountPanel returns a panel with title for expr, a count that is expected to be zero; it changes to color at
// 1.
func newAlertCountPanel(title, color, expr string) *stat.PanelBuilder {
	return newStatPanel(title, "none", expr).Decimals(0).Thresholds(newThresholds("green", newThreshold(1, color)))
}

// newLabelPanel returns a panel with title that shows the labels of the series expr, formatted by legend, instead of
// its value.
func newLabelPanel(title, expr, legend string) *stat.PanelBuilder {
	return newStatPanel(
		title,
		"none",
		expr,
	).Targets(newTargets(true, query{expr, legend})).
		TextMode(common.BigValueTextModeName)
}

// newTimeSeriesPanel returns a time series panel with title that plots queries in unit. It is half a row wide.
func newTimeSeriesPanel(title, unit string, queries ...query) *timeseries.PanelBuilder {
	return timeseries.NewPanelBuilder().
		Title(title).
		Unit(unit).
		Span(12).
		Height(8).
		Datasource(newDataSourceRef()).
		Targets(newTargets(false, queries...)).
		Min(0).
		FillOpacity(10).
		ShowPoints(common.VisibilityModeNever).
		Legend(
			common.NewVizLegendOptionsBuilder().
				ShowLegend(true).
				DisplayMode(common.LegendDisplayModeList).
				Placement(common.LegendPlacementBottom),
		).
		Tooltip(
			common.NewVizTooltipOptionsBuilder().Mode(common.TooltipDisplayModeMulti).Sort(common.SortOrderDescending),
		)
}

// newStackedPanel returns a time series panel with title that stacks the series of parts.
func newStackedPanel(title string, parts query) *timeseries.PanelBuilder {
	return newTimeSeriesPanel(
		title,
		"none",
		parts,
	).FillOpacity(60).
		Decimals(0).
		LineInterpolation(common.LineInterpolationStepAfter).
		Stacking(common.NewStackingConfigBuilder().Mode(common.StackingModeNormal))
}

// newBarGaugePanel returns a bar gauge with title that shows the current result of values in unit. It is half a row
// wide.
func newBarGaugePanel(title, unit string, values query) *bargauge.PanelBuilder {
	return bargauge.NewPanelBuilder().
		Title(title).
		Unit(unit).
		Span(12).
		Height(8).
		Datasource(newDataSourceRef()).
		Targets(newTargets(true, values)).
		Min(0).
		ReduceOptions(newLastValueReducer()).
		Orientation(common.VizOrientationHorizontal).
		DisplayMode(common.BarGaugeDisplayModeBasic).
		Thresholds(newThresholds("blue"))
}
