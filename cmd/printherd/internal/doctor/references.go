package doctor

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/fleetapi"
	"github.com/printherd/printherd/bus/api/slicerapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/natsserver"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/slicing/profile"
	"github.com/printherd/printherd/internal/slicing/slicersettings"
	"github.com/printherd/printherd/services/broker"
)

// CheckReferences checks the printer and profile references in the configuration. If a farm is running, it checks them
// and those in policy against that farm.
func (c *Checker) CheckReferences(ctx context.Context, policy access.Policy) {
	var warnings []config.Warning
	if conn, err := natsserver.ConnectLocal(c.DataDir, bus.UserLocalMCP, newDiscardLogger()); err == nil {
		defer conn.Close()
		checker := ReferenceChecker{Conn: conn, Config: c.Config, Kinds: c.Kinds, Policy: policy}
		warnings = append(checker.FindInvalidPrinterReferences(ctx), checker.FindMissingProfiles(ctx)...)
	} else {
		warnings = append(
			c.Config.CheckPrinterReferences(c.Config.Printers, c.Kinds, c.Config.Bus.IsStandalone()),
			c.findProfilesMissingOnDisk()...)
	}
	for _, warning := range warnings {
		severity := severityWarning
		if warning.IsCertain {
			severity = severityFailed
		}
		c.reportFinding(severity, "names", "%s", warning.Text)
	}
}

// findProfilesMissingOnDisk returns a warning for each configured profile that it cannot find. It searches only the
// profile directories: saved profiles are unavailable while the farm is stopped.
func (c *Checker) findProfilesMissingOnDisk() []config.Warning {
	profiles := profile.ProfileSet{Catalog: slicersettings.Load(), LoadLibrary: sync.OnceValue(func() *profile.Library {
		return profile.Read(
			profile.ListFiles(slices.Concat(c.Config.Slicer.ProfileDirectories, profile.ListDefaultDirectories())),
		)
	})}
	_, logStatErr := os.Stat(broker.LogPath(c.DataDir))
	return collectProfileWarnings(c.Config.Slicer, logStatErr != nil, func(name string) error {
		_, err := profiles.GetDetail(slicersettings.Machine, name)
		if err != nil && logStatErr == nil {
			return fmt.Errorf("%w. If profile_save created it, check again while the farm is running", err)
		}
		return err
	})
}

func collectProfileWarnings(
	slicer config.Slicer,
	isCertain bool,
	lookUpProfile func(name string) error,
) (warnings []config.Warning) {
	errorByName := map[string]error{"": nil}
	for _, key := range slices.Sorted(maps.Keys(slicer.Machines)) {
		name := slicer.Machines[key]
		if _, isCached := errorByName[name]; !isCached {
			errorByName[name] = lookUpProfile(name)
		}
		if errorByName[name] != nil {
			warnings = append(warnings, config.Warning{
				Text:      fmt.Sprintf("slicer.machines: %s: %v", key, errorByName[name]),
				IsCertain: isCertain,
			})
		}
	}
	return warnings
}

// ReferenceChecker validates a configuration against a running farm, the only source of site printers, printer models
// and saved profiles. An unresponsive service produces no warning.
type ReferenceChecker struct {
	Conn *bus.Conn
	// Caller is required if Conn sends calls on behalf of other callers.
	Caller access.Caller
	Config config.Config
	Kinds  config.PrinterKinds
	Policy access.Policy
}

// FindInvalidPrinterReferences returns a warning for each setting that matches no printer, or a printer of the wrong
// kind.
func (r ReferenceChecker) FindInvalidPrinterReferences(ctx context.Context) []config.Warning {
	// Without sites, FindUnknownPolicyPrinters checks the policy at load time.
	var policyPrinterIDs []string
	if len(r.Config.Bus.Sites) > 0 {
		policyPrinterIDs = slices.Sorted(maps.Keys(r.Policy.Printers))
	}
	// With an empty printer list every reference is invalid, so a count of zero means that there is no reference to
	// check.
	if len(policyPrinterIDs)+len(r.Config.CheckPrinterReferences(nil, r.Kinds, true)) == 0 {
		return nil
	}
	printersByID := map[string]config.Printer{}
	for _, p := range r.Config.Printers {
		printersByID[p.ID] = p
	}
	printerList, _ := fleetapi.PrinterListOp.Call(
		ctx,
		operation.BusClient{Conn: r.Conn, Caller: r.Caller},
		fleetapi.PrinterListInput{},
	)
	for _, p := range printerList.Printers {
		printersByID[p.ID] = config.Printer{ID: p.ID, Kind: p.Kind, Groups: p.Groups, Model: p.Model}
	}
	printers := make([]config.Printer, 0, len(printersByID))
	for _, id := range slices.Sorted(maps.Keys(printersByID)) {
		printers = append(printers, printersByID[id])
	}
	warnings := r.Config.CheckPrinterReferences(printers, r.Kinds, r.Config.Bus.IsStandalone())
	for _, id := range policyPrinterIDs {
		if _, exists := printersByID[id]; !exists {
			warnings = append(
				warnings,
				config.Warning{
					Text: fmt.Sprintf(
						"policy: the entry %q matches no local printer and no printer of a connected site",
						id,
					),
				},
			)
		}
	}
	return warnings
}

// FindMissingProfiles returns a warning for each entry of slicer.machines whose profile is missing or invalid.
func (r ReferenceChecker) FindMissingProfiles(ctx context.Context) []config.Warning {
	// Without the slicer service, NotFound would refer to the operation instead of the profile.
	if readyServices, _ := brokerapi.ListReadyServices.Request(
		ctx,
		r.Conn,
		wire.None{},
	); !slices.Contains(
		readyServices,
		bus.UserSlicer,
	) {
		return nil
	}
	return collectProfileWarnings(r.Config.Slicer, true, func(name string) error {
		_, err := slicerapi.ProfileGetOp.Call(
			ctx,
			operation.BusClient{Conn: r.Conn, Caller: r.Caller},
			slicerapi.ProfileRef{
				Name: name,
				Type: string(slicersettings.Machine),
			},
		)
		if code := errcode.CodeOf(err); code != errcode.NotFound && code != errcode.InvalidInput {
			return nil
		}
		return err
	})
}

// FindUnknownPolicyPrinters returns a warning for each entry of policy that matches no printer of farmConfig. It
// returns no warnings if farmConfig lists sites, whose printers are available only from the running farm.
func FindUnknownPolicyPrinters(farmConfig config.Config, policy access.Policy) (warnings []string) {
	if len(farmConfig.Bus.Sites) > 0 {
		return nil
	}
	for _, id := range slices.Sorted(maps.Keys(policy.Printers)) {
		if !slices.ContainsFunc(farmConfig.Printers, func(p config.Printer) bool { return p.ID == id }) {
			warnings = append(warnings, fmt.Sprintf("the entry %q matches no printer in this configuration", id))
		}
	}
	return warnings
}
