// Package historyapi defines the messages, subjects and stores of the history service.
package historyapi
