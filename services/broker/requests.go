package broker

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/ratelimit"
)

const (
	requestTTL = 5 * time.Minute
	// endedRequestRetention is how long an ended request is kept in memory, to report its outcome.
	endedRequestRetention = time.Hour
	// requestStoreTTL is the lifetime of the tombstones that ended requests leave in the store. It exceeds the duration
	// of any STOP alarm, whose request has no other expiry.
	requestStoreTTL     = 30 * 24 * time.Hour
	maxPendingPerCaller = 100
	// requestBurstLimit and requestsPerSecond limit the requests that one caller opens. Each request may send a push
	// notification, so the limit also applies to a caller that declines its own requests.
	requestBurstLimit, requestsPerSecond = 1000, 1
	// essentialWriteTimeout is how long an essential call, such as one that stops a printer, waits for the disk.
	essentialWriteTimeout = 250 * time.Millisecond
)

// request is a validated call that waits for an operator's approval.
type request struct {
	brokerapi.ApprovalRequest
	Call validatedCall `json:"intent"`
	// IsElicited is set once elicitation has started. If elicitation fails, self-approval by the agent must not be the
	// fallback.
	IsElicited bool `json:"put_to_person,omitempty"`

	endedAt time.Time
	done    chan struct{}
	outcome operation.Outcome
	err     error
}

func (r *request) isRequestedBy(caller access.Caller) bool {
	return caller.Role == access.RoleAgent && r.Call.Caller.Role == access.RoleAgent && caller.Name == r.Caller
}

func (r *request) isExpired(now time.Time) bool {
	return !r.ExpiresAt.IsZero() && !now.Before(r.ExpiresAt)
}

func (r *request) buildPendingOutcome() operation.Outcome {
	outcome := operation.Outcome{
		Status: operation.StatusApprovalRequired, RequestID: r.RequestID, Question: r.Question,
		Details: slices.Clone(r.Details), ExpiresAt: r.ExpiresAt, ApproveURL: r.URL,
	}
	for _, call := range r.Calls {
		outcome.Details = append(outcome.Details, "Exact call: "+call)
	}
	return outcome
}

func (r *request) finish(outcome operation.Outcome, err error) {
	r.outcome, r.err = outcome, err
	close(r.done)
}

// requesterKey counts a caller's stop requests separately, so that a flood of other requests never blocks one.
type requesterKey struct {
	name   string
	isStop bool
}

func (r *request) getRequesterKey() requesterKey { return requesterKey{r.Caller, r.Class.IsStop()} }

// requestStore contains the open requests, in memory and in the store.
type requestStore struct {
	conn         *bus.Conn
	store        *store.FencedStore[request]
	log          *actionLog
	endedCounter *prometheus.CounterVec
	rateLimiter  *ratelimit.KeyedLimiter[requesterKey]

	mu   sync.Mutex
	byID map[string]*request
}

func openRequestStore(ctx context.Context, conn *bus.Conn, lease *store.Lease, log *actionLog) (*requestStore, error) {
	store, err := store.Bucket[request](
		brokerapi.RequestsBucket,
	).OpenFenced(ctx, lease, store.FenceOptions{TTL: requestStoreTTL, WriteBehind: true})
	if err != nil {
		return nil, err
	}
	storedRequests, err := store.LoadAll(ctx)
	if err != nil {
		return nil, err
	}
	r := &requestStore{
		conn:        conn,
		store:       store,
		log:         log,
		byID:        map[string]*request{},
		rateLimiter: ratelimit.NewKeyedLimiter[requesterKey](requestsPerSecond, requestBurstLimit),
		endedCounter: prometheus.NewCounterVec(
			prometheus.CounterOpts{
				Name: "printherd_approvals_total",
				Help: "Ended approval requests, by decision.",
			},
			[]string{"decision"},
		),
	}
	conn.Metrics.MustRegister(r.endedCounter)
	for _, decision := range []brokerapi.Decision{
		brokerapi.DecisionApproved,
		brokerapi.DecisionDenied,
		brokerapi.DecisionExpired,
	} {
		r.endedCounter.WithLabelValues(string(decision))
	}
	for id, req := range storedRequests {
		req.done = make(chan struct{})
		r.byID[id] = &req
	}
	return r, nil
}

func (r *requestStore) openRequest(
	ctx context.Context,
	call validatedCall,
	alarmID, publicURL string,
) (operation.Outcome, error) {
	id := strings.ToLower(rand.Text()[:16])
	now := time.Now().UTC()
	plan := call.Planned.Plan
	call.AuditEntry.RequestID = id
	req := &request{
		Call:      call,
		done:      make(chan struct{}),
		RequestID: id,
		Operation: call.AuditEntry.Operation,
		Class:     call.AuditEntry.Class,
		Question:  plan.Question,
		Details:   plan.Details,
		Caller:    call.Caller.Name,
		PrinterID: call.AuditEntry.PrinterID,
		FileID:    plan.FileID,
		AlarmID:   alarmID,
		CreatedAt: now,
		URL:       publicURL + "/approvals/" + id,
	}
	if alarmID == "" {
		req.ExpiresAt = now.Add(requestTTL)
	}
	for _, command := range plan.Commands {
		req.Calls = append(req.Calls, command.String())
	}
	snapshot := *req
	if existing, err := r.addRequest(req); err != nil {
		call.AuditEntry.RequestID = ""
		return operation.Outcome{}, r.log.recordError(call.AuditEntry, err)
	} else if existing != nil {
		return existing.buildPendingOutcome(), nil
	}
	err := r.log.commitEntry(call.AuditEntry, brokerapi.DecisionPending, call.isEssential())
	if err == nil {
		err = persistWrite(ctx, call, func(ctx context.Context) error { return r.store.Put(ctx, id, snapshot) })
	}
	if err != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.byID, id)
		return operation.Outcome{}, err
	}
	r.publishDecision(req, brokerapi.DecisionPending)
	return req.buildPendingOutcome(), nil
}

// addRequest adds req. If its alarm already has an equivalent request, it returns that one instead; if its caller
// exceeds a limit, it returns an error.
func (r *requestStore) addRequest(req *request) (existing *request, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	pendingCount := 0
	for _, other := range r.byID {
		switch {
		case !other.endedAt.IsZero():
		case req.AlarmID != "" && other.AlarmID == req.AlarmID && other.Class == req.Class &&
			other.PrinterID == req.PrinterID:
			return other, nil
		case req.AlarmID == "" && other.getRequesterKey() == req.getRequesterKey():
			pendingCount++
		}
	}
	if pendingCount >= maxPendingPerCaller {
		return nil, errcode.Errorf(
			errcode.RateLimited,
			"%s has %d pending requests (limit %d); decline a request with approve, or wait for an operator decision",
			req.Caller,
			pendingCount, maxPendingPerCaller,
		)
	}
	if req.AlarmID == "" && !r.rateLimiter.Allow(req.getRequesterKey()) {
		return nil, errcode.Errorf(
			errcode.RateLimited,
			"%s exceeded the burst limit of %d approval requests; retry after 1 s",
			req.Caller,
			requestBurstLimit,
		)
	}
	r.byID[req.RequestID] = req
	return nil, nil
}

// persistWrite calls write. For an essential call it applies essentialWriteTimeout and ignores a failure.
func persistWrite(ctx context.Context, call validatedCall, write func(context.Context) error) error {
	if !call.isEssential() {
		return write(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, essentialWriteTimeout)
	defer cancel()
	_ = write(ctx)
	return nil
}

// claimRequest ends the open request id if checkPermission returns nil. Exactly one of several concurrent callers
// receives the request, and must call finish.
func (r *requestStore) claimRequest(
	ctx context.Context,
	id string,
	checkPermission func(*request) error,
) (*request, error) {
	r.expireRequests(ctx)
	return r.removeRequest(ctx, id, checkPermission)
}

func (r *requestStore) removeRequest(
	ctx context.Context,
	id string,
	checkPermission func(*request) error,
) (*request, error) {
	r.mu.Lock()
	req, err := r.findOpenRequest(id)
	if err == nil {
		err = checkPermission(req)
	}
	if err != nil {
		r.mu.Unlock()
		return nil, err
	}
	req.endedAt = time.Now()
	r.mu.Unlock()
	// An expired request that stays in the store is still expired after a restart.
	if err := persistWrite(
		ctx,
		req.Call,
		func(ctx context.Context) error { return r.store.Delete(ctx, id) },
	); err != nil &&
		!req.isExpired(time.Now()) {
		r.mu.Lock()
		defer r.mu.Unlock()
		req.endedAt = time.Time{}
		return nil, err
	}
	return req, nil
}

func (r *requestStore) findOpenRequest(id string) (*request, error) {
	switch req := r.byID[id]; {
	case req == nil:
		return nil, errcode.Errorf(
			errcode.NotFound,
			"request_id: request %.64q is not pending; approval_list returns the pending requests", id,
		)
	case req.endedAt.IsZero():
		return req, nil
	case req.isExpired(req.endedAt):
		return nil, newExpiredError()
	default:
		return nil, errcode.Errorf(
			errcode.Conflict,
			"request_id: request %.64q was already decided or withdrawn; a request runs at most once", id,
		)
	}
}

func newExpiredError() error {
	return errcode.Errorf(
		errcode.Expired,
		"request_id: the request expired after %.0f minutes and was not executed; retry the call",
		requestTTL.Minutes(),
	)
}

func (r *requestStore) expireRequests(ctx context.Context) {
	now := time.Now()
	r.cancelRequests(
		ctx,
		"nobody answered in time",
		newExpiredError(),
		func(req *request) bool { return req.isExpired(now) },
	)
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, req := range r.byID {
		if !req.endedAt.IsZero() && now.Sub(req.endedAt) > endedRequestRetention {
			delete(r.byID, id)
		}
	}
}

func (r *requestStore) withdrawRequest(ctx context.Context, requestID string) (wire.None, error) {
	resultErr := errcode.Errorf(errcode.Expired, "request %.64q was withdrawn", requestID)
	r.cancelRequests(
		ctx,
		"its STOP has ended, or has a newer request on the farm's page",
		resultErr,
		func(req *request) bool { return req.AlarmID != "" && req.RequestID == requestID },
	)
	return wire.None{}, nil
}

// cancelRequests ends the requests that satisfy matches without a decision, and logs reason. Their waiters receive
// resultErr.
func (r *requestStore) cancelRequests(
	ctx context.Context,
	reason string,
	resultErr error,
	matches func(*request) bool,
) {
	for _, req := range r.listMatchingRequests(matches) {
		if _, err := r.removeRequest(ctx, req.RequestID, func(*request) error { return nil }); err == nil {
			auditEntry := req.Call.AuditEntry
			auditEntry.Summary = reason + ": " + auditEntry.Summary
			r.log.appendEntry(auditEntry, brokerapi.DecisionExpired)
			r.publishDecision(req, brokerapi.DecisionExpired)
			req.finish(operation.Outcome{}, resultErr)
		}
	}
}

func (r *requestStore) listMatchingRequests(matches func(*request) bool) (openRequests []*request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, req := range r.byID {
		if req.endedAt.IsZero() && matches(req) {
			openRequests = append(openRequests, req)
		}
	}
	return openRequests
}

func (r *requestStore) listPendingRequests() []brokerapi.ApprovalRequest {
	r.mu.Lock()
	defer r.mu.Unlock()
	var pendingRequests []brokerapi.ApprovalRequest
	for _, req := range r.byID {
		if req.endedAt.IsZero() && !req.isExpired(time.Now()) {
			pendingRequests = append(pendingRequests, req.ApprovalRequest)
		}
	}
	slices.SortFunc(
		pendingRequests,
		func(a, b brokerapi.ApprovalRequest) int { return a.CreatedAt.Compare(b.CreatedAt) },
	)
	return pendingRequests
}

func (r *requestStore) publishDecision(req *request, decision brokerapi.Decision) {
	if decision != brokerapi.DecisionPending {
		r.endedCounter.WithLabelValues(string(decision)).Inc()
	}
	brokerapi.Approvals.Publish(r.conn, brokerapi.ApprovalEvent{Request: req.ApprovalRequest, Decision: decision})
}

// findCallerRequest returns the request that ref identifies, if the caller in ref opened it. r.mu must be held.
func (r *requestStore) findCallerRequest(ref brokerapi.RequestRef) (*request, error) {
	if req := r.byID[ref.RequestID]; req != nil &&
		req.isRequestedBy(access.Caller{Name: ref.Caller.Name, Role: access.RoleAgent}) {
		return req, nil
	}
	return nil, errcode.Errorf(
		errcode.NotFound,
		"request_id: request %.64q is not pending for this caller; retry the call",
		ref.RequestID,
	)
}

func (r *requestStore) disableSelfApproval(ctx context.Context, ref brokerapi.RequestRef) (wire.None, error) {
	// The lock covers the write, so that the write cannot recreate a request that was just claimed.
	r.mu.Lock()
	defer r.mu.Unlock()
	req, err := r.findCallerRequest(ref)
	if err != nil || !req.endedAt.IsZero() {
		return wire.None{}, err
	}
	req.IsElicited = true
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	return wire.None{}, persistWrite(
		ctx,
		req.Call,
		func(ctx context.Context) error { return r.store.Put(ctx, req.RequestID, *req) },
	)
}

// waitForRequest returns the outcome of the request ref when it has run or ended, or a pending outcome one second
// before the deadline of ctx.
func (r *requestStore) waitForRequest(ctx context.Context, ref brokerapi.RequestRef) (operation.Outcome, error) {
	r.mu.Lock()
	req, err := r.findCallerRequest(ref)
	r.mu.Unlock()
	if err != nil {
		return operation.Outcome{}, err
	}
	deadline, _ := ctx.Deadline()
	select {
	case <-req.done:
		return req.outcome, req.err
	case <-ctx.Done():
	case <-time.After(time.Until(deadline) - time.Second):
	}
	return req.buildPendingOutcome(), nil
}
