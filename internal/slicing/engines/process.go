package engines

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/printherd/printherd/internal/fileformat/fileinfo"
)

// runProcess runs the slicer with args in dir, which is also its HOME, and passes its output lines to onLine. The
// slicer has no stdin, and inherits only the search paths from the farm's environment.
func (e Engine) runProcess(ctx context.Context, dir string, args []string, onLine func(string)) error {
	timeoutCtx, cancel := context.WithTimeout(ctx, e.Timeout)
	defer cancel()
	cmd := exec.CommandContext(timeoutCtx, e.Path, args...)
	cmd.Dir, cmd.WaitDelay = dir, 2*time.Second
	cmd.Env = []string{"HOME=" + dir, "TMPDIR=" + dir, "TEMP=" + dir, "TMP=" + dir, "APPDATA=" + dir, "LC_ALL=C.UTF-8"}
	for _, name := range []string{"PATH", "LD_LIBRARY_PATH", "SYSTEMROOT"} {
		if value, isSet := os.LookupEnv(name); isSet {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	var stderrLines []string
	cmd.Stdout = &lineWriter{onLine: onLine}
	stderr := &lineWriter{onLine: func(line string) {
		line = strings.TrimSpace(strings.ReplaceAll(line, dir+string(filepath.Separator), ""))
		if line != "" {
			stderrLines = append(stderrLines[max(0, len(stderrLines)-3):], line)
		}
	}}
	cmd.Stderr = stderr
	isolateProcess(cmd)
	// Linux sends Pdeathsig when the thread that started the child exits.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		return newSliceError("%s could not be started: %v", filepath.Base(e.Path), err)
	}
	limitErr := setResourceLimits(cmd.Process.Pid, e.MemoryBytes)
	if limitErr != nil {
		cancel()
	}
	err := cmd.Wait()
	stderr.onLine(string(stderr.partialLine))
	stderrTail := fileinfo.SanitizeLine(strings.Join(stderrLines, " "), 500)
	switch exit, _ := errors.AsType[*exec.ExitError](err); {
	case ctx.Err() != nil:
		return ctx.Err()
	case limitErr != nil:
		return newSliceError("the slicer's memory could not be limited to %d MB: %v", e.MemoryBytes>>20, limitErr)
	case err == nil:
		return nil
	case timeoutCtx.Err() != nil:
		return newSliceError(
			"the slicer timed out after %s; simplify the model, or raise slicer.time_limit_s",
			e.Timeout,
		)
	case strings.Contains(stderrTail, "bad_alloc") || (exit != nil && !exit.Exited()):
		return newSliceError(
			"the slicer crashed or exceeded the memory limit of %d MB (%v: %q); simplify the model, or raise "+
				"slicer.memory_mb",
			e.MemoryBytes>>20,
			err,
			stderrTail,
		)
	}
	return fmt.Errorf("%w: %s exited with %w and stderr %q", ErrFailed, filepath.Base(e.Path), err, stderrTail)
}

// lineWriter calls onLine for each complete line, truncated to maxLineBytes.
type lineWriter struct {
	onLine      func(string)
	partialLine []byte
}

func (w *lineWriter) Write(p []byte) (int, error) {
	const maxLineBytes = 4096
	for chunk := range bytes.Lines(p) {
		w.partialLine = append(w.partialLine, chunk[:min(len(chunk), maxLineBytes-len(w.partialLine))]...)
		if chunk[len(chunk)-1] == '\n' {
			w.onLine(string(bytes.TrimRight(w.partialLine, "\r\n")))
			w.partialLine = w.partialLine[:0]
		}
	}
	return len(p), nil
}
