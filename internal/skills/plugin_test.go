package skills

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

const pluginDir = "../../deploy/claude-plugin"

func TestMain(m *testing.M) {
	flag.Bool("update", false, "write the plugin's skills")
	m.Run()
}

func TestPluginMatchesEmbeddedSkills(t *testing.T) {
	for _, skill := range LoadAll() {
		path := filepath.Join(pluginDir, "skills", skill.Name, "SKILL.md")
		expected := fmt.Sprintf(
			"---\nname: %s\ndescription: %q\nargument-hint: %q\n---\n\n%s",
			skill.Name,
			skill.Description,
			skill.ArgumentHint,
			skill.FormatPrompt("$ARGUMENTS"),
		)
		if flag.Lookup("update").Value.String() == "true" {
			if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(path, []byte(expected), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if actual, err := os.ReadFile(path); string(actual) != expected {
			t.Errorf("%s is out of date (%v); run go test ./internal/skills -update", path, err)
		}
	}
	if paths, _ := fs.Glob(os.DirFS(pluginDir), "skills/*"); len(paths) != len(LoadAll()) {
		t.Errorf("the plugin has the skills %v; remove the obsolete one", paths)
	}
}
