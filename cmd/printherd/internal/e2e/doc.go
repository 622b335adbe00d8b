// Package e2e holds the integration tests: those that need several services or the built binary.
package e2e
