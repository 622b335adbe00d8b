package supervisor

import (
	"context"
	"sync/atomic"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/connectors"
)

// connectorInstance is one connector, from its construction until its first panic. It is never called after a panic,
// because its locks may still be held.
type connectorInstance struct {
	// connector is nil if the construction panicked.
	connector connectors.Printer
	onPanic   connectors.PanicHandler
	// lifetimeCtx is cancelled by the first panic.
	lifetimeCtx context.Context
}

// newConnectorInstance returns an instance for the connector that construct creates. logPanic receives each panic of
// the instance, including one in construct.
func newConnectorInstance(
	construct func() (connectors.Printer, error),
	logPanic connectors.PanicHandler,
) (*connectorInstance, error) {
	lifetimeCtx, markFailed := context.WithCancel(context.Background())
	instance := &connectorInstance{lifetimeCtx: lifetimeCtx}
	instance.onPanic = func(value any, stack []byte) {
		logPanic(value, stack)
		markFailed()
	}
	var err error
	connectors.WrapWithRecovery(connectors.WithPanicHandler(lifetimeCtx, instance.onPanic), func() {
		instance.connector, err = construct()
	})()
	return instance, err
}

func (i *connectorInstance) hasFailed() bool { return i.lifetimeCtx.Err() != nil }

// deriveContext returns a context that carries the instance's panic handler and is cancelled by a panic.
func (i *connectorInstance) deriveContext(ctx context.Context) (derived context.Context, release func()) {
	derived, cancel := context.WithCancel(connectors.WithPanicHandler(ctx, i.onPanic))
	unregister := context.AfterFunc(i.lifetimeCtx, cancel)
	return derived, func() {
		unregister()
		cancel()
	}
}

// serve runs Serve in the calling goroutine, and passes its reports to observer, except those that follow a panic.
func (i *connectorInstance) serve(ctx context.Context, observer connectors.Observer) error {
	ctx, release := i.deriveContext(ctx)
	defer release()
	defer connectors.RecoverPanic(ctx)
	return i.connector.Serve(ctx, func(report *connectors.Report, sample printer.TelemetrySample) {
		if !i.hasFailed() {
			observer(report, sample)
		}
	})
}

// callMethod runs method in its own goroutine, and abandons it at a panic anywhere in the instance, since it may be
// blocked on a lock that is never released. The error is then errcode.OutcomeUnknown.
func (i *connectorInstance) callMethod(
	ctx context.Context,
	method func(context.Context, connectors.Printer) error,
) error {
	if i.hasFailed() {
		return newRefusedError(
			"the printer's connector is restarting after an internal error. Nothing was sent; retry the command",
		)
	}
	ctx, release := i.deriveContext(ctx)
	defer release()
	result := make(chan error, 1)
	go connectors.WrapWithRecovery(ctx, func() { result <- method(ctx, i.connector) })()
	select {
	case err := <-result:
		if err == nil || !i.hasFailed() {
			return err
		}
	case <-i.lifetimeCtx.Done():
	}
	return errcode.Errorf(errcode.OutcomeUnknown,
		"the printer's connector had an internal error during the command; check the printer's state")
}

// guardedPrinter forwards each command to the current instance of a printer's connector.
type guardedPrinter struct {
	current atomic.Pointer[connectorInstance]
}

// callFileTransfer calls method with the connector, or returns errcode.Unsupported if the connector does not implement
// connectors.FileTransfer.
func (g *guardedPrinter) callFileTransfer(
	ctx context.Context, method func(context.Context, connectors.FileTransfer) error,
) error {
	return g.current.Load().callMethod(ctx, func(ctx context.Context, connector connectors.Printer) error {
		fileTransfer, isSupported := connector.(connectors.FileTransfer)
		if !isSupported {
			return errcode.Errorf(errcode.Unsupported, "the connector %T does not support file transfer", connector)
		}
		return method(ctx, fileTransfer)
	})
}

func (g *guardedPrinter) Upload(ctx context.Context, file connectors.File) error {
	return g.callFileTransfer(ctx, func(ctx context.Context, fileTransfer connectors.FileTransfer) error {
		return fileTransfer.Upload(ctx, file)
	})
}

func (g *guardedPrinter) Start(ctx context.Context, name string, command printer.Command) error {
	return g.callFileTransfer(ctx, func(ctx context.Context, fileTransfer connectors.FileTransfer) error {
		return fileTransfer.Start(ctx, name, command)
	})
}

func (g *guardedPrinter) Remove(ctx context.Context, name string) error {
	return g.callFileTransfer(ctx, func(ctx context.Context, fileTransfer connectors.FileTransfer) error {
		return fileTransfer.Remove(ctx, name)
	})
}

func (g *guardedPrinter) Control(ctx context.Context, command printer.Command) error {
	return g.current.Load().callMethod(ctx, func(ctx context.Context, connector connectors.Printer) error {
		return connector.Control(ctx, command)
	})
}

// takeSnapshot returns a camera frame. printerID appears in the error that is returned if the printer has no camera.
func (g *guardedPrinter) takeSnapshot(ctx context.Context, printerID string) (wire.Image, error) {
	images := make(chan wire.Image, 1)
	err := g.current.Load().callMethod(ctx, func(ctx context.Context, connector connectors.Printer) error {
		camera, hasCamera := connector.(connectors.Camera)
		if !hasCamera {
			return errcode.Errorf(errcode.Unsupported, "%s has no camera", printerID)
		}
		image, err := camera.TakeSnapshot(ctx)
		images <- image
		return err
	})
	if err != nil {
		return wire.Image{}, err
	}
	return <-images, nil
}
