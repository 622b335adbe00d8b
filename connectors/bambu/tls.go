package bambu

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"net"

	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/connectors/lenientjson"
)

// newTLSConfig returns a configuration that offers only TLS 1.2, because a P2S does not respond to a ClientHello that
// offers a later version.
func (p *Printer) newTLSConfig() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS12,
		MaxVersion: tls.VersionTLS12,
		ServerName: p.config.Serial,
		// A printer's certificate has only a common name, which the default verification ignores. VerifyConnection
		// replaces that verification, and unlike VerifyPeerCertificate it also runs on resumed connections.
		InsecureSkipVerify: true,
		VerifyConnection:   p.verifyCertificate,
	}
}

func computeFingerprint(c *x509.Certificate) string {
	sum := sha256.Sum256(c.Raw)
	return hex.EncodeToString(sum[:])
}

// getPinnedFingerprint returns "" before the first connection, and if only a certificate authority is configured.
func (p *Printer) getPinnedFingerprint() string {
	if p.config.CertSHA256 != "" || p.rootCAs != nil {
		return p.config.CertSHA256
	}
	return p.deps.LoadState(p.config.PinKey())
}

func (p *Printer) verifyCertificate(state tls.ConnectionState) error {
	leaf := state.PeerCertificates[0]
	if name := leaf.Subject.CommonName; name != p.config.Serial {
		return connectors.NewConnectionError(
			printer.ConnectionCertificateChanged,
			"The device at %s has the serial %q, expected %s. Correct serial, or host if the printer's address has "+
				"changed.",
			p.config.Host,
			lenientjson.SanitizeText(name),
			p.config.Serial,
		)
	}
	if p.rootCAs != nil {
		options := x509.VerifyOptions{
			Roots:         p.rootCAs,
			Intermediates: x509.NewCertPool(),
			KeyUsages:     []x509.ExtKeyUsage{x509.ExtKeyUsageAny},
		}
		for _, c := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(c)
		}
		if _, err := leaf.Verify(options); err != nil {
			return connectors.NewConnectionError(
				printer.ConnectionCertificateChanged,
				"The printer's certificate is not from an authority in ca_file (%v). Add its authority there, or "+
					"use cert_sha256 instead.",
				err,
			)
		}
	}
	if expected, actual := p.getPinnedFingerprint(), computeFingerprint(leaf); expected != "" && expected != actual {
		return connectors.NewConnectionError(
			printer.ConnectionCertificateChanged,
			"The printer's certificate has changed, so the access code was not sent. If you replaced its main "+
				"board or reset it, set cert_sha256: %s. If not, another device may be impersonating it.",
			actual,
		)
	}
	return nil
}

// pinCertificate stores the fingerprint of the first certificate, from state, after the handshake has proved that the
// peer holds its key.
func (p *Printer) pinCertificate(ctx context.Context, state tls.ConnectionState) error {
	p.pinMu.Lock()
	defer p.pinMu.Unlock()
	if p.rootCAs != nil || p.getPinnedFingerprint() != "" {
		return p.verifyCertificate(state)
	}
	if err := p.deps.SaveState(ctx, p.config.PinKey(), computeFingerprint(state.PeerCertificates[0])); err != nil {
		return fmt.Errorf("save the certificate fingerprint of %s: %w", p.id, err)
	}
	return nil
}

// dial returns a TLS connection to address, verified with config, which is closed when ctx ends.
func (p *Printer) dial(ctx context.Context, address string, config *tls.Config) (*tls.Conn, error) {
	connectCtx, cancel := context.WithTimeout(ctx, p.timing.connectTimeout)
	defer cancel()
	p.deps.ReportStep("reach " + address)
	rawConn, err := dialTCP(ctx, connectCtx, address)
	if err != nil {
		return nil, connectors.NewConnectionError(
			printer.ConnectionUnreachable,
			"Cannot reach the printer (%v). Check that the printer is powered on, and that host is its address.",
			err,
		)
	}
	p.deps.ReportStep("verify the certificate")
	conn := tls.Client(connectors.OptimizeIdleReads(rawConn), config)
	if err := conn.HandshakeContext(connectCtx); err != nil {
		if _, isConnectionError := errors.AsType[*connectors.ConnectionError](err); isConnectionError {
			return nil, err
		}
		return nil, connectors.NewConnectionError(
			printer.ConnectionUnreachable,
			"%s did not complete a TLS handshake (%v). A printer refuses connections for about 30 s after boot, or "+
				"at its client limit.",
			address,
			err,
		)
	}
	return conn, p.pinCertificate(connectCtx, conn.ConnectionState())
}

// dialTCP returns a connection to address, established before connectCtx is done. The socket closes when lifetimeCtx is
// done, so the caller must cancel lifetimeCtx.
func dialTCP(lifetimeCtx, connectCtx context.Context, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(connectCtx, "tcp", address)
	if err == nil {
		context.AfterFunc(lifetimeCtx, func() { conn.Close() })
	}
	return conn, err
}
