package natsserver

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/historyapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/config"
)

func findFreeAddress(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

func TestSiteCannotCallOperations(t *testing.T) {
	options := Options{
		DataDir: t.TempDir(),
		Bus:     config.Bus{SiteListen: findFreeAddress(t), Sites: []string{"annex"}},
		Log:     slog.New(slog.DiscardHandler),
	}
	hub, err := Start(options)
	if err != nil {
		t.Fatal(err)
	}
	defer hub.Close()
	brokerConn, err := hub.Connect(bus.UserBroker)
	if err != nil {
		t.Fatal(err)
	}
	defer brokerConn.Close()
	credential, err := IssueCredential(options, "site-annex")
	err = errors.Join(
		err,
		operation.Calls.Handle(
			brokerConn,
			func(context.Context, operation.Call) (wire.RawJSON, error) { return wire.RawJSON("{}"), nil },
		),
		brokerapi.GetPublicKey.Handle(
			brokerConn,
			func(context.Context, wire.None) ([]byte, error) { return []byte("key"), nil },
		),
	)
	if err != nil {
		t.Fatal(err)
	}
	leaf, err := StartLeaf(credential, options.Log)
	if err != nil {
		t.Fatal(err)
	}
	defer leaf.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	siteConn, err := leaf.Connect(ctx)
	if err != nil {
		t.Fatal(err)
	}
	defer siteConn.Close()
	if _, err := bus.RetryWhileUnavailable(
		ctx,
		func() ([]byte, error) { return brokerapi.GetPublicKey.Request(ctx, siteConn, wire.None{}) },
	); err != nil {
		t.Fatalf("the site does not reach the broker: %v", err)
	}
	if _, err := historyapi.HistoryListOp.Call(
		ctx,
		operation.BusClient{Conn: siteConn},
		historyapi.HistoryInput{},
	); errcode.CodeOf(
		err,
	) != errcode.Unavailable {
		t.Errorf("the site's call ended with %v", err)
	}
}

func TestCredentialIsBoundToUserAndWorksInPlainNATSClient(t *testing.T) {
	options := Options{
		DataDir:    t.TempDir(),
		Extensions: []string{"scale"},
		Bus:        config.Bus{Listen: findFreeAddress(t)},
		Log:        slog.New(slog.DiscardHandler),
	}
	hub, err := Start(options)
	if err != nil {
		t.Fatal(err)
	}
	defer hub.Close()
	for _, user := range []bus.User{bus.UserGauge, bus.ExtensionUser("scale")} {
		credential, err := IssueCredential(options, user)
		if err != nil {
			t.Fatal(err)
		}
		tlsConfig, _ := credential.NewTLSConfig()
		tlsConfig.ServerName = "" // A plain NATS client verifies the certificate against the dialed address.
		conn, err := nats.Connect(
			credential.Servers[0],
			nats.UserInfo(string(user), credential.Password),
			nats.Secure(tlsConfig),
		)
		if err != nil {
			t.Fatal(err)
		}
		conn.Close()
		credential.User = bus.UserQueue
		if _, err := credential.Connect(
			options.Log,
		); err == nil ||
			!strings.Contains(err.Error(), "reissue the credential") {
			t.Errorf("the password of %s as the queue's: %v", user, err)
		}
	}
	options.Bus.Listen = "0.0.0.0:4222"
	if _, err := IssueCredential(
		options,
		bus.UserWorker,
	); err == nil ||
		!strings.Contains(err.Error(), "set bus.host") {
		t.Errorf("a credential with no address to dial: %v", err)
	}
}

func TestOnlyLoopbackListenerAllowsPlaintext(t *testing.T) {
	for listen, isPlaintext := range map[string]bool{
		"127.0.0.1:4222": true,
		"[::1]:4222":     true,
		":4222":          false,
		"0.0.0.0:4222":   false,
		"[::]:4222":      false,
		"192.0.2.1:4222": false,
	} {
		var serverOptions server.Options
		err := (&Hub{key: []byte("key"), options: Options{Bus: config.Bus{Listen: listen}}}).openPorts(&serverOptions)
		if err != nil || serverOptions.TLSConfig == nil || serverOptions.AllowNonTLS != isPlaintext {
			t.Errorf("listening on %s: %v, without TLS: %v", listen, err, serverOptions.AllowNonTLS)
		}
	}
}
