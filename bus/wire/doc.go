// Package wire defines the JSON encoding and the basic types of bus messages. It imports no transport.
//
// A nil slice is encoded as []. time.Duration is not allowed: use a number, with the unit in its name.
package wire
