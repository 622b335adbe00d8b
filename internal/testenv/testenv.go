// Package testenv locates the external dependencies of tests: the corpus of real captures and files, and installed
// programs.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// RequireCorpusPath returns elem joined to the directory in PRINTHERD_TESTDATA, and skips the test if that is unset.
// The corpus is third-party data and is not distributed.
func RequireCorpusPath(t testing.TB, elem ...string) string {
	t.Helper()
	root := os.Getenv("PRINTHERD_TESTDATA")
	if root == "" {
		t.Skip("set PRINTHERD_TESTDATA to the corpus of real captures and files to run this test")
	}
	return filepath.Join(append([]string{root}, elem...)...)
}

// RequireProgram returns the path of the program name on PATH. If it is missing the test is skipped, except in CI,
// where a skip would hide a failed install step.
func RequireProgram(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err == nil {
		return path
	}
	if os.Getenv("CI") != "" {
		t.Fatalf("%s is not installed, and CI must run every test", name)
	}
	t.Skipf("install %s to run this test", name)
	return ""
}
