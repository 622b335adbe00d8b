package bambu

import (
	"context"
	"net"
	"testing"

	"github.com/printherd/printherd/connectors"
)

func TestDiscoveryIgnoresOtherSSDPPackets(t *testing.T) {
	conn, err := net.ListenPacket("udp4", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	for _, packet := range []string{
		"M-SEARCH * HTTP/1.1\r\nST: " + deviceType + "\r\n\r\n",
		"NOTIFY * HTTP/1.1\r\nNT: upnp:rootdevice\r\nLocation: 192.0.2.1\r\nUSN: router\r\n\r\n",
		"NOTIFY * HTTP/1.1\r\nHost: 239.255.255.250:1900\r\nLOCATION: 192.0.2.11\r\nNT: " + deviceType +
			"\r\nUSN: 00M00A000000001\r\nDevModel.bambu.com: 3DPrinter-X1-Carbon\r\ndevname.bambu.com: " +
			"Bay\x1b1\r\nDevConnect.bambu.com: cloud\r\n\r\n",
	} {
		if _, err := conn.WriteTo([]byte(packet), conn.LocalAddr()); err != nil {
			t.Fatal(err)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var actual connectors.DiscoveredPrinter
	receiveAnnouncements(ctx, conn, func(found connectors.DiscoveredPrinter) {
		actual = found
		cancel()
	})
	if expected := (connectors.DiscoveredPrinter{
		Name:    "Bay 1",
		Kind:    "bambu",
		Address: "192.0.2.11",
		Serial:  "00M00A000000001",
		Model:   "X1C",
		Note:    actual.Note,
	}); actual != expected || actual.Note == "" {
		t.Fatalf("expected %+v with a note, actual %+v", expected, actual)
	}
}
