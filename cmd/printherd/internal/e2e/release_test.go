//go:build release

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/printherd/printherd/bus/printer"
)

// These tests take minutes. After go run ./deploy/release: go test -tags release -run Released
// ./cmd/printherd/internal/e2e

func mustRunCommand(t *testing.T, dir string, env []string, args ...string) string {
	t.Helper()
	command := exec.Command(args[0], args[1:]...)
	command.Dir, command.Env = dir, append(os.Environ(), env...)
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", args, err, output)
	}
	return strings.TrimSpace(string(output))
}

func checkDemoOutsideCheckout(t *testing.T, program string) {
	t.Chdir(t.TempDir())
	if version := mustRunCommand(t, "", nil, program, "version"); !strings.HasPrefix(version, "printherd v") {
		t.Errorf("expected a release version, actual %s", version)
	}
	f := &servedFarm{t: t, dataDir: filepath.Join(t.TempDir(), "data")}
	f.args = []string{program, "demo", "--data", f.dataDir, "--listen", "127.0.0.1:0"}
	f.start()
	f.waitForState("bay-4", printer.StatePrinting)
	f.terminate()
}

func TestReleasedArchiveRunsDemo(t *testing.T) {
	distDir, _ := filepath.Abs("../../../../dist")
	mustRunCommand(t, distDir, nil, "sha256sum", "--check", "SHA256SUMS")
	archives, _ := filepath.Glob(filepath.Join(distDir, "*_"+runtime.GOOS+"_"+runtime.GOARCH+".tar.gz"))
	if len(archives) != 1 {
		t.Fatalf("expected one archive for this machine in dist, actual %v", archives)
	}
	dir := t.TempDir()
	mustRunCommand(t, dir, nil, "tar", "-xzf", archives[0])
	checkDemoOutsideCheckout(t, filepath.Join(dir, "printherd", "printherd"))
}

func TestReleasedSourceInstallsAndRunsDemo(t *testing.T) {
	const module = "github.com/printherd/printherd"
	checkout := mustRunCommand(t, "", nil, "git", "rev-parse", "--show-toplevel")
	commit := mustRunCommand(t, "", nil, "git", "rev-parse", "HEAD")
	dir := t.TempDir()
	mustRunCommand(t, dir, []string{
		"GOBIN=" + dir,
		"CGO_ENABLED=0",
		"GOPRIVATE=" + module,
		"GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://" + checkout + ".insteadOf",
		"GIT_CONFIG_VALUE_0=https://" + module,
	}, "go", "install", "-trimpath", module+"/cmd/printherd@"+commit)
	checkDemoOutsideCheckout(t, filepath.Join(dir, "printherd"))
}
