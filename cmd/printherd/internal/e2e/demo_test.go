package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/internal/testenv"
)

func TestDemoRaisesStopAndCLIApprovesPause(t *testing.T) {
	t.Parallel()
	f := runFarm(t, "demo")
	waitForOutput := func(text string) { f.process.waitForOutput(t, text) }
	waitForOutput("claude mcp add printherd")
	waitForOutput("bay-1  finished")
	f.mustRunCLI("clear", "bay-1")
	f.waitForState("bay-1", printer.StatePrinting)
	f.mustRunCLI("clear", "bay-3")
	f.waitForState("bay-3", printer.StatePrinting)
	waitForOutput("bay-4  WATCH")
	waitForOutput("bay-4  STOP")
	waitForOutput("To say yes")
	f.mustRunCLI(
		"approve",
		regexp.MustCompile(`printherd approve (\w+)`).FindStringSubmatch(f.process.output.String())[1],
	)
	f.waitForState("bay-4", printer.StatePaused)
	if status := f.mustRunCLI("status"); !regexp.MustCompile(`bay-4.*Paused`).MatchString(status) {
		t.Errorf("status:\n%s", status)
	}
	_ = f.process.Process.Signal(syscall.SIGTERM)
	if f.waitForExit() != 0 {
		t.Error("the demo did not stop cleanly")
	}
}

func (f *servedFarm) waitForExit() int {
	<-f.process.exited
	return f.process.ProcessState.ExitCode()
}

func TestDemoConnectsOnlyToLoopback(t *testing.T) {
	t.Parallel()
	tracePath := filepath.Join(t.TempDir(), "trace")
	f := &servedFarm{t: t, dataDir: t.TempDir()}
	// With -D the demo is the direct child process, and the tracer exits with it.
	f.args = []string{
		testenv.RequireProgram(t, "strace"),
		"-D",
		"-f",
		"-o",
		tracePath,
		"-e",
		"trace=connect,bind,sendto,sendmsg,sendmmsg",
		buildBinary(t),
		"demo",
		"--speed",
		"300",
		"--data",
		f.dataDir,
		"--listen",
		"127.0.0.1:0",
	}
	f.start()
	bustest.WaitUntil(
		t,
		"a print has finished",
		func() bool { return f.getPrinter("bay-1").Print.Outcome == printer.PrintFinished },
	)
	f.waitForState("bay-4", printer.StatePrinting)
	f.process.kill()
	traceOutput, err := os.ReadFile(tracePath)
	if err != nil {
		t.Fatal(err)
	}
	addresses := regexp.MustCompile(`AF_INET6?, sin6?_port=htons\((\d+)\)[^"]*"([^"]+)"`).
		FindAllStringSubmatch(string(traceOutput), -1)
	for _, address := range addresses {
		if port, _ := strconv.Atoi(
			address[1],
		); port == 53 ||
			(!strings.HasPrefix(strings.TrimPrefix(address[2], "::ffff:"), "127.") && address[2] != "::1") {
			t.Errorf("the demo used %s port %d", address[2], port)
		}
	}
	if connectCount := strings.Count(string(traceOutput), "connect("); len(addresses) < 10 || connectCount < 5 {
		t.Errorf(
			"the trace shows only %d addresses and %d connections, so it missed the printers",
			len(addresses),
			connectCount,
		)
	}
}
