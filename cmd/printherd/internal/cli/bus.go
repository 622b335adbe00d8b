package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/natsserver"
	"github.com/printherd/printherd/cmd/printherd/app"
	"github.com/printherd/printherd/internal/storage/datadir"
)

type busCommands struct {
	Credential busCredentialCommand `cmd:"" help:"Issue the file with which a worker, a site, a gauge or an extension joins from another machine."`
	Account    busAccountCommand    `cmd:"" help:"Write the farm's users and permissions for the configuration of a NATS cluster."`
}

type busCredentialCommand struct {
	User      string `arg:"" help:"A service such as worker, or site-NAME, gauge or ext-NAME."`
	Output    string `short:"o" type:"path" placeholder:"FILE" help:"The output file. By default, USER.credential."`
	farmFlags `embed:""`
}

func (c *busCredentialCommand) Run(streams *console) error {
	options, err := app.BuildHubOptions(c.buildAppOptions(streams))
	if err != nil {
		return err
	}
	// A key generated in a mistyped directory would produce a credential that no farm accepts.
	if _, err := os.Stat(options.DataDir); err != nil {
		return fmt.Errorf(
			"--data: cannot access data directory %q (%w); pass the hub's data directory, or start the farm once",
			options.DataDir, err,
		)
	}
	credential, err := natsserver.IssueCredential(options, bus.User(c.User))
	if err != nil {
		return err
	}
	encoded, err := json.MarshalIndent(credential, "", "  ")
	if err != nil {
		return err
	}
	path := cmp.Or(c.Output, c.User+".credential")
	if err := datadir.WriteFile(path, append(encoded, '\n')); err != nil {
		return err
	}
	fmt.Fprintf(
		streams.Out,
		"Saved %s, for %s at %s. It holds a password: copy it privately.\n",
		path,
		c.User,
		strings.Join(credential.Servers, ", "),
	)
	return nil
}

type busAccountCommand struct {
	Output    string `short:"o" type:"path" default:"printherd-account.conf" placeholder:"FILE" help:"The output file."`
	farmFlags `embed:""`
}

func (c *busAccountCommand) Run(streams *console) error {
	options, err := app.BuildHubOptions(c.buildAppOptions(streams))
	if err != nil {
		return err
	}
	account, err := natsserver.FormatAccount(options)
	if err == nil {
		err = datadir.WriteFile(c.Output, []byte(account))
	}
	if err != nil {
		return err
	}
	fmt.Fprintf(
		streams.Out,
		"Saved %s, which holds passwords. Include it in the accounts block of every node, and reload them.\n",
		c.Output,
	)
	return nil
}
