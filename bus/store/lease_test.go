package store_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/store"
)

// claimant is a process that claims names and then waits.
type claimant struct {
	conn                    *bus.Conn
	claimResult, exitResult chan error
}

func startClaimant(t *testing.T, farm *bustest.Farm, names ...string) claimant {
	c := claimant{farm.Connect(bus.UserConnectors), make(chan error, 1), make(chan error, 1)}
	c.conn.Go(func(ctx context.Context) {
		c.exitResult <- store.RunLeased(ctx, c.conn, func(ctx context.Context, lease *store.Lease) error {
			err := lease.Acquire(ctx, names...)
			c.claimResult <- err
			if err == nil {
				<-ctx.Done()
			}
			return err
		})
	})
	return c
}

func TestConcurrentClaimsHaveOneWinnerAndTakeoverIsImmediate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		farm := bustest.Start(t, bustest.Options{})
		if err := <-startClaimant(t, farm, "the printer c").claimResult; err != nil {
			t.Fatal(err)
		}
		var claimants, winners []claimant
		for range 8 {
			claimants = append(claimants, startClaimant(t, farm, "the printer a", "the printer b"))
		}
		for _, contender := range claimants {
			if err := <-contender.claimResult; err == nil {
				winners = append(winners, contender)
			} else if !strings.Contains(err.Error(), "the printer a is already run by process") {
				t.Error(err)
			}
		}
		if len(winners) != 1 {
			t.Fatalf("expected 1 successful claim, actual %d", len(winners))
		}
		winners[0].conn.Close()
		synctest.Wait()
		startedAt := time.Now()
		if err := <-startClaimant(t, farm, "the printer b").claimResult; err != nil || time.Since(startedAt) > 0 {
			t.Errorf(
				"expected an immediate takeover from a dead holder, actual delay %v and error %v",
				time.Since(startedAt),
				err,
			)
		}
		if err := <-startClaimant(t, farm, "the printer c").claimResult; errcode.CodeOf(err) != errcode.Conflict {
			t.Errorf("expected a conflict for another holder's printer after the takeover, actual %v", err)
		}
	})
}

func TestReplacedHolderResigns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		farm := bustest.Start(t, bustest.Options{})
		firstClaimant := startClaimant(t, farm, "the printer a")
		if err := <-firstClaimant.claimResult; err != nil {
			t.Fatal(err)
		}
		// Delete the claim, as a claimant does for an unreachable holder.
		leases, err := farm.Connect(
			bus.UserConnectors,
		).JS.KeyValue(
			t.Context(),
			store.GetLeaseBucketName(bus.UserConnectors),
		)
		if err == nil {
			_, err = leases.PutString(t.Context(), "holders", "{}")
		}
		secondClaimant := startClaimant(t, farm, "the printer a")
		if err := errors.Join(err, <-secondClaimant.claimResult); err != nil {
			t.Fatal(err)
		}
		if err := <-firstClaimant.exitResult; errcode.CodeOf(err) != errcode.Conflict {
			t.Errorf("expected the first holder to exit with a conflict, actual %v", err)
		}
		time.Sleep(time.Minute)
		if len(secondClaimant.exitResult) > 0 {
			t.Errorf("expected the second holder to keep running, actual exit with %v", <-secondClaimant.exitResult)
		}
	})
}
