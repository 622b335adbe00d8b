package access

import "context"

// Role determines a caller's permissions.
type Role string

// The values of Role. RoleViewer, RoleAgent and RoleOperator can be assigned to a token. The broker assigns RoleWatch
// and RoleService to built-in services.
const (
	RoleViewer   Role = "viewer"
	RoleAgent    Role = "agent"
	RoleOperator Role = "operator"
	// RoleWatch may call read operations, pause a printer that has a STOP alarm, and stop a printer that has a hazard.
	RoleWatch Role = "watch"
	// RoleService may call read operations, and the ClassSlice operations, which modify only the farm's stored files.
	RoleService Role = "service"
)

// Caller is the identity of a call's sender, as authenticated by the broker.
type Caller struct {
	Name string `json:"name"`
	Role Role   `json:"role"`
	// AllowDirs are the directories that a local `printherd mcp` may read files from, in addition to the farm's allowed
	// directories.
	AllowDirs []string `json:"allow_dirs,omitempty"`
}

// AsAgent returns the caller without operator permissions, under a name that is distinct from the operator's.
func (c Caller) AsAgent() Caller {
	if c.Role == RoleOperator {
		return Caller{Name: c.Name + "'s assistant", Role: RoleAgent}
	}
	return c
}

// LocalCaller is the caller name of a local `printherd mcp`. No token can have this name.
const LocalCaller = "mcp:local"

type callerKey struct{}

// WithCaller returns a copy of ctx that carries caller, the authenticated caller of an HTTP request, for its handler.
func WithCaller(ctx context.Context, caller Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// CallerFromContext returns the caller that WithCaller stored, or a Caller with no role.
func CallerFromContext(ctx context.Context) Caller {
	caller, _ := ctx.Value(callerKey{}).(Caller)
	return caller
}
