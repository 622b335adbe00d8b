package connectorsapi

import (
	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/wire"
)

// GetSnapshot responds with a camera frame. The wildcard is the printer id.
const GetSnapshot bus.Endpoint[wire.None, wire.Image] = "snapshot.*"

// UsedTokensBucket and PrinterRecordsBucket are the connector supervisor's private key-value stores.
const (
	UsedTokensBucket     = "spent_tokens"
	PrinterRecordsBucket = "printer_records"
)
