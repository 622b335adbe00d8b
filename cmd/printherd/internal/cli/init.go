package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/printherd/printherd/cmd/printherd/internal/output"
	"github.com/printherd/printherd/cmd/printherd/internal/paths"
	"github.com/printherd/printherd/cmd/printherd/internal/terminal"
)

type initCommand struct {
	Directory     string `arg:"" name:"directory" optional:"" default:"." help:"Where to write printherd.yaml and policy.json."`
	WatchMayPause *bool  `negatable:"" help:"Whether the watch may pause a failing print without approval. By default, prompts on a terminal, and is otherwise false."`
}

func (c *initCommand) Help() string {
	return "Examples:\n\n\tprintherd init\n\tprintherd init /etc/printherd --watch-may-pause"
}

const initialConfig = `# The farm's configuration. "printherd printer add" and "printherd printer import" fill in the printers.
#
# When people are there to clear plates, which the plan needs to know:
#   queue:
#     staffed_hours: ["mon-fri 08:00-18:00"]
printers: []
`

const initialPolicyFormat = `{
  "classes": {
    "slice": "allow",
    "queue": "ask",
    "start": "ask",
    "pause": "ask",
    "cancel": "ask",
    "profile": "ask",
    "buy": "off"
  },
  "printers": {},
  "client_may_approve": false,
  "watch_may_pause": %t,
  "watch_may_stop_hazard": true
}
`

func (c *initCommand) Run(ctx context.Context, streams *console) error {
	configPath := filepath.Join(c.Directory, paths.DefaultConfig)
	policyPath := filepath.Join(c.Directory, paths.DefaultPolicy)
	for _, path := range []string{configPath, policyPath} {
		if _, err := os.Lstat(path); err == nil {
			return fmt.Errorf("%s exists, so no file was written; edit that file, or pass a different directory", path)
		}
	}
	canWatchPause := c.WatchMayPause != nil && *c.WatchMayPause
	if c.WatchMayPause == nil && terminal.IsTerminal(streams.In) {
		fmt.Fprintln(
			streams.Err,
			"When a print is failing, the watch raises a STOP alarm. It can pause the print at once, or ask\na "+
				"person while the print goes on. A pause can leave a mark; a failure can run all night.",
		)
		response, err := promptLine(ctx, streams, "May the watch pause a print by itself? [y/N]")
		if err != nil {
			return err
		}
		canWatchPause = isAffirmative(response)
	}
	if err := os.MkdirAll(c.Directory, 0o750); err != nil {
		return err
	}
	// Restrict the permissions, because the configuration will contain printer access codes.
	if err := errors.Join(
		os.WriteFile(configPath, []byte(initialConfig), 0o600),
		os.WriteFile(policyPath, fmt.Appendf(nil, initialPolicyFormat, canWatchPause), 0o600),
	); err != nil {
		return err
	}
	fmt.Fprintf(streams.Out, `Wrote %s and %s. The watch %s pause a print by itself.
For a hazard, such as an overheat or smoke, it ends the print and the heating without asking.

Next, in that directory:
  printherd printer add bay-1 ADDRESS    for Bambu Lab, with --serial
  printherd printer check
  printherd serve
  printherd login                        in another terminal
`, terminal.Sanitize(configPath), terminal.Sanitize(policyPath), output.FormatPermission(canWatchPause))
	return nil
}
