package simulator

import (
	"context"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
)

// Network manages a machine's loopback listeners and connections. It closes every connection when the machine becomes
// unreachable, and Close waits for all of its goroutines.
type Network struct {
	// Host is the loopback address of the ports that are opened next.
	Host string
	// ReportCount is the number of status reports that were sent.
	ReportCount atomic.Int64

	machine   *Machine
	ctx       context.Context
	cancel    context.CancelFunc
	taskGroup sync.WaitGroup

	mu            sync.Mutex
	listeners     []net.Listener
	conns         map[*conn]struct{}
	acceptedCount int
}

// NewNetwork returns a loopback Network for m, with no open port.
func NewNetwork(m *Machine) *Network {
	n := &Network{Host: "127.0.0.1", machine: m, conns: map[*conn]struct{}{}}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	m.OnChange(func() {
		if !m.IsReachable() {
			n.CloseConnections()
		}
	})
	return n
}

// Context returns a context that Close cancels.
func (n *Network) Context() context.Context { return n.ctx }

// Go runs f on a goroutine that Close waits for.
func (n *Network) Go(f func()) { n.taskGroup.Go(f) }

// Listen returns a listener on a free port, which accepts connections only while the machine is reachable.
func (n *Network) Listen() (net.Listener, error) { return n.listen(0) }

func (n *Network) listen(port int) (net.Listener, error) {
	l, err := net.Listen("tcp", net.JoinHostPort(n.Host, strconv.Itoa(port)))
	if err != nil {
		return nil, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.listeners = append(n.listeners, l)
	return listener{l, n}, nil
}

// Serve listens on port, or on a free port if it is 0, calls handle for each connection, and returns the port.
func (n *Network) Serve(port int, handle func(net.Conn)) (int, error) {
	l, err := n.listen(port)
	if err != nil {
		return 0, err
	}
	n.Go(func() {
		for {
			c, err := l.Accept()
			if err != nil {
				return
			}
			n.Go(func() {
				defer c.Close()
				handle(c)
			})
		}
	})
	return l.Addr().(*net.TCPAddr).Port, nil
}

// CloseConnections closes every open connection. New ones are still accepted.
func (n *Network) CloseConnections() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for c := range n.conns {
		c.Conn.Close()
	}
	clear(n.conns)
}

// CountConnections returns the number of open connections and the total number accepted.
func (n *Network) CountConnections() (openCount, acceptedCount int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return len(n.conns), n.acceptedCount
}

// Close closes every port and connection.
func (n *Network) Close() {
	n.cancel()
	n.mu.Lock()
	for _, l := range n.listeners {
		l.Close()
	}
	n.mu.Unlock()
	n.CloseConnections()
	n.taskGroup.Wait()
}

// TrackConnection registers rawConn and returns its wrapper. If the network is closed or the machine is unreachable, it
// closes rawConn and returns nil.
func (n *Network) TrackConnection(rawConn net.Conn) net.Conn {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ctx.Err() != nil || !n.machine.IsReachable() {
		rawConn.Close()
		return nil
	}
	c := &conn{rawConn, n}
	n.conns[c] = struct{}{}
	n.acceptedCount++
	return c
}

type listener struct {
	net.Listener
	network *Network
}

func (l listener) Accept() (net.Conn, error) {
	for {
		rawConn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if c := l.network.TrackConnection(rawConn); c != nil {
			return c, nil
		}
	}
}

type conn struct {
	net.Conn
	network *Network
}

func (c *conn) Close() error {
	c.network.mu.Lock()
	delete(c.network.conns, c)
	c.network.mu.Unlock()
	return c.Conn.Close()
}
