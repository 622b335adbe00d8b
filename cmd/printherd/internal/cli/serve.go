package cli

import (
	"context"

	"github.com/printherd/printherd/cmd/printherd/app"
)

type allowDirFlag struct {
	AllowDirs []string `name:"allow-dir" type:"existingdir" placeholder:"DIR" sep:"none" help:"A directory in which callers may name files by path. Repeat it for several."`
}

type serveCommand struct {
	farmFlags       `embed:""`
	webFlags        `embed:""`
	policyFlag      `embed:""`
	allowDirFlag    `embed:""`
	Only            []string `placeholder:"SERVICE" help:"Run only these services. The process that runs the broker hosts the bus."`
	CredentialPaths []string `name:"credential" type:"existingfile" placeholder:"FILE" sep:"none" help:"Join a farm on another machine, and run the service that this credential is for. Repeat it for several."`
}

func (c *serveCommand) Run(ctx context.Context, streams *console) error {
	options := c.buildAppOptions(streams)
	options.PolicyPath = c.PolicyPath
	options.AllowDirs = c.AllowDirs
	options.Web = c.buildWebOptions()
	options.Only = c.Only
	options.CredentialPaths = c.CredentialPaths
	return app.Run(ctx, options)
}
