package cli

import (
	"cmp"
	"context"
	"reflect"
	"time"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/cmd/printherd/internal/output"
	"github.com/printherd/printherd/cmd/printherd/internal/paths"
	"github.com/printherd/printherd/services/broker"
)

const policyRequestTimeout = 5 * time.Second

type policyCheckCommand struct {
	File        string `arg:"" optional:"" type:"path" help:"The policy file. By default, the one that serve would use."`
	configFlag  `embed:""`
	policyFlag  `embed:""`
	clientFlags `embed:""`
}

func (c *policyCheckCommand) Run(ctx context.Context, streams *console) error {
	path, lookupWarnings := paths.FindPolicy(cmp.Or(c.File, c.PolicyPath), c.resolveConfigPath())
	policy, warnings, err := broker.LoadPolicy(path)
	if err != nil {
		return err
	}
	renderer := output.NewRenderer(streams.Out)
	renderer.PrintLinef("This is %s.", output.DescribePolicySource(path))
	renderer.PrintPolicy(policy)
	for _, warning := range append(lookupWarnings, warnings...) {
		renderer.PrintLinef("Warning: %s.", warning)
	}
	c.reportActivePolicy(ctx, renderer, policy)
	if len(warnings) > 0 {
		return &exitError{status: 1}
	}
	return nil
}

// reportActivePolicy prints to renderer whether the running farm enforces checkedPolicy, because serve reads its policy
// only at startup.
func (c *policyCheckCommand) reportActivePolicy(
	ctx context.Context,
	renderer output.Renderer,
	checkedPolicy access.Policy,
) {
	activePolicy, err := c.fetchActivePolicy(ctx)
	switch {
	case err != nil:
		renderer.PrintLinef("No running farm was compared with it: %v.", err)
	case reflect.DeepEqual(activePolicy, checkedPolicy):
		renderer.PrintLinef("This policy is in force on the running farm.")
	default:
		renderer.PrintLinef(
			"This policy is NOT in force: restart `printherd serve` to apply it. Until then the running farm obeys " +
				"this one:",
		)
		renderer.PrintPolicy(activePolicy)
	}
}

func (c *policyCheckCommand) fetchActivePolicy(ctx context.Context) (access.Policy, error) {
	client, err := c.newClientForRole(access.RoleViewer)
	if err != nil {
		return access.Policy{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, policyRequestTimeout)
	defer cancel()
	return brokerapi.PolicyGetOp.Call(ctx, client, wire.None{})
}
