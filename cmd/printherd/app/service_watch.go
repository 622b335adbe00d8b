package app

import (
	"context"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/services/notify"
	"github.com/printherd/printherd/services/recovery"
	"github.com/printherd/printherd/services/watch"
)

func (f *Farm) newWatchServices() map[bus.User]Service {
	return map[bus.User]Service{
		bus.UserRecovery: recovery.Run,
		bus.UserWatch: func(ctx context.Context, conn *bus.Conn) error {
			return watch.Run(ctx, conn, &f.telemetry, f.config.Watch)
		},
		bus.UserNotify: func(ctx context.Context, conn *bus.Conn) error {
			return notify.Run(ctx, conn, f.config.Notify, f.PublicURL())
		},
	}
}
