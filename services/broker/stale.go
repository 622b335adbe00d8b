package broker

import (
	"context"
	"time"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/internal/concurrent"
)

const (
	recheckInterval = 10 * time.Second
	// maxFailedRechecks is the number of consecutive planning failures after which a request is withdrawn. That many
	// rechecks take longer than a restart or a brief disconnection.
	maxFailedRechecks = 3
)

// withdrawStaleRequests withdraws a request for a printer once its call can no longer be planned, such as a resume
// after the print was cancelled. A stop request is kept, since its printer may only be unreachable.
func (b *broker) withdrawStaleRequests(ctx context.Context) {
	var failureCounts map[string]int
	concurrent.RunPeriodically(ctx, recheckInterval, func() {
		previousCounts := failureCounts
		failureCounts = map[string]int{}
		for _, req := range b.requests.listMatchingRequests(func(req *request) bool {
			return req.PrinterID != "" &&
				!req.Class.IsStop()
		}) {
			err := b.replanCall(ctx, req.Call)
			if code := errcode.CodeOf(err); code != errcode.Refused && code != errcode.Conflict {
				continue
			}
			failureCounts[req.RequestID] = previousCounts[req.RequestID] + 1
			if failureCounts[req.RequestID] >= maxFailedRechecks {
				resultErr := errcode.Errorf(
					errcode.Expired,
					"request %s was withdrawn because its precondition failed: %v", req.RequestID,
					err,
				)
				b.requests.cancelRequests(
					ctx,
					"it no longer applies",
					resultErr,
					func(other *request) bool { return other == req },
				)
			}
		}
	})
}

func (b *broker) replanCall(ctx context.Context, call validatedCall) error {
	op, err := b.catalog.findOperation(call.AuditEntry.Operation)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	call.Planned = operation.PlanResult{}
	_, err = b.invokeOperation(ctx, op, call, nil)
	return err
}
