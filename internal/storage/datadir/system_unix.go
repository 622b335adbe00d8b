//go:build unix

package datadir

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"
)

// GetFreeBytes returns the space available to this user on the disk that holds directory.
func GetFreeBytes(directory string) (int64, error) {
	var stats unix.Statfs_t
	err := unix.Statfs(directory, &stats)
	return int64(stats.Bavail * uint64(stats.Bsize)), err
}

func copyOwner(tempFile *os.File, originalInfo fs.FileInfo) error {
	owner := originalInfo.Sys().(*syscall.Stat_t)
	return tempFile.Chown(int(owner.Uid), int(owner.Gid))
}

// IsOwnedByOtherUser reports whether directory belongs to another user, who could not open the files that this process
// creates in it.
func IsOwnedByOtherUser(directory string) bool {
	info, err := os.Stat(filepath.Join(directory, "format"))
	return err == nil && int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid()
}

// LockDirectory blocks until it holds an exclusive lock on directory, if the file system supports locks, and returns a
// function that releases the lock. It creates no lock file.
func LockDirectory(directory string) (unlock func()) {
	lock := flock.New(directory, flock.SetFlag(os.O_RDONLY))
	_ = lock.Lock()
	return func() { _ = lock.Close() }
}
