package telemetry_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/telemetry"
)

func TestCacheIsUnaffectedByClosedOrBlockedSubscriber(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		farm := bustest.Start(t, bustest.Options{})
		source := new(telemetry.Source)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		supervisorConn := farm.Connect(bus.UserConnectors)
		seq := uint64(0)
		publishLayer := func(layer int) {
			seq++
			telemetry.Frames.Publish(supervisorConn, telemetry.Frame{
				Site: "test",
				Seq:  seq,
				Updates: []telemetry.Update{
					{
						ID:     "bay-1",
						Status: &printer.Status{ID: "bay-1"},
						Sample: printer.TelemetrySample{LayerNumber: layer},
					},
				},
			})
			synctest.Wait()
		}
		mustWatch := func(conn *bus.Conn, receive func(*telemetry.Change)) {
			if _, err := source.WatchPrinters(ctx, conn, receive); err != nil {
				t.Fatal(err)
			}
		}
		firstConn := farm.Connect(bus.UserFleet)
		unblock := make(chan struct{})
		var blockedLayers, unblockedLayers []int
		mustWatch(firstConn, nil)
		mustWatch(farm.Connect(bus.UserQueue), func(change *telemetry.Change) {
			<-unblock
			blockedLayers = append(blockedLayers, change.Sample.LayerNumber)
		})
		mustWatch(
			farm.Connect(bus.UserWatch),
			func(change *telemetry.Change) { unblockedLayers = append(unblockedLayers, change.Sample.LayerNumber) },
		)

		publishLayer(1)
		firstConn.Close()
		synctest.Wait()
		publishLayer(2)
		publishLayer(3)
		if !slices.Equal(unblockedLayers, []int{1, 2, 3}) {
			t.Errorf(
				"expected layers [1 2 3] with one cache blocked and the first connection closed, actual %v",
				unblockedLayers,
			)
		}
		close(unblock)
		synctest.Wait()
		if !slices.Equal(blockedLayers, []int{1, 2, 3}) {
			t.Errorf("expected layers [1 2 3] after unblocking the cache, actual %v", blockedLayers)
		}
	})
}
