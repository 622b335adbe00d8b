package store_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/store"
)

// storeFault is the failure mode that a faultyStore simulates.
type storeFault int32

const (
	faultNone storeFault = iota
	faultDiskFull
	faultUnavailable
	// faultLostResponse stores a write and drops the response.
	faultLostResponse
)

// faultyStore is the real store with an injectable fault.
type faultyStore struct {
	jetstream.JetStream
	fault atomic.Int32
}

func (s *faultyStore) setFault(fault storeFault) { s.fault.Store(int32(fault)) }

func (s *faultyStore) PublishMsg(
	ctx context.Context,
	msg *nats.Msg,
	options ...jetstream.PublishOpt,
) (*jetstream.PubAck, error) {
	switch storeFault(s.fault.Load()) {
	case faultDiskFull:
		return nil, errors.New("resource limits exceeded for account")
	case faultUnavailable:
		return nil, nats.ErrNoResponders
	case faultLostResponse:
		_, _ = s.JetStream.PublishMsg(ctx, msg, options...)
		<-ctx.Done()
		return nil, ctx.Err()
	default:
		return s.JetStream.PublishMsg(ctx, msg, options...)
	}
}

func (s *faultyStore) CreateOrUpdateKeyValue(
	ctx context.Context,
	config jetstream.KeyValueConfig,
) (jetstream.KeyValue, error) {
	if storeFault(s.fault.Load()) == faultUnavailable {
		return nil, nats.ErrNoResponders
	}
	return s.JetStream.CreateOrUpdateKeyValue(ctx, config)
}

// candidate is a simulated watch service process that competes for leadership.
type candidate struct {
	conn  *bus.Conn
	store *faultyStore
	// elected receives the lease, or is closed if the process was rejected.
	elected chan *store.Lease
	result  chan error
}

type electionFunc func(context.Context, *bus.Conn, func(context.Context, *store.Lease) error) error

func startCandidate(farm *bustest.Farm, runElection electionFunc, fault storeFault) candidate {
	conn := farm.Connect(bus.UserWatch)
	c := candidate{conn, &faultyStore{JetStream: conn.JS}, make(chan *store.Lease, 1), make(chan error, 1)}
	c.store.setFault(fault)
	conn.JS = c.store
	conn.Go(func(ctx context.Context) {
		defer close(c.elected)
		c.result <- runElection(ctx, conn, func(ctx context.Context, lease *store.Lease) error {
			c.elected <- lease
			<-ctx.Done()
			return nil
		})
	})
	return c
}

func (c candidate) expectRejection(t *testing.T) {
	t.Helper()
	expected := fmt.Sprint("the watch service is already run by process ", os.Getpid())
	if err := <-c.result; errcode.CodeOf(err) != errcode.Conflict || !strings.Contains(err.Error(), expected) {
		t.Errorf("expected a conflict with %q, actual %v", expected, err)
	}
}

func TestSimultaneousStartsElectOneLeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		farm := bustest.Start(t, bustest.Options{})
		barrier := make(chan struct{})
		runAfterBarrier := func(ctx context.Context, conn *bus.Conn, run func(context.Context, *store.Lease) error) error {
			<-barrier
			return store.RunAsLeader(ctx, conn, run)
		}
		var candidates, leaders []candidate
		for range 8 {
			candidates = append(candidates, startCandidate(farm, runAfterBarrier, faultNone))
		}
		close(barrier)
		for _, c := range candidates {
			if <-c.elected != nil {
				leaders = append(leaders, c)
			} else {
				c.expectRejection(t)
			}
		}
		if len(leaders) != 1 {
			t.Fatalf("expected 1 leader, actual %d", len(leaders))
		}

		leaders[0].conn.Close()
		synctest.Wait()
		startedAt := time.Now()
		successor := startCandidate(farm, store.RunAsLeader, faultNone)
		if lease := <-successor.elected; lease == nil || time.Since(startedAt) > 0 {
			t.Errorf(
				"expected an immediate takeover from a dead leader, actual lease %v after %v",
				lease,
				time.Since(startedAt),
			)
		}
	})
}

func TestLeaderExcludesOthersDuringStoreFailure(t *testing.T) {
	for name, fault := range map[string]storeFault{"disk full": faultDiskFull, "unavailable": faultUnavailable} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				farm := bustest.Start(t, bustest.Options{})
				leader := startCandidate(farm, store.RunAsLeader, fault)
				lease := <-leader.elected
				if lease == nil {
					t.Fatal(<-leader.result)
				}
				time.Sleep(time.Minute)
				startCandidate(farm, store.RunAsLeader, fault).expectRejection(t)
				startCandidate(farm, store.RunAsLeader, faultNone).expectRejection(t)

				leader.store.setFault(faultNone)
				time.Sleep(time.Minute)
				if len(leader.result) > 0 {
					t.Fatalf("the leader ended: %v", <-leader.result)
				}
				leases, err := leader.conn.JS.KeyValue(t.Context(), store.GetLeaseBucketName(bus.UserWatch))
				if err != nil {
					t.Fatal(err)
				}
				entry, err := leases.Get(t.Context(), "holders")
				if err != nil || !strings.Contains(string(entry.Value()), lease.Holder) || entry.Revision() != 1 {
					t.Errorf("expected exactly one write of the claim, actual %v and error %v", entry, err)
				}
			})
		})
	}
}
