package brokerapi

import (
	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/token"
	"github.com/printherd/printherd/bus/wire"
)

// The broker's subjects for the operation catalog, service readiness, authentication and the policy.
const (
	// GetCatalog lists the operations.
	GetCatalog bus.Endpoint[wire.None, operation.Catalog] = "broker.catalog"
	// ListReadyServices lists the services that have registered and are alive.
	ListReadyServices bus.Endpoint[wire.None, []bus.User] = "broker.ready"
	// CatalogChanged signals that the response of GetCatalog has changed.
	CatalogChanged bus.Topic[wire.None] = "event.catalog"
	// Authenticate resolves a bearer token to its Caller, or fails with errcode.Unauthorized.
	Authenticate bus.Endpoint[string, access.Caller] = "broker.authenticate"
	// GetPolicy returns the policy, which does not change while the broker runs.
	GetPolicy bus.Endpoint[wire.None, access.Policy] = "broker.policy"
)

// CommandTokenRequest is the queue's request for the token of one command of a job.
type CommandTokenRequest struct {
	Command printer.Command `json:"command"`
	JobID   string          `json:"job,omitempty"`
	// SourceFileID is the mesh that Command.FileID was sliced from, if the job is a mesh.
	SourceFileID  string                        `json:"source,omitempty"`
	Authorization *token.SignedJobAuthorization `json:"release,omitempty"`
	// NeedsAuthorization is set for a file whose start the policy alone cannot authorize.
	NeedsAuthorization bool `json:"needs_release,omitempty"`
}

// Authorize and GetPublicKey are the broker's endpoints for issuing and verifying command tokens.
const (
	// Authorize logs a CommandTokenRequest and responds with the signed command, if the policy or a job authorization
	// permits the command.
	Authorize bus.Endpoint[CommandTokenRequest, token.SignedCommand] = "broker.authorize"
	// GetPublicKey returns the Ed25519 key that verifies tokens.
	GetPublicKey bus.Endpoint[wire.None, []byte] = "broker.public_key"
)

// RequestsBucket and AlarmApprovalsBucket are the broker's private key-value stores.
const (
	RequestsBucket       = "requests"
	AlarmApprovalsBucket = "alarm_approvals"
)
