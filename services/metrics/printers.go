package metrics

import (
	"slices"
	"time"

	dto "github.com/prometheus/client_model/go"

	"github.com/printherd/printherd/bus/printer"
)

// defaultGroup is the group label of a printer without groups, so that a group filter can select it.
const defaultGroup = "ungrouped"

// gaugeFamily is a gauge metric that is rebuilt on each scrape, so the series of a removed printer are dropped. It
// bypasses the registry, whose validation and sorting would dominate the scrape time of a large farm.
type gaugeFamily struct{ *dto.MetricFamily }

func (g gaugeFamily) addSample(value float64, labels ...*dto.LabelPair) {
	g.Metric = append(g.Metric, &dto.Metric{Label: labels, Gauge: &dto.Gauge{Value: &value}})
}

func buildPrinterFamilies(printers []printer.Printer, now time.Time) []*dto.MetricFamily {
	var families []*dto.MetricFamily
	declareGauge := func(name, help string) gaugeFamily {
		families = append(families, &dto.MetricFamily{
			Name: new("printherd_" + name),
			Help: &help,
			Type: dto.MetricType_GAUGE.Enum(),
		})
		return gaugeFamily{families[len(families)-1]}
	}
	var (
		printerCountGauge  = declareGauge("printers", "Printers in each state.")
		infoGauge          = declareGauge("printer_info", "Always 1, with the printer's kind and model.")
		groupGauge         = declareGauge("printer_group", "1 for each group that the printer is in.")
		stateGauge         = declareGauge("printer_state", "1 for the printer's current state and connection state.")
		temperatureGauge   = declareGauge("printer_temperature_celsius", "A heater's temperature.")
		targetGauge        = declareGauge("printer_target_celsius", "A heater's target.")
		progressGauge      = declareGauge("printer_progress_ratio", "Progress of the running print.")
		layerGauge         = declareGauge("printer_layer", "Current layer of the running print.")
		remainingTimeGauge = declareGauge(
			"printer_remaining_seconds",
			"The estimated time to the end of the running print.",
		)
		reportAgeGauge = declareGauge("printer_report_age_seconds", "Time since the printer's last report.")
	)
	nozzleLabel := newLabel("heater", "nozzle")
	bedLabel := newLabel("heater", "bed")
	countByState := map[printer.State]float64{}
	for _, device := range printers {
		printerLabel := newLabel("printer", device.ID)
		sample := device.Sample
		countByState[device.State]++
		infoGauge.addSample(1, newLabel("kind", device.Kind), newLabel("model", device.Model), printerLabel)
		for _, name := range slices.Compact(slices.Sorted(slices.Values(device.Groups))) {
			groupGauge.addSample(1, newLabel("group", name), printerLabel)
		}
		if len(device.Groups) == 0 {
			groupGauge.addSample(1, newLabel("group", defaultGroup), printerLabel)
		}
		stateGauge.addSample(
			1,
			newLabel("health", string(device.ConnectionState)),
			printerLabel,
			newLabel("state", string(device.State)),
		)
		if sample.TimestampMS != 0 {
			reportAgeGauge.addSample(now.Sub(time.UnixMilli(sample.TimestampMS)).Seconds(), printerLabel)
		}
		if device.State == printer.StateOffline {
			continue
		}
		temperatureGauge.addSample(sample.NozzleC, nozzleLabel, printerLabel)
		temperatureGauge.addSample(sample.BedC, bedLabel, printerLabel)
		targetGauge.addSample(sample.NozzleTargetC, nozzleLabel, printerLabel)
		targetGauge.addSample(sample.BedTargetC, bedLabel, printerLabel)
		if device.State.IsBusy() {
			progressGauge.addSample(sample.Progress, printerLabel)
			layerGauge.addSample(float64(sample.LayerNumber), printerLabel)
			remainingTimeGauge.addSample(sample.RemainingS, printerLabel)
		}
	}
	for _, printerState := range []printer.State{
		printer.StateOffline,
		printer.StateIdle,
		printer.StatePreparing,
		printer.StatePrinting,
		printer.StatePaused,
		printer.StateError,
	} {
		printerCountGauge.addSample(countByState[printerState], newLabel("state", string(printerState)))
	}
	return slices.DeleteFunc(families, func(family *dto.MetricFamily) bool { return len(family.Metric) == 0 })
}
