package notify

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/fleetapi"
	"github.com/printherd/printherd/bus/api/notifyapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/bustest"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/notifier"
)

// fakeWebhookServer serves one path for each channel.
type fakeWebhookServer struct {
	mu                     sync.Mutex
	receivedMessages       map[string][]notifier.Message
	failedRequestCount     int
	failureStatusByChannel map[string]int // the HTTP status with which each channel fails, or 0
}

func (s *fakeWebhookServer) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	name := request.URL.Path[1:]
	if status := s.failureStatusByChannel[name]; status != 0 {
		s.failedRequestCount++
		if status == http.StatusTooManyRequests {
			w.Header().Set("Retry-After", "600")
		}
		w.WriteHeader(status)
		return
	}
	var m notifier.Message
	_ = json.NewDecoder(request.Body).Decode(&m) // a heartbeat has no body
	if request.Method == http.MethodPut {        // ntfy's format for a message with an image
		m.Title, m.Body, m.IsUrgent = request.URL.Query().
			Get("title"),
			request.URL.Query().
				Get("message"),
			request.URL.Query().
				Has("priority")
	}
	s.receivedMessages[name] = append(s.receivedMessages[name], m)
}

type fixture struct {
	*bustest.Farm
	*fakeWebhookServer
	t            *testing.T
	service      *bustest.Service
	watchService *bustest.Service
	conn         *bus.Conn // the watch service's connection
	alarms       []watchapi.Alarm
	health       watchapi.WatchHealth
}

// runWithFixture runs test with settings and a scripted watch service, on a fake clock that starts at midnight UTC.
func runWithFixture(t *testing.T, settings config.Notify, test func(*fixture)) {
	server := &fakeWebhookServer{
		receivedMessages:       map[string][]notifier.Message{},
		failureStatusByChannel: map[string]int{},
	}
	listener := httptest.NewServer(server)
	defer listener.Close()
	settings.Timezone = "UTC"
	for i, c := range settings.Channels {
		c.Kind, c.URL, c.Secret = cmp.Or(
			c.Kind,
			"webhook",
		), config.Secret(
			listener.URL+"/"+c.Name,
		), "sixteen-characters"
		settings.Channels[i] = c
	}
	if settings.Heartbeat != nil {
		settings.Heartbeat.URL = config.Secret(listener.URL + "/beat")
	}
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{Farm: bustest.Start(t, bustest.Options{}), fakeWebhookServer: server, t: t}
		f.Run(bus.UserFleet, func(ctx context.Context, conn *bus.Conn) error {
			return operation.Serve(
				ctx,
				conn,
				operation.NewRead(
					operation.Spec{Name: "printer_list", Description: "List."},
					func(context.Context, access.Caller, fleetapi.PrinterListInput) (fleetapi.PrinterList, error) {
						return fleetapi.PrinterList{
							Printers: []fleetapi.PrinterSummary{{ID: "a", State: printer.StatePrinting}},
						}, nil
					},
				),
			)
		})
		f.watchService = f.Run(bus.UserWatch, f.serveWatch)
		f.service = f.Run(bus.UserNotify, func(ctx context.Context, conn *bus.Conn) error {
			return Run(ctx, conn, settings, "https://farm.example/")
		})
		test(f)
	})
}

func (f *fixture) serveWatch(ctx context.Context, conn *bus.Conn) error {
	f.withLock(func() { f.conn = conn })
	_ = watchapi.ListAlarmsSince.Handle(conn, func(context.Context, time.Time) (alarmList watchapi.AlarmList, _ error) {
		f.withLock(func() { alarmList.Alarms = slices.Clone(f.alarms) })
		return alarmList, nil
	})
	_ = watchapi.GetHealth.Handle(conn, func(context.Context, wire.None) (health watchapi.WatchHealth, _ error) {
		f.withLock(func() { health = f.health })
		return health, nil
	})
	_ = watchapi.GetAlarmSnapshot.Handle(
		conn,
		func(context.Context, string) (wire.Image, error) { return wire.Image{Data: []byte("a frame")}, nil },
	)
	return operation.Serve(ctx, conn, operation.NewGated(
		operation.Spec{
			Name:        "alarm_ack",
			Description: "Acknowledge.",
			Class:       access.ClassOperator,
		},
		func(context.Context, access.Caller, wire.None) (operation.Plan, wire.None, error) {
			return operation.Plan{Question: "Acknowledge it?"}, wire.None{}, nil
		},
		func(context.Context, operation.Grant, wire.None, wire.None) (wire.None, error) {
			return wire.None{}, nil
		},
	))
}

func (f *fixture) withLock(action func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	action()
}

// updateAlarm applies mutate to the alarm of printerID, which it first raises as a WATCH if there is none.
func (f *fixture) updateAlarm(printerID string, mutate func(*watchapi.Alarm)) {
	f.withLock(func() {
		i := slices.IndexFunc(f.alarms, func(a watchapi.Alarm) bool { return a.ID == printerID })
		if i < 0 {
			i = len(f.alarms)
			f.alarms = append(f.alarms, watchapi.Alarm{
				ID:             printerID,
				PrinterID:      printerID,
				PrintID:        "print",
				Level:          watchapi.LevelWatch,
				Message:        "Sag",
				LevelReachedAt: time.Now(),
			})
		}
		mutate(&f.alarms[i])
		watchapi.Alarms.Publish(f.conn, f.alarms[i])
	})
}

func keepWatchLevel(*watchapi.Alarm)    {}
func setStopLevel(a *watchapi.Alarm)    { a.Level, a.LevelReachedAt = watchapi.LevelStop, time.Now() }
func setAcknowledged(a *watchapi.Alarm) { a.AckedAt = time.Now() }
func setCleared(a *watchapi.Alarm)      { a.ClearedAt = time.Now() }

// expectMessages sleeps for delay, returns the messages that channel received since the last check, and compares their
// titles with expected.
func (f *fixture) expectMessages(
	delay time.Duration,
	channel string,
	expected ...string,
) (messages []notifier.Message) {
	f.t.Helper()
	time.Sleep(delay)
	synctest.Wait()
	f.withLock(func() { messages, f.receivedMessages[channel] = f.receivedMessages[channel], nil })
	var titles []string
	for _, m := range messages {
		titles = append(titles, m.Title)
	}
	if !slices.Equal(titles, expected) {
		f.t.Fatalf("%s actual %q, expected %q", channel, titles, expected)
	}
	return messages
}

func TestStopEscalatesUntilAcknowledged(t *testing.T) {
	channels := []config.Channel{
		{Name: "first"},
		{Name: "second", EscalationDelay: 15 * time.Minute},
		{Name: "mail", MessageKinds: []string{"digest"}},
	}
	runWithFixture(t, config.Notify{Channels: channels}, func(f *fixture) {
		f.updateAlarm("a", keepWatchLevel)
		f.expectMessages(20*time.Minute, "first", "WATCH on a: Sag")
		f.updateAlarm("a", func(a *watchapi.Alarm) { setStopLevel(a); a.Pause = watchapi.PausePending })
		f.expectMessages(time.Second, "first")
		f.updateAlarm("a", func(a *watchapi.Alarm) {
			a.Pause = watchapi.PauseAwaitingApproval
			a.ApproveURL = "https://farm.example/approvals/1"
		})
		m := f.expectMessages(time.Second, "first", "STOP on a: Sag")[0]
		if !m.IsUrgent || m.Link != "https://farm.example/approvals/1" || !strings.Contains(m.Body, "still running") ||
			string(m.Image.Data) != "a frame" {
			t.Errorf("%+v", m)
		}
		f.service.Restart()
		f.expectMessages(9*time.Minute, "first")
		f.expectMessages(2*time.Minute, "first", "Unanswered: STOP on a: Sag")
		f.expectMessages(0, "second")
		f.expectMessages(5*time.Minute, "second", "STOP on a: Sag")
		f.updateAlarm("a", setAcknowledged)
		f.expectMessages(30*time.Minute, "first")
		f.expectMessages(0, "second")
		f.expectMessages(0, "mail")
	})
}

func TestQuietHoursDeferNonStopsAndDigestIsSentOnce(t *testing.T) {
	runWithFixture(t, config.Notify{
		QuietHours: "22:00-00:30",
		DigestAt:   "00:40",
		Channels:   []config.Channel{{Name: "phone"}},
	}, func(f *fixture) {
		_ = queueapi.SummarizeQueue.Handle(
			f.Connect(bus.UserQueue),
			func(context.Context, time.Time) (queueapi.QueueSummary, error) {
				return queueapi.QueueSummary{FinishedCount: 47, FailedCount: 1, PlatesToClear: []string{"bay-1"}}, nil
			},
		)
		f.updateAlarm("lasts", keepWatchLevel)
		f.updateAlarm("passes", keepWatchLevel)
		f.updateAlarm("urgent", setStopLevel)
		f.Agent.ExpectApprovalRequest("alarm_ack", wire.None{})
		f.expectMessages(time.Minute, "phone", "STOP on urgent: Sag")
		f.updateAlarm("urgent", setAcknowledged)
		f.updateAlarm("passes", setCleared)
		f.expectMessages(28*time.Minute, "phone")
		f.expectMessages(2*time.Minute, "phone", "WATCH on lasts: Sag")
		digest := f.expectMessages(10*time.Minute, "phone", "Since Fri 10:40: 47 finished, 1 failed, 1 printing")[0]
		if !strings.Contains(digest.Body, "Plates to clear (1): bay-1") ||
			!strings.Contains(digest.Body, "00:00 WATCH on passes: Sag (cleared)") {
			t.Error(digest.Body)
		}
		f.service.Restart()
		f.expectMessages(10*time.Minute, "phone")
	})
}

func TestDigestListsUnavailableServices(t *testing.T) {
	runWithFixture(t, config.Notify{}, func(f *fixture) {
		f.updateAlarm("a", setStopLevel)
		d := f.Viewer.MustCall[notifyapi.Digest]("night_digest", wire.None{})
		if d.Queue != nil || !slices.Equal(d.UnresponsiveServices, []string{"queue"}) || len(d.Alarms) != 1 ||
			!strings.Contains(d.Text, "left out (1): queue") {
			t.Errorf("%+v", d)
		}
	})
}

func TestApprovalRequests(t *testing.T) {
	runWithFixture(t, config.Notify{Channels: []config.Channel{{Name: "phone"}}}, func(f *fixture) {
		approvedRequest := f.Agent.ExpectApprovalRequest("alarm_ack", wire.None{})
		f.Operator.MustCall[operation.Outcome]("approve", brokerapi.ApproveInput{
			RequestID: approvedRequest.RequestID,
			Approve:   true,
		})
		pendingRequest := f.Agent.ExpectApprovalRequest("alarm_ack", wire.None{})
		if m := f.expectMessages(10*time.Minute, "phone", "Approve? Acknowledge it?")[0]; m.Link != pendingRequest.ApproveURL {
			t.Errorf("%+v", m)
		}
	})
}

func TestOutboxSurvivesChannelFailureAndRestart(t *testing.T) {
	runWithFixture(t, config.Notify{Channels: []config.Channel{{Name: "dead"}, {Name: "alive"}}}, func(f *fixture) {
		f.withLock(func() { f.failureStatusByChannel["dead"] = http.StatusBadGateway })
		f.updateAlarm("a", keepWatchLevel)
		f.expectMessages(time.Second, "alive", "WATCH on a: Sag")
		f.updateAlarm("b", setStopLevel)
		f.expectMessages(time.Minute, "alive", "STOP on b: Sag")

		f.watchService.Stop()
		f.service.Stop()
		f.withLock(func() { f.failureStatusByChannel["dead"] = 0 })
		f.service.Start()
		f.expectMessages(15*time.Second, "dead", "STOP on b: Sag", "WATCH on a: Sag")
		f.watchService.Start()
		f.expectMessages(time.Minute, "dead")
		f.expectMessages(0, "alive")
	})
}

func TestRateLimitIsHonored(t *testing.T) {
	runWithFixture(t, config.Notify{Channels: []config.Channel{{Name: "phone"}}}, func(f *fixture) {
		f.withLock(func() { f.failureStatusByChannel["phone"] = http.StatusTooManyRequests })
		f.updateAlarm("a", keepWatchLevel)
		f.expectMessages(time.Second, "phone")
		f.updateAlarm("b", keepWatchLevel)
		f.expectMessages(9*time.Minute, "phone")
		f.withLock(func() {
			f.failureStatusByChannel["phone"] = 0
			if f.failedRequestCount != 1 {
				t.Errorf("%d requests during Retry-After, expected 1", f.failedRequestCount)
			}
		})
		f.expectMessages(2*time.Minute, "phone", "WATCH on a: Sag", "WATCH on b: Sag")
	})
}

func TestHeartbeatIsWithheldWhileAlertingIsUnavailable(t *testing.T) {
	runWithFixture(t, config.Notify{
		Heartbeat: &config.Heartbeat{},
		Channels:  []config.Channel{{Name: "phone"}},
	}, func(f *fixture) {
		f.expectMessages(150*time.Second, "beat", "", "")
		f.withLock(func() { f.health.Problem = "the disk is full" })
		f.expectMessages(5*time.Minute, "beat")
		if m := f.expectMessages(0, "phone", "The night watch is not working")[0]; !m.IsUrgent {
			t.Errorf("with a print running: %+v", m)
		}
		f.withLock(func() { f.health.Problem = "" })
		f.expectMessages(time.Minute, "beat", "")
		f.watchService.Stop()
		f.expectMessages(time.Minute, "beat")
		f.watchService.Start()

		f.withLock(func() { f.failureStatusByChannel["phone"] = http.StatusUnauthorized })
		f.updateAlarm("a", setStopLevel)
		f.expectMessages(10*time.Minute, "beat")
		f.withLock(func() { f.failureStatusByChannel["phone"] = 0 })
		f.expectMessages(time.Minute, "phone", "STOP on a: Sag")
		f.withLock(func() { f.receivedMessages["beat"] = nil })
		f.expectMessages(time.Minute, "beat", "")
	})
}

func TestAlarmBurstIsSentOnceAndThenDiscarded(t *testing.T) {
	runWithFixture(t, config.Notify{Channels: []config.Channel{{Name: "phone"}}}, func(f *fixture) {
		var titles []string
		for i := range 40 {
			name := fmt.Sprint(i)
			f.updateAlarm(
				name,
				func(a *watchapi.Alarm) { a.LevelReachedAt = a.LevelReachedAt.Add(time.Duration(i-40) * time.Second) },
			)
			titles = append(titles, "WATCH on "+name+": Sag")
		}
		f.expectMessages(time.Minute, "phone", titles...)
		f.service.Restart()
		f.expectMessages(2*sentRetention, "phone")
		f.withLock(func() { f.alarms = nil })
		f.expectMessages(sentRetention+time.Minute, "phone")
		store, err := store.Bucket[delivery](
			notifyapi.OutboxBucket,
		).Open(f.t.Context(), f.Connect(bus.UserNotify), outboxTTL)
		if err != nil {
			f.t.Fatal(err)
		}
		if remainingDeliveries, err := store.LoadAll(f.t.Context()); len(remainingDeliveries) > 0 || err != nil {
			f.t.Errorf("%d deliveries remain, expected 0: %v", len(remainingDeliveries), err)
		}
	})
}
