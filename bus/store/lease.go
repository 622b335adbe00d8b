package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/wire"
)

// ErrStale terminates a service whose in-memory state may differ from its store. The caller restarts the service.
var ErrStale = errors.New("in-memory state may be stale relative to the store")

const (
	// probeTimeout is how long a connected but unresponsive holder retains its lease.
	probeTimeout = 3 * time.Second
	holdersKey   = "holders"
)

// holderRecord lists the names that one process has claimed.
type holderRecord struct {
	Process string   `json:"process"`
	Names   []string `json:"names"`
}

// GetLeaseBucketName returns the name of the bucket that holds the leases of user.
func GetLeaseBucketName(user bus.User) string { return "lease_" + string(user) }

// Lease provides mutual exclusion between the processes of one user. It has no expiry: a claimant probes the holder,
// and takes over immediately if the holder has exited. A holder that was only partitioned detects the takeover late, so
// its writes must also be fenced.
type Lease struct {
	// Holder identifies this process among all that ever held a lease.
	Holder string
	conn   *bus.Conn
	cancel context.CancelCauseFunc

	mu sync.Mutex
	// store is opened by the first claim for which it is reachable.
	store    *Store[map[string]holderRecord]
	names    []string
	revision uint64
}

// RunLeased calls run with a lease that has no claims yet, and lasts until conn closes. It is for a service
// whose processes divide the work; a singleton uses RunAsLeader. If another process takes over
// a claim, or on Resign, the context of run is canceled and the cause is returned.
func RunLeased(ctx context.Context, conn *bus.Conn, run func(context.Context, *Lease) error) error {
	leaseCtx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	lease := &Lease{Holder: rand.Text(), conn: conn, cancel: cancel}
	if err := lease.getProbeEndpoint(lease.Holder).
		Handle(conn, func(context.Context, wire.None) (wire.None, error) { return wire.None{}, nil }); err != nil {
		return err
	}
	conn.Go(lease.runRenewalLoop)
	err := run(leaseCtx, lease)
	if ctx.Err() == nil && leaseCtx.Err() != nil {
		return context.Cause(leaseCtx)
	}
	return err
}

// Resign cancels the context of the lease's service, which then returns cause.
func (l *Lease) Resign(cause error) { l.cancel(cause) }

func (l *Lease) getProbeEndpoint(holder string) bus.Endpoint[wire.None, wire.None] {
	return HolderProbe.WithToken(string(l.conn.User)).WithToken(holder)
}

// Acquire replaces the claims of this process with names, such as "the printer bay-1". If a live process holds one of
// names, it fails with errcode.Conflict and changes nothing.
func (l *Lease) Acquire(ctx context.Context, names ...string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.acquireLocked(ctx, slices.Sorted(slices.Values(names)))
}

func (l *Lease) acquireLocked(ctx context.Context, names []string) error {
	if l.store == nil {
		store, err := Bucket[map[string]holderRecord](GetLeaseBucketName(l.conn.User)).Open(ctx, l.conn, 0)
		if err != nil {
			return err
		}
		l.store = store
	}
	for {
		storedHolders, revision, err := l.store.GetWithRevision(ctx, holdersKey)
		if err != nil {
			return err
		}
		// A lagging replica may not have this process's own claim yet.
		if slices.Equal(names, l.names) &&
			(revision < l.revision || slices.Equal(storedHolders[l.Holder].Names, names)) {
			return nil
		}
		holders := map[string]holderRecord{}
		maps.Copy(holders, storedHolders)
		for holder, record := range storedHolders {
			conflictIndex := slices.IndexFunc(
				record.Names,
				func(name string) bool { _, found := slices.BinarySearch(names, name); return found },
			)
			if holder == l.Holder || conflictIndex < 0 {
				continue
			}
			if l.isHolderAlive(ctx, holder) {
				return errcode.Errorf(
					errcode.Conflict,
					"%s is already run by %s, which holds the exclusive lease; stop that process",
					record.Names[conflictIndex],
					record.Process,
				)
			}
			delete(holders, holder)
		}
		holders[l.Holder] = holderRecord{Process: describeProcess(), Names: names}
		revision, err = l.store.CompareAndSwap(ctx, holdersKey, holders, revision)
		switch {
		case err == nil:
			l.names, l.revision = names, revision
			return nil
		case errors.Is(err, ErrDiskFull):
			// A pause command must work on a full disk. Start commands fail until space is available, and renew then
			// stores the claim.
			l.names = names
			return nil
		case errcode.CodeOf(err) != errcode.Conflict:
			return err
		}
	}
}

func (l *Lease) isHolderAlive(ctx context.Context, holder string) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	_, err := l.getProbeEndpoint(holder).Request(ctx, l.conn, wire.None{})
	return err == nil
}

func (l *Lease) runRenewalLoop(ctx context.Context) {
	ticker := time.NewTicker(operation.HeartbeatInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if err := l.renew(ctx); err != nil {
			l.Resign(err)
			return
		}
	}
}

// renew returns nil while the store is unreachable: no process can act then, and the connection may recover.
func (l *Lease) renew(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	previousRevision := l.revision
	if l.names == nil {
		return nil
	}
	if err := l.acquireLocked(ctx, l.names); errcode.CodeOf(err) == errcode.Conflict {
		return err
	}
	if previousRevision != 0 && l.revision != previousRevision {
		return fmt.Errorf(
			"lease revision changed from %d to %d since the last renewal by %s: %w",
			previousRevision,
			l.revision, l.conn.User,
			ErrStale,
		)
	}
	return nil
}

// HolderProbe is handled by a lease's holder. Its wildcards are the user and the holder.
const HolderProbe bus.Endpoint[wire.None, wire.None] = "alive.*.*"
