package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/backup"
	"github.com/printherd/printherd/bus/natsserver"
	"github.com/printherd/printherd/cmd/printherd/app"
	"github.com/printherd/printherd/internal/storage/datadir"
	"github.com/printherd/printherd/internal/textformat"
	"github.com/printherd/printherd/services/queue"
)

type backupCommand struct {
	Destination string `arg:"" name:"to" optional:"" default:"." help:"The .zip file to write, or a directory to write a dated file in. The directory must exist. An existing file is never replaced."`
	dataFlag    `embed:""`
}

// resolveOutputPath returns the path of the new archive. It creates no directory: a missing directory may belong to an
// unmounted disk, and the backup would then be written to the disk of the data directory.
func (c *backupCommand) resolveOutputPath() (string, error) {
	directory := c.Destination
	name := time.Now().UTC().Format("printherd-2006-01-02-150405.zip")
	if info, err := os.Stat(
		c.Destination,
	); (err != nil || !info.IsDir()) &&
		strings.EqualFold(filepath.Ext(c.Destination), ".zip") {
		directory, name = filepath.Dir(c.Destination), filepath.Base(c.Destination)
	}
	switch info, err := os.Stat(directory); {
	case errors.Is(err, fs.ErrNotExist):
		return "", fmt.Errorf(
			"directory %s does not exist, so no backup was written; mount or create the directory, or pass a file "+
				"name that ends in .zip",
			directory,
		)
	case err != nil:
		return "", err
	case !info.IsDir():
		return "", fmt.Errorf("%s is not a directory; expected a directory or a new file that ends in .zip", directory)
	}
	path := filepath.Join(directory, name)
	if _, err := os.Lstat(path); err == nil {
		return "", fmt.Errorf("output path %s exists; expected a new file or a directory", path)
	}
	return path, nil
}

func (c *backupCommand) Run(ctx context.Context, streams *console) error {
	path, err := c.resolveOutputPath()
	if err != nil {
		return err
	}
	conn, closeConn, err := natsserver.ConnectOrStart(c.getDataDir(), bus.UserBackup, streams.Log)
	if err != nil {
		return err
	}
	defer closeConn()
	// Write to a temporary file and rename it, so that path only ever holds a complete backup.
	tempFile, err := os.CreateTemp(filepath.Dir(path), ".partial-backup-*")
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	defer os.Remove(tempFile.Name())
	_, err = backup.Write(ctx, conn, c.getDataDir(), app.Version(), tempFile)
	err = errors.Join(err, tempFile.Sync(), tempFile.Close())
	if err == nil {
		err = os.Rename(tempFile.Name(), path)
	}
	if err != nil {
		return fmt.Errorf("no backup was written to %s: %w", path, err)
	}
	datadir.SyncDirectory(filepath.Dir(path))
	fmt.Fprintf(
		streams.Out,
		"Saved %s. It holds the farm's keys and tokens, so keep it private; the configuration and policy are not "+
			"in it.\n",
		path,
	)
	return nil
}

type restoreCommand struct {
	ArchivePath string `arg:"" name:"from" type:"existingfile" help:"A file that printherd backup wrote."`
	farmFlags   `embed:""`
}

func (c *restoreCommand) Run(ctx context.Context, streams *console) error {
	options, err := app.BuildHubOptions(c.buildAppOptions(streams))
	if err != nil {
		return err
	}
	heldJobCount := 0
	manifest, err := backup.Restore(ctx, c.ArchivePath, options, func(ctx context.Context, conn *bus.Conn) (err error) {
		heldJobCount, err = queue.PrepareRestoredStores(ctx, conn)
		return err
	})
	if err != nil {
		return err
	}
	fmt.Fprintf(streams.Out, "Restored the backup of %s into %s, with %s held and every plate unknown.\n"+
		"Make sure that the old farm has stopped. Then start this one, clear each plate, and release the jobs that "+
		"are still wanted.\n",
		manifest.TakenAt.Local().Format(time.DateTime), options.DataDir, textformat.FormatCount(heldJobCount, "job"))
	return nil
}
