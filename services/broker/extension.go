package broker

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/wire"
)

// checkExtension returns an error if entry, an extension's operation, violates an invariant that the typed helper
// guarantees. Its name must start with the extension's name, so that it cannot impersonate a built-in operation even
// while that operation's service is down.
func checkExtension(entry *catalogEntry) error {
	prefix := strings.ReplaceAll(strings.ToLower(string(entry.service)), "-", "_") + "_"
	if !strings.HasPrefix(entry.spec.Name, prefix) {
		return fmt.Errorf("name %.64q is invalid; expected the prefix %q", entry.spec.Name, prefix)
	}
	for _, raw := range []wire.RawJSON{entry.spec.Input, entry.spec.Output} {
		var schema jsonschema.Schema
		if json.Unmarshal(raw, &schema) != nil || schema.Type != "object" {
			return fmt.Errorf(
				`input_schema and output_schema must be JSON Schemas with "type": "object", actual type %.64q`,
				schema.Type,
			)
		}
	}
	_, err := entry.getValidator()
	return err
}

// checkPlan rejects plan contents that are reserved for the queue or the watch service. It requires approval before an
// extension heats or moves a printer, since an extension may skip the fleet service's checks.
func checkPlan(service bus.User, plan *operation.Plan) error {
	if len(plan.JobAuthorizations) > 0 && service != bus.UserQueue {
		return errcode.Errorf(
			errcode.Forbidden,
			"plan of service %s contains a job authorization, which is restricted to the queue service",
			service,
		)
	}
	if plan.IsEssential && service != bus.UserWatch {
		return errcode.Errorf(
			errcode.Forbidden,
			"plan of service %s is marked essential, which is restricted to the watch service",
			service,
		)
	}
	for _, command := range plan.Commands {
		if command.Kind.IsQueueOnly() || !wire.IsValidName(command.PrinterID) {
			return errcode.Errorf(
				errcode.Forbidden,
				"plan of service %s contains command %q for printer %q, which is not permitted in an operation; "+
					"use job_submit to start a print",
				service,
				command.Kind,
				command.PrinterID,
			)
		}
		if service.IsExtension() && !command.Kind.Class().IsStop() {
			plan.AlwaysNeedsApproval = true
		}
	}
	return nil
}
