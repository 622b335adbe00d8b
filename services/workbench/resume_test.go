package workbench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/printherd/printherd/bus/api/fleetapi"
	"github.com/printherd/printherd/bus/printer"
)

func TestResumePlanIsLimitedToPrintedLayers(t *testing.T) {
	var layers []printer.Layer
	for i := range 100 {
		layers = append(layers, printer.Layer{ZMM: 0.2 * float64(i+1)})
	}
	newPrinterDetail := func(state printer.State, layer int, outcome printer.PrintOutcome) (p fleetapi.PrinterDetail) {
		p.State = state
		p.LayerNumber = layer
		p.TotalLayerCount = 100
		p.Print = printer.Print{ID: "print", Outcome: outcome}
		if outcome != "" {
			p.Print.EndedAt = time.Now()
		}
		return p
	}
	for _, tc := range []struct {
		printer  fleetapi.PrinterDetail
		in       resumeInput
		expected string
	}{
		{newPrinterDetail(printer.StatePrinting, 40, ""), resumeInput{FailedLayer: 41}, "40 good"},
		{newPrinterDetail(printer.StatePaused, 40, ""), resumeInput{FailedLayer: 42}, "reached layer 40, at 8 mm"},
		{
			newPrinterDetail(printer.StateIdle, 40, printer.PrintCancelled),
			resumeInput{FailedLayer: 80},
			"reached layer 40",
		},
		{newPrinterDetail(printer.StateError, 40, printer.PrintFailed), resumeInput{HeightMM: 8.4}, "40 good"},
		{newPrinterDetail(printer.StateError, 40, printer.PrintFailed), resumeInput{HeightMM: 9}, "reached layer 40"},
		{newPrinterDetail(printer.StatePreparing, 0, ""), resumeInput{FailedLayer: 2}, "reached layer 0"},
		{newPrinterDetail(printer.StateOffline, 40, ""), resumeInput{FailedLayer: 80}, "79 good"},
		{newPrinterDetail(printer.StateIdle, 0, printer.PrintFailed), resumeInput{FailedLayer: 80}, "79 good"},
		{
			newPrinterDetail(printer.StateIdle, 99, printer.PrintFinished),
			resumeInput{FailedLayer: 101},
			"has 100 layers",
		},
		{fleetapi.PrinterDetail{}, resumeInput{HeightMM: 15.75}, "79 good"},
		{fleetapi.PrinterDetail{}, resumeInput{FailedLayer: 1}, "no good layer"},
	} {
		goodLayerCount, err := failedPrint{
			layers:            layers,
			startedLayerCount: countStartedLayers(tc.printer, len(layers)),
		}.countGoodLayers(tc.in)
		if actual := fmt.Sprint(goodLayerCount, " good ", err); !strings.Contains(actual, tc.expected) {
			t.Errorf(
				"%s at layer %d, %+v: actual %q, expected %q",
				tc.printer.State,
				tc.printer.LayerNumber,
				tc.in,
				actual,
				tc.expected,
			)
		}
	}
}
