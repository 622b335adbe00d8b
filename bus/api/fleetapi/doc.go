// Package fleetapi defines the messages, subjects and stores of the fleet service.
package fleetapi
