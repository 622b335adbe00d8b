package web

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/internal/ratelimit"
)

// maxConcurrentRequests limits each caller's uploads and, separately, its farm-wide reads.
const maxConcurrentRequests = 32

// requestLimits holds the concurrency limiters for the requests that the web service handles directly. The broker
// limits operation calls.
type requestLimits struct {
	uploadLimiter, readLimiter *ratelimit.ConcurrencyLimiter
	rejectionLimiter           *ratelimit.KeyedLimiter[string]
}

func newRequestLimits() requestLimits {
	return requestLimits{
		ratelimit.NewConcurrencyLimiter(maxConcurrentRequests, 250*time.Millisecond),
		ratelimit.NewConcurrencyLimiter(maxConcurrentRequests, time.Second),
		ratelimit.NewErrorResponseLimiter(),
	}
}

// acquireSlot waits for a slot of limiter for the caller in ctx, and returns the function that releases it. requestKind
// names the requests in the error for an exceeded limit.
func (l requestLimits) acquireSlot(
	ctx context.Context,
	limiter *ratelimit.ConcurrencyLimiter,
	requestKind string,
) (release func(), err error) {
	callerName := access.CallerFromContext(ctx).Name
	release, err = limiter.Acquire(ctx, callerName)
	if errors.Is(err, ratelimit.ErrLimitExceeded) {
		l.rejectionLimiter.Throttle(ctx, callerName)
		return nil, errcode.Errorf(
			errcode.RateLimited,
			"%s has reached the limit of %d %s in progress; retry after one completes",
			callerName,
			maxConcurrentRequests,
			requestKind,
		)
	}
	return release, err
}

// limitReads returns a handler that runs next while holding one of the caller's read slots.
func (l requestLimits) limitReads(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		release, err := l.acquireSlot(r.Context(), l.readLimiter, "requests")
		if err != nil {
			writeError(w, err)
			return
		}
		defer release()
		next(w, r)
	}
}
