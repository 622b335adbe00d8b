package doctor

import "golang.org/x/sys/unix"

// isClockUnsynchronized reports whether adjtimex returns TIME_ERROR, which means that no time source disciplines the
// clock.
func isClockUnsynchronized() bool {
	state, err := unix.Adjtimex(&unix.Timex{})
	return err == nil && state == unix.TIME_ERROR
}
