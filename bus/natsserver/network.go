package natsserver

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/printherd/printherd/bus/credential"
)

// certifiedName is the DNS name in every hub's certificate. The farm's certificate authority signs no other
// certificate, so printherd verifies certifiedName instead of the dialed host, and a hub may change its address.
const certifiedName = "printherd"

// handshakeTimeoutSeconds limits the dial, the TLS handshake and the authentication of a connection. It is long enough
// for a high-latency site and a busy hub.
const handshakeTimeoutSeconds = 10

// newCertificateTemplate returns a template whose common name is name. It never expires, because an expired certificate
// would disconnect every site.
func newCertificateTemplate(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, BasicConstraintsValid: true,
		NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC),
	}
}

// deriveAuthority returns the farm's certificate authority. Its key is derived from the bus key, so it needs no file.
func deriveAuthority(key []byte) (*x509.Certificate, *ecdsa.PrivateKey, error) {
	// The key derivation label contains a space, so the label cannot equal a user name.
	signer, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), deriveKey(key, "certificate authority"))
	if err != nil {
		return nil, nil, err
	}
	template := newCertificateTemplate("printherd bus authority")
	template.IsCA = true
	template.KeyUsage = x509.KeyUsageCertSign
	der, err := x509.CreateCertificate(rand.Reader, template, template, signer.Public(), signer)
	if err != nil {
		return nil, nil, err
	}
	root, err := x509.ParseCertificate(der)
	return root, signer, err
}

func encodeAuthorityPEM(key []byte) (string, error) {
	root, _, err := deriveAuthority(key)
	if err != nil {
		return "", err
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Raw})), nil
}

// newServerTLSConfig returns a TLS configuration whose certificate is signed by the authority derived from key. The
// certificate also names hosts, because third-party NATS clients verify the host name that they dialed.
func newServerTLSConfig(key []byte, hosts ...string) (*tls.Config, error) {
	root, signer, err := deriveAuthority(key)
	if err != nil {
		return nil, err
	}
	serverKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := newCertificateTemplate(certifiedName)
	template.KeyUsage = x509.KeyUsageDigitalSignature
	template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	for _, host := range append(hosts, certifiedName) {
		if address := net.ParseIP(host); address != nil {
			template.IPAddresses = append(template.IPAddresses, address)
		} else if host != "" {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, root, serverKey.Public(), signer)
	return &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: serverKey}},
		MinVersion:   tls.VersionTLS12,
	}, err
}

// openPorts adds the configured listeners to options. Both require TLS, except for a client on loopback.
func (h *Hub) openPorts(options *server.Options) error {
	busConfig := h.options.Bus
	if busConfig.Listen+busConfig.SiteListen == "" {
		return nil
	}
	// NATS starts a leaf node listener only if a client listener is also configured.
	options.DontListen = false
	options.Host = "127.0.0.1"
	options.Port = server.RANDOM_PORT
	var err error
	if busConfig.Listen != "" {
		options.Host, options.Port, err = resolveHostAndPort("listen", busConfig.Listen)
		if err != nil {
			return err
		}
	}
	options.TLSConfig, err = newServerTLSConfig(h.key, options.Host, busConfig.Host)
	if err != nil {
		return err
	}
	options.AllowNonTLS = credential.IsLoopback(options.Host)
	options.TLSTimeout = handshakeTimeoutSeconds
	options.AuthTimeout = handshakeTimeoutSeconds
	options.Cluster.NoAdvertise = true
	if busConfig.SiteListen != "" {
		leaf := &options.LeafNode
		leaf.TLSConfig = options.TLSConfig
		leaf.TLSTimeout = handshakeTimeoutSeconds
		leaf.AuthTimeout = handshakeTimeoutSeconds
		leaf.NoAdvertise = true
		leaf.Host, leaf.Port, err = resolveHostAndPort("site_listen", busConfig.SiteListen)
	}
	return err
}

func resolveHostAndPort(key, address string) (string, int, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil || resolved.Port == 0 {
		return "", 0, fmt.Errorf("bus.%s: invalid listen address %q; expected a local HOST:PORT", key, address)
	}
	if resolved.IP == nil {
		resolved.IP = net.IPv4zero
	}
	return resolved.IP.String(), resolved.Port, nil
}
