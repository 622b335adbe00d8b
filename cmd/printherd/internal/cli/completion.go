package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

type completionCommand struct {
	Shell string  `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
	Line  *string `hidden:"" env:"-" help:"Print the completions of this line, for the scripts."`
}

func (c *completionCommand) Help() string {
	return "Put one of these in your shell's start-up file:\n\n\teval \"$(printherd completion bash)\"\n\teval " +
		"\"$(printherd completion zsh)\"\n\tprintherd completion fish | source"
}

func (c *completionCommand) Run(streams *console) error {
	if c.Line != nil {
		for _, candidate := range listCompletions(NewParser().Model.Node, *c.Line) {
			fmt.Fprintln(streams.Out, candidate)
		}
		return nil
	}
	fmt.Fprintln(streams.Out, map[string]string{
		"bash": `_printherd() { COMPREPLY=($(printherd completion bash --line="${COMP_LINE:0:COMP_POINT}")); }
complete -o default -F _printherd printherd`,
		"zsh": `_printherd() {
  local -a found=(${(f)"$(printherd completion zsh --line="${words[1,CURRENT]}")"})
  if (( $#found )); then compadd -a found; else _files; fi
}
compdef _printherd printherd`,
		"fish": `complete -c printherd -a '(printherd completion fish --line=(commandline -cp))'`,
	}[c.Shell])
	return nil
}

// listCompletions returns the commands, flags or values under node that complete the last token of line. If there are
// none, the shell completes file names.
func listCompletions(node *kong.Node, line string) (candidates []string) {
	tokens := strings.Fields(line + "\x00")
	prefix := strings.TrimSuffix(tokens[len(tokens)-1], "\x00")
	var pendingFlag *kong.Flag
	for _, token := range tokens[:len(tokens)-1] {
		pendingFlag = nil
		if i := slices.IndexFunc(node.Children, func(child *kong.Node) bool { return child.Name == token }); i >= 0 {
			node = node.Children[i]
		} else if i := slices.IndexFunc(
			node.Flags,
			func(flag *kong.Flag) bool { return "--"+flag.Name == token && !flag.IsBool() },
		); i >= 0 {
			pendingFlag = node.Flags[i]
		}
	}
	switch {
	case pendingFlag != nil:
		candidates = pendingFlag.EnumSlice()
	case strings.HasPrefix(prefix, "-"):
		for _, flag := range slices.Concat(node.AllFlags(true)...) {
			candidates = append(candidates, "--"+flag.Name)
		}
	case len(node.Positional) > 0:
		candidates = node.Positional[0].EnumSlice()
	default:
		for _, child := range node.Children {
			if !child.Hidden {
				candidates = append(candidates, child.Name)
			}
		}
	}
	return slices.DeleteFunc(
		candidates,
		func(candidate string) bool { return candidate == "" || !strings.HasPrefix(candidate, prefix) },
	)
}
