package queueapi

import (
	"fmt"
	"strings"
	"time"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
)

// Incompatibility is the reason why a job has no file that is compatible with a printer's hardware.
type Incompatibility = errcode.Reason[IncompatibilityCode, IncompatibilityParams]

// IncompatibilityCode enumerates the causes of an Incompatibility.
type IncompatibilityCode string

// The values of IncompatibilityCode.
const (
	IncompatibleUntilSliced IncompatibilityCode = "slicing_pending"
	IncompatibleSliceFailed IncompatibilityCode = "slicing_failed"
	IncompatiblePreflight   IncompatibilityCode = "preflight_failed"
)

// IncompatibilityParams are the parameters of an Incompatibility.
type IncompatibilityParams struct {
	// Message is the error of the slicer or of printer.Preflight.
	Message string `json:"message,omitempty"`
}

// DescribeIncompatibility returns reason as a clause.
func DescribeIncompatibility(reason Incompatibility) string {
	if reason.Code == IncompatibleUntilSliced {
		return "the model is being sliced"
	}
	return reason.Params.Message
}

// PauseWait is the reason why the scheduled pauses of a job currently prevent the job from starting.
type PauseWait = errcode.Reason[PauseWaitCode, PauseWaitParams]

// PauseWaitCode enumerates the causes of a PauseWait.
type PauseWaitCode string

// The values of PauseWaitCode.
const (
	PausesUnknown       PauseWaitCode = "unknown"
	PausesUnschedulable PauseWaitCode = "unschedulable"
	PausesUnstaffed     PauseWaitCode = "unstaffed"
)

// PauseWaitParams are the parameters of a PauseWait.
type PauseWaitParams struct {
	Pauses []printer.ScheduledPause `json:"pauses,omitempty"`
	// NextStartAt is set for PausesUnstaffed, in the farm's time zone.
	NextStartAt time.Time `json:"next_start_at,omitzero"`
}

// DescribePauseWait returns reason as a clause.
func DescribePauseWait(reason PauseWait) string {
	params := reason.Params
	switch reason.Code {
	case PausesUnknown:
		return "the library is reading its file for scheduled pauses"
	case PausesUnschedulable:
		return fmt.Sprintf(
			"it pauses at %s, and no start time puts every pause in the staffed hours; extend queue.staffed_hours, "+
				"or set allow_unstaffed_pauses with job_edit",
			printer.DescribePauseLayers(params.Pauses),
		)
	case PausesUnstaffed:
		return fmt.Sprintf("it pauses at %s, which must fall in staffed hours; its next possible start is %s",
			printer.DescribePauseLayers(params.Pauses), params.NextStartAt.Format("Mon 2 Jan 15:04"))
	}
	return ""
}

// IdleReason is the reason why a printer is not starting a print.
type IdleReason = errcode.Reason[IdleCode, IdleParams]

// IdleCode enumerates the causes of an IdleReason.
type IdleCode string

// The values of IdleCode that describe the printer, with the fields of IdleParams that each sets.
const (
	IdleStartUnconfirmed IdleCode = "start_unconfirmed" // JobName
	IdleStarting         IdleCode = "starting"          // JobName
	IdleHazardAlarm      IdleCode = "hazard_alarm"      // Message
	IdleStopAlarm        IdleCode = "stop_alarm"        // Message
	IdleHazardFault      IdleCode = "hazard_fault"      // Message
	IdleBusy             IdleCode = "busy"              // State
	IdleOutOfService     IdleCode = "out_of_service"    // Message
	IdleError            IdleCode = "error"             // Message
	IdleUnavailable      IdleCode = "unavailable"       // State, ConnectionState, Message
	IdleEndingPrint      IdleCode = "ending_print"
	IdleEjecting         IdleCode = "ejecting"
	IdlePlateNotClear    IdleCode = "plate_not_clear" // PlateState
	IdleCircuitFull      IdleCode = "circuit_full"    // JobName, Circuit
	IdleUploading        IdleCode = "uploading"       // JobName
	IdleReserved         IdleCode = "reserved"
	IdleRetryPending     IdleCode = "retry_pending" // Message
	IdleFree             IdleCode = "free"
)

// The values of IdleCode that describe the highest-ranked job for an available printer, with the fields of IdleParams
// that each sets.
const (
	IdleNoJob           IdleCode = "no_job"
	IdleJobIncompatible IdleCode = "job_incompatible" // JobName, Incompatibility
	IdleStartsDisabled  IdleCode = "starts_disabled"
	IdleJobUnreleased   IdleCode = "job_unreleased"   // JobName
	IdleFilamentMissing IdleCode = "filament_missing" // JobName, Filament
	IdlePauseUnstaffed  IdleCode = "pause_unstaffed"  // JobName, PauseWait
	IdleClaimPending    IdleCode = "claim_pending"    // JobName
)

// IdleParams are the parameters of an IdleReason.
type IdleParams struct {
	JobName string `json:"job_name,omitempty"`
	// Message is free text from a printer, an alarm, an operator or an error.
	Message         string                  `json:"message,omitempty"`
	State           printer.State           `json:"state,omitempty"`
	ConnectionState printer.ConnectionState `json:"health,omitempty"`
	PlateState      PlateState              `json:"plate,omitempty"`
	Circuit         string                  `json:"circuit,omitempty"`
	// Filament names the materials and colors to load.
	Filament        string          `json:"filament,omitempty"`
	Incompatibility Incompatibility `json:"incompatibility,omitzero"`
	PauseWait       PauseWait       `json:"pause_wait,omitzero"`
}

// DescribeIdleReason returns reason as a predicate whose subject is the printer.
func DescribeIdleReason(reason IdleReason) string {
	prefix, summary := renderIdleReason(reason)
	return prefix + summary
}

// SummarizeIdleReason returns reason as a label, which is DescribeIdleReason's text without its prefix and has no
// subject.
func SummarizeIdleReason(reason IdleReason) string {
	_, summary := renderIdleReason(reason)
	return summary
}

// renderIdleReason returns the text of reason. prefix holds the leading words that DescribeIdleReason includes and
// SummarizeIdleReason omits.
func renderIdleReason(reason IdleReason) (prefix, summary string) {
	const copulaPrefix, freePrefix = "is ", "is free: "
	params := reason.Params
	clause := strings.TrimSuffix(params.Message, ".")
	switch reason.Code {
	case IdleStartUnconfirmed:
		return "", fmt.Sprintf("never confirmed the start of %q; look at it, and use start_settle", params.JobName)
	case IdleStarting:
		return copulaPrefix, fmt.Sprintf("starting %q", params.JobName)
	case IdleHazardAlarm:
		return "", fmt.Sprintf(
			"has a STOP alarm for a hazard (%s); inspect it, use alarm_ack, and then printer_service puts it back",
			clause,
		)
	case IdleStopAlarm:
		return "", fmt.Sprintf("has a STOP alarm (%s); nothing starts there until it clears", clause)
	case IdleHazardFault:
		return "", fmt.Sprintf("reports a hazard (%s); nothing starts there meanwhile", clause)
	case IdleBusy:
		return copulaPrefix, string(params.State)
	case IdleOutOfService:
		return copulaPrefix, fmt.Sprintf("out of service (%s); printer_service puts it back", params.Message)
	case IdleError:
		return "", strings.TrimSpace("has an error. " + params.Message)
	case IdleUnavailable:
		return copulaPrefix, strings.TrimSpace(
			fmt.Sprintf("%s (%s). %s", params.State, params.ConnectionState, params.Message),
		)
	case IdleEndingPrint:
		return copulaPrefix, "ending its print"
	case IdleEjecting:
		return copulaPrefix, "ejecting its part"
	case IdlePlateNotClear:
		return "", fmt.Sprintf("needs its plate (%s) cleared with plate_clear", params.PlateState)
	case IdleCircuitFull:
		return "", fmt.Sprintf(
			"starts %q once fewer printers are heating on the circuit %q",
			params.JobName,
			params.Circuit,
		)
	case IdleUploading:
		return copulaPrefix, fmt.Sprintf("receiving %q, and then starts it", params.JobName)
	case IdleReserved:
		return copulaPrefix, "kept free for an urgent order until somebody is back; a priority above 0 starts a job now"
	case IdleRetryPending:
		return "", "will be tried again shortly: " + params.Message
	case IdleFree:
		return copulaPrefix, "free"
	case IdleNoJob:
		return freePrefix, "no job is waiting for it"
	case IdleJobIncompatible:
		cause := DescribeIncompatibility(params.Incompatibility)
		return freePrefix, fmt.Sprintf("no waiting job suits it (%q: %s)", params.JobName, cause)
	case IdleStartsDisabled:
		return freePrefix, "the policy turns starting off for it"
	case IdleJobUnreleased:
		return freePrefix, fmt.Sprintf("%q needs a person's release", params.JobName)
	case IdleFilamentMissing:
		return freePrefix, fmt.Sprintf("load %s to run %q", params.Filament, params.JobName)
	case IdlePauseUnstaffed:
		return freePrefix, fmt.Sprintf("%q waits, since %s", params.JobName, DescribePauseWait(params.PauseWait))
	case IdleClaimPending:
		return copulaPrefix, fmt.Sprintf("about to take %q", params.JobName)
	}
	return "", ""
}
