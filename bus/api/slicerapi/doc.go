// Package slicerapi defines the messages, subjects and stores of the slicer service.
package slicerapi
