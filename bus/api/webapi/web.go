package webapi

import (
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/printer"
)

// SessionsBucket and ThemesBucket are the web service's private key-value stores.
const (
	SessionsBucket = "wall_sessions"
	ThemesBucket   = "wall_themes"
)

// The web service's routes, in addition to those of the operations.
const (
	// OverviewPath responds to GET with an Overview, without an action log entry.
	OverviewPath = "/api/v1/wall/overview"
	// SessionsPath responds to POST with a SignInLink for the bearer token. DELETE revokes all sessions of the token.
	SessionsPath = "/api/v1/wall/sessions"
)

// SignInLink is a single-use URL that creates a browser session.
type SignInLink struct {
	URL       string    `json:"url"`
	ExpiresAt time.Time `json:"expires_at"`
}

// SignOutResult counts the revoked sessions and unused sign-in links.
type SignOutResult struct {
	RevokedCount int `json:"ended"`
}

// Overview is the state of the farm that the wall displays.
type Overview struct {
	Printers        []PrinterOverview           `json:"printers"`
	Alarms          []watchapi.Alarm            `json:"alarms"`
	Requests        []brokerapi.ApprovalRequest `json:"requests"`
	LateJobs        []string                    `json:"late_jobs"`
	WaitingJobCount int                         `json:"waiting_jobs"`
	// UnresponsiveServices lists the services that did not respond, whose data is missing or stale.
	UnresponsiveServices []bus.User `json:"silent_services"`
}

// PrinterOverview is one printer of an Overview.
type PrinterOverview struct {
	ID         string              `json:"id"`
	Model      string              `json:"model"`
	Groups     []string            `json:"groups"`
	State      printer.State       `json:"state"`
	PlateState queueapi.PlateState `json:"plate"`
	// Label summarizes State and PlateState. Note is the print's name, or the reason why there is no print.
	Label         string              `json:"label"`
	Note          string              `json:"note"`
	Level         watchapi.AlarmLevel `json:"level"`
	NeedsOperator bool                `json:"needs_person"`
	Progress      float64             `json:"progress"`
	RemainingS    float64             `json:"remaining_s"`
	// LockReason describes why the printer accepts no commands, including pause, and the remedy.
	LockReason string `json:"locked,omitempty"`
}
