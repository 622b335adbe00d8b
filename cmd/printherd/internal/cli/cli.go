// Package cli implements the commands of printherd.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"reflect"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/printherd/printherd/cmd/printherd/internal/terminal"
)

// commands is the kong grammar of the CLI. Each group is declared in its own file.
type commands struct {
	Demo  demoCommand  `cmd:"" help:"Run a farm of five simulated printers."`
	Serve serveCommand `cmd:"" help:"Run the farm."`
	MCP   mcpCommand   `cmd:"" name:"mcp" help:"Serve MCP over stdio, for an AI client on this machine."`
	Call  callCommand  `cmd:"" help:"Call any operation, or list them all."`

	clientCommands      `embed:""`
	printerCommands     `embed:""`
	fileCommands        `embed:""`
	watchCommands       `embed:""`
	accessCommands      `embed:""`
	maintenanceCommands `embed:""`

	LogLevel slog.Level `default:"info" help:"The log level: debug, info, warn or error."`
}

// console holds the streams and the logger that kong injects into a command's Run method.
type console struct {
	In       io.Reader
	Out, Err io.Writer
	Log      *slog.Logger
}

// exitError sets the exit status of the process. Its message is printed unless it is empty.
type exitError struct {
	status  int
	message string
}

func (e *exitError) Error() string { return e.message }

// Run executes the command line args, which exclude the program name, with the streams stdin, stdout and stderr, and
// returns the exit status.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	err := runCommand(ctx, args, &console{In: stdin, Out: stdout, Err: stderr})
	if err == nil {
		return 0
	}
	if err.Error() != "" {
		fmt.Fprintln(stderr, "printherd:", terminal.Sanitize(err.Error()))
	}
	if exitErr, hasStatus := errors.AsType[*exitError](err); hasStatus {
		return exitErr.status
	}
	return 1
}

func runCommand(ctx context.Context, args []string, streams *console) error {
	if len(args) == 0 {
		args = []string{"--help"}
	}
	grammar := selectGrammar(args[0])
	kongCtx, err := newParser(grammar.Addr().Interface()).Parse(args)
	if err != nil {
		return &exitError{2, err.Error() + "; see printherd --help"}
	}
	kongCtx.BindTo(ctx, (*context.Context)(nil))
	logLevel := grammar.FieldByName("LogLevel").Interface().(slog.Level)
	streams.Log = slog.New(slog.NewTextHandler(streams.Err, &slog.HandlerOptions{Level: logLevel}))
	return kongCtx.Run(streams)
}

// NewParser returns the parser of all commands, for completions and the generated reference.
func NewParser() *kong.Kong { return newParser(&commands{}) }

func newParser(grammar any) *kong.Kong {
	declareDynamicFlags(reflect.ValueOf(grammar).Elem())
	return kong.Must(grammar,
		kong.Name("printherd"),
		kong.Description("Runs a mixed Bambu Lab and Klipper print farm. Start with: printherd demo"),
		kong.DefaultEnvars("PRINTHERD"),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}))
}

// selectGrammar returns a grammar with only the command called name, or with all commands if name is unknown. kong
// builds a model of the entire grammar, which would slow every command and stay in a running farm's memory.
// BenchmarkCommandParsing compares the two.
func selectGrammar(name string) reflect.Value {
	grammar := reflect.TypeFor[commands]()
	logLevel, _ := grammar.FieldByName("LogLevel")
	for _, field := range reflect.VisibleFields(grammar) {
		if _, isCommand := field.Tag.Lookup("cmd"); isCommand && strings.ToLower(field.Name) == name {
			grammar = reflect.StructOf([]reflect.StructField{field, logLevel})
			break
		}
	}
	return reflect.New(grammar).Elem()
}
