package app

import (
	"context"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/services/history"
	"github.com/printherd/printherd/services/inventory"
	"github.com/printherd/printherd/services/queue"
)

func (f *Farm) newQueueServices() map[bus.User]Service {
	return map[bus.User]Service{
		bus.UserInventory: func(ctx context.Context, conn *bus.Conn) error {
			return inventory.Run(ctx, conn, &f.telemetry, f.config.Inventory)
		},
		bus.UserHistory: func(ctx context.Context, conn *bus.Conn) error {
			return history.Run(ctx, conn, &f.telemetry)
		},
		bus.UserQueue: func(ctx context.Context, conn *bus.Conn) error {
			return queue.Run(ctx, conn, &f.telemetry, queue.Options{
				Queue:              f.config.Queue,
				MachineCostPerHour: f.config.Slicer.MachineCostPerHour,
				HistoryRetention:   f.config.Retention.HistoryDays.Duration(),
			})
		},
	}
}
