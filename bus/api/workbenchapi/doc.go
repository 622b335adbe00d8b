// Package workbenchapi defines the messages, subjects and stores of the workbench service.
package workbenchapi
