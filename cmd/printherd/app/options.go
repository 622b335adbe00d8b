package app

import (
	"context"
	"log/slog"

	"github.com/printherd/printherd/bus"
)

// DefaultListen is the default address of the web service.
const DefaultListen = "127.0.0.1:3977"

// Service is the main function of a service. It serves requests on conn until ctx is done.
type Service func(ctx context.Context, conn *bus.Conn) error

// Options configure one process of a farm.
type Options struct {
	// DataDir is the data directory. The default is printherd/data in the user's configuration directory.
	DataDir string
	// ConfigPath is the configuration file. Its printer list is reloaded when the file changes.
	ConfigPath string
	// ConfigYAML is the configuration if ConfigPath is empty.
	ConfigYAML []byte
	// PolicyPath is the policy file. If it is empty, Run uses the policy.json in the directory of printherd.yaml, and
	// Start uses the default policy.
	PolicyPath string
	// AllowDirs are the directories in which callers may name files by path.
	AllowDirs []string
	// DenyPaths are unreadable even inside AllowDirs, as the farm's own data and secret files always are.
	DenyPaths []string
	Web       WebOptions
	// Only lists the services to run. If Only is empty, all services run.
	Only []string
	// CredentialPaths are the credentials of a process that joins a farm on another machine.
	CredentialPaths []string
	// Extensions run in this process. Each connects as the user ext-NAME, where NAME is its key, and may
	// offer operations named ext_NAME_*. NAME need not be listed in the configuration.
	Extensions map[string]Service
	// Log defaults to slog.Default().
	Log *slog.Logger
}

// WebOptions configure the HTTP listener.
type WebOptions struct {
	// Listen is the address to listen on. If it is empty, the farm opens no port.
	Listen string
	// PublicURL is the base of approval, notification and QR links, if it differs from Listen.
	PublicURL string
	// AllowedHosts are additional accepted values of the Host header.
	AllowedHosts []string
	// TLSCert and TLSKey are PEM files, and enable HTTPS.
	TLSCert, TLSKey string
	// Tools are the name patterns of the tools that /mcp exposes. If Tools is empty, all tools are exposed.
	Tools []string
}
