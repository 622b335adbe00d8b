package cli

import (
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/permission"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/cmd/printherd/internal/paths"
	"github.com/printherd/printherd/internal/storage/apitoken"
	"github.com/printherd/printherd/internal/storage/auditlog"
	"github.com/printherd/printherd/internal/storage/datadir"
	"github.com/printherd/printherd/services/broker"
)

// accessCommands operate directly on files, so they are not reachable through the farm's API.
type accessCommands struct {
	Token struct {
		Create tokenCreateCommand `cmd:"" help:"Create a token and print it once."`
		List   tokenListCommand   `cmd:"" help:"List the tokens, without their secrets."`
		Revoke tokenRevokeCommand `cmd:"" help:"Revoke a token immediately."`
	} `cmd:"" help:"Create, list and revoke named tokens."`
	Policy struct {
		Check policyCheckCommand `cmd:"" help:"Explain a policy file. Exits with 1 if an entry is malformed."`
	} `cmd:"" help:"Explain a policy file."`
	Log struct {
		Verify logVerifyCommand `cmd:"" help:"Check that no line of the action log was changed or removed."`
	} `cmd:"" help:"Verify the action log."`
}

// openTokenList returns the token list of the data directory, which must be initialized. Creating a list in a mistyped
// directory would make a revocation ineffective.
func (f dataFlag) openTokenList() (*apitoken.Store, error) {
	dir := f.resolveActiveDataDir()
	if isInitialized, err := datadir.CheckFormat(dir); err != nil {
		return nil, err
	} else if !isInitialized {
		return nil, fmt.Errorf(
			"--data: data directory %s is not initialized; pass the farm's data directory, or start the farm once",
			dir,
		)
	}
	return apitoken.Open(dir)
}

type tokenCreateCommand struct {
	Name     string `arg:"" help:"The caller name to record in the action log."`
	Role     string `enum:"viewer,agent,operator" default:"agent" help:"viewer, agent or operator."`
	dataFlag `embed:""`
}

func (c *tokenCreateCommand) Run(streams *console) error {
	if !wire.IsValidName(c.Name) {
		return fmt.Errorf("invalid token name %q; expected 1 to 64 letters, digits, hyphens or underscores", c.Name)
	}
	if _, isServiceName := permission.NewBuiltinSets()[bus.User(strings.ToLower(c.Name))]; isServiceName ||
		strings.EqualFold(c.Name, "policy") {
		return fmt.Errorf("token name %q is reserved in the action log; use a different name", c.Name)
	}
	if dir := c.resolveActiveDataDir(); !paths.HasFarmData(dir) {
		fmt.Fprintf(streams.Err, "No farm has run from %s yet. The token is for the one that will.\n", dir)
		if err := datadir.Prepare(dir); err != nil {
			return err
		}
	}
	tokens, err := c.openTokenList()
	if err != nil {
		return err
	}
	secret, err := tokens.Create(c.Name, c.Role)
	if err == nil {
		fmt.Fprintln(streams.Out, secret)
	}
	return err
}

type tokenListCommand struct {
	dataFlag `embed:""`
}

func (c *tokenListCommand) Run(streams *console) error {
	tokens, err := c.openTokenList()
	if err != nil {
		return err
	}
	entries, err := tokens.LoadAll()
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(streams.Out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tROLE\tCREATED")
	for _, token := range entries {
		fmt.Fprintf(table, "%s\t%s\t%s\n", token.Name, token.Role, token.CreatedAt.Local().Format(time.DateTime))
	}
	return table.Flush()
}

type tokenRevokeCommand struct {
	Name     string `arg:"" help:"The token's name."`
	dataFlag `embed:""`
}

func (c *tokenRevokeCommand) Run(streams *console) error {
	tokens, err := c.openTokenList()
	if err == nil {
		err = tokens.Revoke(c.Name)
	}
	if err == nil {
		fmt.Fprintf(streams.Out, "Revoked %s.\n", c.Name)
	}
	return err
}

type logVerifyCommand struct {
	dataFlag `embed:""`
}

func (c *logVerifyCommand) Run(streams *console) error {
	lineCount, head, err := auditlog.Verify(broker.LogPath(c.resolveActiveDataDir()))
	if err == nil {
		fmt.Fprintf(
			streams.Out,
			"The chain of %d lines is intact. The last is number %d, with the hash %s.\n",
			lineCount,
			head.Seq,
			head.Hash,
		)
	}
	return err
}
