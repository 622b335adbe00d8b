package bambu

import (
	"bufio"
	"context"
	cryptorand "crypto/rand"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/connectors/lenientjson"
)

// maxPacketBytes limits the size of a received MQTT packet; the largest observed report is 15 KB.
const maxPacketBytes = 1 << 20

// session is one MQTT connection. It uses paho's codec but not its client, whose queue can resend a start and whose
// goroutines cost more than the decoding.
type session struct {
	*Printer
	conn         *tls.Conn
	reader       *bufio.Reader
	ctx          context.Context
	cancel       context.CancelCauseFunc
	observer     connectors.Observer
	pendingSaves sync.WaitGroup

	stateMu          sync.Mutex
	tracker          stateTracker
	sequence         int
	pendingCalls     map[string]*pendingCall
	missedReplyCount int
}

// messageBuffer holds the reusable buffers for reading and parsing one message.
type messageBuffer struct {
	packet  []byte
	members []jsonMember
}

// Serve runs one connection entirely on the caller's goroutine, and passes its reports to observer.
func (p *Printer) Serve(ctx context.Context, observer connectors.Observer) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	conn, err := p.dial(ctx, p.formatAddress(p.config.MQTTPort, defaultMQTTPort), p.newTLSConfig())
	if err != nil {
		return connectors.PreferContextCause(ctx, err)
	}
	defer conn.NetConn().Close()
	s := &session{
		Printer: p, conn: conn, reader: bufio.NewReaderSize(conn, 16), ctx: ctx, cancel: cancel, observer: observer,
		tracker: stateTracker{
			reportState:       newReportState(),
			model:             p.model,
			cancelCodeTimeout: p.timing.cancelCodeTimeout,
		},
		sequence:     30_000 + rand.IntN(1<<30), // above Bambu Studio's sequence numbers, and below 2^31
		pendingCalls: map[string]*pendingCall{},
	}
	p.mu.Lock()
	s.tracker.lastStart = p.lastStart
	s.tracker.checkpoint = p.checkpoint
	p.mu.Unlock()
	defer s.pendingSaves.Wait()
	defer p.setSession(nil)
	defer connectors.RecoverPanic(ctx) // runs before the cleanup above, which takes a lock that a panic may leave held
	if err := s.logIn(); err != nil {
		return connectors.PreferContextCause(ctx, err)
	}
	return connectors.PreferContextCause(ctx, s.runReadLoop())
}

// setSession makes s the session that commands use.
func (p *Printer) setSession(s *session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.session = s
}

// recordStartBegun persists, in a separate goroutine, that the start with this id has taken effect, so that its outcome
// is trusted after a restart.
func (s *session) recordStartBegun(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastStart.HasBegun = s.lastStart.HasBegun || s.lastStart.ID == id
	s.pendingSaves.Go(connectors.WrapWithRecovery(s.ctx, func() {
		if err := s.saveLastStart(s.ctx); err != nil {
			s.deps.Log.Warn("could not record the start of a print", "start_id", id, "error", err)
		}
	}))
}

func newConnectionLostError(err error) error {
	return connectors.NewConnectionError(
		printer.ConnectionUnreachable,
		"The connection was lost (%v). Check the printer's power and network.",
		err,
	)
}

func (s *session) formatTopic(suffix string) string {
	return "device/" + s.config.Serial + "/" + suffix
}

// writePacket sends packet in a single write, so that concurrent writers cannot interleave.
func (s *session) writePacket(packet packets.ControlPacket) error {
	_ = s.conn.SetWriteDeadline(time.Now().Add(s.timing.replyTimeout)) // the write reports a closed socket
	if err := packet.Write(s.conn); err != nil {
		s.cancel(newConnectionLostError(err))
		return newConnectionLostError(err)
	}
	return nil
}

func (s *session) logIn() error {
	s.deps.ReportStep("log in")
	_ = s.conn.SetReadDeadline(time.Now().Add(s.timing.connectTimeout))
	if err := s.writePacket(&packets.ConnectPacket{
		MessageType: packets.Connect, ProtocolName: "MQTT", ProtocolVersion: 4,
		CleanSession: true, Keepalive: 30, ClientIdentifier: "printherd-" + strings.ToLower(cryptorand.Text()[:12]),
		UsernameFlag: true, Username: loginUser, PasswordFlag: true, Password: []byte(s.config.AccessCode.Reveal()),
	}); err != nil {
		return err
	}
	packet, err := packets.ReadPacketWithLimit(s.reader, maxPacketBytes)
	ack, isAck := packet.(*packets.ConnackPacket)
	switch {
	case err != nil:
		return newConnectionLostError(err)
	case isAck && (ack.ReturnCode == packets.ErrRefusedBadUsernameOrPassword ||
		ack.ReturnCode == packets.ErrRefusedNotAuthorised):
		return newLoginRefusedError()
	case !isAck:
		return newConnectionLostError(fmt.Errorf("expected an MQTT CONNACK packet, actual %T", packet))
	case ack.ReturnCode != packets.Accepted:
		return newConnectionLostError(
			fmt.Errorf("MQTT connection rejected with CONNACK return code %d", ack.ReturnCode),
		)
	}
	s.deps.ReportStep("wait for a full report")
	return s.writePacket(&packets.SubscribePacket{
		MessageType: packets.Subscribe, Qos: 1,
		MessageID: 1, Topics: []string{s.formatTopic("report")}, Qoss: []byte{0},
	})
}

func newLoginRefusedError() error {
	return connectors.NewConnectionError(
		printer.ConnectionLoginRefused,
		"The printer refused the access code. It changes whenever LAN Only mode or Developer Mode is switched: "+
			"read it from the printer's screen again.",
	)
}

// runReadLoop reads until the connection fails. The read deadline is also the timer for pings, the report timeout and a
// late cancel code.
func (s *session) runReadLoop() error {
	lastPingAt := time.Now()
	reportDeadline := lastPingAt.Add(s.timing.firstReportTimeout)
	var deadline, outcomeDeadline time.Time
	for {
		nextDeadline := lastPingAt.Add(s.timing.pingInterval)
		for _, t := range []time.Time{reportDeadline, outcomeDeadline} {
			if !t.IsZero() && t.Before(nextDeadline) {
				nextDeadline = t
			}
		}
		if lenientjson.SetValue(&deadline, nextDeadline) {
			_ = s.conn.SetReadDeadline(deadline)
		}
		_, err := s.reader.Peek(1)
		now := time.Now()
		var message []byte
		buffer := s.buffers.Get()
		if err == nil {
			if deadline.Sub(now) < s.timing.replyTimeout { // a partially received packet gets replyTimeout to complete
				deadline = now.Add(s.timing.replyTimeout)
				_ = s.conn.SetReadDeadline(deadline)
			}
			message, err = s.readPacket(buffer)
			if err != nil {
				return err
			}
		} else if !errors.Is(err, os.ErrDeadlineExceeded) {
			return newConnectionLostError(err)
		}
		var isStatus bool
		isStatus, outcomeDeadline = s.processMessage(message, buffer, now)
		if isStatus {
			reportDeadline = now.Add(s.timing.reportTimeout)
		}
		s.buffers.Put(buffer)
		if !now.Before(reportDeadline) {
			return connectors.NewConnectionError(
				printer.ConnectionUnresponsive,
				"The printer accepts the login and sends no reports. Disconnect other MQTT clients, or restart the "+
					"printer.",
			)
		}
		if now.Sub(lastPingAt) >= s.timing.pingInterval/2 {
			lastPingAt = now
			if err := s.writePacket(packets.NewControlPacket(packets.Pingreq)); err != nil {
				return err
			}
		}
	}
}

// readPacket reads one packet into buffer, and returns its payload if it is a PUBLISH. paho's reader would make two
// more copies of each report; BenchmarkPacketRead compares the two.
func (s *session) readPacket(buffer *messageBuffer) ([]byte, error) {
	fixedHeader, _ := s.reader.ReadByte()     // cannot fail after Peek
	size, err := binary.ReadUvarint(s.reader) // the MQTT remaining length has the same encoding
	if err == nil && size > maxPacketBytes {
		err = fmt.Errorf("MQTT packet size of %d bytes exceeds the limit of %d bytes", size, maxPacketBytes)
	}
	if err != nil {
		return nil, newConnectionLostError(err)
	}
	buffer.packet = slices.Grow(buffer.packet[:0], int(size))
	body := buffer.packet[:size]
	if _, err := io.ReadFull(s.reader, body); err != nil {
		return nil, newConnectionLostError(err)
	}
	switch kind := fixedHeader >> 4; {
	case kind == packets.Publish && size >= 2:
		headerLength := 2 + int(binary.BigEndian.Uint16(body)) // the topic
		// a packet id, from a broker that ignores the subscription's QoS
		if fixedHeader&0b110 != 0 {
			headerLength += 2
		}
		payload := body[min(headerLength, len(body)):]
		s.deps.TraceMessage(false, payload)
		return payload, nil
	case kind == packets.Suback && (size != 3 || body[2] > 2):
		return nil, connectors.NewConnectionError(
			printer.ConnectionLoginRefused,
			"The printer refused the subscription to its reports. Check serial, and that LAN Only mode is on.",
		)
	case kind == packets.Suback:
		return nil, errors.Join(
			s.publishRequest("info", s.allocateSequence(), commandFields{"command": "get_version"}, 0),
			s.publishRequest(
				"pushing",
				s.allocateSequence(),
				commandFields{"command": "pushall", "version": 1, "push_target": 1},
				0,
			),
		)
	}
	return nil, nil
}

// processMessage applies message, which is nil after a read timeout, with buffer as scratch space, and notifies the
// observer of any change. It returns the results of reportMessage.
func (s *session) processMessage(
	message []byte,
	buffer *messageBuffer,
	now time.Time,
) (hasStatus bool, outcomeDeadline time.Time) {
	s.stateMu.Lock()
	wasComplete := s.tracker.isComplete
	hadBegun := s.tracker.lastStart.HasBegun
	isStatusReport, response := s.tracker.applyMessage(message, buffer)
	return s.reportMessage(mergedMessage{
		isStatus:    isStatusReport,
		response:    response,
		wasComplete: wasComplete,
		hadBegun:    hadBegun,
	}, now)
}

// mergedMessage is the result of applyMessage, with the tracker's flags from before that call.
type mergedMessage struct {
	isStatus              bool
	response              *reply
	wasComplete, hadBegun bool
}

// reportMessage notifies the observer of merged, the message that processMessage merged, and releases s.stateMu. It
// returns whether the message is a status report and the tracker's outcomeDeadline, or zero values while the state is
// incomplete. It is a separate function so that its large stack frame is not live during the merge, which must fit in 8
// KB or each printer's stack doubles.
func (s *session) reportMessage(merged mergedMessage, now time.Time) (isStatus bool, outcomeDeadline time.Time) {
	matchedCall := s.takeMatchingCall(merged.response)
	if !s.tracker.isComplete {
		s.stateMu.Unlock()
		return false, time.Time{}
	}
	report, sample := s.tracker.buildReport(now)
	s.completeConfirmedCalls()
	outcomeDeadline = s.tracker.outcomeDeadline
	lastStart := s.tracker.lastStart
	latestCheckpoint := s.tracker.checkpoint
	s.stateMu.Unlock()

	if !merged.wasComplete {
		s.setSession(s)
	}
	if lastStart.HasBegun && !merged.hadBegun {
		s.recordStartBegun(lastStart.ID)
	}
	s.updateStoredCheckpoint(latestCheckpoint)
	if report != nil {
		report.HasCamera, report.CertSHA256 = s.hasCamera(), s.getPinnedFingerprint()
		report.Identity = s.config.Serial // verified against the certificate
	}
	if merged.isStatus || report != nil {
		s.observer(report, sample)
	}
	// after the observer call, so that the health is already updated when the caller receives a refusal
	if matchedCall != nil {
		matchedCall.done <- merged.response.refusal
	}
	return merged.isStatus, outcomeDeadline
}
