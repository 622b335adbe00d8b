package sim

import "sync"

// gcodeLock is Klipper's G-code lock, which is granted in the order of the requests.
type gcodeLock struct {
	mu   sync.Mutex
	tail chan struct{} // closed when the latest ticket is released
}

// lockTicket is a position in the queue of a gcodeLock.
type lockTicket struct{ previous, released chan struct{} }

func (l *gcodeLock) enqueue() lockTicket {
	l.mu.Lock()
	defer l.mu.Unlock()
	ticket := lockTicket{previous: l.tail, released: make(chan struct{})}
	l.tail = ticket.released
	return ticket
}

func (t lockTicket) acquire() {
	if t.previous != nil {
		<-t.previous
	}
}

func (t lockTicket) release() { close(t.released) }
