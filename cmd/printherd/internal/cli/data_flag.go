package cli

import (
	"cmp"

	"github.com/printherd/printherd/bus/natsserver"
	"github.com/printherd/printherd/cmd/printherd/internal/paths"
)

// dataFlag declares --data, which selects the farm's data directory.
type dataFlag struct {
	DataDir string `name:"data" type:"path" placeholder:"DIR" help:"The farm's data directory. By default, printherd/data in your configuration directory."`
}

// getDataDir returns the data directory to run a farm from.
func (f dataFlag) getDataDir() string {
	return cmp.Or(f.DataDir, paths.GetDefaultDataDir())
}

// resolveActiveDataDir returns the data directory of the farm to connect to. A running demo is the default only until a
// real farm has run: if that farm is down, commands must not be sent to simulators instead.
func (f dataFlag) resolveActiveDataDir() string {
	if f.DataDir == "" && !paths.HasFarmData(f.getDataDir()) && natsserver.IsRunning(paths.GetDemoDataDir()) {
		return paths.GetDemoDataDir()
	}
	return f.getDataDir()
}
