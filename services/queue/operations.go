package queue

import (
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/operation"
)

func (q *queue) declareOperations() []operation.Operation {
	return []operation.Operation{
		queueapi.JobSubmitOp.Declare(
			operation.Spec{
				Class: access.ClassQueue,
				Description: "Queue a stored file. Once an operator releases the job, by submitting or approving " +
					"it, its copies start on suitable printers with clear plates. A job that only lacks filament " +
					"waits and reports it.",
			},
			q.planSubmit,
			q.runSubmit,
		),
		queueapi.JobImportOp.Declare(
			operation.Spec{
				Class:       access.ClassQueue,
				Description: "Queue up to 1,000 jobs from a CSV. If any row is invalid, none is queued.",
			},
			q.planImport,
			q.runImport,
		),
		operation.NewGated(
			operation.Spec{
				Name:       "job_edit",
				Class:      access.ClassQueue,
				Idempotent: true,
				Description: "Edit an open job. More copies, more printers, another color or unstaffed pauses need " +
					"a new release.",
			},
			q.planEdit,
			q.runEdit,
		),
		queueapi.JobHoldOp.Declare(
			operation.Spec{
				Class:       access.ClassQueue,
				Idempotent:  true,
				Description: "Hold a job's unstarted copies until job_release.",
			},
			q.planHold,
			q.runHold,
		),
		queueapi.JobReleaseOp.Declare(
			operation.Spec{
				Class:      access.ClassStart,
				Idempotent: true,
				Description: "Request a job's release and remove its hold, so that its copies start without " +
					"further approval.",
			},
			q.planRelease,
			q.runRelease,
		),
		queueapi.JobCancelOp.Declare(
			operation.Spec{
				Class:       access.ClassQueue,
				Destructive: true,
				Idempotent:  true,
				Description: "Cancel a job's unstarted copies. Running prints continue; printer_cancel stops one.",
			},
			q.planCancel,
			q.runCancel,
		),
		queueapi.JobGetOp.Declare(
			operation.Spec{Description: "Show a job with its attempts, and wait reason."},
			q.getJob,
		),
		operation.NewRead(operation.Spec{
			Name: "job_wait",
			Description: "Wait until a job is printed, done, held or cancelled, or until wait_s elapses, and " +
				"return it.",
		}, q.waitForJob),
		queueapi.JobListOp.Declare(operation.Spec{Description: "List jobs with wait reasons."}, q.listJobs),

		queueapi.PlateClearOp.Declare(
			operation.Spec{
				Class: access.ClassOperator,
				Description: "Record that a printer's plate is empty, so that the next job can start. Only an " +
					"operator who inspected it may confirm this.",
			},
			q.planPlateClear,
			q.runPlateClear,
		),
		operation.NewGated(
			operation.Spec{
				Name:  "start_settle",
				Class: access.ClassOperator,
				Description: "Record an operator's finding on a printer's unconfirmed start. Its plate must then " +
					"be cleared.",
			},
			q.planResolveStart,
			q.runResolveStart,
		),
		operation.NewGated(operation.Spec{
			Name: "attempt_close", Class: access.ClassOperator,
			Description: "Close a job's attempt on a printer that was removed or replaced, and count its good parts.",
		}, q.planAttemptClose, q.runAttemptClose),
		queueapi.PrinterServiceOp.Declare(
			operation.Spec{
				Class:      access.ClassSlice,
				Idempotent: true,
				Description: "Take a printer out of service, return it to service (also after a hold for failures " +
					"or a hazard), or record maintenance.",
			},
			q.planPrinterService,
			q.runPrinterService,
		),
		queueapi.QueueStatusOp.Declare(
			operation.Spec{
				Description: "For each printer: plate contents, next job, idle reason and due maintenance.",
			},
			q.getStatus,
		),

		queueapi.QueuePlanOp.Declare(
			operation.Spec{
				Description: "Forecast when each open job is printed and which are late, given the staffed hours. " +
					"The dispatcher follows the same plan.",
			},
			q.getPlan,
		),
		queueapi.NightPlanOp.Declare(
			operation.Spec{
				Description: "Before unstaffed hours: each printer's next job, the spool swaps that unblock most " +
					"work, and printers unfit to run overnight.",
			},
			q.planNight,
		),
	}
}
