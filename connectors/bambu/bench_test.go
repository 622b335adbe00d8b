package bambu

import (
	"bufio"
	"bytes"
	"testing"
	"time"

	"github.com/eclipse/paho.mqtt.golang/packets"
)

// BenchmarkReportParsing merges a 7 KB report from a copy, as string(data) would, and from the shared buffer.
func BenchmarkReportParsing(b *testing.B) {
	message := []byte(readCapture(b, "p2s-running.json"))
	runVariant := func(name string, prepareMessage func([]byte) []byte) {
		b.Run(name, func(b *testing.B) {
			r := newReplayer("22E").feedMessage(string(message))
			var buffer messageBuffer
			b.ReportAllocs()
			for b.Loop() {
				r.applyMessage(prepareMessage(message), &buffer)
				r.buildReport(time.Time{})
			}
		})
	}
	runVariant("plain", bytes.Clone)
	runVariant("optimized", func(data []byte) []byte { return data })
}

// BenchmarkPacketRead reads the MQTT packet of a 7 KB report with paho's reader and with session.readPacket.
func BenchmarkPacketRead(b *testing.B) {
	payload := []byte(readCapture(b, "p2s-running.json"))
	var encoded bytes.Buffer
	packet := &packets.PublishPacket{MessageType: packets.Publish, TopicName: "device/22E/report", Payload: payload}
	if err := packet.Write(&encoded); err != nil {
		b.Fatal(err)
	}
	source := bytes.NewReader(nil)
	s := &session{Printer: &Printer{}, reader: bufio.NewReaderSize(source, 16)}
	runVariant := func(name string, readPayload func() ([]byte, error)) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				source.Reset(encoded.Bytes())
				if actual, err := readPayload(); err != nil || len(actual) != len(payload) {
					b.Fatalf("expected %d bytes, actual %d and error %v", len(payload), len(actual), err)
				}
			}
		})
	}
	runVariant("plain", func() ([]byte, error) {
		decoded, err := packets.ReadPacketWithLimit(s.reader, maxPacketBytes)
		if err != nil {
			return nil, err
		}
		return decoded.(*packets.PublishPacket).Payload, nil
	})
	var buffer messageBuffer
	runVariant("optimized", func() ([]byte, error) { return s.readPacket(&buffer) })
}
