package credential

import (
	"testing"
)

func TestOnlyLoopbackServerSkipsTLS(t *testing.T) {
	for address, isPlaintext := range map[string]bool{
		"nats://127.0.0.1:4222": true,
		"nats://localhost:4222": true,
		"tls://127.0.0.1:4222":  false,
		"nats://192.0.2.1:4222": false,
		"nats://hub:4222":       false,
	} {
		if needsTLS(address) == isPlaintext {
			t.Errorf("dialling %s: expected it without TLS: %v", address, isPlaintext)
		}
	}
}
