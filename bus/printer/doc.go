// Package printer defines a printer's status, capabilities and commands, and checks a sliced file against a printer.
// It imports no transport, so that a driver can use it.
package printer
