package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/cmd/printherd/app"
	"github.com/printherd/printherd/cmd/printherd/internal/demo"
	"github.com/printherd/printherd/cmd/printherd/internal/paths"
	"github.com/printherd/printherd/internal/storage/apitoken"
)

type demoCommand struct {
	DataDir      string  `name:"data" type:"path" placeholder:"DIR" help:"A persistent data directory. By default, a new one in your cache directory."`
	Speed        float64 `default:"30" placeholder:"N" help:"Simulation speed relative to real time."`
	webFlags     `embed:""`
	PolicyPath   string `name:"policy" type:"path" placeholder:"FILE" help:"The policy file. Without one, an agent may read and slice, and needs approval otherwise."`
	allowDirFlag `embed:""`
}

func (c *demoCommand) Run(ctx context.Context, streams *console) (err error) {
	if !(c.Speed >= 0.01 && c.Speed <= 10_000) {
		return fmt.Errorf("--speed must be from 0.01 to 10000, actual %g", c.Speed)
	}
	options := app.Options{
		DataDir:    cmp.Or(c.DataDir, paths.GetDemoDataDir()),
		PolicyPath: c.PolicyPath,
		AllowDirs:  c.AllowDirs,
		Web:        c.buildWebOptions(),
		Log:        streams.Log,
	}
	if err := demo.PrepareDataDir(options.DataDir, c.DataDir == ""); err != nil {
		return err
	}
	farm, err := demo.Start(ctx, options, c.Speed)
	if err != nil {
		return err
	}
	c.printBanner(ctx, farm, options.DataDir, streams)
	farm.StartTask(bus.UserWeb, func(ctx context.Context, conn *bus.Conn) error {
		return demo.PrintEvents(ctx, conn, streams.Out, c.formatCommand)
	})
	return farm.Wait()
}

// getExecutablePath returns the path of the running executable. A binary that `go run` built is deleted when the demo
// exits, but the path is used only while the demo runs.
func getExecutablePath() string {
	path, err := os.Executable()
	if err != nil {
		return "printherd"
	}
	return path
}

// formatCommand returns a command line that runs arguments against this demo from another terminal.
func (c *demoCommand) formatCommand(arguments string) string {
	if c.DataDir != "" || paths.HasFarmData(paths.GetDefaultDataDir()) {
		return fmt.Sprintf("printherd %s --data %q", arguments, cmp.Or(c.DataDir, paths.GetDemoDataDir()))
	}
	return "printherd " + arguments
}

func (c *demoCommand) printBanner(ctx context.Context, farm *demo.Farm, dataDir string, streams *console) {
	wallURL, err := farm.CreateSignInLink(ctx)
	if err != nil {
		wallURL = farm.PublicURL() + " (" + c.formatCommand("login") + " signs you in)"
	}
	mcpConfig, _ := wire.Marshal(map[string]any{"mcpServers": map[string]any{"printherd": map[string]any{
		"command": getExecutablePath(),
		"args":    []string{"mcp", "--data", dataDir},
	}}})
	fmt.Fprintf(
		streams.Out,
		`printherd demo is ready: three Bambu Lab and two Klipper simulators, at %gx speed.

  The wall    %s
  Terminal    %s
              (after go run, write "go run ./cmd/printherd" for "printherd")

Connect an assistant:
  Claude Code
    claude mcp add printherd -- %q mcp --data %q
  Claude Desktop (claude_desktop_config.json) or Cursor (~/.cursor/mcp.json)
    %s
  Over HTTP
    %s/mcp, with the bearer token in %s

Within about a minute the print on bay-4 drifts, and the watch asks you to pause it. Ctrl-C ends the demo.

`,
		c.Speed,
		wallURL,
		c.formatCommand("status"),
		getExecutablePath(),
		dataDir,
		mcpConfig,
		farm.PublicURL(),
		apitoken.GetTokenPath(dataDir, string(access.RoleAgent)),
	)
}
