package telemetry

import (
	"context"
	"slices"
	"sync"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/wire"
)

// frameBufferSize is the capacity of subscriber.frames, beyond which a cache loses frames: half a minute at 1,000
// printers.
const frameBufferSize = 4096

// Source subscribes to one farm's telemetry, decodes each frame once, and passes it to each of its caches. It
// subscribes through the connection of the oldest cache. The zero value is ready to use.
type Source struct {
	mu          sync.Mutex
	subscribers []*subscriber
	cancel      context.CancelFunc
}

type subscriber struct {
	conn   *bus.Conn
	frames chan *Frame
}

// addSubscriber returns a new subscriber on conn. It also requests the complete state from the supervisors, which the
// new subscriber needs.
func (s *Source) addSubscriber(conn *bus.Conn) (*subscriber, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.subscribers) == 0 {
		if err := s.subscribe(conn); err != nil {
			return nil, err
		}
	}
	newSubscriber := &subscriber{conn, make(chan *Frame, frameBufferSize)}
	s.subscribers = append(s.subscribers, newSubscriber)
	// Publishing on the subscribed connection orders the request after the subscription.
	Resync.Publish(s.subscribers[0].conn, wire.None{})
	return newSubscriber, nil
}

// removeSubscriber unregisters removedSubscriber. A frame may be lost while the subscription moves to another
// connection. A cache then resynchronizes, as after any lost frame.
func (s *Source) removeSubscriber(removedSubscriber *subscriber) {
	s.mu.Lock()
	defer s.mu.Unlock()
	index := slices.Index(s.subscribers, removedSubscriber)
	s.subscribers = slices.Delete(s.subscribers, index, index+1)
	if index > 0 {
		return
	}
	s.cancel()
	if len(s.subscribers) > 0 {
		// subscribe fails only on a closed connection, whose subscriber is also being removed.
		_ = s.subscribe(s.subscribers[0].conn)
	}
}

func (s *Source) subscribe(conn *bus.Conn) error {
	var ctx context.Context
	ctx, s.cancel = context.WithCancel(context.Background())
	return Frames.Subscribe(ctx, conn, func(frame Frame) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if ctx.Err() != nil { // the next connection may already have delivered later frames
			return
		}
		for _, receiver := range s.subscribers {
			select {
			case receiver.frames <- &frame:
			default:
			}
		}
	})
}
