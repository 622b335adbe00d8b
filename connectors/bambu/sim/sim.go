// Package sim is a simulated Bambu Lab printer in LAN mode. It serves MQTT over TLS, implicit FTPS and the JPEG camera
// stream on free loopback ports, backed by a simulator.Machine whose injected faults it reproduces.
package sim

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/printherd/printherd/connectors/bambu"
	"github.com/printherd/printherd/connectors/simulator"
	"github.com/printherd/printherd/internal/config"
)

const accessCode = "24681357"

// Options describe a simulated printer. Only ID is required.
type Options struct {
	ID       string
	Model    string  // P1S by default
	NozzleMM float64 // 0.4 by default
	// Host is a dedicated loopback address on which MQTT uses the real port, for clients whose port is not
	// configurable.
	Host string
	// Speed, Filaments and Seed are passed to the machine.
	Speed     float64
	Filaments []simulator.Filament
	Seed      int
}

// Printer is a simulated Bambu Lab printer: a simulator.Machine with its MQTT, FTPS and camera servers.
type Printer struct {
	*simulator.Machine
	Network *simulator.Network

	id, serial                    string
	model                         bambu.Model
	nozzleMM                      float64
	fingerprint                   string
	tlsConfig                     *tls.Config
	mqttPort, ftpPort, cameraPort int

	mu       sync.Mutex
	sessions map[*session]struct{}
	override statusOverride
	requests []string

	otherHeaters          OtherHeaters
	otherHeatersBootCount int // the boot count at which otherHeaters was set
}

// statusOverride holds reported values that override the machine's state. It expires when the next print begins, or at
// the next boot.
type statusOverride struct {
	printCount, bootCount int
	job                   *simulator.Job // accepted but not started
	state                 string
	printError            uint32
}

// New returns a running simulator configured by o. The caller must call Close.
func New(o Options) (*Printer, error) {
	model, ok := bambu.FindModel(cmp.Or(o.Model, "P1S"))
	if !ok {
		return nil, fmt.Errorf("unknown Bambu Lab model %q", o.Model)
	}
	sum := sha256.Sum256([]byte(o.ID))
	p := &Printer{
		Machine:  simulator.New(simulator.Options{Speed: o.Speed, Filaments: o.Filaments, Seed: o.Seed}),
		id:       o.ID,
		serial:   model.SerialPrefix + "SIM" + strings.ToUpper(hex.EncodeToString(sum[:]))[:9],
		model:    model,
		nozzleMM: cmp.Or(o.NozzleMM, 0.4),
		sessions: map[*session]struct{}{},
	}
	if err := p.configureTLS(); err != nil {
		return nil, err
	}
	p.Network = simulator.NewNetwork(p.Machine)
	mqttPort := 0
	if o.Host != "" {
		p.Network.Host, mqttPort = o.Host, 8883
	}
	p.OnChange(p.signalSessions)
	var mqttErr, ftpErr, cameraErr error
	p.mqttPort, mqttErr = p.Network.Serve(mqttPort, p.serveMQTT)
	p.ftpPort, ftpErr = p.Network.Serve(0, p.serveFTP)
	if model.HasSmallController {
		p.cameraPort, cameraErr = p.Network.Serve(0, p.serveCamera)
	}
	if err := errors.Join(mqttErr, ftpErr, cameraErr); err != nil {
		p.Close()
		return nil, fmt.Errorf("create simulator %s: %w", o.ID, err)
	}
	return p, nil
}

// Config returns the configuration entry for this simulator.
func (p *Printer) Config() config.Printer {
	return config.Printer{
		ID: p.id, Kind: bambu.Kind, Simulated: true,
		Connection: &bambu.Config{
			Host: p.Network.Host, MQTTPort: p.mqttPort, FTPPort: p.ftpPort, CameraPort: p.cameraPort,
			Serial: p.serial, AccessCode: accessCode, CertSHA256: p.fingerprint,
		},
	}
}

// Close stops the simulator and waits for its goroutines.
func (p *Printer) Close() { p.Network.Close() }

// Requests returns the payloads of the print commands received, oldest first.
func (p *Printer) Requests() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.requests)
}

func (p *Printer) isValidLogin(user, code string) bool {
	return user == "bblp" && code == accessCode && !p.HasFault(simulator.LoginRefused)
}

func (p *Printer) configureTLS() error {
	certificate, err := NewCertificate(p.serial)
	if err != nil {
		return err
	}
	sum := sha256.Sum256(certificate.Certificate[0])
	p.fingerprint = hex.EncodeToString(sum[:])
	getChangedCertificate := sync.OnceValues(func() (*tls.Certificate, error) { return NewCertificate(p.serial) })
	p.tlsConfig = &tls.Config{
		MinVersion:                  tls.VersionTLS12,
		MaxVersion:                  tls.VersionTLS12,
		SessionTicketsDisabled:      p.model.HasSmallController,
		DynamicRecordSizingDisabled: true,
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			if p.model.Name == "P2S" && slices.Contains(hello.SupportedVersions, tls.VersionTLS13) {
				return nil, errors.New("a P2S does not respond to a ClientHello that offers TLS 1.3")
			}
			if p.HasFault(simulator.CertificateChanged) {
				return getChangedCertificate()
			}
			return certificate, nil
		},
	}
	return nil
}

// NewCertificate returns a self-signed certificate that has serial only as its common name, as a printer's certificate
// does.
func NewCertificate(serial string) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1),
		Subject:      pkix.Name{CommonName: serial},
		NotBefore:    time.Now().Add(-time.Hour),
		NotAfter:     time.Now().AddDate(10, 0, 0),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}
