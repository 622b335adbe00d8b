package connectors_test

import (
	"net"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/printherd/printherd/connectors"
)

func readCPUTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkIdleSocketRead reports the process's CPU time for each read that wakes it.
// The sender is another process, because a goroutine would keep the runtime's monitor thread awake.
func BenchmarkIdleSocketRead(b *testing.B) {
	runVariant := func(name string, wrap func(net.Conn) net.Conn) {
		b.Run(name, func(b *testing.B) {
			receiver, peer := connectLoopback(b)
			receiver = wrap(receiver)
			socket, err := peer.File()
			if err != nil {
				b.Fatal(err)
			}
			defer socket.Close()
			sender := exec.CommandContext(b.Context(), "sh", "-c", "while sleep 0.002 && echo report; do :; done")
			sender.Stdout = socket
			if err := sender.Start(); err != nil {
				b.Fatal(err)
			}
			b.Cleanup(func() { _ = sender.Wait() }) // the process is killed when the context is cancelled
			buffer := make([]byte, 4096)
			startCPUTime := readCPUTime(b)
			for b.Loop() {
				if _, err := receiver.Read(buffer); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(readCPUTime(b)-startCPUTime)/float64(b.N), "cpu-ns/op")
		})
	}
	runVariant("plain", func(conn net.Conn) net.Conn { return conn })
	runVariant("optimized", connectors.OptimizeIdleReads)
}
