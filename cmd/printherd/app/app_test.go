package app_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/cmd/printherd/app"
)

type weightResult struct {
	Grams int `json:"grams"`
}

func serveScale(ctx context.Context, conn *bus.Conn) error {
	spec := operation.Spec{Name: "ext_scale_read", Description: "Weigh the spool."}
	readWeight := func(context.Context, access.Caller, wire.None) (weightResult, error) {
		return weightResult{Grams: 412}, nil
	}
	return operation.Serve(ctx, conn, operation.NewRead(spec, readWeight))
}

func newOptions(t *testing.T, extensionName string, extension app.Service) app.Options {
	return app.Options{
		DataDir:    t.TempDir(),
		Only:       []string{"broker", "ext-" + extensionName},
		Extensions: map[string]app.Service{extensionName: extension},
		Log:        slog.New(slog.DiscardHandler),
	}
}

func TestInProcessExtensionServesOperation(t *testing.T) {
	farm, err := app.Start(t.Context(), newOptions(t, "scale", serveScale))
	if err != nil {
		t.Fatal(err)
	}
	defer farm.Stop()
	conn, err := farm.Connect(bus.UserLocalMCP)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	actual, err := bustest.SendCall[weightResult](
		t.Context(),
		conn,
		operation.Call{Operation: "ext_scale_read"},
		wire.None{},
	)
	if err != nil || actual.Grams != 412 {
		t.Errorf("ext_scale_read returned %+v, %v; expected 412 grams", actual, err)
	}
}

func TestRunReturnsServiceError(t *testing.T) {
	expected := errors.New("no scale is attached")
	err := app.Run(t.Context(), newOptions(t, "scale", func(context.Context, *bus.Conn) error { return expected }))
	if !errors.Is(err, expected) {
		t.Errorf("Run returned %v, expected %v", err, expected)
	}
}

func TestRunRejectsInvalidExtensionName(t *testing.T) {
	err := app.Run(t.Context(), newOptions(t, "My_Scale", serveScale))
	if err == nil || !strings.Contains(err.Error(), `"My_Scale"`) {
		t.Errorf("Run returned %v, expected an error that names the extension", err)
	}
}
