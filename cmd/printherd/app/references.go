package app

import (
	"context"
	"fmt"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/cmd/printherd/internal/doctor"
	"github.com/printherd/printherd/internal/config"
)

// validatePrinterReferences returns an error for each printer reference in the configuration that is certainly invalid:
// a typo would exempt a printer from its circuit's limit.
func (f *Farm) validatePrinterReferences() error {
	var errs []error
	for _, warning := range f.config.CheckPrinterReferences(
		f.config.Printers,
		NewDrivers().ListKinds(),
		f.config.Bus.IsStandalone() && len(f.options.Only) == 0,
	) {
		if warning.IsCertain {
			errs = append(errs, fmt.Errorf("%s: %s", f.options.ConfigPath, warning.Text))
		}
	}
	return config.JoinErrors(errs)
}

// logReferenceWarnings logs the invalid printer and profile references that can be detected only in a running farm.
func (f *Farm) logReferenceWarnings(ctx context.Context, conn *bus.Conn) error {
	// After discoveryDelay the sites have connected and the printers have reported their models.
	const discoveryDelay = time.Minute
	checker := doctor.ReferenceChecker{
		Conn:   conn,
		Caller: access.Caller{Name: "serve:names", Role: access.RoleViewer},
		Config: f.config,
		Kinds:  NewDrivers().ListKinds(),
		Policy: f.policy,
	}
	logWarnings := func(warnings []config.Warning) {
		for _, warning := range warnings {
			f.options.Log.Warn("configuration: " + warning.Text)
		}
	}
	logWarnings(checker.FindMissingProfiles(ctx))
	select {
	case <-ctx.Done():
	case <-time.After(discoveryDelay):
		logWarnings(checker.FindInvalidPrinterReferences(ctx))
	}
	return nil
}
