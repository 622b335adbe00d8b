// Package notify notifies operators of alarms and approval requests, sends the morning digest, and sends heartbeats to
// an external liveness monitor. It is driven by the current state, not by events, so it loses no notification during
// downtime and sends none for an item that has since been acknowledged or decided. Delivery to each channel is at least
// once: only a crash between sending and recording repeats a message.
package notify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/fleetapi"
	"github.com/printherd/printherd/bus/api/notifyapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/concurrent"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/notifier"
)

const (
	defaultRepeatInterval    = 10 * time.Minute
	defaultHeartbeatInterval = time.Minute
	refreshInterval          = 15 * time.Second
	maxThrottleDelay         = 250 * time.Millisecond
	requestTimeout           = 5 * time.Second
)

type service struct {
	conn               *bus.Conn
	store              *store.FencedStore[delivery]
	schedule           config.Schedule
	formatter          messageFormatter
	repeatInterval     time.Duration
	startedAt          time.Time
	outboxes           []*outbox
	sendAttemptCounter *prometheus.CounterVec

	latestState atomic.Pointer[farmState]
}

// Run sends the notifications that settings configures until ctx is done. Links in messages start with publicURL.
func Run(ctx context.Context, conn *bus.Conn, settings config.Notify, publicURL string) error {
	return store.RunAsLeader(ctx, conn, func(ctx context.Context, lease *store.Lease) error {
		return runAsLeader(ctx, conn, lease, settings, publicURL)
	})
}

func runAsLeader(
	ctx context.Context,
	conn *bus.Conn,
	lease *store.Lease,
	settings config.Notify,
	publicURL string,
) error {
	s, err := openService(ctx, conn, lease, settings, publicURL)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	var loopGroup sync.WaitGroup
	defer loopGroup.Wait()
	defer cancel()
	if len(s.outboxes) > 0 || settings.Heartbeat != nil {
		changeSignal := make(chan struct{}, 1)
		err := errors.Join(
			watchapi.Alarms.Subscribe(ctx, conn, func(watchapi.Alarm) { concurrent.SignalNonBlocking(changeSignal) }),
			brokerapi.Approvals.Subscribe(
				ctx,
				conn,
				func(brokerapi.ApprovalEvent) { concurrent.SignalNonBlocking(changeSignal) },
			),
		)
		if err != nil {
			return err
		}
		loopGroup.Go(func() { s.runRefreshLoop(ctx, changeSignal) })
	}
	for _, o := range s.outboxes {
		loopGroup.Go(func() { o.runSendLoop(ctx) })
	}
	if settings.Heartbeat != nil {
		heartbeatURL, err := settings.Heartbeat.ResolveURL()
		if err != nil {
			return fmt.Errorf("notify.heartbeat.%w", err)
		}
		loopGroup.Go(func() {
			concurrent.RunPeriodically(
				ctx,
				cmp.Or(settings.Heartbeat.Interval, defaultHeartbeatInterval),
				func() { s.sendHeartbeat(ctx, heartbeatURL) },
			)
		})
	}
	return operation.Serve(ctx, conn, notifyapi.NightDigestOp.Declare(
		operation.Spec{Description: "Summarize the night: prints that ended, alarms, and pending operator actions."},
		func(ctx context.Context, _ access.Caller, in notifyapi.DigestInput) (notifyapi.Digest, error) {
			return s.buildDigest(ctx, time.Now().Add(-time.Duration(in.PeriodHours*float64(time.Hour)))), nil
		}))
}

func openService(
	ctx context.Context,
	conn *bus.Conn,
	lease *store.Lease,
	settings config.Notify,
	publicURL string,
) (*service, error) {
	schedule, err := settings.ParseSchedule()
	if err != nil {
		return nil, fmt.Errorf("notify.%w", err)
	}
	metrics := promauto.With(conn.Metrics)
	s := &service{
		conn:           conn,
		schedule:       schedule,
		startedAt:      time.Now(),
		repeatInterval: cmp.Or(settings.RepeatInterval, defaultRepeatInterval),
		formatter:      messageFormatter{publicURL: strings.TrimRight(publicURL, "/"), zone: schedule.Location},
		sendAttemptCounter: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "printherd_notifications_total",
			Help: "Attempts to send a notification.",
		}, []string{"channel", "result"}),
	}
	s.latestState.Store(&farmState{})
	s.store, err = store.Bucket[delivery](
		notifyapi.OutboxBucket,
	).OpenFenced(ctx, lease, store.FenceOptions{TTL: outboxTTL, WriteBehind: true})
	if err != nil {
		return nil, err
	}
	storedDeliveries, err := s.store.LoadAll(ctx)
	if err != nil {
		return nil, err
	}
	for _, channel := range settings.Channels {
		o := &outbox{
			service:    s,
			settings:   channel,
			wakeSignal: make(chan struct{}, 1),
			deliveries: map[string]*delivery{},
		}
		o.channel, err = notifier.New(channel)
		if err != nil {
			return nil, fmt.Errorf("notify channel %s: %w", channel.Label(), err)
		}
		o.restoreDeliveries(storedDeliveries, time.Now())
		s.outboxes = append(s.outboxes, o)
		s.sendAttemptCounter.WithLabelValues(channel.Label(), "sent")
		s.sendAttemptCounter.WithLabelValues(channel.Label(), "failed")
		metrics.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "printherd_notifications_waiting", Help: "Notifications that are due and not yet delivered.",
			ConstLabels: prometheus.Labels{"channel": channel.Label()},
		}, func() float64 { return float64(o.waitingCount.Load()) })
	}
	return s, nil
}

// listNotices returns the notices that are due at now, and whether they include the watch service's alarms.
func (s *service) listNotices(now time.Time) (notifications []notification, hasLoadedAlarms bool) {
	state := s.latestState.Load()
	return state.listNotices(s.formatter, now), state.hasLoadedAlarms
}

// runRefreshLoop keeps s.latestState current. An event on changeSignal only triggers an early refresh, so a lost event
// delays an update by at most refreshInterval.
func (s *service) runRefreshLoop(ctx context.Context, changeSignal <-chan struct{}) {
	for {
		startedAt := time.Now()
		state := s.refreshState(ctx, *s.latestState.Load(), startedAt)
		s.latestState.Store(&state)
		for _, o := range s.outboxes {
			concurrent.SignalNonBlocking(o.wakeSignal)
		}
		// Throttle, so that requests occupy a small fraction of the time at any event rate.
		time.Sleep(min(4*time.Since(startedAt), maxThrottleDelay))
		delay := refreshInterval
		if !state.hasLoadedAlarms {
			delay = time.Second
		}
		select {
		case <-ctx.Done():
			return
		case <-changeSignal:
		case <-time.After(delay):
		}
	}
}

// refreshState returns state updated from the other services. It keeps the previous data of a service that does not
// respond.
func (s *service) refreshState(ctx context.Context, state farmState, now time.Time) farmState {
	if alarmList, err := requestWithTimeout(
		ctx,
		s.conn,
		watchapi.ListAlarmsSince,
		now.Add(-clearedStopTTL),
	); err == nil {
		state.alarms = s.formatter.buildAlarmNotices(alarmList.Alarms, now)
		state.hasLoadedAlarms = true
	}
	if approvalList, err := requestWithTimeout(ctx, s.conn, brokerapi.ListPendingRequests, wire.None{}); err == nil {
		state.requests = approvalList.Requests
	}
	health := s.fetchWatchHealth(ctx)
	if state.health.Problem == "" {
		state.unhealthySince = now
	}
	state.health = health
	if health.Problem != "" {
		printers, err := s.listPrinters(ctx)
		state.isPrinting = err != nil ||
			slices.ContainsFunc(
				printers,
				func(p fleetapi.PrinterSummary) bool { return p.PrintName != "" || p.State.IsBusy() },
			)
	}
	state.digest = s.getDueDigest(ctx, state.digest, now)
	return state
}

func requestWithTimeout[Req, Resp any](
	ctx context.Context,
	conn *bus.Conn,
	endpoint bus.Endpoint[Req, Resp],
	req Req,
) (Resp, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return endpoint.Request(ctx, conn, req)
}

// listPrinters returns the printers' summaries. It queries the fleet on demand, so that this service need not subscribe
// to telemetry.
func (s *service) listPrinters(ctx context.Context) ([]fleetapi.PrinterSummary, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	printerList, err := fleetapi.PrinterListOp.Call(ctx, operation.BusClient{Conn: s.conn}, fleetapi.PrinterListInput{})
	return printerList.Printers, err
}

func (s *service) fetchWatchHealth(ctx context.Context) watchapi.WatchHealth {
	health, err := requestWithTimeout(ctx, s.conn, watchapi.GetHealth, wire.None{})
	if err != nil {
		health.Problem = "the watch service is unresponsive"
	}
	return health
}
