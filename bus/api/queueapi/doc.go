// Package queueapi defines the messages, subjects and stores of the queue service.
package queueapi
