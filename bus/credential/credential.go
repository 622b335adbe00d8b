package credential

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/errcode"
)

// Credential holds the settings and the secret with which a program on another machine connects to the bus as one user.
type Credential struct {
	User     bus.User `json:"user,omitempty"`
	Password string   `json:"password,omitempty"`
	// InboxPrefix is for third-party clients: the user receives replies only on subjects with this prefix.
	InboxPrefix string   `json:"inbox_prefix,omitempty"`
	Servers     []string `json:"servers"`
	// CA is the PEM certificate to trust. Without one, the system roots are used.
	CA           string `json:"ca,omitempty"`
	ServerName   string `json:"server_name,omitempty"`
	ReplicaCount int    `json:"replicas,omitempty"`
}

// ReadFile returns the credential in the file at path.
func ReadFile(path string) (credential Credential, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return credential, err
	}
	// The decoder's own error could quote the password.
	if json.Unmarshal(data, &credential) != nil || len(credential.Servers) == 0 {
		return credential, fmt.Errorf(
			"%s is not a bus credential; create one on the hub with: printherd bus credential USER",
			path,
		)
	}
	return credential, nil
}

// Site returns the site name if the credential belongs to a site.
func (c Credential) Site() (name string, isSite bool) {
	return strings.CutPrefix(string(c.User), SitePrefix)
}

// NewTLSConfig returns a client configuration that trusts c.CA.
func (c Credential) NewTLSConfig() (*tls.Config, error) {
	config := &tls.Config{ServerName: c.ServerName, MinVersion: tls.VersionTLS12}
	if c.CA != "" {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(c.CA)) {
			return nil, fmt.Errorf("invalid CA in the credential of user %.64q: expected a PEM certificate", c.User)
		}
	}
	return config, nil
}

// Connect returns a bus connection, which uses TLS unless every server is a nats:// address on loopback. It fails with
// errcode.Unavailable only where a retry may succeed.
func (c Credential) Connect(log *slog.Logger) (*bus.Conn, error) {
	// A cluster may advertise additional nodes that are not in the credential's server list.
	options := []nats.Option{nats.IgnoreDiscoveredServers(), nats.IgnoreAuthErrorAbort()}
	if slices.ContainsFunc(c.Servers, needsTLS) {
		tlsConfig, err := c.NewTLSConfig()
		if err != nil {
			return nil, err
		}
		options = append(options, nats.Secure(tlsConfig))
	}
	servers := strings.Join(c.Servers, ",")
	conn, err := bus.Connect(bus.ConnectOptions{
		URL:          servers,
		User:         c.User,
		Password:     c.Password,
		ReplicaCount: c.ReplicaCount,
		Log:          log,
		Options:      options,
	})
	_, isUntrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case err == nil:
		return conn, nil
	case errors.Is(err, nats.ErrSecureConnWanted):
		return nil, fmt.Errorf(
			"server %s does not support TLS, which is required for a non-loopback connection; configure a "+
				"certificate on the server",
			servers,
		)
	case isUntrusted || errors.Is(err, nats.ErrAuthorization):
		return nil, fmt.Errorf(
			"%w; the credential does not match the current bus.key of the farm at %s; reissue the credential",
			err,
			servers,
		)
	default:
		return nil, errcode.Errorf(errcode.Unavailable, "%v (%s)", err, servers)
	}
}

func needsTLS(server string) bool {
	address, err := url.Parse(server)
	return err != nil || address.Scheme != "nats" || !IsLoopback(address.Hostname())
}

// IsLoopback reports whether host is localhost or a loopback address.
func IsLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

// SitePrefix precedes the site's name in the user name of a site.
const SitePrefix = "site-"
