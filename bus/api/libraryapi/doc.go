// Package libraryapi defines the messages, subjects and stores of the library service.
package libraryapi
