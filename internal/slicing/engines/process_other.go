//go:build !linux

package engines

import "os/exec"

// Only Linux lets one process set the resource limits of another, and OrcaSlicer reports progress only on Linux.

func isolateProcess(*exec.Cmd) {}

func setResourceLimits(int, uint64) error { return nil }

func listenOnPipe(string, func(string)) (path string, stop func()) { return "", func() {} }
