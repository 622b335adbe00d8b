package e2e

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/historyapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/natsserver"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/sample"
)

// clusteredFarm is a farm on a cluster of three nats-server processes that use the shipped configuration.
type clusteredFarm struct {
	*servedFarm
	nodes    map[string]*process
	printers simulatorSet
}

// writeLoopbackCertificate writes one self-signed loopback certificate to dir, as both the CA and the node certificate.
func writeLoopbackCertificate(t testing.TB, dir string) {
	publicKey, privateKey, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, publicKey, privateKey)
	key, _ := x509.MarshalPKCS8PrivateKey(privateKey)
	for name, block := range map[string]*pem.Block{
		"ca.pem":   {Type: "CERTIFICATE", Bytes: der},
		"node.pem": {Type: "CERTIFICATE", Bytes: der},
		"node.key": {Type: "PRIVATE KEY", Bytes: key},
	} {
		if err := errors.Join(
			err,
			os.WriteFile(filepath.Join(dir, name), pem.EncodeToMemory(block), 0o600),
		); err != nil {
			t.Fatal(err)
		}
	}
}

func startClusteredFarm(t testing.TB) *clusteredFarm {
	dir := t.TempDir()
	serverBinary := filepath.Join(dir, "nats-server")
	buildCommand := exec.Command("go", "build", "-o", serverBinary, "github.com/nats-io/nats-server/v2")
	buildCommand.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := buildCommand.CombinedOutput(); err != nil {
		t.Fatalf("build nats-server: %v\n%s", err, output)
	}
	f := &clusteredFarm{
		servedFarm: &servedFarm{t: t, dataDir: filepath.Join(dir, "data")},
		nodes:      map[string]*process{},
	}
	f.mustRunCLI("bus", "account", "-o", filepath.Join(dir, "printherd-account.conf"))
	var clientAddresses, routeAddresses []string
	for range 3 {
		clientAddresses, routeAddresses = append(
			clientAddresses,
			findFreeAddress(t),
		), append(
			routeAddresses,
			findFreeAddress(t),
		)
	}
	formatURLList := func(scheme string, addresses []string) string {
		return `["` + scheme + strings.Join(addresses, `", "`+scheme) + `"]`
	}
	writeLoopbackCertificate(t, dir)
	if err := os.WriteFile(
		filepath.Join(dir, "node.conf"),
		[]byte(readText(t, "../../../../deploy/nats/node.conf")),
		0o600,
	); err != nil {
		t.Fatal(err)
	}
	for i := range clientAddresses {
		name := fmt.Sprint("n", i)
		f.nodes[name] = startProcess(
			t,
			"sh",
			"-c",
			`cd "$0" && exec env "$@"`,
			dir,
			"NODE="+name,
			"CLIENTS="+clientAddresses[i],
			"PEERS="+routeAddresses[i],
			"STORE="+name,
			"ROUTES="+formatURLList("nats://", routeAddresses),
			serverBinary,
			"-c",
			"node.conf",
		)
	}
	for i := range 4 {
		f.printers = append(f.printers, startSimulator(t, fmt.Sprint("bay-", i), "", 1))
	}
	busConfig := fmt.Sprintf(
		"bus: {servers: %s, ca_file: %q}\n",
		formatURLList("tls://", clientAddresses),
		filepath.Join(dir, "ca.pem"),
	)
	configPath := writeTempFile(t, "printherd.yaml", []byte(readText(t, writePrintersConfig(t, f.printers))+busConfig))
	f.args = []string{buildBinary(t), "serve", "--config", configPath, "--data", f.dataDir, "--listen", "127.0.0.1:0"}
	f.start()
	f.waitForPrinters(f.printers)
	return f
}

// measureFailover kills the leader of the plate bucket while prints are being dispatched. It returns the time until a
// printer starts a print that was claimed after the kill.
func (f *clusteredFarm) measureFailover() time.Duration {
	const copyCount = 20
	t, printers := f.t, f.printers
	jobID := f.submitJob(f.uploadFile("part.gcode", sample.Print{}.EncodeKlipper()), copyCount)
	conn, closeConn, err := natsserver.ConnectOrStart(f.dataDir, bus.UserBackup, newDiscardLogger())
	if err != nil {
		t.Fatal(err)
	}
	defer closeConn()
	plateStream, err := conn.JS.Stream(context.Background(), "KV_"+queueapi.PlateRecordsBucket)
	if err != nil || len(plateStream.CachedInfo().Cluster.Replicas) != 2 {
		t.Fatalf("the plates are not on three nodes: %v", err)
	}
	bustest.WaitUntil(t, "prints are being dispatched", func() bool {
		f.runOperatorPass(printers)
		return printers.countStarts() > len(printers)
	})
	f.runOperatorPass(printers)
	f.nodes[plateStream.CachedInfo().Cluster.Leader].kill()
	killedAt := time.Now()
	f.operateUntilJobDone(printers, jobID)
	printers.checkStartCount(t, copyCount)
	if history := f.mustCall[historyapi.History]("history_list", wire.None{}); history.GoodPartCount != copyCount {
		t.Errorf("the history has %d good parts of %d", history.GoodPartCount, copyCount)
	}
	// A printer's first start after the kill may already have been in flight, but its second required new store writes.
	var laterStartTimes []time.Time
	for _, printer := range printers {
		var startTimes []time.Time
		for _, start := range printer.Starts() {
			if start.ReceivedAt.After(killedAt) {
				startTimes = append(startTimes, start.ReceivedAt)
			}
		}
		laterStartTimes = append(laterStartTimes, startTimes[min(1, len(startTimes)):]...)
	}
	return slices.MinFunc(laterStartTimes, time.Time.Compare).Sub(killedAt)
}

func TestClusterFailoverKeepsDataAndRepeatsNoStart(t *testing.T) {
	t.Parallel()
	f := startClusteredFarm(t)
	t.Logf("dispatching again after %v", f.measureFailover())

	// Backup and restore migrate a cluster to a single node.
	backupPath := filepath.Join(t.TempDir(), "farm.zip")
	standaloneFarm := serveFarm(t, nil, "").cloneWithNewDataDir()
	f.mustRunCLI("backup", backupPath)
	standaloneFarm.mustRunCLI("restore", backupPath)
	standaloneFarm.start()
	if actual, expected := standaloneFarm.listStoredIDs(), f.listStoredIDs(); !slices.Equal(actual, expected) {
		t.Errorf("the standalone farm has %v, expected the cluster's %v", actual, expected)
	}
	f.terminate()
	startProcess(t, buildBinary(t), "serve", "--data", f.dataDir).requireFailure(t, "belongs to a cluster")
}

// BenchmarkFailover checks that failover takes at most 15 s. Run it with -benchtime 1x and -count.
func BenchmarkFailover(b *testing.B) {
	for b.Loop() {
		failoverDuration := startClusteredFarm(b).measureFailover()
		b.ReportMetric(failoverDuration.Seconds(), "failover-s")
		if failoverDuration > 15*time.Second {
			b.Errorf("failover took %v, expected at most 15s", failoverDuration)
		}
	}
}
