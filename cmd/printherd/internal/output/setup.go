package output

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/cmd/printherd/internal/terminal"
	"github.com/printherd/printherd/connectors/probe"
	"github.com/printherd/printherd/internal/config"
)

// PrintProbeResult prints result, the connection test of the printer id. It includes successful steps only if isVerbose
// is true.
func (renderer Renderer) PrintProbeResult(id string, result probe.Result, isVerbose bool) {
	device := result.DeviceState
	if step, hasFailed := result.FindFailure(); hasFailed {
		renderer.PrintLinef("%s: FAILED to %s", id, step.Name)
	} else {
		properties := slices.DeleteFunc(
			[]string{string(device.State), device.Model, device.Firmware},
			func(property string) bool { return property == "" },
		)
		renderer.PrintLinef("%s: ok (%s)", id, strings.Join(properties, ", "))
	}
	for _, step := range result.Steps {
		switch {
		case step.Err != nil && step.IsOptional:
			renderer.PrintLinef("  warning  %s: %s", step.Name, step.Err)
		case step.Err != nil:
			renderer.PrintLinef("  FAILED   %s: %s", step.Name, step.Err)
		case isVerbose:
			renderer.PrintLinef("  ok       %s", step.Name)
		}
	}
	if isVerbose && device.CertSHA256 != "" {
		renderer.PrintLinef("  cert_sha256: %s", device.CertSHA256)
	}
}

// DescribePolicySource returns a phrase that names the policy file at path, or the default policy if path is empty.
func DescribePolicySource(path string) string {
	if path == "" {
		return "the default policy"
	}
	return "the policy in " + path
}

// PrintPolicy prints the permissions that policy grants.
func (renderer Renderer) PrintPolicy(policy access.Policy) {
	table := tabwriter.NewWriter(renderer.Out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "CLASS\tMODE\tAN AGENT\tAN OPERATOR\tCOVERS")
	for _, class := range [][2]string{
		{"slice", "the farm's own files and records"},
		{"queue", "submitting and changing jobs"},
		{"start", "starting, resuming, heating and G-code"},
		{"pause", "pausing a print"},
		{"cancel", "cancelling a print, and the emergency stop"},
		{"profile", "saving slicer profiles"},
		{"buy", "ordering filament"},
	} {
		mode := policy.Mode(access.Class(class[0]), "")
		agentPermission := map[access.Mode]string{
			access.ModeAllow: "may",
			access.ModeAsk:   "asks first",
			access.ModeOff:   "may not",
		}[mode]
		fmt.Fprintf(
			table,
			"%s\t%s\t%s\t%s\t%s\n",
			class[0],
			mode,
			agentPermission,
			FormatPermission(mode != access.ModeOff || access.Class(class[0]).IsStop()),
			class[1],
		)
	}
	_ = table.Flush()
	fmt.Fprintf(
		renderer.Out,
		"\nAn agent %s approve its own request.\nThe watch %s pause a print by itself.\n",
		FormatPermission(policy.ClientMayApprove),
		FormatPermission(policy.WatchMayPause),
	)
	fmt.Fprintf(
		renderer.Out,
		"For a hazard, the watch %s end the print and the heating by itself.\n",
		FormatPermission(policy.WatchMayStopHazard),
	)
	for _, id := range slices.Sorted(maps.Keys(policy.Printers)) {
		var clauses []string
		for _, class := range slices.Sorted(maps.Keys(policy.Printers[id].Classes)) {
			clauses = append(clauses, fmt.Sprintf("%s is %s", class, policy.Mode(class, id)))
		}
		if policy.CanWatchStopHazard(id) != policy.WatchMayStopHazard {
			clauses = append(
				clauses,
				"the watch "+FormatPermission(policy.CanWatchStopHazard(id))+" stop it for a hazard",
			)
		}
		clauses = append(
			clauses,
			"the watch "+FormatPermission(policy.CanWatchPause(id))+" pause it",
			"an agent's job "+FormatPermission(policy.CanStart(id, false))+" start on it unreleased",
		)
		fmt.Fprintf(renderer.Out, "On %s: %s.\n", terminal.Sanitize(id), strings.Join(clauses, "; "))
	}
}

// FormatPermission returns "may" if isPermitted is true, and otherwise "may not".
func FormatPermission(isPermitted bool) string {
	if isPermitted {
		return "may"
	}
	return "may not"
}

// PrintPrinters prints the configuration entries in printers without their secrets.
func (renderer Renderer) PrintPrinters(printers []config.Printer) {
	table := tabwriter.NewWriter(renderer.Out, 0, 0, 2, ' ', 0)
	for _, p := range printers {
		fmt.Fprintln(table, terminal.Sanitize(strings.Join([]string{
			p.ID,
			p.Kind,
			p.Address(),
			p.VerifiedSerial(),
			describeEntry(p),
		}, "\t")))
	}
	_ = table.Flush()
}

func describeEntry(p config.Printer) string {
	properties := []string{p.Model}
	if p.NozzleMM != 0 {
		properties = append(properties, fmt.Sprintf("%g mm", p.NozzleMM))
	}
	for _, f := range p.Filaments {
		properties = append(properties, strings.TrimSpace(f.Material+" "+f.Color))
	}
	if len(p.Groups) > 0 {
		properties = append(properties, "in "+strings.Join(p.Groups, " and "))
	}
	return strings.TrimPrefix(strings.Join(properties, ", "), ", ")
}
