package queue

import (
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/services/queue/internal/job"
	"github.com/printherd/printherd/services/queue/internal/match"
	"github.com/printherd/printherd/services/queue/internal/plate"
)

// maxIdleReasonJobs limits the number of jobs that findIdleReason checks, so that it does not scan the entire queue for
// each idle printer.
const maxIdleReasonJobs = 200

// findIdleReason returns the result of findPrinterCondition or, if p is free, the reason derived from the job that
// passes the most checks on p.
func (q *queue) findIdleReason(p *printerState) queueapi.IdleReason {
	if !p.isReady() || p.record.Next != nil || p.isBlocked {
		return q.findPrinterCondition(p)
	}
	var closestJob *jobState
	closestReason := match.NotTargeted
	for _, jobEntry := range q.openJobs[:min(maxIdleReasonJobs, len(q.openJobs))] {
		if !jobEntry.isPending() {
			continue
		}
		if reason := q.findBlockReason(jobEntry, p); reason > closestReason {
			closestReason, closestJob = reason, jobEntry
		}
	}
	if closestJob == nil {
		return queueapi.IdleReason{Code: queueapi.IdleNoJob}
	}
	compatibility := closestJob.FindCompatibility(&p.Target)
	code := queueapi.IdleClaimPending
	params := queueapi.IdleParams{JobName: closestJob.Name}
	switch closestReason {
	case match.Incompatible:
		code = queueapi.IdleJobIncompatible
		params.Incompatibility = compatibility.Incompatibility
	case match.StartsDisabled:
		return queueapi.IdleReason{Code: queueapi.IdleStartsDisabled}
	case match.Unauthorized:
		code = queueapi.IdleJobUnreleased
	case match.FilamentMissing, match.FilamentInsufficient:
		code, params.Filament = queueapi.IdleFilamentMissing, job.DescribeFilaments(compatibility.Filaments)
	case match.PauseUnstaffed:
		code, params.PauseWait = queueapi.IdlePauseUnstaffed, q.findPauseWait(closestJob, compatibility.Variant)
	case match.NotTargeted, match.NotBlocked:
	}
	return queueapi.IdleReason{Code: code, Params: params}
}

// findPrinterCondition returns the activity or required action of p, regardless of the waiting jobs.
func (q *queue) findPrinterCondition(p *printerState) queueapi.IdleReason {
	attempt, isUnconfirmed := p.record.FindAttempt(plate.Attempt.IsUnconfirmed)
	next := p.record.Next
	isClaimed := next != nil && next.IsClaimed
	var code queueapi.IdleCode
	var params queueapi.IdleParams
	switch {
	case isUnconfirmed && attempt.State == queueapi.AttemptUnknown:
		code = queueapi.IdleStartUnconfirmed
		params.JobName = attempt.Name
	case isUnconfirmed:
		code = queueapi.IdleStarting
		params.JobName = attempt.Name
	case p.isSafetyBlocked():
		return p.findSafetyBlock()
	case p.State.IsBusy():
		code, params.State = queueapi.IdleBusy, p.State
	case p.record.OutOfServiceReason != "":
		code = queueapi.IdleOutOfService
		params.Message = p.record.OutOfServiceReason
	case p.State == printer.StateError:
		code, params.Message = queueapi.IdleError, p.Message
	case p.ConnectionState != printer.ConnectionOK || p.State != printer.StateIdle:
		code = queueapi.IdleUnavailable
		params = queueapi.IdleParams{State: p.State, ConnectionState: p.ConnectionState, Message: p.Message}
	case p.Print.IsRunning():
		code = queueapi.IdleEndingPrint
	case p.isEjecting:
		code = queueapi.IdleEjecting
	case p.record.Plate != queueapi.PlateClear:
		code = queueapi.IdlePlateNotClear
		params.PlateState = p.record.Plate
	case isClaimed && next.State == queueapi.AttemptStaged && q.findFullCircuit(p) != "":
		code, params = queueapi.IdleCircuitFull, queueapi.IdleParams{JobName: next.Name, Circuit: q.findFullCircuit(p)}
	case isClaimed:
		code, params.JobName = queueapi.IdleUploading, next.Name
	case p.isReserved:
		code = queueapi.IdleReserved
	case p.isBlocked && p.lastErrorMessage != "":
		code = queueapi.IdleRetryPending
		params.Message = p.lastErrorMessage
	default:
		code = queueapi.IdleFree
	}
	return queueapi.IdleReason{Code: code, Params: params}
}

// findSafetyBlock returns the cause of isSafetyBlocked, which must be true.
func (p *printerState) findSafetyBlock() queueapi.IdleReason {
	if p.stopAlarm == nil {
		fault, _ := p.FindHazardFault()
		return queueapi.IdleReason{Code: queueapi.IdleHazardFault, Params: queueapi.IdleParams{Message: fault.Message}}
	}
	code := queueapi.IdleStopAlarm
	if p.stopAlarm.IsHazard {
		code = queueapi.IdleHazardAlarm
	}
	return queueapi.IdleReason{Code: code, Params: queueapi.IdleParams{Message: p.stopAlarm.Message}}
}
