// Package notifyapi defines the messages, subjects and stores of the notify service.
package notifyapi
