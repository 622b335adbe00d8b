// Package recovery serves five calculators for decisions about a failing print. They are stateless and access no
// printer.
package recovery

import (
	"context"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/internal/detection/recovery"
)

// Run serves the calculators until ctx is done.
func Run(ctx context.Context, conn *bus.Conn) error {
	return store.RunAsLeader(ctx, conn, func(ctx context.Context, _ *store.Lease) error {
		return serveOperations(ctx, conn)
	})
}

func serveOperations(ctx context.Context, conn *bus.Conn) error {
	return operation.Serve(ctx, conn,
		declareCalculator(
			"check_functional_geometry",
			"Does a cylindrical container still hold the required volume? Limitation: assumes a perfect cylinder "+
				"full to the rim, and ignores leaks.",
			recovery.Container.ComputeCapacity,
		),
		declareCalculator(
			"check_recovery_feasibility",
			"Can the remaining layers absorb a contour correction? Limitation: the correction per layer is your "+
				"assumption, not a measured ability of the printer.",
			withNilError(recovery.Correction.ComputeFeasibility),
		),
		declareCalculator(
			"expected_recovery_savings",
			"Does trying to recover a print save time and filament on average, against restarting? Limitation: one "+
				"attempt, risk-neutral, and the probability is an input.",
			withNilError(recovery.Attempt.ComputeSavings),
		),
		declareCalculator(
			"early_stop_trend_alarm",
			"Should a print be stopped now (OK, WATCH or STOP), and what would that save? Fits a line to measured "+
				"deviations. Single evaluation; for every layer, use watch_report. Limitation: a straight-line "+
				"forecast, unreliable at low r squared; savings are spread evenly over layers; measurements are "+
				"not verified.",
			recovery.Deviations.ComputeTrend,
		),
		declareCalculator(
			"layer_shift_strength_check",
			"After a layer shift, does the part still carry its load? Pass a force, a moment or both. Limitation: "+
				"a solid rectangular beam, with no infill, notch effect or fatigue; measure the interlayer "+
				"factor for critical parts.",
			recovery.Shift.ComputeStrength,
		),
	)
}

func declareCalculator[In, Out any](name, description string, compute func(In) (Out, error)) operation.Operation {
	return operation.NewRead(
		operation.Spec{Name: name, Description: description},
		func(_ context.Context, _ access.Caller, in In) (Out, error) {
			out, err := compute(in)
			if err != nil {
				return out, errcode.Errorf(errcode.InvalidInput, "Invalid input: %v", err)
			}
			return out, nil
		},
	)
}

func withNilError[In, Out any](compute func(In) Out) func(In) (Out, error) {
	return func(in In) (Out, error) { return compute(in), nil }
}
