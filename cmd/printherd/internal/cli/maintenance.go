package cli

import (
	"fmt"
	"runtime"

	"github.com/printherd/printherd/cmd/printherd/app"
	"github.com/printherd/printherd/internal/storage/datadir"
)

type maintenanceCommands struct {
	Doctor  doctorCommand  `cmd:"" help:"Check the configuration, policy, slicers, printers, notifications, clock and disk."`
	Backup  backupCommand  `cmd:"" help:"Save the farm's jobs, files, history and keys in one file, also while it runs."`
	Restore restoreCommand `cmd:"" help:"Create a data directory from a backup, with every job held and every plate unknown."`
	Bus     busCommands    `cmd:"" help:"Configure bus access for other machines."`
	Version versionCommand `cmd:"" help:"Print the version."`
}

type versionCommand struct{}

func (versionCommand) Run(streams *console) error {
	_, err := fmt.Fprintf(
		streams.Out,
		"printherd %s (data format %d, %s, %s/%s)\n",
		app.Version(),
		datadir.FormatVersion,
		runtime.Version(),
		runtime.GOOS,
		runtime.GOARCH,
	)
	return err
}
