package supervisor

import (
	"testing"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors"
)

func TestFileCommandsWithoutFileTransferAreUnsupported(t *testing.T) {
	type monitorOnlyPrinter struct{ connectors.Printer }
	created, err := newConnectorInstance(
		func() (connectors.Printer, error) { return monitorOnlyPrinter{}, nil },
		func(value any, _ []byte) { t.Errorf("unexpected panic: %v", value) },
	)
	if err != nil {
		t.Fatal(err)
	}
	var target guardedPrinter
	target.current.Store(created)
	for method, err := range map[string]error{
		"Upload": target.Upload(t.Context(), connectors.File{}),
		"Start":  target.Start(t.Context(), "part", printer.Command{}),
		"Remove": target.Remove(t.Context(), "part"),
	} {
		if errcode.CodeOf(err) != errcode.Unsupported {
			t.Errorf("%s returned %v, expected the code %s", method, err, errcode.Unsupported)
		}
	}
}
