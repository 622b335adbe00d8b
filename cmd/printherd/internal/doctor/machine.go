package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/printherd/printherd/bus/natsserver"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/slicing/engines"
	"github.com/printherd/printherd/internal/slicing/profile"
	"github.com/printherd/printherd/internal/storage/datadir"
	"github.com/printherd/printherd/services/broker"
)

// CheckSlicers reports the version of each installed slicer.
func (c *Checker) CheckSlicers(ctx context.Context) {
	dir, err := os.MkdirTemp("", "printherd-")
	if err != nil {
		c.reportFinding(severityFailed, "slicers", "cannot create a temporary directory: %v", err)
		return
	}
	defer os.RemoveAll(dir)
	configuredPaths := []string{c.Config.Slicer.PrusaSlicer, c.Config.Slicer.OrcaSlicer}
	hasSlicer := false
	for i, dialect := range []profile.Dialect{profile.Prusa, profile.Orca} {
		path, found := engines.FindExecutable(dialect, configuredPaths[i])
		if !found || configuredPaths[i] == config.EngineOff {
			continue
		}
		hasSlicer = true
		if name, version := (engines.Engine{Dialect: dialect, Path: path}).DetectVersion(
			ctx,
			dir,
		); version == "unknown" {
			c.reportFinding(
				severityWarning,
				"slicers",
				"%s reports no version; run it with --help to verify the installation",
				path,
			)
		} else {
			c.reportFinding(severityOK, "slicers", "%s %s at %s", name, version, path)
		}
	}
	if !hasSlicer {
		c.reportFinding(
			severityWarning,
			"slicers",
			"no slicer found, so this host cannot slice models; install PrusaSlicer or OrcaSlicer, or set its path "+
				"under slicer",
		)
	}
}

// CheckClock reports whether the system clock is synchronized. It queries no time server, because the farm opens only
// the connections that are configured.
func (c *Checker) CheckClock() {
	now := time.Now()
	logInfo, err := os.Stat(broker.LogPath(c.DataDir))
	switch {
	case err == nil && logInfo.ModTime().Sub(now) > maxClockSkew:
		c.reportFinding(
			severityFailed,
			"clock",
			"system time %s is earlier than the action log's last entry at %s; set the clock",
			now.Format(time.RFC3339),
			logInfo.ModTime().Format(time.RFC3339),
		)
	case isClockUnsynchronized():
		c.reportFinding(
			severityWarning,
			"clock",
			"system time %s is not synchronized; enable time synchronization",
			now.Format(time.RFC3339),
		)
	default:
		c.reportFinding(severityOK, "clock", "%s", now.Format(time.RFC3339))
	}
}

// CheckDisk tests free space and write latency in DataDir, or in its nearest existing ancestor. A missing DataDir is
// mentioned only if isHub is true, because only a hub stores persistent data.
func (c *Checker) CheckDisk(isHub bool) {
	dir := c.DataDir
	for _, err := os.Stat(dir); errors.Is(err, os.ErrNotExist) && filepath.Dir(dir) != dir; _, err = os.Stat(dir) {
		dir = filepath.Dir(dir)
	}
	freeBytes, err := datadir.GetFreeBytes(dir)
	probePath := filepath.Join(dir, ".doctor-"+wire.NewID())
	startTime := time.Now()
	if _, formatErr := datadir.CheckFormat(c.DataDir); formatErr != nil {
		err = formatErr
	} else if err == nil {
		err = datadir.WriteFile(probePath, make([]byte, 4096))
		defer os.Remove(probePath)
	}
	writeDuration := time.Since(startTime)
	freeSpaceText := fmt.Sprintf("%.1f GiB free for %s", float64(freeBytes)/(1<<30), c.DataDir)
	switch {
	case err != nil:
		c.reportFinding(severityFailed, "disk", "%v", err)
	case freeBytes < natsserver.ReservedBytes:
		c.reportFinding(
			severityFailed,
			"disk",
			"only %d MiB free for %s, so new files are rejected; free disk space",
			freeBytes>>20,
			c.DataDir,
		)
	case freeBytes < 1<<30:
		c.reportFinding(severityWarning, "disk", "only %s; free disk space, or set retention", freeSpaceText)
	case writeDuration > 250*time.Millisecond:
		c.reportFinding(
			severityWarning,
			"disk",
			"%s, but a synced write took %s, and each print start requires several; use an SSD",
			freeSpaceText,
			writeDuration.Round(time.Millisecond),
		)
	case dir != c.DataDir && isHub:
		c.reportFinding(
			severityOK,
			"disk",
			"%s, which serve will create; if the farm has run before, pass its --data",
			freeSpaceText,
		)
	default:
		c.reportFinding(severityOK, "disk", "%s", freeSpaceText)
	}
}
