package app

import (
	"context"
	"maps"
	"slices"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/services/broker"
	"github.com/printherd/printherd/services/metrics"
)

// newServices returns every service that this process can run, keyed by bus user.
func (f *Farm) newServices() map[bus.User]Service {
	services := map[bus.User]Service{
		bus.UserBroker: func(ctx context.Context, conn *bus.Conn) error {
			conn.Metrics.MustRegister(f.hub.Metrics())
			return broker.Run(ctx, conn, broker.Options{
				DataDir:      f.options.DataDir,
				Policy:       f.policy,
				PublicURL:    f.PublicURL(),
				LogRetention: f.config.Retention.LogDays.Duration(),
			})
		},
		bus.UserMetrics: func(ctx context.Context, conn *bus.Conn) error { return metrics.Run(ctx, conn, &f.telemetry) },
	}
	for _, group := range []map[bus.User]Service{
		f.newPrinterServices(),
		f.newFileServices(),
		f.newQueueServices(),
		f.newWatchServices(),
		f.newWorkbenchServices(),
	} {
		maps.Copy(services, group)
	}
	if f.options.Web.Listen != "" {
		services[bus.UserWeb] = f.runWeb
	}
	for name, service := range f.options.Extensions {
		services[bus.ExtensionUser(name)] = service
	}
	return services
}

// ListServiceNames returns the built-in services of a complete farm.
func ListServiceNames() []bus.User {
	farm := &Farm{options: Options{Web: WebOptions{Listen: DefaultListen}}}
	return slices.Sorted(maps.Keys(farm.newServices()))
}
