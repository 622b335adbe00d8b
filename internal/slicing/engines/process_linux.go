package engines

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/printherd/printherd/internal/fileformat/fileinfo"
)

// isolateProcess configures cmd so that the slicer exits with its worker, and a cancel kills the whole process group,
// including the children of a launcher script.
func isolateProcess(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}

// setResourceLimits limits the file size of the process pid, a slicer that has just started, and limits its memory to
// memoryBytes.
func setResourceLimits(pid int, memoryBytes uint64) error {
	// If the host runs out of memory first, the OOM killer should select the slicer, not the farm. A container may
	// forbid this write.
	_ = os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid), []byte("1000"), 0)
	for resource, limitValue := range map[int]uint64{
		unix.RLIMIT_DATA:  memoryBytes,
		unix.RLIMIT_FSIZE: fileinfo.MaxBytes,
		unix.RLIMIT_CORE:  0,
	} {
		var currentLimit unix.Rlimit
		err := unix.Getrlimit(resource, &currentLimit)
		limitValue = min(limitValue, currentLimit.Cur)
		if err == nil {
			err = unix.Prlimit(pid, resource, &unix.Rlimit{Cur: limitValue, Max: limitValue}, nil)
		}
		if err != nil && !errors.Is(err, unix.ESRCH) {
			return err
		}
	}
	return nil
}

// listenOnPipe creates a named pipe in dir, returns its path, and passes its lines to onLine until stop is called. On
// failure, path is "".
func listenOnPipe(dir string, onLine func(string)) (path string, stop func()) {
	path = filepath.Join(dir, "progress")
	if unix.Mkfifo(path, 0o600) != nil {
		return "", func() {}
	}
	// With O_RDWR, the open does not block for the slicer, and reads return no EOF between its writes.
	pipe, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return "", func() {}
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = io.Copy(&lineWriter{onLine: onLine}, pipe) // returns when the pipe is closed
	}()
	return path, func() {
		pipe.Close()
		<-done
	}
}
