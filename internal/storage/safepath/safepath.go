// Package safepath opens the local files that callers name, and only those under the allowed directories.
//
// A path outside them returns the same error whether or not it exists, including through a symbolic link. The file is
// opened through a handle on the allowed directory, so a link that is replaced after the check cannot escape it.
package safepath

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

var (
	// ErrNotAllowed means that the path is outside the allowed directories, or is one of the farm's own files.
	ErrNotAllowed = errors.New("the path is outside the --allow-dir directories")
	// ErrNotFound means that the path is under an allowed directory, and is not a regular file.
	ErrNotFound = errors.New("the path does not exist or is not a regular file")
)

// Rules specify which paths may be read.
type Rules struct {
	AllowedDirectories []string
	// DeniedPaths lists files and directories that are forbidden even inside an allowed directory.
	DeniedPaths []string
}

// Open returns the regular file at path, opened for reading. A relative path is resolved against each allowed
// directory, and then against the working directory.
func (r Rules) Open(path string) (*os.File, error) {
	if filepath.IsAbs(path) {
		return r.openAbsolute(filepath.Clean(path))
	}
	lastErr := ErrNotAllowed
	for _, base := range append(slices.Clone(r.AllowedDirectories), ".") {
		candidate, err := filepath.Abs(filepath.Join(base, path))
		if err != nil {
			continue
		}
		file, err := r.openAbsolute(candidate)
		if err == nil {
			return file, nil
		}
		if !errors.Is(err, ErrNotAllowed) {
			lastErr = err
		}
	}
	return nil, lastErr
}

func (r Rules) openAbsolute(path string) (*os.File, error) {
	existingAncestor := path
	for existingAncestor != filepath.Dir(existingAncestor) {
		if _, err := os.Lstat(existingAncestor); err == nil {
			break
		}
		existingAncestor = filepath.Dir(existingAncestor)
	}
	resolved, err := filepath.EvalSymlinks(existingAncestor)
	if err != nil {
		return nil, ErrNotAllowed // a dangling link: a more specific error would disclose which outside paths exist
	}
	directory, isAllowed := r.findAllowedDirectory(resolved)
	if !isAllowed {
		return nil, ErrNotAllowed
	}
	if existingAncestor != path {
		return nil, ErrNotFound
	}
	relativePath, err := filepath.Rel(directory, resolved)
	if err != nil {
		return nil, ErrNotAllowed
	}
	root, err := os.OpenRoot(directory)
	if err != nil {
		return nil, fmt.Errorf("open the allowed directory: %w", err)
	}
	defer root.Close()
	// Without O_NONBLOCK, opening a named pipe would wait for a writer.
	file, err := root.OpenFile(relativePath, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, fmt.Errorf("open the file: %w", err)
	}
	openedInfo, err := file.Stat()
	pathInfo, statErr := os.Lstat(resolved)
	reresolved, resolveErr := filepath.EvalSymlinks(resolved)
	switch {
	case errors.Join(err, statErr, resolveErr) != nil || reresolved != resolved || !os.SameFile(openedInfo, pathInfo):
		err = ErrNotAllowed // the file was replaced during the check
	case !openedInfo.Mode().IsRegular():
		err = ErrNotFound
	default:
		return file, nil
	}
	file.Close()
	return nil, err
}

// findAllowedDirectory returns the allowed directory that contains a resolved path. It compares file identities, not
// names, so another letter case or a hard link cannot bypass DeniedPaths.
func (r Rules) findAllowedDirectory(path string) (directory string, isAllowed bool) {
	allowedInfos := statAll(r.AllowedDirectories)
	deniedInfos := statAll(r.DeniedPaths)
	for ; ; path = filepath.Dir(path) {
		info, err := os.Stat(path)
		isSameFile := func(other os.FileInfo) bool { return os.SameFile(info, other) }
		if err != nil || slices.ContainsFunc(deniedInfos, isSameFile) {
			return "", false
		}
		if !isAllowed && info.IsDir() && slices.ContainsFunc(allowedInfos, isSameFile) {
			directory, isAllowed = path, true
		}
		if path == filepath.Dir(path) {
			return directory, isAllowed
		}
	}
}

func statAll(paths []string) []os.FileInfo {
	var infos []os.FileInfo
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			infos = append(infos, info)
		}
	}
	return infos
}
