package store

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/wire"
)

// leaderProbeTimeout limits the wait for a response to findLeader. It is short because the lease also detects a slow
// leader, once the leader's claim is stored.
const leaderProbeTimeout = time.Second

// findLeader is handled by a service's leader, which responds with a description of its process. The wildcard is the
// user.
const findLeader bus.Endpoint[wire.None, string] = "alive.*.leader"

// RunAsLeader calls run as the only process of conn's service, and fails with errcode.Conflict if another is alive. The
// leadership lasts until conn closes. When it is lost, the context of run is canceled and the cause is returned.
//
// A failing store neither prevents nor ends a leadership, because pausing a printer must not depend on the disk. The
// claim is stored once the store recovers, and until then the leader is found by a request to findLeader.
func RunAsLeader(ctx context.Context, conn *bus.Conn, run func(context.Context, *Lease) error) error {
	return RunLeased(ctx, conn, func(ctx context.Context, lease *Lease) error {
		if err := lease.acquireLeadership(ctx); err != nil {
			return err
		}
		return run(ctx, lease)
	})
}

func (l *Lease) acquireLeadership(ctx context.Context) error {
	name := fmt.Sprintf("the %s service", l.conn.User)
	if err := l.checkNoLeader(ctx, name); err != nil {
		return err
	}
	isStored, err := l.claimDespiteStoreFailure(ctx, name)
	if err != nil {
		return err
	}
	if !isStored {
		// Another process may have started while the claim waited for the store.
		if err := l.checkNoLeader(ctx, name); err != nil {
			return err
		}
	}
	return findLeader.WithToken(string(l.conn.User)).Handle(l.conn, func(context.Context, wire.None) (string, error) {
		return describeProcess(), nil
	})
}

// claimDespiteStoreFailure claims name as Acquire does, and reports whether the claim was stored. It defers a claim
// that cannot be stored to the renewal loop.
func (l *Lease) claimDespiteStoreFailure(ctx context.Context, name string) (isStored bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	names := []string{name}
	err = l.acquireLocked(ctx, names)
	if errcode.CodeOf(err) == errcode.Storage && ctx.Err() == nil {
		l.conn.Log.Warn("starting without a stored lease", "error", err)
		l.names = names
		return false, nil
	}
	return l.revision != 0, err
}

// checkNoLeader returns errcode.Conflict, with name in its message, if a leader responds within leaderProbeTimeout.
func (l *Lease) checkNoLeader(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, leaderProbeTimeout)
	defer cancel()
	if process, err := findLeader.WithToken(string(l.conn.User)).Request(ctx, l.conn, wire.None{}); err == nil {
		return errcode.Errorf(
			errcode.Conflict,
			"%s is already run by %s; stop that process, or exclude the service with --only",
			name,
			process,
		)
	}
	return nil
}

func describeProcess() string {
	hostname, _ := os.Hostname()
	return fmt.Sprintf("process %d on %s", os.Getpid(), hostname)
}
