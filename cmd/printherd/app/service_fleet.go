package app

import (
	"cmp"
	"context"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/connectors/supervisor"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/services/fleet"
)

func (f *Farm) newPrinterServices() map[bus.User]Service {
	isRestart := false
	return map[bus.User]Service{
		bus.UserFleet: func(ctx context.Context, conn *bus.Conn) error { return fleet.Run(ctx, conn, &f.telemetry) },
		bus.UserConnectors: func(ctx context.Context, conn *bus.Conn) error {
			// On a service restart, the configuration file may differ from the configuration that was loaded at process
			// start.
			currentConfig := f.config
			if reloadedConfig, err := config.Load(
				f.options.ConfigPath,
				NewDrivers().ListKinds(),
			); err == nil && isRestart &&
				reloadedConfig.Printers != nil {
				currentConfig = reloadedConfig
			}
			isRestart = true
			reloads := make(chan []config.Printer)
			if f.options.ConfigPath != "" {
				conn.Go(func(ctx context.Context) {
					config.WatchPrinters(
						ctx,
						f.options.ConfigPath,
						NewDrivers().ListKinds(),
						currentConfig,
						conn.Log,
						reloads,
					)
				})
			}
			return supervisor.Run(ctx, conn, supervisor.Options{
				Site:     cmp.Or(f.site, f.config.Bus.Site),
				Drivers:  NewPinExportingDrivers(f.options.DataDir),
				Printers: currentConfig.Printers,
				Reloads:  reloads,
			})
		},
	}
}
