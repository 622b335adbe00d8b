package inventoryapi

import (
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/store"
)

// FilamentRecord lists the filaments on a printer according to an operator or Spoolman. It overrides the configuration
// if the printer reports no filament, and otherwise adds the remaining grams.
type FilamentRecord struct {
	Filaments []printer.Filament `json:"filaments"`
}

// LoadedFilaments is indexed by printer.Status.MachineID, and only the inventory writes it.
const LoadedFilaments store.Bucket[FilamentRecord] = "loaded"

// OrdersBucket is the inventory's private store of filament orders.
const OrdersBucket = "orders"
