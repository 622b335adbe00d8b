package notifyapi

import "github.com/printherd/printherd/bus/operation"

// The operations of the notify service that other packages call.
const (
	NightDigestOp operation.ReadOp[DigestInput, Digest] = "night_digest"
)
