package bambu_test

import (
	"archive/zip"
	"bytes"
	"testing"

	"github.com/printherd/printherd/connectors/bambu"
	"github.com/printherd/printherd/connectors/bambu/sim"
	"github.com/printherd/printherd/connectors/connectortest"
)

const sliceInfo = `<config><plate><metadata key="index" value="1"/><metadata key="label_object_enabled" value="true"/>
<object identify_id="69" name="nuts & bolts"/><object identify_id="84" name="nuts & bolts"/><filament id="1"/></plate></config>`

// buildArchive returns an archive of gcode and sliceInfoXML. Its entries are uncompressed, so that a test controls the
// archive's size.
func buildArchive(gcode []byte, sliceInfoXML string) []byte {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for _, entry := range [][2]string{
		{"Metadata/plate_1.gcode", string(gcode)},
		{"Metadata/slice_info.config", sliceInfoXML},
	} {
		part, _ := w.CreateHeader(&zip.FileHeader{Name: entry[0], Method: zip.Store})
		_, _ = part.Write([]byte(entry[1]))
	}
	w.Close()
	return out.Bytes()
}

func newFixture(t testing.TB, options sim.Options) (*connectortest.Fixture, *sim.Printer) {
	t.Helper()
	options.ID = "bay-1"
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
		ShortenTimeouts: bambu.ShortenTimeouts,
		PackageGCode:    func(gcode []byte) []byte { return buildArchive(gcode, sliceInfo) },
	}
	f.CreateConnector(bambu.NewDriver())
	return f, simPrinter
}

func newFixtureFactory(model string) func(testing.TB) *connectortest.Fixture {
	return func(t testing.TB) *connectortest.Fixture {
		f, _ := newFixture(t, sim.Options{Model: model})
		return f
	}
}

func TestContract(t *testing.T) {
	t.Parallel()
	// the first model has partial reports and one nozzle; the second has full reports and two nozzles
	for _, model := range []string{"P1S", "H2D"} {
		t.Run(model, func(t *testing.T) {
			t.Parallel()
			connectortest.Run(t, newFixtureFactory(model))
		})
	}
}

func TestJPEGCamera(t *testing.T) { connectortest.CheckSnapshot(newFixtureFactory("A1")(t)) }

func TestReconnectsDoNotLeak(t *testing.T) {
	connectortest.CheckReconnectLeaks(t, newFixtureFactory("P1S")(t))
}
