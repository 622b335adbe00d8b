package sim

import (
	"bufio"
	"crypto/tls"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/printherd/printherd/connectors/simulator"
)

// session is the server-side state of one MQTT client connection.
type session struct {
	*Printer
	conn    net.Conn
	changed chan struct{}

	sendMu       sync.Mutex // keeps each delta consistent with sentFields
	isSubscribed bool
	sentFields   map[string]string
	sequence     int
	printCount   int // the machine's PrintCount at the last report
}

func (p *Printer) serveMQTT(raw net.Conn) {
	s := &session{
		Printer:    p,
		conn:       tls.Server(raw, p.tlsConfig),
		changed:    make(chan struct{}, 1),
		sentFields: map[string]string{},
		printCount: p.State().PrintCount,
	}
	reader := bufio.NewReaderSize(s.conn, 256)
	firstPacket, err := packets.ReadPacket(reader)
	login, ok := firstPacket.(*packets.ConnectPacket)
	if err != nil || !ok {
		return
	}
	ack := &packets.ConnackPacket{MessageType: packets.Connack}
	if !p.isValidLogin(login.Username, string(login.Password)) {
		ack.ReturnCode = packets.ErrRefusedNotAuthorised
	}
	if ack.Write(s.conn) != nil || ack.ReturnCode != packets.Accepted {
		return
	}

	done := make(chan struct{})
	p.mu.Lock()
	p.sessions[s] = struct{}{}
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		delete(p.sessions, s)
		p.mu.Unlock()
		close(done)
	}()
	p.Network.Go(func() { s.runReportLoop(done) })
	for {
		packet, err := packets.ReadPacket(reader)
		if err != nil || !s.handlePacket(packet) {
			return
		}
	}
}

// handlePacket responds to one packet, and returns false if the session must close.
func (s *session) handlePacket(packet packets.ControlPacket) bool {
	switch packet := packet.(type) {
	case *packets.PingreqPacket:
		return packets.NewControlPacket(packets.Pingresp).Write(s.conn) == nil
	case *packets.SubscribePacket:
		if slices.Contains(packet.Topics, s.formatTopic("request")) {
			return false // matches the behavior of a P1S
		}
		s.sendMu.Lock()
		defer s.sendMu.Unlock()
		s.isSubscribed = slices.Contains(packet.Topics, s.formatTopic("report"))
		ack := &packets.SubackPacket{
			MessageType: packets.Suback,
			MessageID:   packet.MessageID, ReturnCodes: make([]byte, len(packet.Topics)),
		}
		return ack.Write(s.conn) == nil
	case *packets.PublishPacket:
		if packet.TopicName == s.formatTopic("request") && !s.handleRequest(packet.Payload) {
			return false
		}
		if packet.Qos == 0 || s.HasFault(simulator.LostReply) {
			return true
		}
		ack := &packets.PubackPacket{MessageType: packets.Puback, MessageID: packet.MessageID}
		return ack.Write(s.conn) == nil
	}
	return false
}

func (p *Printer) formatTopic(suffix string) string { return "device/" + p.serial + "/" + suffix }

func (p *Printer) signalSessions() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for s := range p.sessions {
		select {
		case s.changed <- struct{}{}:
		default:
		}
	}
}

func (s *session) runReportLoop(done <-chan struct{}) {
	interval := time.Second
	if s.model.HasSmallController {
		interval = 2 * time.Second
	}
	timer := time.NewTimer(s.ScaleReportInterval(interval))
	defer timer.Stop()
	for {
		select {
		case <-done:
			return
		case <-timer.C:
		case <-s.changed:
		}
		timer.Reset(s.ScaleReportInterval(interval))
		s.sendReport(!s.model.HasSmallController)
	}
}

// publishPayload sends payload on the report topic. The caller holds s.sendMu.
func (s *session) publishPayload(payload []byte) {
	if !s.isSubscribed || s.HasFault(simulator.Unresponsive) {
		return
	}
	packet := &packets.PublishPacket{
		MessageType: packets.Publish, TopicName: s.formatTopic("report"), Payload: payload,
	}
	if packet.Write(s.conn) != nil {
		s.conn.Close()
	}
}
