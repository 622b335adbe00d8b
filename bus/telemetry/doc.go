// Package telemetry keeps a copy of every printer's state from the frames that the connector supervisors publish.
//
// Frames are numbered, so a subscriber detects a lost frame and requests the complete state again.
package telemetry
