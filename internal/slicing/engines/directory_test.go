package engines

import (
	"os"
	"path/filepath"
	"testing"
)

func TestRemoveStaleDirectoriesKeepsLockedAndNewDirectories(t *testing.T) {
	tempDirectory := t.TempDir()
	t.Setenv("TMPDIR", tempDirectory)
	t.Setenv("TMP", tempDirectory)
	lockedDirectory, removeDirectory, err := NewWorkDirectory()
	if err != nil {
		t.Fatal(err)
	}
	// A copy simulates a killed process: the same files, without a held lock.
	staleDirectory := filepath.Join(tempDirectory, "printherd-slice-killed")
	newDirectory := filepath.Join(tempDirectory, "printherd-slice-new")
	if err := os.CopyFS(staleDirectory, os.DirFS(filepath.Dir(lockedDirectory))); err != nil {
		t.Fatal(err)
	}
	if err := os.Mkdir(newDirectory, 0o700); err != nil {
		t.Fatal(err)
	}
	RemoveStaleDirectories()
	for directory, shouldExist := range map[string]bool{
		lockedDirectory: true,
		newDirectory:    true,
		staleDirectory:  false,
	} {
		if _, err := os.Stat(directory); (err == nil) != shouldExist {
			t.Errorf("%s: %v; expected to exist: %v", directory, err, shouldExist)
		}
	}
	removeDirectory()
	if remainingEntries, _ := os.ReadDir(tempDirectory); len(remainingEntries) != 1 {
		t.Errorf("expected one remaining entry, actual %v", remainingEntries)
	}
}
