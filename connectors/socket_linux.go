package connectors

import (
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"
)

// OptimizeIdleReads returns conn with the same behavior and a lower CPU cost per read, if it is a TCP connection.
//
// The process sleeps between reports. A normal read is a potentially blocking system call, which wakes the runtime's
// monitor thread each time, and that costs more than decoding the report. The socket is non-blocking, so the wrapper
// uses syscall.RawSyscall. BenchmarkIdleSocketRead compares the two.
func OptimizeIdleReads(conn net.Conn) net.Conn {
	tcp, isTCP := conn.(*net.TCPConn)
	if !isTCP {
		return conn
	}
	rawConn, _ := tcp.SyscallConn() // the call fails only for a nil connection
	c := &rawReadConn{Conn: conn, rawConn: rawConn}
	c.readCallback = c.tryRead
	return c
}

type rawReadConn struct {
	net.Conn
	rawConn syscall.RawConn
	// readCallback and the fields below replace a closure, which each read would allocate.
	readCallback func(fd uintptr) bool

	readMu    sync.Mutex
	buffer    []byte
	byteCount uintptr
	errno     syscall.Errno
}

func (c *rawReadConn) tryRead(fd uintptr) (isDone bool) {
	for c.errno = syscall.EINTR; c.errno == syscall.EINTR; {
		c.byteCount, _, c.errno = syscall.RawSyscall(
			syscall.SYS_READ,
			fd,
			uintptr(unsafe.Pointer(&c.buffer[0])),
			uintptr(len(c.buffer)),
		)
	}
	return c.errno != syscall.EAGAIN
}

func (c *rawReadConn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	c.readMu.Lock()
	defer c.readMu.Unlock()
	c.buffer = p
	err := c.rawConn.Read(c.readCallback)
	c.buffer = nil
	switch {
	case err != nil:
		return 0, err
	case c.errno != 0:
		return 0, os.NewSyscallError("read", c.errno)
	case c.byteCount == 0:
		return 0, io.EOF
	}
	return int(c.byteCount), nil
}
