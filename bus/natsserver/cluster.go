package natsserver

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/credential"
	"github.com/printherd/printherd/internal/storage/datadir"
)

// getClusterFilePath returns the path of the file in dataDir that records a cluster's address, for commands that are
// given only a data directory.
func getClusterFilePath(dataDir string) string { return filepath.Join(dataDir, "bus.cluster") }

func fileExists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// recordCluster writes the cluster file. It rejects a change of the stores' location, which would start the farm
// without its jobs.
func (o Options) recordCluster() error {
	const moveHint = "to migrate a farm, run printherd backup, and then printherd restore with the new " +
		"configuration and a new --data"
	switch isConfigured := len(o.Bus.Servers) > 0; {
	case !isConfigured && fileExists(getClusterFilePath(o.DataDir)):
		return fmt.Errorf(
			"data directory %s belongs to a cluster, but the configuration has no bus.servers; %s",
			o.DataDir,
			moveHint,
		)
	case !isConfigured:
		return nil
	case fileExists(filepath.Join(o.DataDir, "jetstream")):
		return fmt.Errorf("bus.servers: data directory %s already contains local stores; %s", o.DataDir, moveHint)
	}
	cluster, err := o.newClusterCredential()
	if err != nil {
		return err
	}
	clusterJSON, err := json.Marshal(cluster)
	if err != nil {
		return err
	}
	return datadir.WriteFile(getClusterFilePath(o.DataDir), clusterJSON)
}

func connectToCluster(dataDir string, key []byte, user bus.User, log *slog.Logger) (*bus.Conn, error) {
	cluster, err := credential.ReadFile(getClusterFilePath(dataDir))
	if err != nil {
		return nil, err
	}
	cluster.User, cluster.Password = user, derivePassword(key, user)
	return cluster.Connect(log)
}

// ConnectOrStart returns a connection as user to the stores of dataDir, and a function that disconnects it. If the farm
// is not running, it starts a server with no services.
func ConnectOrStart(dataDir string, user bus.User, log *slog.Logger) (conn *bus.Conn, disconnect func(), err error) {
	key, err := os.ReadFile(getKeyFilePath(dataDir))
	if err != nil {
		return nil, nil, fmt.Errorf(
			"cannot read the bus key in %s (%w); pass --data with a farm's data directory that the current user "+
				"can read",
			dataDir,
			err,
		)
	}
	if err := datadir.Prepare(dataDir); err != nil {
		return nil, nil, err
	}
	switch {
	case fileExists(getClusterFilePath(dataDir)):
		conn, err = connectToCluster(dataDir, key, user, log)
		return conn, conn.Close, err
	case IsRunning(dataDir):
		conn, err = ConnectLocal(dataDir, user, log)
		return conn, conn.Close, err
	}
	// The server would create store files that the farm's own account could not open.
	if datadir.IsOwnedByOtherUser(dataDir) {
		return nil, nil, fmt.Errorf(
			"data directory %s is owned by another user, and its farm is stopped; run the command as the owner "+
				"with sudo -u",
			dataDir,
		)
	}
	hub, err := Start(Options{DataDir: dataDir, Log: log})
	if err != nil {
		return nil, nil, err
	}
	conn, err = hub.Connect(user)
	if err != nil {
		hub.Close()
	}
	return conn, func() {
		conn.Close()
		hub.Close()
	}, err
}
