// Package errcode defines the error codes and the typed reasons that cross the bus. It imports only the standard
// library.
package errcode
