package safepath

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestOpen(t *testing.T) {
	base := t.TempDir()
	joinBase := func(name string) string { return filepath.Join(base, name) }
	for _, name := range []string{
		"models/a/part.stl",
		"models/data/operator.token",
		"models/policy.json",
		"models-private/x.stl",
		"outside/x.stl",
	} {
		if err := errors.Join(
			os.MkdirAll(filepath.Dir(joinBase(name)), 0o700),
			os.WriteFile(joinBase(name), nil, 0o600),
		); err != nil {
			t.Fatal(err)
		}
	}
	for link, target := range map[string]string{
		"models/inner":        "models/a/part.stl",
		"models/out":          "outside",
		"models/out.stl":      "outside/x.stl",
		"models/dangling.stl": "outside/missing.stl",
		"models/token.stl":    "models/data/operator.token",
		"alias":               "models",
	} {
		if err := os.Symlink(joinBase(target), joinBase(link)); err != nil {
			t.Skipf("this system cannot create symbolic links: %v", err)
		}
	}
	if err := os.Link(joinBase("models/policy.json"), joinBase("models/hard.stl")); err != nil {
		t.Fatal(err)
	}
	rules := Rules{
		AllowedDirectories: []string{joinBase("alias")},
		DeniedPaths:        []string{joinBase("models/data"), joinBase("models/policy.json")},
	}
	for expected, paths := range map[error][]string{
		nil: {
			joinBase("models/a/part.stl"),
			joinBase("alias/a/part.stl"),
			joinBase("models/inner"),
			"a/part.stl",
		},
		ErrNotFound: {
			joinBase("models/missing.stl"),
			joinBase("models/no/such/directory.stl"),
			joinBase("models/a"),
			"missing.stl",
		},
		ErrNotAllowed: {
			joinBase("outside/x.stl"),
			joinBase("outside/missing.stl"),
			joinBase("models-private/x.stl"),
			"../outside/x.stl",
			"../outside/missing.stl",
			joinBase("models") + "/../outside/x.stl",
			joinBase("models/out/x.stl"),
			joinBase("models/out/missing.stl"),
			joinBase("models/out.stl"),
			joinBase("models/dangling.stl"),
			joinBase("models/data/operator.token"),
			joinBase("models/data/missing"),
			joinBase("models/token.stl"),
			joinBase("models/policy.json"),
			joinBase("models/hard.stl"),
		},
	} {
		for _, path := range paths {
			file, err := rules.Open(path)
			if !errors.Is(err, expected) {
				t.Errorf("%s: actual %v, expected %v", path, err, expected)
			}
			if err == nil {
				file.Close()
			}
		}
	}
	if _, err := (Rules{}).Open(joinBase("models/a/part.stl")); !errors.Is(err, ErrNotAllowed) {
		t.Errorf("expected ErrNotAllowed without an allowed directory, actual %v", err)
	}
}
