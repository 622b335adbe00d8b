package engines

import (
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// directoryPattern matches the directory of one slicer run. It contains lockFileName, whose lock the operating system
// releases on any process exit, and the slicer's working directory workDirectoryName, which is created only after the
// lock is acquired.
const (
	directoryPattern  = "printherd-slice-*"
	lockFileName      = "lock"
	workDirectoryName = "work"
)

// NewWorkDirectory creates a private, empty directory for one run of a slicer, and returns its path and a function that
// removes it.
func NewWorkDirectory() (dir string, removeDirectory func(), err error) {
	runDirectory, err := os.MkdirTemp("", directoryPattern)
	if err != nil {
		return "", nil, err
	}
	lock := flock.New(filepath.Join(runDirectory, lockFileName))
	dir = filepath.Join(runDirectory, workDirectoryName)
	removeDirectory = func() {
		_ = lock.Close()
		_ = os.RemoveAll(runDirectory) // on failure, RemoveStaleDirectories removes runDirectory later
	}
	err = lock.Lock()
	if err == nil {
		err = os.Mkdir(dir, 0o700)
	}
	if err != nil {
		removeDirectory()
		return "", nil, err
	}
	return dir, removeDirectory, nil
}

// RemoveStaleDirectories removes the directories of killed processes, and keeps those in use.
func RemoveStaleDirectories() {
	directories, _ := filepath.Glob(filepath.Join(os.TempDir(), directoryPattern)) // the pattern is well formed
	for _, runDirectory := range directories {
		if isStale(runDirectory) {
			_ = os.RemoveAll(runDirectory) // removal fails for another user's directory
		}
	}
}

func isStale(runDirectory string) bool {
	info, err := os.Lstat(runDirectory)
	if err != nil || !info.IsDir() {
		return false
	}
	_, workErr := os.Lstat(filepath.Join(runDirectory, workDirectoryName))
	if lockInfo, lockErr := os.Lstat(
		filepath.Join(runDirectory, lockFileName),
	); workErr != nil || lockErr != nil ||
		!lockInfo.Mode().IsRegular() {
		// a recent directory may be in the process of creation or removal
		return time.Since(info.ModTime()) > time.Minute
	}
	lock := flock.New(filepath.Join(runDirectory, lockFileName), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	wasAcquired, _ := lock.TryLock() // an error means that another user owns the lock file
	return wasAcquired
}
