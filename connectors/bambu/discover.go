package bambu

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync"

	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/connectors/lenientjson"
)

const deviceType = "urn:bambulab-com:device:3dprinter:1"

// Discover listens for printers' SSDP announcements until ctx is done; use a timeout of 20 s. Announcements are
// unauthenticated, so the results are untrusted. onFound may be called concurrently.
func Discover(ctx context.Context, onFound func(connectors.DiscoveredPrinter)) error {
	var listenerGroup sync.WaitGroup
	defer listenerGroup.Wait()
	var listenErrors []error
	for _, port := range []int{2021, 1990} {
		multicastAddress := &net.UDPAddr{IP: net.IPv4(239, 255, 255, 250), Port: port}
		// also receives broadcasts, and shares the port with a slicer
		conn, err := net.ListenMulticastUDP("udp4", nil, multicastAddress)
		if err != nil {
			listenErrors = append(listenErrors, err)
			continue
		}
		// Only some models respond to M-SEARCH. The others send unsolicited announcements.
		_, _ = conn.WriteTo(
			fmt.Appendf(
				nil,
				"M-SEARCH * HTTP/1.1\r\nHOST: %s\r\nMAN: \"ssdp:discover\"\r\nMX: 2\r\nST: %s\r\n\r\n",
				multicastAddress,
				deviceType,
			),
			multicastAddress,
		)
		listenerGroup.Go(func() { receiveAnnouncements(ctx, conn, onFound) })
	}
	if len(listenErrors) == 2 {
		return fmt.Errorf("cannot listen for Bambu Lab printers (SSDP announcements): %w", errors.Join(listenErrors...))
	}
	return nil
}

func receiveAnnouncements(ctx context.Context, conn net.PacketConn, onFound func(connectors.DiscoveredPrinter)) {
	context.AfterFunc(ctx, func() { conn.Close() })
	packet := make([]byte, 2048)
	for {
		n, _, err := conn.ReadFrom(packet)
		if err != nil {
			return
		}
		if discovered, ok := parseAnnouncement(string(packet[:n])); ok {
			onFound(discovered)
		}
	}
}

func parseAnnouncement(packet string) (connectors.DiscoveredPrinter, bool) {
	header := map[string]string{}
	for line := range strings.Lines(packet) {
		key, value, _ := strings.Cut(line, ":")
		header[strings.TrimSuffix(strings.ToLower(key), ".bambu.com")] = lenientjson.SanitizeText(
			strings.TrimSpace(value),
		)
	}
	address, err := netip.ParseAddr(header["location"])
	if err != nil || header["usn"] == "" || (header["nt"] != deviceType && header["st"] != deviceType) {
		return connectors.DiscoveredPrinter{}, false
	}
	model, isKnownModel := FindModel(header["devmodel"])
	if !isKnownModel {
		model = findModelBySerial(header["usn"])
	}
	discovered := connectors.DiscoveredPrinter{
		Name:    header["devname"],
		Kind:    Kind,
		Address: address.String(),
		Serial:  header["usn"],
		Model:   model.Name,
	}
	if header["devconnect"] == "cloud" {
		discovered.Note = "switch on LAN Only mode and Developer Mode"
	}
	return discovered, true
}
