package slicer

import (
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/printherd/printherd/internal/slicing/profile"
)

const (
	// profileRescanInterval is the minimum time between listings of the profile directories.
	profileRescanInterval = 10 * time.Second
	// profileCacheTTL is how long unused profiles stay cached. Vendor profiles use more memory than the rest of a small
	// farm.
	profileCacheTTL = 10 * time.Minute
)

// profileCache loads the profiles on disk on demand.
type profileCache struct {
	log         *slog.Logger
	directories []string

	mu            sync.Mutex
	files         []profile.File
	cachedLibrary *profile.Library
	checkedAt     time.Time
	expiryTimer   *time.Timer
}

func (c *profileCache) loadLibrary() *profile.Library {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cachedLibrary != nil && time.Since(c.checkedAt) < profileRescanInterval {
		return c.cachedLibrary
	}
	if files := profile.ListFiles(
		slices.Concat(c.directories, profile.ListDefaultDirectories()),
	); c.cachedLibrary == nil ||
		!slices.Equal(files, c.files) {
		c.files, c.cachedLibrary = files, profile.Read(files)
		for _, problem := range c.cachedLibrary.ReadErrors {
			c.log.Warn("skipped a profile file", "problem", problem)
		}
	}
	c.checkedAt = time.Now()
	if c.expiryTimer == nil {
		c.expiryTimer = time.AfterFunc(profileCacheTTL, c.evict)
	}
	c.expiryTimer.Reset(profileCacheTTL)
	return c.cachedLibrary
}

func (c *profileCache) evict() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.files, c.cachedLibrary = nil, nil
	if c.expiryTimer != nil {
		c.expiryTimer.Stop()
	}
}
