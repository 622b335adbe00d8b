package app

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/errcode"
)

func TestSecretFileConfiguredAfterStartIsDenied(t *testing.T) {
	dir := t.TempDir()
	secretPath := filepath.Join(dir, "key")
	configPath := filepath.Join(dir, "printherd.yaml")
	writeFile := func(path, text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	writeFile(secretPath, "abcdef\n")
	writeFile(configPath, "printers: []\n")
	farm := &Farm{options: Options{ConfigPath: configPath, AllowDirs: []string{dir}}}
	fixture := bustest.Start(t, bustest.Options{})
	fixture.Run(bus.UserLibrary, func(ctx context.Context, conn *bus.Conn) error {
		return farm.newFileServices()[bus.UserLibrary](ctx, conn)
	})
	fixture.Agent.ExpectError(errcode.Unsupported, "file_inspect", bustest.Args{"path": secretPath})
	fixture.Agent.ExpectError(errcode.Forbidden, "file_inspect", bustest.Args{"path": configPath})
	for _, configText := range []string{
		"printers: [{id: a, kind: moonraker, url: 'http://127.0.0.1:1', api_key_file: '" + secretPath + "'}]\n",
		"printers: [",
	} {
		writeFile(configPath, configText)
		fixture.Agent.ExpectError(errcode.Forbidden, "file_inspect", bustest.Args{"path": secretPath})
	}
}
