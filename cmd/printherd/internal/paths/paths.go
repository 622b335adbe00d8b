// Package paths defines the default locations of a farm's files.
package paths

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/printherd/printherd/services/broker"
)

// The file names that `printherd init` writes and that are used when no flag is passed.
const (
	DefaultConfig = "printherd.yaml"
	DefaultPolicy = "policy.json"
)

// GetDefaultDataDir returns the data directory to use without --data.
func GetDefaultDataDir() string {
	base, _ := os.UserConfigDir()
	return filepath.Join(base, "printherd", "data")
}

// GetDemoDataDir returns the data directory of `printherd demo` without --data.
func GetDemoDataDir() string {
	base, _ := os.UserCacheDir()
	return filepath.Join(base, "printherd", "demo")
}

// GetAddressPath returns the file that holds the local URL of the farm that runs from dataDir.
func GetAddressPath(dataDir string) string { return filepath.Join(dataDir, "http.address") }

// HasFarmData reports whether a farm has ever run from dataDir.
func HasFarmData(dataDir string) bool {
	_, err := os.Stat(broker.LogPath(dataDir))
	return err == nil
}

// Exists reports whether path exists. It also returns true for an unreadable path or a dangling link, so that the
// caller's read reports the error.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// FindPolicy returns explicitPath if it is set, else the DefaultPolicy beside configPath, else "" for the default
// policy. Only a configPath named DefaultConfig selects the adjacent policy: any other may share a directory with an
// unrelated one.
func FindPolicy(explicitPath, configPath string) (path string, warnings []string) {
	adjacentPath := filepath.Join(filepath.Dir(configPath), DefaultPolicy)
	switch {
	case explicitPath != "" || !Exists(adjacentPath):
		return explicitPath, nil
	case filepath.Base(configPath) == DefaultConfig:
		return adjacentPath, nil
	}
	return "", []string{
		adjacentPath + " is ignored, because only " + DefaultConfig + " selects the policy in its directory; pass " +
			"it with --policy",
	}
}
