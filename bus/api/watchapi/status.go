package watchapi

import (
	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/wire"
)

// WatchStatusInput is the input of watch_status.
type WatchStatusInput struct {
	PrinterID      string `json:"printer,omitempty" maxlen:"64" doc:"One printer; by default all with a print in progress."`
	IncludeSignals bool   `json:"signals,omitempty" doc:"With printer: add each signal's values over the layers."`
	Offset         int    `json:"offset,omitempty" min:"0" max:"1000000" doc:"How many prints to skip."`
	Limit          int    `json:"limit,omitempty" min:"1" max:"1000" default:"20"`
}

// WatchStatus is the result of watch_status.
type WatchStatus struct {
	Prints  []WatchedPrint `json:"prints"`
	HasMore bool           `json:"more,omitempty" doc:"Increase offset for the next page."`
	// Problem describes why the watch service is unhealthy.
	Problem string `json:"problem,omitempty"`
}

// WatchedPrint is the watch service's state for one printer's latest print.
type WatchedPrint struct {
	PrinterID string     `json:"printer"`
	PrintID   string     `json:"print,omitempty"`
	Level     AlarmLevel `json:"level"`
	Checks    []Check    `json:"checks"`
	Signals   []Signal   `json:"signals,omitempty"`
}

// Check is one failure mode of a print, and whether the watch service can detect it.
type Check struct {
	Name      string     `json:"name"`
	IsWatched bool       `json:"watched"`
	Level     AlarmLevel `json:"level,omitempty"`
	// Evidence holds the current values, or the reason why IsWatched is false.
	Evidence string `json:"evidence"`
}

// Signal is a series of values over the layers of a print. For a long print it is downsampled to the maximum of each
// group of layers, so that Points has fewer than 256 elements.
type Signal struct {
	Name string `json:"name" doc:"May be set by a reporter: untrusted text."`
	Unit string `json:"unit"`
	// Source is the reporter of a measured series. It is empty for the printer's own telemetry.
	Source string       `json:"source,omitempty"`
	Points []LayerValue `json:"points"`
	// Tolerance is the value at which the signal is a fault, where one is fixed or learned.
	Tolerance *float64 `json:"tolerance,omitempty"`
	// Projection holds the two endpoints of the line that a Projection describes.
	Projection []LayerValue `json:"projection,omitempty"`
	Marks      []AlarmMark  `json:"marks,omitempty"`
}

// LayerValue is a layer's number and a value.
type LayerValue [2]float64

// AlarmMark is the layer at which an alarm reached a level.
type AlarmMark struct {
	LayerNumber int        `json:"layer"`
	Level       AlarmLevel `json:"level"`
	AlarmID     string     `json:"alarm_id"`
}

// ReportResult is the result of watch_report.
type ReportResult struct {
	Level   AlarmLevel `json:"level" doc:"Of this series."`
	AlarmID string     `json:"alarm_id,omitempty"`
}

// WatchHealth is the health status of the watch service.
type WatchHealth struct {
	// Problem is empty while the watch service is healthy.
	Problem string `json:"problem,omitempty"`
	// HasAlarm is set if an alarm already reports Problem.
	HasAlarm bool `json:"alarmed,omitempty"`
}

const (
	// GetHealth responds with the health status of the watch service.
	GetHealth bus.Endpoint[wire.None, WatchHealth] = "watch.health"
	// GetCameraFrame responds with the frame that is being scored, or with errcode.NotFound. The request is the secret
	// in the last segment of a CameraFramePath URL, which expires after a few seconds.
	GetCameraFrame bus.Endpoint[string, wire.Image] = "watch.frame"
)

// CameraFramePath is where the web service serves GetCameraFrame, to any client that has the secret.
const CameraFramePath = "/frames/"

// WatchBucket and SnapshotsBucket are the watch service's private key-value stores.
const (
	WatchBucket     = "watch"
	SnapshotsBucket = "alarm_snapshots"
)
