package connectors_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/printherd/printherd/connectors"
)

func newOptimizedPair(t *testing.T) (client net.Conn, server *net.TCPConn) {
	t.Parallel()
	client, server = connectLoopback(t)
	return connectors.OptimizeIdleReads(client), server
}

func connectLoopback(t testing.TB) (client net.Conn, server *net.TCPConn) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	clientConn, err := new(net.Dialer).DialContext(t.Context(), "tcp", listener.Addr().String())
	if err == nil {
		server, err = listener.AcceptTCP()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		clientConn.Close()
		server.Close()
	})
	return clientConn, server
}

// sendRandomData returns random data that exceeds the socket buffers' capacity. A goroutine writes the data to server,
// and closes it.
func sendRandomData(server net.Conn) []byte {
	data := make([]byte, 8<<20)
	_, _ = rand.Read(data)
	go func() {
		defer server.Close()
		_, _ = server.Write(data)
	}()
	return data
}

func TestOptimizedReadReturnsAllBytesThenEOF(t *testing.T) {
	client, server := newOptimizedPair(t)
	if n, err := client.Read(nil); n != 0 || err != nil {
		t.Errorf("Read(nil) = %d, %v, expected 0, nil", n, err)
	}
	expected := sendRandomData(server)
	if actual, err := io.ReadAll(client); err != nil || !bytes.Equal(actual, expected) {
		t.Errorf("read %d bytes, expected %d identical bytes, %v", len(actual), len(expected), err)
	}
}

func TestConcurrentOptimizedReadsLoseNoBytes(t *testing.T) {
	client, server := newOptimizedPair(t)
	expected := sendRandomData(server)
	var readerGroup sync.WaitGroup
	var totalBytes atomic.Int64
	for range 4 {
		readerGroup.Go(func() {
			n, _ := io.Copy(io.Discard, client)
			totalBytes.Add(n)
		})
	}
	readerGroup.Wait()
	if totalBytes.Load() != int64(len(expected)) {
		t.Errorf("read %d bytes, expected %d", totalBytes.Load(), len(expected))
	}
}

func TestOptimizedReadIsRetryableAfterDeadline(t *testing.T) {
	client, server := newOptimizedPair(t)
	_ = client.SetReadDeadline(time.Now().Add(10 * time.Millisecond))
	_, err := client.Read(make([]byte, 1))
	// TLS keeps a connection only after a net.Error that is a timeout.
	if netErr, _ := errors.AsType[net.Error](err); !errors.Is(err, os.ErrDeadlineExceeded) || !netErr.Timeout() {
		t.Fatal(err)
	}
	_ = client.SetReadDeadline(time.Time{})
	_, _ = server.Write([]byte("a"))
	if n, err := client.Read(make([]byte, 8)); n != 1 || err != nil {
		t.Errorf("Read = %d, %v, expected 1, nil", n, err)
	}
}

func TestOptimizedReadFailsOnClose(t *testing.T) {
	client, _ := newOptimizedPair(t)
	time.AfterFunc(10*time.Millisecond, func() { client.Close() })
	if _, err := client.Read(make([]byte, 1)); !errors.Is(err, net.ErrClosed) {
		t.Error(err)
	}
}

func TestOptimizedReadDistinguishesResetFromEOF(t *testing.T) {
	client, server := newOptimizedPair(t)
	_ = server.SetLinger(0)
	server.Close()
	if _, err := client.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
		t.Error(err)
	}
}
