// Package broker is the farm's single authorization point. It validates, authorizes and logs every call of every
// operation, and it alone holds the key that signs printer commands.
//
// A gated call is durably logged before it runs, unless the disk has failed and the call stops a printer or concerns an
// alarm. An approval request runs at most once, also across a crash: it is deleted from the store before it runs. Only
// the watch service may repeat an approved call.
package broker

import (
	"context"
	"crypto/ed25519"
	"errors"
	"path/filepath"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/concurrent"
	"github.com/printherd/printherd/internal/ratelimit"
	"github.com/printherd/printherd/internal/storage/apitoken"
	"github.com/printherd/printherd/internal/storage/datadir"
)

// Options configure the broker.
type Options struct {
	// DataDir contains the signing key, the tokens and the action log.
	DataDir string
	Policy  access.Policy
	// PublicURL is the base of approval links.
	PublicURL string
	// LogRetention is the minimum time that the action log's lines are retained; zero means indefinitely.
	LogRetention time.Duration
}

type broker struct {
	Options
	conn                 *bus.Conn
	signingKey           ed25519.PrivateKey
	tokens               *apitoken.Store
	log                  *actionLog
	catalog              *catalog
	requests             *requestStore
	alarmApprovals       *alarmApprovals
	callLimiter          *ratelimit.ConcurrencyLimiter
	rejectionRateLimiter *ratelimit.KeyedLimiter[string]
}

// Run runs the broker with options until ctx is done.
func Run(ctx context.Context, conn *bus.Conn, options Options) error {
	return store.RunAsLeader(ctx, conn, func(ctx context.Context, lease *store.Lease) error {
		return run(ctx, conn, lease, options)
	})
}

func run(ctx context.Context, conn *bus.Conn, lease *store.Lease, options Options) error {
	seed, err := datadir.LoadOrCreateKey(filepath.Join(options.DataDir, "signing.key"))
	if err != nil {
		return err
	}
	b := &broker{
		Options:              options,
		conn:                 conn,
		signingKey:           ed25519.NewKeyFromSeed(seed),
		catalog:              newCatalog(conn),
		callLimiter:          ratelimit.NewConcurrencyLimiter(maxCallsInFlight, callSlotDuration),
		rejectionRateLimiter: ratelimit.NewErrorResponseLimiter(),
	}
	b.tokens, err = apitoken.Open(options.DataDir)
	if err != nil {
		return err
	}
	b.log, err = openActionLog(LogPath(options.DataDir), conn)
	if err != nil {
		return err
	}
	// Close the log last: handlers write to it until conn.Close has waited for them.
	defer b.log.close()
	defer conn.Close()
	b.requests, err = openRequestStore(ctx, conn, lease, b.log)
	if err != nil {
		return err
	}
	b.alarmApprovals, err = openAlarmApprovals(ctx, lease)
	if err != nil {
		return err
	}
	conn.Metrics.MustRegister(prometheus.NewGaugeFunc(
		prometheus.GaugeOpts{Name: "printherd_approvals_pending", Help: "Pending approval requests."},
		func() float64 { return float64(len(b.requests.listPendingRequests())) }))
	if err := errors.Join(b.catalog.registerLocalOperations(b.declareOperations()), b.registerHandlers()); err != nil {
		return err
	}
	operation.BrokerStarted.Publish(conn, wire.None{})

	conn.Go(b.withdrawStaleRequests)
	concurrent.RunPeriodically(ctx, operation.HeartbeatInterval, func() {
		b.requests.expireRequests(ctx)
		b.catalog.removeUnresponsiveExtensions()
		b.log.flushAndRotate(time.Now(), options.LogRetention)
	})
	return nil
}

func (b *broker) registerHandlers() error {
	conn := b.conn
	return errors.Join(
		operation.Calls.Handle(conn, b.handleCall),
		brokerapi.Authorize.Handle(conn, b.authorizeCommand),
		brokerapi.Authenticate.Handle(conn, b.authenticate),
		brokerapi.SubmitElicitationResponse.Handle(conn, b.handleFormResponse),
		brokerapi.DisableSelfApproval.Handle(conn, b.requests.disableSelfApproval),
		brokerapi.AwaitRequest.Handle(conn, b.requests.waitForRequest),
		brokerapi.WithdrawRequest.Handle(conn, b.requests.withdrawRequest),
		brokerapi.ListPendingRequests.Handle(conn, func(context.Context, wire.None) (brokerapi.ApprovalList, error) {
			return brokerapi.ApprovalList{Requests: b.requests.listPendingRequests()}, nil
		}),
		brokerapi.GetPolicy.Handle(
			conn,
			func(context.Context, wire.None) (access.Policy, error) { return b.Policy, nil },
		),
		brokerapi.GetPublicKey.Handle(
			conn,
			func(context.Context, wire.None) ([]byte, error) { return b.signingKey[ed25519.SeedSize:], nil },
		),
		conn.ServeMetrics(),
		operation.Register.Handle(conn, b.catalog.register),
		operation.Heartbeat.Handle(conn, b.catalog.handleHeartbeat),
		brokerapi.ListReadyServices.Handle(conn, b.catalog.listReadyServices),
		brokerapi.GetCatalog.Handle(conn, b.catalog.getCatalog),
	)
}

func (b *broker) authenticate(ctx context.Context, secret string) (access.Caller, error) {
	token, found, err := b.tokens.Find(secret)
	if err != nil {
		return access.Caller{}, store.WrapError("read the token list", err)
	}
	if !found {
		b.rejectionRateLimiter.Throttle(ctx, "")
		return access.Caller{}, errcode.Errorf(
			errcode.Unauthorized,
			"the token is unknown or revoked; `printherd token create` creates a new token",
		)
	}
	return access.Caller{Name: token.Name, Role: access.Role(token.Role)}, nil
}

const approveOperation = string(brokerapi.ApproveOp)

// declareOperations returns the broker's own operations. They pass through handleCall like any other.
func (b *broker) declareOperations() []operation.Operation {
	approveSpec := operation.Spec{
		Name:        approveOperation,
		Class:       access.ClassOperator,
		Destructive: true,
		Description: "Decide a pending request, which then runs once or is dropped. An agent may decline its own " +
			"request, but may approve it only where the policy sets client_may_approve; otherwise give the " +
			"operator its approve_url.",
		Input:  operation.EncodeSchema(operation.DeriveSchema[brokerapi.ApproveInput](true)),
		Output: operation.EncodeSchema(operation.DeriveSchema[wire.None](false)),
	}
	return []operation.Operation{
		{Spec: approveSpec},
		brokerapi.ApprovalListOp.Declare(
			operation.Spec{Description: "List the pending approval requests, oldest first."},
			func(context.Context, access.Caller, wire.None) (brokerapi.ApprovalList, error) {
				return brokerapi.ApprovalList{Requests: b.requests.listPendingRequests()}, nil
			},
		),
		brokerapi.PolicyGetOp.Declare(
			operation.Spec{
				Description: "Show the policy's mode for each operation class. No operation can change it.",
			},
			func(context.Context, access.Caller, wire.None) (access.Policy, error) { return b.Policy, nil },
		),
		brokerapi.ActionLogOp.Declare(
			operation.Spec{
				Description: "List recent calls with their callers and decisions. Summaries may quote untrusted text.",
			},
			b.log.listRecentEntries,
		),
	}
}
