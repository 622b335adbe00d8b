package cli

import (
	"context"
	"errors"
	"os"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/natsserver"
	"github.com/printherd/printherd/bus/telemetry"
	"github.com/printherd/printherd/cmd/printherd/app"
	"github.com/printherd/printherd/cmd/printherd/internal/demo"
	"github.com/printherd/printherd/cmd/printherd/internal/paths"
	"github.com/printherd/printherd/mcpgateway"
)

type toolsFlag struct {
	Tools []string `placeholder:"PATTERN" help:"Expose only these MCP tools, such as printer_*,job_*."`
}

type mcpCommand struct {
	clientFlags  `embed:""`
	allowDirFlag `embed:""`
	toolsFlag    `embed:""`
	Demo         bool `help:"Serve a private farm of five simulated printers."`
}

func (c *mcpCommand) Help() string {
	return "Joins the farm that is running from the data directory, so that prints stay watched when the client " +
		"closes. If none is, it starts a private one in a temporary directory, with no printers and no open port."
}

func (c *mcpCommand) Run(ctx context.Context, streams *console) error {
	options := mcpgateway.Options{Version: app.Version(), Tools: c.Tools, AllowDirs: c.AllowDirs, Log: streams.Log}
	if c.URL != "" && !c.Demo {
		client, err := c.newClientForRole(access.RoleAgent)
		if err != nil {
			return err
		}
		client.AsAgent = true
		return mcpgateway.New(client, options).ServeStdio(ctx, streams.In, streams.Out)
	}
	conn, cleanup, err := c.connectOrStartFarm(ctx, streams, &options)
	if err != nil {
		return err
	}
	defer cleanup()
	defer conn.Close()
	gateway, err := mcpgateway.NewOnBus(ctx, conn, new(telemetry.Source), options)
	if err != nil {
		return err
	}
	return gateway.ServeStdio(ctx, streams.In, streams.Out)
}

func (c *mcpCommand) connectOrStartFarm(
	ctx context.Context,
	streams *console,
	options *mcpgateway.Options,
) (conn *bus.Conn, cleanup func(), err error) {
	if !c.Demo {
		conn, err = natsserver.ConnectLocal(c.resolveActiveDataDir(), bus.UserLocalMCP, streams.Log)
		if !errors.Is(err, natsserver.ErrNotRunning) {
			return conn, func() {}, err
		}
		streams.Log.Info(
			"no farm is running; starting a private farm with no printers",
			"looked_in",
			c.resolveActiveDataDir(),
		)
		options.ExtraInstructions = "No farm was running when this server started, so this is a private, empty one " +
			"that knows nothing of any real printer. To reach a farm, start `printherd serve` and then restart " +
			"this server."
		if paths.HasFarmData(c.resolveActiveDataDir()) {
			options.Warning = "The user's farm was DOWN when this server started, and its prints may be unwatched. " +
				options.ExtraInstructions
		}
	}
	dir, err := os.MkdirTemp("", "printherd-")
	if err != nil {
		return nil, nil, err
	}
	farm, err := c.startPrivateFarm(ctx, app.Options{
		DataDir:   dir,
		DenyPaths: []string{c.getDataDir()},
		Log:       streams.Log,
	})
	if err != nil {
		return nil, nil, errors.Join(err, os.RemoveAll(dir))
	}
	cleanup = func() {
		farm.Stop()
		_ = os.RemoveAll(dir)
	}
	conn, err = farm.Connect(bus.UserLocalMCP)
	if err != nil {
		cleanup()
	}
	return conn, cleanup, err
}

// privateFarm is the farm that `printherd mcp` starts when none is running.
type privateFarm interface {
	Connect(user bus.User) (*bus.Conn, error)
	Stop()
}

func (c *mcpCommand) startPrivateFarm(ctx context.Context, options app.Options) (privateFarm, error) {
	if c.Demo {
		return demo.Start(ctx, options, demo.DefaultSpeed)
	}
	return app.Start(ctx, options)
}
