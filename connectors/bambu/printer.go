// Package bambu connects to Bambu Lab printers in LAN mode with Developer Mode on.
//
// The access code is sent only after the certificate has matched the configured serial and its pin. Each connection is
// a clean MQTT session that stores no messages, so no command is ever resent. No state is reported until a full report
// has arrived on the current connection, and an invalid field does not affect the rest of its report.
package bambu

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/json"
	"net"
	"os/exec"
	"strconv"
	"sync"
	"time"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/internal/config"
)

const loginUser = "bblp"

// timing holds the timeouts and intervals of the protocol.
type timing struct {
	connectTimeout     time.Duration // a printer that has just booted takes 5 s to accept a login
	firstReportTimeout time.Duration
	reportTimeout      time.Duration // an idle A1 sends no report for up to 24 s
	pingInterval       time.Duration
	replyTimeout       time.Duration
	cancelCodeTimeout  time.Duration // the cancel code can follow FAILED by 4 s
	transferTimeouts   connectors.TransferTimeouts
}

// Printer is the connector of one printer.
type Printer struct {
	id         string
	config     *Config
	deps       connectors.Dependencies
	model      Model
	rootCAs    *x509.CertPool
	buffers    *connectors.Pool[messageBuffer]
	timing     timing
	ftpUser    string
	ffmpegPath string // empty unless the camera requires ffmpeg and it is installed

	pinMu           sync.Mutex
	saveMu          sync.Mutex
	storageMu       sync.Mutex // a printer supports one transfer at a time
	cameraSemaphore chan struct{}

	mu         sync.Mutex
	session    *session // nil until a connection has its first full report
	lastStart  startRecord
	lastUpload archiveMetadata
	// checkpoint is the latest checkpoint, and storedCheckpoint the last one passed to deps.SaveState.
	checkpoint, storedCheckpoint checkpoint
}

// startRecord describes the last start command that the connector sent. It is persisted across restarts.
type startRecord struct {
	Name    string        `json:"name"`
	ID      string        `json:"id"`
	SentAt  time.Time     `json:"at"`
	Objects []plateObject `json:"objects,omitempty"`
	// NameAtStart is the job name that the printer reported at SentAt, which it may continue to report.
	NameAtStart string `json:"follows"`
	// StateAtStart is the gcode_state at SentAt. HasBegun is set once the print has been observed running or rejected.
	StateAtStart string `json:"standing"`
	HasBegun     bool   `json:"begun"`
	// ErrorAtStart is the print_error at SentAt, which the printer may also continue to report.
	ErrorAtStart int64 `json:"error_at_start,omitempty"`
}

const lastStartKey = "started"

func newPrinter(
	entry config.Printer,
	deps connectors.Dependencies,
	buffers *connectors.Pool[messageBuffer],
) (connectors.Printer, error) {
	settings := GetConfig(entry)
	rootCAs, err := connectors.LoadCertPool(settings.CAFile)
	if err != nil {
		return nil, err
	}
	p := &Printer{
		id:              entry.ID,
		config:          settings,
		deps:            deps,
		buffers:         buffers,
		ftpUser:         loginUser,
		rootCAs:         rootCAs,
		model:           findModelBySerial(settings.Serial),
		cameraSemaphore: make(chan struct{}, 1),
		timing: timing{
			connectTimeout:     15 * time.Second,
			firstReportTimeout: 20 * time.Second,
			reportTimeout:      time.Minute,
			pingInterval:       20 * time.Second,
			replyTimeout:       10 * time.Second,
			cancelCodeTimeout:  5 * time.Second,
			transferTimeouts:   connectors.NewDefaultTransferTimeouts(),
		},
	}
	if configuredModel, ok := FindModel(entry.Model); ok && p.model.Name == "" {
		p.model = configuredModel
	}
	if !p.model.HasSmallController && (!entry.Simulated || settings.CameraPort != 0) {
		p.ffmpegPath, _ = exec.LookPath("ffmpeg") // without ffmpeg, hasCamera is false
	}
	// the key is absent before the first start
	_ = json.Unmarshal([]byte(deps.LoadState(lastStartKey)), &p.lastStart)
	// this key may also be absent
	_ = json.Unmarshal([]byte(deps.LoadState(formatCheckpointKey(settings.Serial))), &p.checkpoint)
	p.storedCheckpoint = p.checkpoint
	return p, nil
}

// saveLastStart writes the current p.lastStart, so the order of concurrent calls does not matter.
func (p *Printer) saveLastStart(ctx context.Context) error {
	p.saveMu.Lock()
	defer p.saveMu.Unlock()
	p.mu.Lock()
	encoded, _ := json.Marshal(p.lastStart) // cannot fail for these field types
	p.mu.Unlock()
	return p.deps.SaveState(ctx, lastStartKey, string(encoded))
}

// Describe returns the printer properties that can be derived from the serial.
func (p *Printer) Describe() printer.DeviceState {
	state := newBaseDeviceState(p.model)
	state.HasCamera, state.CertSHA256 = p.hasCamera(), p.getPinnedFingerprint()
	return state
}

func (p *Printer) hasCamera() bool { return p.model.HasSmallController || p.ffmpegPath != "" }

func (p *Printer) formatAddress(port, defaultPort int) string {
	return net.JoinHostPort(p.config.Host, strconv.Itoa(cmp.Or(port, defaultPort)))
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
