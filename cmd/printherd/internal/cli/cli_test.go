package cli

import (
	"io"
	"slices"
	"strings"
	"testing"
)

func TestCompletions(t *testing.T) {
	root := NewParser().Model.Node
	for line, expected := range map[string][]string{
		"printherd appr":             {"approve"},
		"printherd token cr":         {"create"},
		"printherd clear bay-1 --go": {"--good"},
		"printherd queue --state h":  {"held"},
		"printherd completion ":      {"bash", "zsh", "fish"},
		"printherd submit ":          nil,
	} {
		if actual := listCompletions(root, line); !slices.Equal(actual, expected) {
			t.Errorf("%q: expected %q, actual %q", line, expected, actual)
		}
	}
}

func TestSelectGrammarReturnsSingleCommand(t *testing.T) {
	for _, command := range newParser(&commands{}).Model.Children {
		model := newParser(selectGrammar(command.Name).Addr().Interface()).Model
		if len(model.Children) != 1 || model.Children[0].Summary() != command.Summary() {
			t.Errorf(
				"%s: expected a grammar with only this command, actual %d commands",
				command.Name,
				len(model.Children),
			)
		}
	}
}

func TestSubmitNamesOnlyInvalidCountFlag(t *testing.T) {
	for flag, expected := range map[string]string{
		"-n":                "printherd: --copies must be at least 1, actual 0\n",
		"--parts-per-plate": "printherd: --parts-per-plate must be at least 1, actual 0\n",
	} {
		var stderr strings.Builder
		args := []string{"submit", "part.gcode", "--data", t.TempDir(), flag, "0"}
		status := Run(t.Context(), args, strings.NewReader(""), io.Discard, &stderr)
		if status != 2 || stderr.String() != expected {
			t.Errorf("%s 0: expected status 2 and %q, actual %d and %q", flag, expected, status, stderr.String())
		}
	}
}
