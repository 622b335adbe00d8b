package cli

import (
	"context"
	"encoding/json/jsontext"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/httpclient"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/cmd/printherd/internal/terminal"
)

type callCommand struct {
	Operation   string `arg:"" optional:"" help:"The operation's name."`
	JSON        string `arg:"" optional:"" help:"Its arguments as one JSON object, or - to read them from standard input."`
	Describe    bool   `help:"Print the operation's declaration instead of calling it."`
	clientFlags `embed:""`
}

func (c *callCommand) Help() string {
	return "Example:\n\n\tprintherd call printer_status '{\"printer\": \"bay-1\"}'"
}

func (c *callCommand) Run(ctx context.Context, streams *console) error {
	client, err := c.newClient()
	if err != nil {
		return err
	}
	if c.Operation == "" || c.Describe {
		return c.printCatalog(ctx, client, streams.Out)
	}
	args := []byte(c.JSON)
	if c.JSON == "-" {
		args, err = io.ReadAll(streams.In)
		if err != nil {
			return err
		}
	}
	response, err := client.Send(ctx, operation.Call{Operation: c.Operation, Args: args})
	if err != nil {
		_ = printJSON(streams.Out, errcode.Failure{Error: errcode.AsError(err)})
		return err
	}
	return printJSON(streams.Out, response)
}

func (c *callCommand) printCatalog(ctx context.Context, client *httpclient.Client, out io.Writer) error {
	catalog, err := client.FetchCatalog(ctx)
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, spec := range catalog.Operations {
		if spec.Name == c.Operation {
			return printJSON(out, spec)
		}
		summary, _, _ := strings.Cut(spec.Description, ". ")
		fmt.Fprintf(table, "%s\t%s\t%s\n", spec.Name, spec.Class, terminal.Sanitize(strings.TrimSuffix(summary, ".")))
	}
	if c.Operation != "" {
		return fmt.Errorf("unknown operation %q; `printherd call` lists the operations", c.Operation)
	}
	return table.Flush()
}

func printJSON(out io.Writer, value any) error {
	encoded, err := wire.Marshal(value)
	if err != nil {
		return err
	}
	indented := wire.RawJSON(encoded)
	if err := indented.Indent(jsontext.WithIndent("  ")); err != nil {
		return err
	}
	_, err = fmt.Fprintln(out, terminal.Sanitize(string(indented)))
	return err
}
