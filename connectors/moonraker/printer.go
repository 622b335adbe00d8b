// Package moonraker connects to Klipper printers through Moonraker.
//
// It maintains one websocket for each printer, keeps it open while Klipper is down, and resubscribes after every
// restart. Features are probed, never inferred from a version. An upload succeeds only after it has been downloaded and
// verified. A command is sent once, and the connector then waits for as long as the printer blocks it.
package moonraker

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/noredirect"
)

// timing holds the protocol's timeouts, intervals and delays.
type timing struct {
	connectTimeout     time.Duration
	queryTimeout       time.Duration // Moonraker's own subscription timeout is 20 s
	refreshInterval    time.Duration // the time without an update after which the state is queried
	klippyPollInterval time.Duration // the interval between polls while Klippy is not ready
	// klippyReconnectTimeout is the time that a restarted Moonraker may need to connect to a Klippy that is still
	// printing.
	klippyReconnectTimeout time.Duration
	// startDelay is the minimum time between Klippy becoming ready and a start command. Moonraker's history would miss
	// a print that started sooner.
	startDelay time.Duration
	// historyDelay is the delay before the query for a print's outcome. Moonraker writes the history row up to 1.5 s
	// after the print ends.
	historyDelay time.Duration
	// uploadInterval is the minimum time between uploads to one host, whose temporary file names have a resolution of
	// one second.
	uploadInterval   time.Duration
	transferTimeouts connectors.TransferTimeouts
}

// sharedResources holds the state and limits that all Klipper printers of one farm share.
type sharedResources struct {
	// downloadSemaphore limits the concurrent downloads for layer indexes, which peak after a restart.
	downloadSemaphore chan struct{}
	messageBuffers    connectors.Pool[bytes.Buffer]
	writeBuffers      sync.Pool

	mu sync.Mutex
	// keyed by host name: several Moonraker instances may share one temporary directory
	nextUploadAt map[string]time.Time
}

// Printer is the connector of one printer.
type Printer struct {
	id      string
	config  *Config
	deps    connectors.Dependencies
	baseURL *url.URL
	rootCAs *x509.CertPool
	shared  *sharedResources
	timing  timing

	uploadMu sync.Mutex

	mu      sync.Mutex
	session *session
	// layouts caches the layouts of the last two uploads, the staged file and the printing file, across connections.
	layouts [2]*fileLayout
}

func newPrinter(
	entry config.Printer,
	deps connectors.Dependencies,
	shared *sharedResources,
) (connectors.Printer, error) {
	settings := GetConfig(entry)
	baseURL, err := url.Parse(settings.URL)
	if err != nil {
		return nil, fmt.Errorf("url: %w", err)
	}
	rootCAs, err := connectors.LoadCertPool(settings.CAFile)
	if err != nil {
		return nil, err
	}
	p := &Printer{
		id:      entry.ID,
		config:  settings,
		deps:    deps,
		baseURL: baseURL,
		rootCAs: rootCAs,
		shared:  shared,
		timing: timing{
			connectTimeout:         10 * time.Second,
			queryTimeout:           25 * time.Second,
			refreshInterval:        10 * time.Second,
			klippyPollInterval:     2 * time.Second,
			klippyReconnectTimeout: 15 * time.Second,
			startDelay:             3 * time.Second,
			historyDelay:           2 * time.Second,
			uploadInterval:         1100 * time.Millisecond,
			transferTimeouts:       connectors.NewDefaultTransferTimeouts(),
		},
	}
	if entry.Simulated { // simulators share the loopback address, but no directory
		p.timing.uploadInterval = 0
	}
	return p, nil
}

func (p *Printer) newTLSConfig() *tls.Config {
	return &tls.Config{RootCAs: p.rootCAs, MinVersion: tls.VersionTLS12}
}

// sendHTTPRequest sends request and returns its response. It uses no proxy and follows no redirect: either would send
// the API key to an address that is not configured.
func (p *Printer) sendHTTPRequest(request *http.Request) (*http.Response, error) {
	client := noredirect.NewClient(&http.Transport{
		DialContext:       (&net.Dialer{Timeout: p.timing.connectTimeout}).DialContext,
		TLSClientConfig:   p.newTLSConfig(),
		DisableKeepAlives: true,
	})
	return client.Do(request)
}

// Describe returns the capabilities that every Klipper printer has.
func (p *Printer) Describe() printer.DeviceState { return newBaseDeviceState() }

func (p *Printer) newAuthHeader() http.Header {
	header := http.Header{}
	if p.config.APIKey != "" {
		header.Set("X-Api-Key", p.config.APIKey.Reveal())
	}
	return header
}

func (p *Printer) getSession() (*session, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.session == nil {
		return nil, errcode.Errorf(
			errcode.Refused,
			"%s is not connected, so no request was sent. Retry after the printer is online.",
			p.id,
		)
	}
	return p.session, nil
}

func (p *Printer) setSession(s *session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.session = s
}

func (p *Printer) cacheLayout(l *fileLayout) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.layouts = [2]*fileLayout{l, p.layouts[0]}
}

func (p *Printer) findLayout(name string, size int64) *fileLayout {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.layouts {
		if l.matches(name, size) {
			return l
		}
	}
	return nil
}

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(duration):
		return nil
	}
}
