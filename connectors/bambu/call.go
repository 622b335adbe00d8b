package bambu

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors"
)

// commandFields is the JSON body of a command.
type commandFields map[string]any

// pendingCall is a command whose reply is outstanding.
type pendingCall struct {
	section, command, sequence string
	// isConfirmed, if set, reports whether the state shows the command's effect. It completes the call if the reply is
	// lost.
	isConfirmed func(*stateTracker) bool
	done        chan string // receives the refusal reason, or "" on success
}

func (s *session) allocateSequence() int {
	s.stateMu.Lock()
	defer s.stateMu.Unlock()
	s.sequence++
	return s.sequence
}

// publishRequest publishes body once at qos, under the key section and with sequence as its sequence_id. It does not
// wait for the PUBACK, because printers omit it.
func (s *session) publishRequest(section string, sequence int, body commandFields, qos byte) error {
	body["sequence_id"] = strconv.Itoa(sequence)
	payload, err := json.Marshal(map[string]commandFields{section: body})
	if err != nil {
		return err
	}
	s.deps.TraceMessage(true, payload)
	return s.writePacket(&packets.PublishPacket{
		MessageType: packets.Publish, Qos: qos,
		TopicName: s.formatTopic("request"), MessageID: uint16(2 + sequence%65_000), Payload: payload,
	})
}

// sendCommand sends command with the fields in body under section, and waits until the printer's reply or isConfirmed
// confirms it.
func (s *session) sendCommand(
	ctx context.Context,
	section, command string,
	body commandFields,
	isConfirmed func(*stateTracker) bool,
) error {
	c, err := s.beginCall(ctx, section, command, body, isConfirmed)
	if err != nil {
		return err
	}
	return s.waitForCall(ctx, c)
}

// beginCall sends command with the fields in body under section, and returns the pending call, which a reply or
// isConfirmed confirms. On success, the caller must pass the result to waitForCall.
func (s *session) beginCall(
	ctx context.Context, section, command string, body commandFields, isConfirmed func(*stateTracker) bool,
) (*pendingCall, error) {
	if ctx.Err() != nil || s.ctx.Err() != nil {
		return nil, errcode.Errorf(errcode.Refused,
			"%s was not sent to %s: the call was cancelled or the connection was closed.", command, s.id)
	}
	sequence := s.allocateSequence()
	c := &pendingCall{section, command, strconv.Itoa(sequence), isConfirmed, make(chan string, 1)}
	s.withStateLock(func(*stateTracker) { s.pendingCalls[c.sequence] = c })
	body["command"] = command
	_ = s.publishRequest(section, sequence, body, 1) // a failure cancels s.ctx, and the outcome is then unknown
	return c, nil
}

// waitForCall waits for the reply to c, or for its effect on the state, until timing.replyTimeout elapses.
func (s *session) waitForCall(ctx context.Context, c *pendingCall) error {
	defer s.withStateLock(func(*stateTracker) { delete(s.pendingCalls, c.sequence) })
	command := c.command
	timer := time.NewTimer(s.timing.replyTimeout)
	defer timer.Stop()
	select {
	case refusal := <-c.done:
		if needsDeveloperMode(refusal) {
			return errcode.Errorf(errcode.Refused, "%s refused %s. %s", s.id, command, developerModeMessage)
		} else if refusal != "" {
			return errcode.Errorf(errcode.Refused, "%s refused %s: %q.", s.id, command, refusal)
		}
		return nil
	case <-timer.C:
		s.recordMissedReply()
	case <-ctx.Done():
	case <-s.ctx.Done():
	}
	return errcode.Errorf(
		errcode.OutcomeUnknown,
		"%s did not respond to %s, and may or may not have executed it. Check its state before you retry.",
		s.id,
		command,
	)
}

func needsDeveloperMode(refusal string) bool { return strings.Contains(refusal, "verify failed") }

// withStateLock calls action while holding s.stateMu, which excludes report merges.
func (s *session) withStateLock(action func(*stateTracker)) {
	s.stateMu.Lock()
	defer s.stateMu.Unlock()
	action(&s.tracker)
}

// recordMissedReply closes a half-open session after two consecutive reply timeouts, except while the printer may be
// loading a print file: a reconnection during the load makes the start command fail.
func (s *session) recordMissedReply() {
	s.withStateLock(func(tracker *stateTracker) {
		s.missedReplyCount++
		if s.missedReplyCount >= 2 && !tracker.isStartLoading(time.Now()) && tracker.gcodeState != "PREPARE" {
			s.cancel(
				connectors.NewConnectionError(
					printer.ConnectionUnresponsive,
					"The printer sends reports but responds to no command. Reconnecting.",
				),
			)
		}
	})
}

// takeMatchingCall removes and returns the pending call that matches r, or nil: replies to other clients also arrive.
// The caller holds s.stateMu.
func (s *session) takeMatchingCall(r *reply) *pendingCall {
	if r == nil {
		return nil
	}
	c := s.pendingCalls[r.sequence]
	if c == nil || c.section != r.section || (r.command != "" && r.command != c.command) {
		return nil
	}
	delete(s.pendingCalls, r.sequence)
	if r.section == "print" {
		s.missedReplyCount, s.tracker.wasCommandRefused = 0, needsDeveloperMode(r.refusal)
	}
	return c
}

// completeConfirmedCalls completes each pending call whose isConfirmed returns true. The caller holds s.stateMu.
func (s *session) completeConfirmedCalls() {
	for key, c := range s.pendingCalls {
		if c.isConfirmed != nil && c.isConfirmed(&s.tracker) {
			delete(s.pendingCalls, key)
			s.missedReplyCount = 0
			c.done <- ""
		}
	}
}
