package queueapi

import (
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/wire"
)

// The operations of the queue service that other packages call.
const (
	JobSubmitOp      operation.GatedOp[JobSubmitInput, Job]                     = "job_submit"
	JobImportOp      operation.GatedOp[JobImportInput, JobImportResult]         = "job_import"
	JobHoldOp        operation.GatedOp[JobRef, Job]                             = "job_hold"
	JobReleaseOp     operation.GatedOp[JobRef, Job]                             = "job_release"
	JobCancelOp      operation.GatedOp[JobRef, Job]                             = "job_cancel"
	JobGetOp         operation.ReadOp[JobRef, JobDetail]                        = "job_get"
	JobListOp        operation.ReadOp[JobListInput, JobList]                    = "job_list"
	PlateClearOp     operation.GatedOp[PlateClearInput, PlateClearResult]       = "plate_clear"
	PrinterServiceOp operation.GatedOp[PrinterServiceInput, PrinterQueueStatus] = "printer_service"
	QueueStatusOp    operation.ReadOp[QueueStatusInput, QueueStatus]            = "queue_status"
	QueuePlanOp      operation.ReadOp[QueuePlanInput, QueuePlan]                = "queue_plan"
	NightPlanOp      operation.ReadOp[wire.None, NightPlan]                     = "night_plan"
)
