//go:build !linux

package connectors

import "net"

// OptimizeIdleReads returns conn unchanged: the optimization is implemented only for Linux.
func OptimizeIdleReads(conn net.Conn) net.Conn { return conn }
