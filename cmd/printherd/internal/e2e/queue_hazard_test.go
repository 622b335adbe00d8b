package e2e

import (
	"context"
	"strings"
	"testing"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/telemetry"
	"github.com/printherd/printherd/connectors/bambu"
	"github.com/printherd/printherd/connectors/simulator"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/services/watch"
)

func TestHazardAlarmHoldsPrinterAndReprintsElsewhere(t *testing.T) {
	runForEachFamily(t, func(t *testing.T, model string) {
		hazardPrinter := startSimulator(t, "hot", model, fastSpeed)
		sparePrinter := startSimulator(t, "spare", model, fastSpeed)
		f := startQueueFixture(t, "", config.Config{}, hazardPrinter, sparePrinter)
		f.Run(bus.UserWatch, func(ctx context.Context, conn *bus.Conn) error {
			return watch.Run(ctx, conn, new(telemetry.Source), config.Watch{})
		})
		jobID, _ := f.startLongPrint(hazardPrinter, queueapi.JobSubmitInput{})
		f.waitUntil(
			"the first layer prints",
			func() bool { return f.getPrinter(hazardPrinter).State == printer.StatePrinting },
		)
		f.clearPlate(sparePrinter)
		fault := simulator.MaxTemp
		if hazardPrinter.entry.Kind == bambu.Kind {
			fault = simulator.Smoke
		}
		hazardPrinter.InjectFault(fault)

		f.waitForAttemptState(sparePrinter, queueapi.AttemptPrinting)
		f.waitUntil("the printer is held", func() bool { return f.getQueueStatus(hazardPrinter).HasHazard })
		actual := f.getQueueStatus(hazardPrinter)
		hasMessage := strings.HasPrefix(actual.CurrentAttempt.Message, "Stopped for a hazard")
		if actual.CurrentAttempt.State != queueapi.AttemptFailed || !hasMessage ||
			actual.CurrentAttempt.JobID != jobID {
			t.Errorf("expected a hazard hold and a stopped attempt, actual %+v with %+v", actual, actual.CurrentAttempt)
		}
		f.Operator.ExpectError(errcode.Conflict, "printer_service", bustest.Args{"printer": "hot", "in_service": true})
	})
}
