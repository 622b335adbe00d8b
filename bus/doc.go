// Package bus is the transport between printherd's services. Its subpackages define the rest of their contract.
//
// An [Endpoint] is a request with one response. It is delivered at most once and never retried, so an error other than
// the handler's own leaves the outcome unknown. Each request runs in its own goroutine, so a slow one delays no other.
//
// A [Topic] is a broadcast, delivered in the publisher's order to the current subscribers. A slow subscriber loses
// messages, and the publisher never blocks.
package bus
