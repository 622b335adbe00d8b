package notifier

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"net"
	"net/http/httptest"
	"net/mail"
	"net/textproto"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/printherd/printherd/internal/config"
)

// fakeSMTPServer accepts one message from an authenticated client.
type fakeSMTPServer struct {
	// implicitTLSConfig starts the connection with TLS, and startTLSConfig enables STARTTLS. With either, AUTH is
	// offered only under TLS.
	implicitTLSConfig, startTLSConfig *tls.Config
	authMechanism                     string // PLAIN or LOGIN

	// dropsOnQuit closes the connection instead of replying to QUIT.
	dropsOnQuit bool

	wasLeftOpen bool
	messageData []byte
	credentials string
	isEncrypted bool
}

func (server *fakeSMTPServer) serveConnection(socket net.Conn) {
	defer socket.Close()
	_ = socket.SetDeadline(time.Now().Add(10 * time.Second))
	conn := textproto.NewConn(socket)
	enableTLS := func(tlsConfig *tls.Config) {
		conn = textproto.NewConn(tls.Server(socket, tlsConfig))
		server.isEncrypted = true
	}
	if server.implicitTLSConfig != nil {
		enableTLS(server.implicitTLSConfig)
	}
	recordCredential := func(encoded string) {
		decoded, _ := base64.StdEncoding.DecodeString(encoded)
		server.credentials += string(decoded)
	}
	for reply := "220 ready"; conn.PrintfLine("%s", reply) == nil; {
		line, err := conn.ReadLine()
		switch verb, argument, _ := strings.Cut(line, " "); {
		case err != nil || (verb == "QUIT" && server.dropsOnQuit):
			server.wasLeftOpen = errors.Is(err, os.ErrDeadlineExceeded)
			return
		case verb == "EHLO" && server.startTLSConfig != nil && !server.isEncrypted:
			reply = "250-hello\r\n250 STARTTLS"
		case verb == "EHLO":
			reply = "250-hello\r\n250 AUTH " + server.authMechanism
		case verb == "STARTTLS":
			_ = conn.PrintfLine("220 go on")
			enableTLS(server.startTLSConfig)
			if _, err := conn.ReadLine(); err != nil {
				return
			}
			reply = "250-hello again\r\n250 AUTH " + server.authMechanism
		case verb == "AUTH" && argument == "LOGIN":
			for _, prompt := range []string{"Username:", "Password:"} {
				_ = conn.PrintfLine("334 %s", base64.StdEncoding.EncodeToString([]byte(prompt)))
				response, _ := conn.ReadLine()
				recordCredential(response)
			}
			reply = "235 welcome"
		case verb == "AUTH":
			recordCredential(strings.TrimPrefix(argument, "PLAIN "))
			reply = "235 welcome"
		case verb == "QUIT":
			reply = "221 bye"
		case server.credentials == "":
			reply = "530 log in first"
		case verb == "DATA":
			_ = conn.PrintfLine("354 go on")
			server.messageData, _ = conn.ReadDotBytes()
			reply = "250 taken"
		default:
			reply = "250 ok"
		}
	}
}

// sendThroughServer sends a message to a URL with scheme and host. It goes through server, which listens on loopback
// regardless of host.
func sendThroughServer(t *testing.T, server *fakeSMTPServer, scheme, host string) error {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var serverGroup sync.WaitGroup
	defer serverGroup.Wait()
	defer listener.Close()
	serverGroup.Go(func() {
		if socket, err := listener.Accept(); err == nil {
			server.serveConnection(socket)
		}
	})
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	channel, err := New(config.Channel{Kind: "email", URL: config.Secret(scheme + "://" + host + ":" + port),
		Username: "farm", Secret: testSecret, From: "farm@example.com", To: []string{"owner@example.com"}})
	if err != nil {
		t.Fatal(err)
	}
	channel.dial = func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, listener.Addr().String())
	}
	return channel.Send(t.Context(), newHostileMessage())
}

func TestEmail(t *testing.T) {
	loopbackServer := &fakeSMTPServer{authMechanism: "PLAIN", dropsOnQuit: true}
	if err := sendThroughServer(t, loopbackServer, "smtp", "127.0.0.1"); err != nil {
		t.Fatal(err)
	}
	message, err := mail.ReadMessage(bytes.NewReader(loopbackServer.messageData))
	if err != nil {
		t.Fatal(err)
	}
	expectAll(t, map[string]bool{
		"no injected header": message.Header.Get("Bcc") == "" && message.Header.Get("Importance") == "high",
		"the image and the link": bytes.Contains(loopbackServer.messageData, []byte("snapshot.jpg")) &&
			bytes.Contains(loopbackServer.messageData, []byte(testLink)),
	}, message.Header)
}

func TestEmailOverTLS(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("SSL_CERT_FILE overrides the system roots only on Linux")
	}
	// The certificate of certServer names 127.0.0.1 and example.com. The system roots are read once, and no other test
	// here needs them.
	certServer := httptest.NewTLSServer(nil)
	certServer.Close()
	rootsPath := filepath.Join(t.TempDir(), "roots.pem")
	tlsConfig := &tls.Config{Certificates: certServer.TLS.Certificates}
	if err := os.WriteFile(
		rootsPath,
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certServer.Certificate().Raw}),
		0o600,
	); err != nil {
		t.Fatal(err)
	}
	t.Setenv("SSL_CERT_FILE", rootsPath)
	for _, tc := range []struct {
		server                      fakeSMTPServer
		scheme, host, expectedError string
	}{
		{fakeSMTPServer{implicitTLSConfig: tlsConfig, authMechanism: "PLAIN"}, "smtps", "127.0.0.1", ""},
		{fakeSMTPServer{implicitTLSConfig: tlsConfig, authMechanism: "LOGIN"}, "smtps", "127.0.0.1", ""},
		{fakeSMTPServer{startTLSConfig: tlsConfig, authMechanism: "PLAIN"}, "smtp", "example.com", ""},
		{fakeSMTPServer{startTLSConfig: tlsConfig, authMechanism: "LOGIN"}, "smtp", "example.com", ""},
		{fakeSMTPServer{startTLSConfig: tlsConfig, authMechanism: "PLAIN"}, "smtp", "another.test", "certificate"},
		{fakeSMTPServer{implicitTLSConfig: tlsConfig, authMechanism: "PLAIN"}, "smtps", "another.test", "certificate"},
		{fakeSMTPServer{authMechanism: "PLAIN"}, "smtp", "example.com", "STARTTLS"},
		{fakeSMTPServer{authMechanism: "PLAIN"}, "smtps", "127.0.0.1", "TLS"},
	} {
		err := sendThroughServer(t, &tc.server, tc.scheme, tc.host)
		actual := &tc.server
		if actual.wasLeftOpen {
			t.Errorf("%s to %s left its connection open after %v", tc.scheme, tc.host, err)
		}
		if tc.expectedError == "" &&
			(err != nil || !actual.isEncrypted || !strings.HasSuffix(actual.credentials, testSecret) ||
				!bytes.Contains(actual.messageData, []byte(testLink))) {
			t.Errorf("%s to %s with %s: %v", tc.scheme, tc.host, actual.authMechanism, err)
		}
		if tc.expectedError != "" &&
			(err == nil || !strings.Contains(err.Error(), tc.expectedError) || actual.credentials != "") {
			t.Errorf(
				"%s to %s: %v, and the login %q; expected an error containing %s",
				tc.scheme,
				tc.host,
				err,
				actual.credentials,
				tc.expectedError,
			)
		}
	}
}
