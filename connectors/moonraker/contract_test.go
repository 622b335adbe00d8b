package moonraker_test

import (
	"testing"

	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/connectors/connectortest"
	"github.com/printherd/printherd/connectors/moonraker"
	"github.com/printherd/printherd/connectors/moonraker/sim"
	"github.com/printherd/printherd/internal/config"
)

func newFastDriver() connectors.Driver {
	driver := moonraker.NewDriver()
	newPrinter := driver.New
	driver.New = func(entry config.Printer, deps connectors.Dependencies) (connectors.Printer, error) {
		p, err := newPrinter(entry, deps)
		if err == nil {
			moonraker.ShortenDelays(p)
		}
		return p, err
	}
	return driver
}

func newFixture(t testing.TB, options sim.Options) (*connectortest.Fixture, *sim.Printer) {
	t.Helper()
	options.ID, options.APIKey = "bay-4", "0123456789abcdef"
	simPrinter, err := sim.New(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(simPrinter.Close)
	f := &connectortest.Fixture{
		T:               t,
		Entry:           simPrinter.Config(),
		Machine:         simPrinter.Machine,
		Network:         simPrinter.Network,
		ShortenTimeouts: moonraker.ShortenTimeouts,
		PackageGCode:    func(gcode []byte) []byte { return gcode },
	}
	f.CreateConnector(newFastDriver())
	return f, simPrinter
}

func newStockFixture(t testing.TB) *connectortest.Fixture {
	f, _ := newFixture(t, sim.Options{})
	return f
}

func TestContract(t *testing.T) {
	t.Parallel()
	connectortest.Run(t, newStockFixture)
}

func TestWebcam(t *testing.T) { connectortest.CheckSnapshot(newStockFixture(t)) }

func TestReconnectsDoNotLeak(t *testing.T) { connectortest.CheckReconnectLeaks(t, newStockFixture(t)) }
