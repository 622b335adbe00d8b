package moonraker

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/mdns"

	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/connectors/lenientjson"
)

// Discover sends mDNS queries until ctx is done, and passes each printer found to onFound. Only a Moonraker whose
// configuration has a [zeroconf] section responds.
func Discover(ctx context.Context, onFound func(connectors.DiscoveredPrinter)) error {
	for ctx.Err() == nil {
		entries := make(chan *mdns.ServiceEntry, 1024) // the library drops entries when the channel is full
		err := mdns.Query(&mdns.QueryParam{
			Service: "_moonraker._tcp", Timeout: 2 * time.Second, Entries: entries, DisableIPv6: true,
			Logger: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
		})
		if err != nil {
			return fmt.Errorf("cannot send the mDNS query for Klipper printers: %w", err)
		}
		close(entries)
		for entry := range entries {
			if discovered, ok := parseServiceEntry(entry); ok {
				onFound(discovered)
			}
		}
	}
	return nil
}

// parseServiceEntry returns the printer that entry announces. It returns false for other services, whose responses
// arrive on the same socket.
func parseServiceEntry(entry *mdns.ServiceEntry) (connectors.DiscoveredPrinter, bool) {
	if !strings.Contains(entry.Name, "._moonraker._tcp.") || entry.AddrV4 == nil {
		return connectors.DiscoveredPrinter{}, false
	}
	name, _, _ := strings.Cut(entry.Host, ".")
	address := "http://" + net.JoinHostPort(entry.AddrV4.String(), strconv.Itoa(entry.Port))
	return connectors.DiscoveredPrinter{Name: lenientjson.SanitizeText(name), Kind: Kind, Address: address}, true
}
