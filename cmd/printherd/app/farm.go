package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/credential"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/natsserver"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/bus/telemetry"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/cmd/printherd/internal/paths"
	"github.com/printherd/printherd/internal/concurrent"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/retry"
	"github.com/printherd/printherd/internal/storage/datadir"
)

// Farm holds the services of this process, and the NATS server if they include the broker.
type Farm struct {
	// telemetry is shared by the services of this process.
	telemetry telemetry.Source

	options Options
	config  config.Config
	policy  access.Policy
	hub     *natsserver.Hub
	leaf    *natsserver.Leaf
	// site is the site name from a site credential, or "".
	site        string
	credentials map[bus.User]credential.Credential
	listener    net.Listener
	// url is the local URL of the web service.
	url             string
	enabledServices []bus.User

	ctx          context.Context
	cancel       context.CancelCauseFunc
	serviceGroup sync.WaitGroup
}

// start returns once every service in this process is ready, or immediately if the broker is in another process.
func (f *Farm) start(ctx context.Context) (err error) {
	f.ctx, f.cancel = context.WithCancelCause(ctx)
	defer func() {
		if err != nil {
			f.Stop()
		}
	}()
	services := f.newServices()
	f.enabledServices, err = selectServices(services, f.options.Only)
	if err != nil {
		return err
	}
	if err := f.joinBus(); err != nil {
		return err
	}
	if slices.Contains(f.enabledServices, bus.UserWeb) {
		if err := f.listen(); err != nil {
			return err
		}
	}
	for _, user := range f.enabledServices {
		f.serviceGroup.Go(func() {
			if err := f.supervise(user, services[user]); err != nil {
				f.cancel(fmt.Errorf("%s: %w", user, err))
			}
		})
	}
	return f.waitUntilReady()
}

func selectServices(services map[bus.User]Service, requestedNames []string) ([]bus.User, error) {
	serviceNames := slices.Sorted(maps.Keys(services))
	if len(requestedNames) == 0 {
		return serviceNames, nil
	}
	for _, name := range requestedNames {
		if services[bus.User(name)] == nil {
			return nil, fmt.Errorf("--only: %q is not a service; expected one of %v", name, serviceNames)
		}
	}
	// The history service always runs with the broker, so a deployment needs neither an --only entry nor a credential
	// for it.
	if slices.Contains(requestedNames, string(bus.UserBroker)) {
		requestedNames = append(slices.Clone(requestedNames), string(bus.UserHistory))
	}
	return slices.DeleteFunc(
		serviceNames,
		func(user bus.User) bool { return !slices.Contains(requestedNames, string(user)) },
	), nil
}

func (f *Farm) listen() (err error) {
	f.listener, err = net.Listen("tcp", f.options.Web.Listen)
	if err != nil {
		return fmt.Errorf("--listen: %w; use an address other than %q", err, f.options.Web.Listen)
	}
	address := *f.listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	f.url = f.options.Web.getScheme() + "://" + address.String()
	return datadir.WriteFile(paths.GetAddressPath(f.options.DataDir), []byte(f.url))
}

// PublicURL returns the base URL of approval, notification and sign-in links.
func (f *Farm) PublicURL() string {
	return strings.TrimRight(
		cmp.Or(
			f.options.Web.PublicURL,
			f.url,
			f.options.Web.getScheme()+"://"+cmp.Or(f.options.Web.Listen, DefaultListen),
		),
		"/",
	)
}

// supervise runs service as user and restarts it with backoff on store.ErrStale, on store.ErrDiskFull, and while the
// bus or its stores are unavailable. Unavailability is fatal only on the first run against a standalone embedded bus.
func (f *Farm) supervise(user bus.User, service Service) error {
	shouldRetryUnavailable := f.hub == nil || len(f.config.Bus.Servers) > 0
	for backoff := retry.NewBackoff(250*time.Millisecond, operation.HeartbeatInterval); ; {
		conn, err := f.Connect(user)
		if err == nil {
			if f.hub == nil {
				f.logConnectionChanges(conn)
			}
			err = service(f.ctx, conn)
			conn.Close()
		}
		isUnavailable := slices.Contains(
			[]errcode.Code{errcode.Unavailable, errcode.Timeout, errcode.Storage},
			errcode.CodeOf(err),
		)
		shouldRestart := errors.Is(err, store.ErrStale) || errors.Is(err, store.ErrDiskFull) ||
			(shouldRetryUnavailable && isUnavailable)
		if f.ctx.Err() != nil || !shouldRestart {
			return err
		}
		shouldRetryUnavailable = true
		f.options.Log.Warn("restarting a service", "service", user, "reason", err)
		select {
		case <-f.ctx.Done():
			return nil
		case <-time.After(backoff.NextBackOff()):
		}
	}
}

func (f *Farm) waitUntilReady() error {
	if f.hub == nil {
		return nil
	}
	probeConn, err := bus.RetryWhileUnavailable(f.ctx, func() (*bus.Conn, error) { return f.Connect(bus.UserLocalMCP) })
	if err != nil {
		return err
	}
	defer probeConn.Close()
	catalogChanged := make(chan struct{}, 1)
	if err := brokerapi.CatalogChanged.Subscribe(
		f.ctx,
		probeConn,
		func(wire.None) { concurrent.SignalNonBlocking(catalogChanged) },
	); err != nil {
		return err
	}
	for {
		requestCtx, cancel := context.WithTimeout(f.ctx, 2*time.Second)
		readyServices, _ := brokerapi.ListReadyServices.Request(requestCtx, probeConn, wire.None{})
		cancel()
		if !slices.ContainsFunc(
			f.enabledServices,
			func(user bus.User) bool { return !slices.Contains(readyServices, user) },
		) {
			return nil
		}
		select {
		case <-f.ctx.Done():
			return context.Cause(f.ctx)
		case <-catalogChanged:
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// StartTask runs task on its own connection as user. An error from task is logged and does not stop the farm.
func (f *Farm) StartTask(user bus.User, task Service) {
	f.serviceGroup.Go(func() {
		conn, err := f.Connect(user)
		if err == nil {
			defer conn.Close()
			err = task(f.ctx, conn)
		}
		if err != nil && f.ctx.Err() == nil {
			f.options.Log.Warn("background task failed", "error", err)
		}
	})
}

// Wait blocks until the farm's context is canceled or a service fails, and then calls Stop.
func (f *Farm) Wait() error {
	<-f.ctx.Done()
	f.Stop()
	if cause := context.Cause(f.ctx); !errors.Is(cause, context.Canceled) {
		return cause
	}
	return nil
}

// Stop stops the services and the bus, and waits until they have exited.
func (f *Farm) Stop() {
	f.cancel(nil)
	f.serviceGroup.Wait()
	if f.listener != nil {
		_ = f.listener.Close()
		_ = os.Remove(paths.GetAddressPath(f.options.DataDir))
	}
	if f.hub != nil {
		f.hub.Close()
	}
	if f.leaf != nil {
		f.leaf.Close()
	}

}
