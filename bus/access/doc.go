// Package access defines callers, their roles, and the policy that authorizes their calls. It imports no transport.
package access
