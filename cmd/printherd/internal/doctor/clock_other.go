//go:build !linux

package doctor

// isClockUnsynchronized returns false: only the Linux build can query the synchronization state.
func isClockUnsynchronized() bool { return false }
