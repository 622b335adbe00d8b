// Package app wires and supervises the services of one printherd process. Another program imports this package to run a
// farm with additional operations; see Options.Extensions.
package app

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"runtime/debug"
	"slices"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/natsserver"
	"github.com/printherd/printherd/cmd/printherd/internal/doctor"
	"github.com/printherd/printherd/cmd/printherd/internal/paths"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/services/broker"
)

// Run runs a farm with options as `printherd serve` does, until ctx is done or a service fails. Unless GOGC is set, it
// also tunes the garbage collector of the process.
func Run(ctx context.Context, options Options) error {
	var policyWarnings []string
	options.PolicyPath, policyWarnings = paths.FindPolicy(options.PolicyPath, options.ConfigPath)
	f, err := newFarm(options)
	if err != nil {
		return err
	}
	// Only the broker enforces the policy, and it never runs with a credential.
	if len(options.CredentialPaths) == 0 {
		if err := f.loadPolicy(); err != nil {
			return err
		}
		f.logPolicyWarnings(append(policyWarnings, doctor.FindUnknownPolicyPrinters(f.config, f.policy)...))
		if err := f.validatePrinterReferences(); err != nil {
			return err
		}
	}
	err = f.start(ctx)
	if err != nil && ctx.Err() != nil {
		return nil //nolint:nilerr // ctx was canceled during the start
	} else if err != nil {
		return err
	}
	f.serviceGroup.Go(func() { runMemoryReleaseLoop(f.ctx) })
	if f.hub == nil {
		f.options.Log.Info("joining the farm", "services", f.enabledServices)
		return f.Wait()
	}
	f.StartTask(bus.UserWeb, f.logReferenceWarnings)
	f.options.Log.Info(
		"the farm is ready",
		"url",
		f.PublicURL(),
		"printers",
		len(f.config.Printers),
		"config",
		cmp.Or(options.ConfigPath, "none"),
		"policy",
		cmp.Or(options.PolicyPath, "default"),
		"data",
		f.options.DataDir,
	)
	return f.Wait()
}

// Start starts a farm with options, and returns it once its services are ready. The caller must call Wait or Stop.
// Unlike Run, it does not check the printer names in the configuration or tune the garbage collector.
func Start(ctx context.Context, options Options) (*Farm, error) {
	f, err := newFarm(options)
	if err != nil {
		return nil, err
	}
	if err := f.loadPolicy(); err != nil {
		return nil, err
	}
	if err := f.start(ctx); err != nil {
		return nil, err
	}
	return f, nil
}

// BuildHubOptions returns the NATS server options that a farm started with options would use.
func BuildHubOptions(options Options) (natsserver.Options, error) {
	f, err := newFarm(options)
	if err != nil {
		return natsserver.Options{}, err
	}
	return f.buildHubOptions(), nil
}

// Version returns the version of the main module, or "development".
func Version() string {
	if buildInfo, ok := debug.ReadBuildInfo(); ok && buildInfo.Main.Version != "(devel)" {
		return buildInfo.Main.Version
	}
	return "development"
}

// newFarm returns a farm with the defaults of options applied and the configuration loaded.
func newFarm(options Options) (f *Farm, err error) {
	options.DataDir = cmp.Or(options.DataDir, paths.GetDefaultDataDir())
	options.Log = cmp.Or(options.Log, slog.Default())
	f = &Farm{options: options}
	switch {
	case options.ConfigPath != "":
		f.config, err = config.Load(options.ConfigPath, NewDrivers().ListKinds())
	case options.ConfigYAML != nil:
		f.config, err = config.Parse("ConfigYAML", options.ConfigYAML, NewDrivers().ListKinds())
	}
	if err != nil {
		return nil, err
	}
	if err := f.listExtensions().Validate(); err != nil {
		return nil, fmt.Errorf("extensions.%w", err)
	}
	return f, nil
}

// listExtensions returns the sorted, deduplicated names in the configuration and in Options.Extensions.
func (f *Farm) listExtensions() config.Extensions {
	names := slices.AppendSeq(slices.Clone(f.config.Extensions), maps.Keys(f.options.Extensions))
	slices.Sort(names)
	return slices.Compact(names)
}

func (f *Farm) loadPolicy() error {
	policy, warnings, err := broker.LoadPolicy(f.options.PolicyPath)
	if err != nil {
		return err
	}
	f.policy = policy
	f.logPolicyWarnings(warnings)
	return nil
}

func (f *Farm) logPolicyWarnings(warnings []string) {
	for _, warning := range warnings {
		f.options.Log.Warn("policy: " + warning)
	}
}
