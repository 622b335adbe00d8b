package natsserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/internal/storage/datadir"
)

// ErrNotRunning means that no farm is running from a data directory.
var ErrNotRunning = errors.New("no farm is running from this data directory")

// maxSocketPathLength is the lowest limit on a Unix socket's path among the supported operating systems.
const maxSocketPathLength = 100

func getSocketPointerPath(dataDir string) string { return filepath.Join(dataDir, "bus.address") }

// ListenLocal lets other processes of the same account connect through a Unix socket.
func (h *Hub) ListenLocal() error {
	path, err := filepath.Abs(filepath.Join(h.options.DataDir, "bus.sock"))
	if err != nil {
		return err
	}
	if len(path) > maxSocketPathLength {
		temporaryDir, err := os.MkdirTemp("", "printherd-")
		if err != nil {
			return err
		}
		h.closers = append(h.closers, func() { _ = os.RemoveAll(temporaryDir) })
		path = filepath.Join(temporaryDir, "bus.sock")
	}
	// This process holds the directory's lock, so an existing socket is left over from a crash.
	_ = os.Remove(path)
	listener, err := net.Listen("unix", path)
	if err != nil {
		return fmt.Errorf("listen for local services on %s: %w", path, err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var group sync.WaitGroup
	group.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			group.Go(func() { h.proxyConnection(ctx, client) })
		}
	})
	h.closers = append(h.closers, func() {
		_ = os.Remove(getSocketPointerPath(h.options.DataDir))
		_ = listener.Close()
		cancel()
		group.Wait()
	})
	return datadir.WriteFile(getSocketPointerPath(h.options.DataDir), []byte(path))
}

func (h *Hub) proxyConnection(ctx context.Context, client net.Conn) {
	defer client.Close()
	defer context.AfterFunc(ctx, func() { _ = client.Close() })()
	if h.server == nil {
		return // with a cluster, the socket only shows that the farm is running
	}
	serverConn, err := h.server.InProcessConn()
	if err != nil {
		return
	}
	var replyGroup sync.WaitGroup
	replyGroup.Go(func() {
		_, _ = io.Copy(client, serverConn)
		_ = client.Close()
	})
	_, _ = io.Copy(serverConn, client)
	_ = serverConn.Close()
	replyGroup.Wait()
}

// ConnectLocal returns a connection as user to the farm that is running from dataDir. It reconnects after the farm
// restarts.
func ConnectLocal(dataDir string, user bus.User, log *slog.Logger) (*bus.Conn, error) {
	if !IsRunning(dataDir) {
		return nil, fmt.Errorf("%s: %w", dataDir, ErrNotRunning)
	}
	key, err := os.ReadFile(getKeyFilePath(dataDir))
	if err != nil {
		return nil, fmt.Errorf(
			"read the bus key in %s (requires the user that owns the data directory): %w",
			dataDir,
			err,
		)
	}
	if fileExists(getClusterFilePath(dataDir)) {
		return connectToCluster(dataDir, key, user, log)
	}
	return bus.Connect(bus.ConnectOptions{
		User:     user,
		Password: derivePassword(key, user),
		Log:      log,
		Options:  []nats.Option{nats.SetCustomDialer(localDialer(dataDir)), nats.SkipHostLookup()},
	})
}

// IsRunning reports whether a farm accepts a connection on dataDir's socket.
func IsRunning(dataDir string) bool {
	probe, err := localDialer(dataDir).Dial("", "")
	return err == nil && probe.Close() == nil
}

type localDialer string

func (dataDir localDialer) Dial(string, string) (net.Conn, error) {
	path, err := os.ReadFile(getSocketPointerPath(string(dataDir)))
	if err != nil {
		return nil, err
	}
	return net.Dial("unix", string(path))
}
