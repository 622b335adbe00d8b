package queue

import (
	"testing"

	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/internal/config"
)

func TestEjectScriptRequiresExactGroupName(t *testing.T) {
	q := &queue{}
	q.Eject = []config.Eject{{Printers: []string{"Belt"}, MaxCycles: 1}}
	for group, expected := range map[string]bool{"Belt": true, "belt": false} {
		p := &printerState{}
		p.Groups = []string{group}
		p.Commands = []printer.CommandKind{printer.CommandEject}
		if _, actual := q.findEjectConfig(p); actual != expected {
			t.Errorf("group %q: expected a script to be %v, actual %v", group, expected, actual)
		}
	}
}
