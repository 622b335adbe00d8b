package app

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/credential"
	"github.com/printherd/printherd/bus/natsserver"
	"github.com/printherd/printherd/internal/storage/datadir"
)

func (f *Farm) buildHubOptions() natsserver.Options {
	busConfig := f.config.Bus
	if busConfig.CAFile != "" && !filepath.IsAbs(busConfig.CAFile) {
		busConfig.CAFile = filepath.Join(filepath.Dir(f.options.ConfigPath), busConfig.CAFile)
	}
	return natsserver.Options{
		DataDir:    f.options.DataDir,
		Extensions: f.listExtensions(),
		Bus:        busConfig,
		Log:        f.options.Log,
	}
}

// joinBus starts the NATS server if this process runs the broker, or the leaf node if it has a site credential.
func (f *Farm) joinBus() (err error) {
	if len(f.options.CredentialPaths) > 0 {
		return f.joinWithCredentials()
	}
	if !slices.Contains(f.enabledServices, bus.UserBroker) {
		return nil
	}
	f.hub, err = natsserver.Start(f.buildHubOptions())
	if err != nil {
		return err
	}
	f.hub.StartDiskMonitor()
	if f.options.Web.Listen == "" {
		return nil
	}
	return f.hub.ListenLocal()
}

// joinWithCredentials loads Options.CredentialPaths. If Options.Only is empty, it enables exactly the services that
// have a credential.
func (f *Farm) joinWithCredentials() error {
	f.credentials = map[bus.User]credential.Credential{}
	for _, path := range f.options.CredentialPaths {
		credential, err := credential.ReadFile(path)
		if err != nil {
			return fmt.Errorf("--credential: %w", err)
		}
		user := credential.User
		if site, isSite := credential.Site(); isSite {
			user, f.site = bus.UserConnectors, site
		}
		if _, isDuplicate := f.credentials[user]; isDuplicate {
			return fmt.Errorf(
				"--credential: %s is a duplicate credential for the service %s; pass one per service and process",
				path,
				user,
			)
		}
		f.credentials[user] = credential
	}
	isMissingCredential := func(user bus.User) bool { return f.credentials[user].User == "" }
	if len(f.options.Only) == 0 {
		f.enabledServices = slices.DeleteFunc(f.enabledServices, isMissingCredential)
	}
	switch i := slices.IndexFunc(f.enabledServices, isMissingCredential); {
	case len(f.enabledServices) == 0:
		return fmt.Errorf(
			"--credential: none of %q is a credential for a service that serve runs",
			f.options.CredentialPaths,
		)
	case slices.Contains(f.enabledServices, bus.UserBroker):
		return errors.New(
			"--credential: the broker cannot run with a credential; run it on the host of the data directory",
		)
	case i >= 0:
		return fmt.Errorf(
			"--only: service %s has no --credential; create the credential on the hub with: printherd bus "+
				"credential %[1]s",
			f.enabledServices[i],
		)
	case slices.Contains(f.enabledServices, bus.UserWeb) && isMissingCredential(bus.UserMCP):
		return errors.New(
			"--credential: web also serves /mcp; create an mcp credential on the hub with: printherd bus " +
				"credential mcp",
		)
	}
	err := datadir.Prepare(f.options.DataDir)
	siteCredential := f.credentials[bus.UserConnectors]
	if _, isSite := siteCredential.Site(); isSite && err == nil {
		f.leaf, err = natsserver.StartLeaf(siteCredential, f.options.Log)
	}
	return err
}

// Connect returns a new bus connection as user. The caller closes it.
func (f *Farm) Connect(user bus.User) (*bus.Conn, error) {
	switch credential, hasCredential := f.credentials[user]; {
	case f.hub != nil:
		return f.hub.Connect(user)
	case f.leaf != nil && user == bus.UserConnectors:
		return f.leaf.Connect(f.ctx)
	case hasCredential:
		return credential.Connect(f.options.Log)
	case f.credentials != nil:
		return nil, fmt.Errorf("missing --credential for service %s", user)
	}
	conn, err := natsserver.ConnectLocal(f.options.DataDir, user, f.options.Log)
	if errors.Is(err, natsserver.ErrNotRunning) {
		return nil, fmt.Errorf("%w; start the process that runs the broker first, or pass --credential", err)
	}
	return conn, err
}

// logConnectionChanges logs each connect, disconnect and reconnect of conn, which belongs to a service outside the hub
// process.
func (f *Farm) logConnectionChanges(conn *bus.Conn) {
	checkConnected := conn.NATS.IsConnected
	if f.leaf != nil && conn.User == bus.UserConnectors {
		checkConnected = f.leaf.IsConnected
	}
	conn.Log.Info("joined the hub")
	conn.Go(func(ctx context.Context) {
		ticker := time.NewTicker(500 * time.Millisecond)
		defer ticker.Stop()
		for wasConnected := true; ; {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
			}
			switch isConnected := checkConnected(); {
			case isConnected == wasConnected:
			case isConnected:
				wasConnected = true
				conn.Log.Info("reconnected to the hub")
			default:
				wasConnected = false
				conn.Log.Warn("disconnected from the hub; retrying")
			}
		}
	})
}
