package queueapi

import "github.com/printherd/printherd/bus/store"

// PlateState determines whether a print may start on a printer's plate.
type PlateState string

// The values of PlateState.
const (
	PlateUnknown  PlateState = "unknown"
	PlateClear    PlateState = "clear"
	PlateOccupied PlateState = "occupied"
)

// PlateSummary is the state of one printer's plate that the queue publishes.
type PlateSummary struct {
	PlateState PlateState `json:"plate"`
}

// Plates is indexed by printer id, and only the queue writes it. A printer without a value has PlateUnknown.
// A value is PlateClear only while the queue's own stored record is, also after a crash or a failed write.
const Plates store.Bucket[PlateSummary] = "plates"
