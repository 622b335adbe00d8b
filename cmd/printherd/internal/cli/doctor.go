package cli

import (
	"context"
	"fmt"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/natsserver"
	"github.com/printherd/printherd/cmd/printherd/app"
	"github.com/printherd/printherd/cmd/printherd/internal/doctor"
	"github.com/printherd/printherd/cmd/printherd/internal/paths"
	"github.com/printherd/printherd/connectors/probe"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/textformat"
	"github.com/printherd/printherd/services/broker"
)

type doctorCommand struct {
	farmFlags       `embed:""`
	policyFlag      `embed:""`
	CredentialPaths []string `name:"credential" type:"existingfile" placeholder:"FILE" sep:"none" help:"As given to serve: also check the hub connection, and the clock against the hub's."`
	Notify          bool     `help:"Also send a test message through every channel."`
}

func (c *doctorCommand) Help() string {
	return "Pass the same flags as to serve. It sends no printer command, and exits with status 1 if a check failed."
}

func (c *doctorCommand) Run(ctx context.Context, streams *console) error {
	dataDir := c.getDataDir()
	configPath := c.resolveConfigPath()
	var farmConfig config.Config
	var err error
	if configPath != "" {
		farmConfig, err = config.Load(configPath, listPrinterKinds())
	}
	checker := &doctor.Checker{Out: streams.Out, DataDir: dataDir, Config: farmConfig, Kinds: listPrinterKinds()}
	checker.CheckConfiguration(configPath, err)
	// Skip the checks that depend on a configuration if it failed to load. A worker or a site has no policy or
	// channels.
	isConfigLoaded := err == nil
	isHub := len(c.CredentialPaths) == 0
	var policy access.Policy
	if isHub {
		policyPath, warnings := paths.FindPolicy(c.PolicyPath, configPath)
		var entryWarnings []string
		policy, entryWarnings, err = broker.LoadPolicy(policyPath)
		warnings = append(warnings, entryWarnings...)
		if isConfigLoaded && configPath != "" {
			warnings = append(warnings, doctor.FindUnknownPolicyPrinters(farmConfig, policy)...)
		}
		checker.CheckPolicy(policyPath, warnings, err)
	}
	if isConfigLoaded && isHub {
		checker.CheckReferences(ctx, policy)
	}
	if isConfigLoaded {
		checker.CheckSlicers(ctx)
	}
	if isConfigLoaded && (configPath != "" || natsserver.IsRunning(dataDir)) {
		checker.CheckPrinters(
			ctx,
			isHub,
			app.ListServiceNames(),
			func() []probe.Result { return probePrinters(ctx, dataDir, farmConfig.Printers) },
		)
	}
	if isConfigLoaded && isHub && configPath != "" {
		checker.CheckNotifications(ctx, c.Notify, "http://"+app.DefaultListen)
	}
	for _, path := range c.CredentialPaths {
		checker.CheckHubConnection(ctx, path)
	}
	checker.CheckClock()
	checker.CheckDisk(isHub)
	if checker.FailedCount > 0 {
		return fmt.Errorf("%s failed", textformat.FormatCount(checker.FailedCount, "check"))
	}
	return nil
}
