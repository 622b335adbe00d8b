package datadir

import (
	"io/fs"
	"os"

	"golang.org/x/sys/windows"
)

// GetFreeBytes returns the space available to this user on the disk that holds directory.
func GetFreeBytes(directory string) (int64, error) {
	path, err := windows.UTF16PtrFromString(directory)
	if err != nil {
		return 0, err
	}
	var free uint64
	err = windows.GetDiskFreeSpaceEx(path, &free, nil, nil)
	return int64(free), err
}

// copyOwner is a no-op, because a new file inherits the access control list of its directory.
func copyOwner(*os.File, fs.FileInfo) error { return nil }

// IsOwnedByOtherUser returns false, because a new file inherits the access control list of its directory.
func IsOwnedByOtherUser(string) bool { return false }

// LockDirectory is a no-op, because Windows cannot lock a directory.
func LockDirectory(string) (unlock func()) { return func() {} }
