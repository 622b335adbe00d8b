//go:build unix

package datadir

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestRewriteAsRootPreservesOwner(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can change a file's owner")
	}
	const serviceID = 3977
	dir := t.TempDir()
	path := filepath.Join(dir, "format")
	if err := Prepare(dir); err != nil || IsOwnedByOtherUser(dir) {
		t.Fatalf("expected a directory owned by the current user, actual error %v", err)
	}
	if err := errors.Join(
		os.Chown(path, serviceID, serviceID),
		os.Chmod(path, 0o644),
		Rewrite(path, []byte("1")),
	); err != nil {
		t.Fatal(err)
	}
	info, err := os.Stat(path)
	if err != nil || !IsOwnedByOtherUser(dir) || info.Sys().(*syscall.Stat_t).Gid != serviceID ||
		info.Mode().Perm() != 0o640 {
		t.Errorf("expected the service's owner and group with mode 0640, actual %+v, %v", info, err)
	}
}
