//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// process is a measured program or a load generator.
type process struct {
	command *exec.Cmd
	proc    procfs.Proc
	logPath string
	exited  chan struct{}
}

var errProcessExited = errors.New("process exited")

func (b *bench) startProcess(dir string, env []string, program string, args ...string) (*process, error) {
	log, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	command := exec.CommandContext(b.ctx, program, args...)
	command.Dir, command.Env, command.Stdout, command.Stderr = dir, append(os.Environ(), env...), log, log
	p := &process{command: command, logPath: log.Name()}
	return p, p.start()
}

func (p *process) start() (err error) {
	p.command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	p.exited = make(chan struct{})
	if err := p.command.Start(); err != nil {
		return err
	}
	p.proc, err = procfs.NewProc(p.command.Process.Pid)
	go func() {
		_ = p.command.Wait()
		close(p.exited)
	}()
	return err
}

func (p *process) stop() {
	_ = p.command.Process.Kill()
	<-p.exited
}

// checkAlive returns errProcessExited with the tail of the log if the process has exited.
func (p *process) checkAlive() error {
	select {
	case <-p.exited:
		log, _ := os.ReadFile(p.logPath)
		return fmt.Errorf("%s: %w:\n%s", filepath.Base(p.command.Path), errProcessExited, log[max(0, len(log)-1000):])
	default:
		return nil
	}
}

// readCPUTime returns user plus system time from the clock of clock_getcpuclockid(3), because /proc has a resolution of
// 10 ms.
func (p *process) readCPUTime() (time.Duration, error) {
	const schedulerClock = 2
	var timespec unix.Timespec
	err := unix.ClockGettime(int32(^p.proc.PID<<3|schedulerClock), &timespec)
	return time.Duration(timespec.Nano()), err
}

// findFreePort returns an unused TCP port on the loopback address.
func findFreePort() (int, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	return int(listener.Addr().(*net.TCPAddr).AddrPort().Port()), nil
}

// resourceUsage holds the medians of three measurement windows.
type resourceUsage struct{ cores, microsPerReport, reportsPerSecond, residentMB float64 }

// measureUsage samples the CPU time and memory of p, and divides the CPU time by the number of reports that printers
// sent.
func (b *bench) measureUsage(p *process, printers loadSource) (resourceUsage, error) {
	var cores, microsPerReport, reportRates, residentMB []float64
	for range 3 {
		cpuBefore, beforeErr := p.readCPUTime()
		initialReportCount := printers.countReports()
		startTime := time.Now()
		sleepErr := b.sleep(b.Window)
		cpuAfter, afterErr := p.readCPUTime()
		stat, statErr := p.proc.Stat()
		if err := cmp.Or(sleepErr, p.checkAlive(), beforeErr, afterErr, statErr); err != nil {
			return resourceUsage{}, err
		}
		cpuSeconds := (cpuAfter - cpuBefore).Seconds()
		reportCount := float64(printers.countReports() - initialReportCount)
		elapsedSeconds := time.Since(startTime).Seconds()
		cores = append(cores, cpuSeconds/elapsedSeconds)
		microsPerReport = append(microsPerReport, 1e6*cpuSeconds/reportCount)
		reportRates, residentMB = append(
			reportRates,
			reportCount/elapsedSeconds,
		), append(
			residentMB,
			float64(stat.ResidentMemory())/1e6,
		)
	}
	return resourceUsage{
		computeQuantile(cores, 0.5),
		computeQuantile(microsPerReport, 0.5),
		computeQuantile(reportRates, 0.5),
		computeQuantile(residentMB, 0.5),
	}, nil
}

func computeQuantile(values []float64, quantile float64) float64 {
	return slices.Sorted(slices.Values(values))[min(len(values)-1, int(quantile*float64(len(values))))]
}

func getElapsedMS(startTime time.Time) float64 { return time.Since(startTime).Seconds() * 1000 }

// measureMedianMS returns the median latency of runCount invocations of call, after one warm-up invocation.
func measureMedianMS(runCount int, call func() error) (float64, error) {
	var latenciesMS []float64
	for range runCount + 1 {
		startTime := time.Now()
		if err := call(); err != nil {
			return 0, err
		}
		latenciesMS = append(latenciesMS, getElapsedMS(startTime))
	}
	return computeQuantile(latenciesMS[1:], 0.5), nil
}
