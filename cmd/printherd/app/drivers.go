package app

import (
	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/connectors/bambu"
	"github.com/printherd/printherd/connectors/moonraker"
)

// NewDrivers returns the driver of each supported printer family.
func NewDrivers() connectors.Drivers {
	return connectors.Drivers{
		bambu.NewDriver(),
		moonraker.NewDriver(),
	}
}
