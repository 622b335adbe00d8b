// Package brokerapi defines the messages, subjects and stores of the broker service.
package brokerapi
