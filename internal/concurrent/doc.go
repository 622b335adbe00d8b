// Package concurrent provides helpers for periodic tasks and for signaling goroutines.
package concurrent
