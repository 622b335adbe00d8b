// Package ratelimit prevents one caller's overload from starving the other callers. Each type retains a small state for
// every key that it has seen, so keys must come from a bounded set.
package ratelimit

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// ErrLimitExceeded means that the caller already has the maximum number of tasks in flight.
var ErrLimitExceeded = errors.New("the caller's limit of in-flight requests is exceeded")

// ConcurrencyLimiter limits each caller's running tasks to half of the CPU cores, which leaves the other cores for
// latency-sensitive calls such as a pause. A task that exceeds timeSlice continues but releases its run slot, because
// most long calls are blocked, not CPU-bound.
type ConcurrencyLimiter struct {
	maxInFlight int
	timeSlice   time.Duration

	mu     sync.Mutex
	queues map[string]*callerQueue
}

type callerQueue struct {
	admissions, runSlots chan struct{}
	rejectedAt           atomic.Int64 // in Unix nanoseconds
}

// A caller that was rejected within overloadWindow is overloaded. After each of its tasks, the run slot stays occupied
// for cooldownFactor times the task's duration, because saturating even half of the cores slows all other work.
const (
	overloadWindow = time.Second
	cooldownFactor = 4
)

func (q *callerQueue) isOverloaded() bool {
	return time.Since(time.Unix(0, q.rejectedAt.Load())) < overloadWindow
}

func (q *callerQueue) releaseRunSlot() { <-q.runSlots }

// NewConcurrencyLimiter returns a limiter that admits maxInFlight tasks for each caller, queued or running. A task
// releases its run slot once it exceeds timeSlice.
func NewConcurrencyLimiter(maxInFlight int, timeSlice time.Duration) *ConcurrencyLimiter {
	return &ConcurrencyLimiter{maxInFlight: maxInFlight, timeSlice: timeSlice, queues: map[string]*callerQueue{}}
}

// Acquire waits for a run slot of callerID, in FIFO order, and returns a function that releases it. It fails
// immediately with ErrLimitExceeded if callerID has maxInFlight tasks, and with ctx.Err() when ctx is done.
func (c *ConcurrencyLimiter) Acquire(ctx context.Context, callerID string) (release func(), err error) {
	q := c.getQueue(callerID)
	select {
	case q.admissions <- struct{}{}:
	default:
		q.rejectedAt.Store(time.Now().UnixNano())
		return nil, ErrLimitExceeded
	}
	select {
	case q.runSlots <- struct{}{}:
	case <-ctx.Done():
		<-q.admissions
		return nil, ctx.Err()
	}
	startedAt := time.Now()
	releaseTimer := time.AfterFunc(c.timeSlice, q.releaseRunSlot)
	return func() {
		switch {
		case !releaseTimer.Stop():
		case q.isOverloaded():
			releaseTimer.Reset(cooldownFactor * time.Since(startedAt))
		default:
			q.releaseRunSlot()
		}
		<-q.admissions
	}, nil
}

func (c *ConcurrencyLimiter) getQueue(callerID string) *callerQueue {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.queues[callerID] == nil {
		c.queues[callerID] = &callerQueue{
			admissions: make(chan struct{}, c.maxInFlight),
			runSlots:   make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2)),
		}
	}
	return c.queues[callerID]
}
