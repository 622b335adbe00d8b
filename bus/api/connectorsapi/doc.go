// Package connectorsapi defines the messages, subjects and stores of the connectors service.
package connectorsapi
