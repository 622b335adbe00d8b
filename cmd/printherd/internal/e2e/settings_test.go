package e2e

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/cmd/printherd/internal/paths"
)

func TestPolicyFileSelection(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	joinPath := func(name string) string { return filepath.Join(dir, name) }
	if output, status := runCLI(t, "init", dir, "--watch-may-pause"); status != 0 {
		t.Fatal(output)
	}
	externalConfigPath := writeTempFile(t, paths.DefaultConfig, nil)
	if err := os.WriteFile(joinPath("other.yaml"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	newCommandInDir := func(args ...string) *exec.Cmd {
		command := exec.Command(buildBinary(t), args...)
		command.Dir = dir
		return command
	}
	for _, test := range []struct {
		flags        []string
		canPause     bool
		expectedText string
	}{
		{nil, true, joinPath(paths.DefaultPolicy)},
		{[]string{"--config", joinPath(paths.DefaultConfig)}, true, joinPath(paths.DefaultPolicy)},
		{[]string{"--config", "other.yaml"}, false, "is ignored, because"},
		{[]string{"--config", "other.yaml", "--policy", paths.DefaultPolicy}, true, joinPath(paths.DefaultPolicy)},
		{[]string{"--config", externalConfigPath}, false, "default"},
		{[]string{"--policy", writeTempFile(t, "strict.json", []byte("{}"))}, false, "strict.json"},
	} {
		f := &servedFarm{t: t, workDir: dir, dataDir: t.TempDir()}
		f.args = append([]string{
			buildBinary(t),
			"serve",
			"--data",
			f.dataDir,
			"--listen",
			"127.0.0.1:0",
		}, test.flags...)
		f.start()
		f.process.waitForOutput(t, test.expectedText)
		if policy := f.mustCall[wire.RawJSON](
			"policy_get",
			wire.None{},
		); strings.Contains(
			string(policy),
			`"watch_may_pause":true`,
		) != test.canPause {
			t.Errorf("serve %q enforces %s", test.flags, policy)
		}
		f.process.kill()
		output, _ := newCommandInDir(append([]string{"policy", "check"}, test.flags...)...).CombinedOutput()
		if !strings.Contains(string(output), test.expectedText) ||
			strings.Contains(string(output), "The watch may pause") != test.canPause {
			t.Errorf("policy check %q:\n%s", test.flags, output)
		}
	}
	if err := errors.Join(
		os.Remove(joinPath(paths.DefaultPolicy)),
		os.Symlink("gone", joinPath(paths.DefaultPolicy)),
	); err != nil {
		t.Fatal(err)
	}
	startProcessIn(
		t,
		dir,
		buildBinary(t),
		"serve",
		"--data",
		t.TempDir(),
		"--listen",
		"127.0.0.1:0",
	).requireFailure(t, "read the policy")
}

func TestPolicyCheckComparesFileWithRunningFarm(t *testing.T) {
	t.Parallel()
	path := writeTempFile(t, paths.DefaultPolicy, []byte(`{"printers": {"bay-1": {"watch_may_stop_hazard": false}}}`))
	f := serveFarm(t, simulatorSet{startSimulator(t, "bay-1", "", 1)}, "", "--policy", path)
	if output := f.mustRunCLI("policy", "check", path); !strings.Contains(output, "is in force on the running farm") {
		t.Errorf("before the edit:\n%s", output)
	}
	if err := os.WriteFile(path, []byte(`{"watch_may_pause": true}`), 0o600); err != nil {
		t.Fatal(err)
	}
	checkedSection, activeSection, _ := strings.Cut(f.mustRunCLI("policy", "check", path), "NOT in force")
	if !strings.Contains(checkedSection, "The watch may pause") ||
		!strings.Contains(activeSection, "The watch may not pause") {
		t.Errorf("after the edit:\n%s\nand in force:\n%s", checkedSection, activeSection)
	}
}

func TestMistypedCommandSuggestsClosestName(t *testing.T) {
	if output, status := runCLI(t, "stats"); status != 2 || !strings.Contains(output, `"status"`) {
		t.Errorf("expected status 2 and a suggestion, actual %d %s", status, output)
	}
}

func TestTokenRevokeRejectsUninitializedDirectory(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "daat")
	if output, status := runCLI(
		t,
		"token",
		"revoke",
		"agent",
		"--data",
		dir,
	); status != 1 || !strings.Contains(output, "is not initialized") ||
		paths.Exists(dir) {
		t.Errorf("%d %s", status, output)
	}
}
