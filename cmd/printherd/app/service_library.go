package app

import (
	"context"
	"crypto/sha256"
	"os"
	"slices"
	"sync"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/cmd/printherd/internal/paths"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/storage/safepath"
	"github.com/printherd/printherd/services/library"
	"github.com/printherd/printherd/services/slicer"
)

func (f *Farm) newFileServices() map[bus.User]Service {
	return map[bus.User]Service{
		bus.UserLibrary: func(ctx context.Context, conn *bus.Conn) error {
			internalPaths := []string{
				f.options.DataDir,
				paths.GetDefaultDataDir(),
				f.options.ConfigPath,
				f.options.PolicyPath,
				f.options.Web.TLSKey,
			}
			deniedPaths := slices.Concat(internalPaths, f.options.DenyPaths, f.config.ListSecretFiles())
			rules := safepath.Rules{
				AllowedDirectories: f.options.AllowDirs,
				DeniedPaths:        slices.DeleteFunc(deniedPaths, func(path string) bool { return path == "" }),
			}
			return library.Run(ctx, conn, library.Options{
				Paths:           rules,
				ListSecretPaths: newSecretFileLister(f.options.ConfigPath),
				Retention:       f.config.Retention.FilesDays.Duration(),
			})
		},
		bus.UserSlicer: func(ctx context.Context, conn *bus.Conn) error {
			return slicer.Run(ctx, conn, &f.telemetry, f.config.Slicer)
		},
		bus.UserWorker: func(ctx context.Context, conn *bus.Conn) error { return slicer.RunWorker(ctx, conn, f.config.Slicer) },
	}
}

// newSecretFileLister returns a function that lists the secret files of every version of configPath that it has loaded.
// The list only grows, so a file stays denied while an edit leaves the configuration invalid.
func newSecretFileLister(configPath string) func() []string {
	var mu sync.Mutex
	var secretPaths []string
	var loadedDigest [sha256.Size]byte
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		// Compare digests first: decoding a large configuration is much slower than reading it.
		content, err := os.ReadFile(configPath)
		digest := sha256.Sum256(content)
		if err != nil || digest == loadedDigest {
			return secretPaths
		}
		if currentConfig, err := config.Load(configPath, NewDrivers().ListKinds()); err == nil {
			secretPaths = slices.Compact(
				slices.Sorted(slices.Values(slices.Concat(secretPaths, currentConfig.ListSecretFiles()))),
			)
			loadedDigest = digest
		}
		return secretPaths
	}
}
