package supervisor_test

import (
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/telemetry"
	"github.com/printherd/printherd/bus/token"
	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/connectors/bambu"
	bambusim "github.com/printherd/printherd/connectors/bambu/sim"
	"github.com/printherd/printherd/connectors/moonraker"
	klippersim "github.com/printherd/printherd/connectors/moonraker/sim"
	"github.com/printherd/printherd/connectors/simulator"
	"github.com/printherd/printherd/connectors/supervisor"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/sample"
	"github.com/printherd/printherd/internal/storage/datadir"
)

// farm is a fixture: the supervisor, one simulator of each family, and the broker's signing key.
type farm struct {
	testing.TB
	service        *bustest.Service
	base           *bustest.Farm
	supervisorConn atomic.Pointer[bus.Conn]
	conn           *bus.Conn
	printerCache   *telemetry.PrinterCache
	signingKey     ed25519.PrivateKey
	reloads        chan []config.Printer
	printers       []*testPrinter

	mu              sync.Mutex
	layersByPrinter map[string][]int
}

type testPrinter struct {
	*simulator.Machine
	farm    *farm
	network *simulator.Network
	entry   config.Printer
	fileID  string
}

func mustGet[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newFarm(t testing.TB, extraPrinters ...config.Printer) *farm {
	return newFarmWithBase(bustest.Start(t, bustest.Options{}), func(err error) error { return err }, extraPrinters...)
}

// newFarmWithBase returns a running farm on base, with extraPrinters in addition to its two simulators. It passes the
// result of supervisor.Run through onExit.
func newFarmWithBase(base *bustest.Farm, onExit func(error) error, extraPrinters ...config.Printer) *farm {
	t := base.T
	bambuSim := mustGet(bambusim.New(bambusim.Options{ID: "bambu"}))
	klipperSim := mustGet(klippersim.New(klippersim.Options{ID: "klipper"}))
	t.Cleanup(bambuSim.Close)
	t.Cleanup(klipperSim.Close)
	f := &farm{
		TB:              t,
		base:            base,
		conn:            base.Connect(bus.UserQueue),
		reloads:         make(chan []config.Printer),
		layersByPrinter: map[string][]int{},
		signingKey: ed25519.NewKeyFromSeed(
			mustGet(datadir.LoadOrCreateKey(filepath.Join(base.DataDir, "signing.key"))),
		),
	}
	files := mustGet(
		base.Connect(
			bus.UserLibrary,
		).JS.CreateObjectStore(
			t.Context(),
			jetstream.ObjectStoreConfig{Bucket: libraryapi.FileStore},
		),
	)
	storeFile := func(data []byte) string {
		return mustGet(files.PutBytes(t.Context(), fmt.Sprintf("%x", sha256.Sum256(data)), data)).Name
	}
	f.printers = []*testPrinter{
		{bambuSim.Machine, f, bambuSim.Network, bambuSim.Config(), storeFile(sample.Print{}.EncodeBambu())},
		{klipperSim.Machine, f, klipperSim.Network, klipperSim.Config(), storeFile(sample.Print{}.EncodeKlipper())},
	}
	f.service = base.Run(bus.UserConnectors, func(ctx context.Context, conn *bus.Conn) error {
		f.supervisorConn.Store(conn)
		return onExit(supervisor.Run(ctx, conn, supervisor.Options{
			Drivers:  connectors.Drivers{bambu.NewDriver(), moonraker.NewDriver()},
			Printers: append(extraPrinters, bambuSim.Config(), klipperSim.Config()), Reloads: f.reloads,
		}))
	})
	f.printerCache = mustGet(new(telemetry.Source).WatchPrinters(t.Context(), f.conn, func(c *telemetry.Change) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.layersByPrinter[c.ID] = append(f.layersByPrinter[c.ID], c.Sample.LayerNumber)
	}))
	for _, p := range f.printers {
		p.waitForState(printer.StateIdle)
	}
	return f
}

// runForEachFamily runs test on each family's printer, each in a separate farm.
func runForEachFamily(t *testing.T, test func(*testing.T, *testPrinter)) {
	t.Parallel()
	for i, name := range []string{"bambu", "klipper"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newFarm(t).printers[i])
		})
	}
}

func (p *testPrinter) getLatest() printer.Printer {
	latest, _ := p.farm.printerCache.Printer(p.entry.ID) // a printer that is not published yet has no state
	return latest
}

func (p *testPrinter) waitUntil(description string, predicate func(printer.Printer) bool) (latest printer.Printer) {
	p.farm.Helper()
	bustest.WaitUntil(p.farm, description, func() bool {
		latest = p.getLatest()
		return predicate(latest)
	})
	return latest
}

func (p *testPrinter) waitForState(state printer.State) printer.Printer {
	p.farm.Helper()
	return p.waitUntil(string(state), func(latest printer.Printer) bool { return latest.State == state })
}

func (p *testPrinter) signCommand(kind printer.CommandKind, attemptID string) token.SignedCommand {
	c := printer.Command{PrinterID: p.entry.ID, Kind: kind, PrintID: p.getLatest().Print.ID}
	if kind.IsQueueOnly() {
		c.AttemptID = attemptID
		c.FileID = p.fileID
		c.Title = "part"
		c.PlateNumber = 1
	}
	return mustGet(token.Sign(p.farm.signingKey, c, access.RoleOperator, time.Now()))
}

// sendCommand sends signed and returns its result. It fails the test unless the error code is expected, which is "" for
// success.
func (p *testPrinter) sendCommand(expected errcode.Code, signed token.SignedCommand) printer.CommandResult {
	p.farm.Helper()
	result, err := token.Commands.WithToken(p.entry.ID).Request(p.farm.Context(), p.farm.conn, signed)
	if errcode.CodeOf(err) != expected {
		p.farm.Fatalf("%s: actual %v, expected %q", signed.Command, err, expected)
	}
	return result
}

func (p *testPrinter) startPrint(attemptID string) {
	p.farm.Helper()
	p.sendCommand("", p.signCommand(printer.CommandUpload, attemptID))
	p.sendCommand("", p.signCommand(printer.CommandStart, attemptID))
	p.waitUntil("the print begins", func(latest printer.Printer) bool { return latest.Print.ID == attemptID })
	bustest.WaitUntil(p.farm, "the machine has begun", func() bool { return p.State().PrintCount > 0 })
}

// restartSupervisor stops the supervisor, calls whileStopped, starts it again and returns the printer's new status once
// it arrives.
func (p *testPrinter) restartSupervisor(whileStopped func()) printer.Printer {
	p.farm.Helper()
	p.farm.service.Stop()
	whileStopped()
	stoppedAt := time.Now()
	p.farm.service.Start()
	return p.waitUntil("the printer is online again", func(latest printer.Printer) bool {
		return latest.StateChangedAt.After(stoppedAt) && latest.State != printer.StateOffline
	})
}
