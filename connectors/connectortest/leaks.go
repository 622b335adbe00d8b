package connectortest

import (
	"os"
	"testing"

	"go.uber.org/goleak"
)

// CheckReconnectLeaks connects f 1000 times, with the client and the simulator alternately closing the connection, and
// checks that no goroutine or socket leaks. It must not run in parallel with other tests.
func CheckReconnectLeaks(t *testing.T, f *Fixture) {
	// Without /proc/self/fd this returns 0, and only the simulator's connection count is checked.
	countOpenFiles := func() int {
		entries, _ := os.ReadDir("/proc/self/fd")
		return len(entries)
	}
	ignoreExisting := goleak.IgnoreCurrent()
	initialFileCount := countOpenFiles()
	for i := range 1000 {
		f.Connect()
		if i%2 == 0 {
			f.Network.CloseConnections()
			f.WaitForFailure()
		}
	}
	f.Disconnect()
	f.WaitUntil("every socket to close", func() bool {
		openCount, _ := f.Network.CountConnections()
		return openCount == 0 && countOpenFiles() <= initialFileCount
	})
	if _, acceptedCount := f.Network.CountConnections(); acceptedCount != 1000 {
		t.Errorf("accepted %d sockets, expected 1000", acceptedCount)
	}
	f.WaitUntil("every goroutine to exit", func() bool { return goleak.Find(ignoreExisting) == nil })
}
