package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/fleetapi"
	"github.com/printherd/printherd/bus/natsserver"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/connectors/probe"
	"github.com/printherd/printherd/services/notify"
)

// CheckConfiguration reports the result of loading the configuration at path. path is "" if there is none, and err is
// the load error.
func (c *Checker) CheckConfiguration(path string, err error) {
	switch {
	case err != nil:
		c.reportFinding(severityFailed, "configuration", "%v", err)
	case path == "":
		c.reportFinding(
			severityWarning,
			"configuration",
			"no configuration file found; pass --config, or create one with printherd init",
		)
	default:
		c.reportFinding(severityOK, "configuration", "%s", path)
	}
}

// CheckPolicy reports warnings and err, the results of loading the policy at path.
func (c *Checker) CheckPolicy(path string, warnings []string, err error) {
	for _, warning := range warnings {
		c.reportFinding(severityWarning, "policy", "%s", warning)
	}
	if err != nil {
		c.reportFinding(severityFailed, "policy", "%v", err)
	} else if len(warnings) == 0 {
		c.reportFinding(
			severityOK,
			"policy",
			"%s; printherd policy check lists its permissions",
			cmp.Or(path, "the default policy"),
		)
	}
}

// checkServices reports each of expectedServices that is not ready. It only warns, because a farm may omit a service
// deliberately. A killed service is detected after three missed heartbeats.
func (c *Checker) checkServices(ctx context.Context, conn *bus.Conn, expectedServices []bus.User) {
	readyServices, err := brokerapi.ListReadyServices.Request(ctx, conn, wire.None{})
	for _, service := range expectedServices {
		if err == nil && !slices.Contains(readyServices, service) {
			c.reportFinding(
				severityWarning,
				"services",
				"%s is not running; start it with printherd serve --only %[1]s",
				service,
			)
		}
	}
}

// CheckPrinters queries the running farm, because some printers accept few concurrent connections, and also checks
// expectedServices. If no farm is running, it calls probePrinters. An empty printer list is a warning only if isHub is
// true.
func (c *Checker) CheckPrinters(
	ctx context.Context,
	isHub bool,
	expectedServices []bus.User,
	probePrinters func() []probe.Result,
) {
	errorByPrinter := map[string]string{}
	printerCount := len(c.Config.Printers)
	if conn, err := natsserver.ConnectLocal(c.DataDir, bus.UserLocalMCP, newDiscardLogger()); err == nil {
		defer conn.Close()
		c.checkServices(ctx, conn, expectedServices)
		printerList, err := fleetapi.PrinterListOp.Call(
			ctx,
			operation.BusClient{Conn: conn},
			fleetapi.PrinterListInput{},
		)
		if err != nil {
			c.reportFinding(severityFailed, "printers", "the farm is running, but printer_list failed: %v", err)
			return
		}
		for _, target := range printerList.Printers {
			if target.ConnectionState != printer.ConnectionOK || target.State == printer.StateOffline {
				errorByPrinter[target.ID] = fmt.Sprintf("%s. %s", target.ConnectionState, target.Message)
			}
		}
		printerCount = len(printerList.Printers)
	} else {
		for i, result := range probePrinters() {
			if step, hasFailed := result.FindFailure(); hasFailed {
				errorByPrinter[c.Config.Printers[i].ID] = fmt.Sprintf("could not %s: %v", step.Name, step.Err)
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(errorByPrinter)) {
		c.reportFinding(severityFailed, "printers", "%s: %s", id, errorByPrinter[id])
	}
	if printerCount == 0 && isHub && len(c.Config.Bus.Sites) == 0 {
		c.reportFinding(
			severityWarning,
			"printers",
			"no printers are configured; add a printer with printherd printer add",
		)
	} else if printerCount > len(errorByPrinter) {
		c.reportFinding(severityOK, "printers", "%d of %d respond", printerCount-len(errorByPrinter), printerCount)
	}
}

// CheckNotifications lists the notification channels. If shouldSend is true, it sends each a test message that links to
// url.
func (c *Checker) CheckNotifications(ctx context.Context, shouldSend bool, url string) {
	for _, channel := range c.Config.Notify.Channels {
		if !shouldSend {
			c.reportFinding(severityOK, "notifications", "%s is configured; --notify sends it a test", channel.Label())
		} else if err := notify.SendTestMessage(ctx, channel, url); err != nil {
			c.reportFinding(severityFailed, "notifications", "%s: %v", channel.Label(), err)
		} else {
			c.reportFinding(severityOK, "notifications", "%s accepted a test message", channel.Label())
		}
	}
	if len(c.Config.Notify.Channels) == 0 {
		c.reportFinding(
			severityWarning,
			"notifications",
			"no channel is configured, so alarms notify no operator; add a channel to notify.channels",
		)
	} else if c.Config.Notify.Heartbeat == nil {
		c.reportFinding(
			severityWarning,
			"notifications",
			"notify.heartbeat is not set, so a failure of this host is not reported",
		)
	}
}
