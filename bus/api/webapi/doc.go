// Package webapi defines the messages, subjects and stores of the web service.
package webapi
