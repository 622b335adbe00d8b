package sim

import (
	"context"
	"encoding/json"
	"net/http"
	"reflect"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"github.com/printherd/printherd/connectors/simulator"
)

// session is the server-side state of one websocket connection.
type session struct {
	*Printer
	id           int
	ctx          context.Context
	conn         *websocket.Conn
	isAuthorized bool
	changed      chan struct{}
	writeMu      sync.Mutex

	sendMu           sync.Mutex // keeps an update consistent with lastSent
	klippyState      string
	subscription     selection
	lastSent         map[string]object
	printCount       int // the machine's PrintCount at the last update
	macros           macroSet
	sentConsoleCount int
}

// serveWebsocket upgrades the connection even with an invalid key, as Moonraker does; the calls then fail.
func (p *Printer) serveWebsocket(w http.ResponseWriter, r *http.Request) {
	conn, err := (&websocket.Upgrader{ReadBufferSize: 1024, WriteBufferSize: 1024}).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	ctx, cancel := context.WithCancel(p.Network.Context())
	defer cancel()
	context.AfterFunc(ctx, func() { conn.Close() })
	s := &session{
		Printer:      p,
		ctx:          ctx,
		conn:         conn,
		isAuthorized: p.isAuthorizedRequest(r),
		changed:      make(chan struct{}, 1),
		klippyState:  p.getKlippyState(),
	}
	var taskGroup sync.WaitGroup
	p.mu.Lock()
	p.lastSessionID++
	s.id, p.sessions[s] = p.lastSessionID, struct{}{}
	s.macros = p.findMacroSet()
	s.sentConsoleCount = p.consoleCount
	p.mu.Unlock()
	taskGroup.Go(s.notifyUntilClosed)
	for {
		var req request
		_, payload, err := conn.ReadMessage()
		if err != nil || json.Unmarshal(payload, &req) != nil {
			break
		}
		s.dispatchRequest(req, &taskGroup)
	}
	p.mu.Lock()
	delete(p.sessions, s)
	p.mu.Unlock()
	cancel()
	taskGroup.Wait()
}

func (s *session) sendMessage(message object) {
	if s.HasFault(simulator.Unresponsive) {
		return
	}
	message["jsonrpc"] = "2.0"
	payload, _ := json.Marshal(message) // cannot fail for maps of plain values
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	// The error is ignored, because a failed write also ends the read loop.
	_ = s.conn.WriteMessage(websocket.TextMessage, payload)
}

func (s *session) notifyUntilClosed() {
	const interval = 250 * time.Millisecond
	timer := time.NewTimer(interval)
	defer timer.Stop()
	startTime, lastStatsAt := time.Now(), time.Now()
	for s.isAuthorized {
		select {
		case <-s.ctx.Done():
			return
		case <-timer.C:
		case <-s.changed:
		}
		timer.Reset(s.ScaleReportInterval(interval))
		s.sendNotifications(time.Since(startTime).Seconds())
		if time.Since(lastStatsAt) >= time.Second {
			lastStatsAt = time.Now()
			s.sendMessage(object{"method": "notify_proc_stat_update", "params": json.RawMessage(processStats)})
		}
	}
}

const processStats = `[{"moonraker_stats":{"time":1700000000.5,"cpu_usage":1.9,"memory":41000,"mem_units":"kB"},"cpu_temp":48.3,` +
	`"network":{"lo":{"rx_bytes":1200000,"tx_bytes":1200000,"rx_packets":4000,"tx_packets":4000,"rx_errs":0,"tx_errs":0,` +
	`"rx_drop":0,"tx_drop":0,"bandwidth":3100.5}},"system_cpu_usage":{"cpu":4.0,"cpu0":5.0,"cpu1":3.0},` +
	`"system_memory":{"total":1000000,"available":650000,"used":350000},"websocket_connections":1}]`

func (s *session) sendNotifications(eventTime float64) {
	s.sendMu.Lock()
	defer s.sendMu.Unlock()
	if s.HasFault(simulator.Unresponsive) {
		return
	}
	klippyState := s.getKlippyState()
	if klippyState != s.klippyState && klippyState != "shutdown" {
		s.subscription = nil // any Klippy restart drops the subscription, and leaves the socket open
		if klippyState == "ready" && s.klippyState == "shutdown" {
			s.sendMessage(object{"method": "notify_klippy_disconnected"})
		}
	}
	macros := s.findMacroSet()
	if macros != s.macros { // a new configuration requires a restart
		s.macros, s.subscription = macros, nil
		s.sendMessage(object{"method": "notify_klippy_ready"})
	}
	if s.subscription != nil {
		state := s.readStateAndUpdateHistory()
		s.sendResponses()
		// a print that ended between two updates must still be reported
		if state.PrintCount != s.printCount && !state.IsActive() && state.Job != nil && klippyState == "ready" {
			runningState := state
			runningState.Phase = simulator.Printing
			runningState.Outcome = ""
			s.sendStatusUpdate(runningState, eventTime)
		}
		s.printCount = state.PrintCount
		s.sendStatusUpdate(state, eventTime)
	}
	if klippyState != s.klippyState {
		s.klippyState = klippyState
		s.sendMessage(object{"method": "notify_klippy_" + klippyState})
	}
}

func (s *session) sendStatusUpdate(state simulator.State, eventTime float64) {
	changes := s.subscription.extractChanges(s.lastSent, s.buildObjects(state))
	if len(changes) > 0 {
		s.Network.ReportCount.Add(1)
		s.sendMessage(object{"method": "notify_status_update", "params": []any{changes, eventTime}})
	}
}

// extractChanges returns the selected fields of objects that differ from lastSent, and updates lastSent in place.
// lastSent is a result of selection.selectFields. Copying the complete selection instead would double the allocations
// of each update.
func (sel selection) extractChanges(lastSent, objects map[string]object) map[string]object {
	changes := map[string]object{}
	compareField := func(name, field string) {
		value := objects[name][field]
		if reflect.DeepEqual(lastSent[name][field], value) {
			return
		}
		if changes[name] == nil {
			changes[name] = object{}
		}
		changes[name][field] = value
		lastSent[name][field] = value
	}
	for name, fields := range sel {
		for _, field := range fields {
			compareField(name, field)
		}
		if fields != nil {
			continue
		}
		for field := range objects[name] {
			compareField(name, field)
		}
	}
	return changes
}

// subscribe replaces the subscription with requested, and returns its complete state. s.sendMu must be held.
func (s *session) subscribe(requested selection) object {
	state := s.readStateAndUpdateHistory()
	s.subscription, s.lastSent, s.printCount = requested, requested.selectFields(
		s.buildObjects(state),
	), state.PrintCount
	// a separate copy, because later updates modify s.lastSent
	return object{"eventtime": 0, "status": requested.selectFields(s.buildObjects(state))}
}
