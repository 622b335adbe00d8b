// Package datadir controls access to a farm's data directory: one process at a time, and never a program version that
// is older than the directory's format.
package datadir

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/gofrs/flock"
)

// FormatVersion is the version of the directory's layout and of the content of its stores.
const FormatVersion = 1

// ErrInUse means that a running farm has locked the directory.
var ErrInUse = errors.New("the data directory is locked by another printherd process")

// Lock creates directory if necessary, checks its format, locks it for this process and returns a function that unlocks
// it. The OS releases the lock when the process exits, so a crash needs no cleanup.
func Lock(directory string) (unlock func(), err error) {
	if err := Prepare(directory); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(directory, "lock"))
	isLocked, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("lock the data directory %s: %w", directory, err)
	}
	if !isLocked {
		return nil, fmt.Errorf("%s: %w; stop that process, or pass another --data", directory, ErrInUse)
	}
	return func() { _ = lock.Close() }, nil
}

// Prepare creates directory if necessary. It rejects a directory of an unsupported format without modifying it.
func Prepare(directory string) error {
	if isInitialized, err := CheckFormat(directory); isInitialized || err != nil {
		return err
	}
	if err := os.MkdirAll(directory, 0o700); err != nil {
		return fmt.Errorf("create the data directory %q: %w", directory, err)
	}
	return WriteFile(filepath.Join(directory, "format"), fmt.Appendf(nil, "%d\n", FormatVersion))
}

// CheckFormat reports whether directory is an initialized data directory, and fails if this program cannot read its
// format.
func CheckFormat(directory string) (isInitialized bool, err error) {
	path := filepath.Join(directory, "format")
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("read the format file of the data directory %q: %w", directory, err)
	}
	switch version, err := strconv.Atoi(strings.TrimSpace(string(text))); {
	case err != nil || version < 1:
		return true, fmt.Errorf(
			"%s does not contain a format version; check that %s is a printherd data directory",
			path,
			directory,
		)
	case version > FormatVersion:
		return true, fmt.Errorf(
			"%s has format %d, and this printherd reads format %d; install a newer printherd. Nothing was changed",
			directory,
			version,
			FormatVersion,
		)
	}
	return true, nil
}

// WriteFile atomically replaces the file at path with one that contains data and that only its owner can read. After a
// power failure it contains either the old or the new content.
func WriteFile(path string, data []byte) error { return replaceAtomically(path, data, nil) }

// Rewrite writes data to path like WriteFile, for a file with secrets that root may edit on behalf of a service
// account. It follows a symbolic link, preserves the file's owner and group and their permissions, and removes the
// permissions of other users.
func Rewrite(path string, data []byte) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	originalInfo, _ := os.Stat(path)
	return replaceAtomically(path, data, originalInfo)
}

func replaceAtomically(path string, data []byte, originalInfo fs.FileInfo) error {
	tempFile, err := os.CreateTemp(filepath.Dir(path), ".writing-*")
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	defer os.Remove(tempFile.Name())
	_, err = tempFile.Write(data)
	if originalInfo != nil {
		err = errors.Join(err, copyOwner(tempFile, originalInfo), tempFile.Chmod(originalInfo.Mode().Perm()&0o660))
	}
	err = errors.Join(err, tempFile.Sync(), tempFile.Close())
	if err == nil {
		err = os.Rename(tempFile.Name(), path)
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	SyncDirectory(filepath.Dir(path))
	return nil
}

// SyncDirectory makes a new or renamed entry durable, on systems that can sync a directory.
func SyncDirectory(directory string) {
	if handle, err := os.Open(directory); err == nil {
		_ = handle.Sync()
		_ = handle.Close()
	}
}

const keyBytes = 32

// LoadOrCreateKey returns the random key in the file at path, which it creates on first use.
func LoadOrCreateKey(path string) ([]byte, error) {
	key, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		key = make([]byte, keyBytes)
		_, _ = rand.Read(key)
		err = WriteFile(path, key)
	}
	if err == nil && len(key) != keyBytes {
		err = fmt.Errorf(
			"%s is corrupt: expected a key of %d bytes, actual %d; restore it from a backup",
			path,
			keyBytes,
			len(key),
		)
	}
	return key, err
}

// GetRestoreMarkerPath returns the path of the file that exists in directory while a restore is in progress.
func GetRestoreMarkerPath(directory string) string { return filepath.Join(directory, "restoring") }

// IsRestoreIncomplete reports whether a restore into directory has started and not finished.
func IsRestoreIncomplete(directory string) bool {
	_, err := os.Stat(GetRestoreMarkerPath(directory))
	return err == nil
}
