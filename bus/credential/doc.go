// Package credential reads a bus credential file and connects with it. It does not link the NATS server.
package credential
