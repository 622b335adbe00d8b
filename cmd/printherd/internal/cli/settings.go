package cli

import (
	"path/filepath"

	"github.com/printherd/printherd/cmd/printherd/app"
	"github.com/printherd/printherd/cmd/printherd/internal/paths"
)

type configFlag struct {
	ConfigPath string `name:"config" type:"path" placeholder:"FILE" help:"The configuration. By default, printherd.yaml in this directory, if there is one."`
}

// resolveConfigPath returns --config, else the absolute path of printherd.yaml if it exists, else "".
func (f configFlag) resolveConfigPath() string {
	if f.ConfigPath == "" && paths.Exists(paths.DefaultConfig) {
		path, _ := filepath.Abs(paths.DefaultConfig)
		return path
	}
	return f.ConfigPath
}

// farmFlags select a farm's configuration file and data directory.
type farmFlags struct {
	configFlag `embed:""`
	dataFlag   `embed:""`
}

func (f farmFlags) buildAppOptions(streams *console) app.Options {
	return app.Options{DataDir: f.getDataDir(), ConfigPath: f.resolveConfigPath(), Log: streams.Log}
}

type policyFlag struct {
	PolicyPath string `name:"policy" type:"path" placeholder:"FILE" help:"The policy file. By default, the policy.json beside printherd.yaml. With none, an agent may read and slice, and needs approval otherwise."`
}
