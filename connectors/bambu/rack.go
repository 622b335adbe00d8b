package bambu

import (
	"slices"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
)

// The hardware types and unit ids of the rack AMS, in which each slot feeds a dedicated hotend.
const (
	amsRackA    = 6 // the AMS 3H of an H3C
	amsRackB    = 7 // the AMS 3P of a P3C
	rackAUnitID = 32
	rackBUnitID = 33
)

// getRackTrayBase returns the index of a rack AMS's first tray, in ams_mapping and in tray_exist_bits. It is 0 for any
// other unit.
func (u amsUnit) getRackTrayBase() int {
	switch {
	case u.parseHardwareType() == amsRackA, u.id == rackAUnitID:
		return 28
	case u.parseHardwareType() == amsRackB, u.id == rackBUnitID:
		return 37
	}
	return 0
}

func (u amsUnit) isRack() bool { return u.getRackTrayBase() > 0 }

// findRackTray returns the tray index of address, if address is in a rack AMS.
func (s *reportState) findRackTray(address slotAddress) (index int, found bool) {
	i := slices.IndexFunc(s.units, func(u amsUnit) bool { return u.id == address.UnitID && u.isRack() })
	if i < 0 {
		return 0, false
	}
	return s.units[i].getRackTrayBase() + address.SlotID, true
}

// checkStartSupported returns errcode.Refused for printerID if a start on model needs a nozzle_mapping.
func checkStartSupported(printerID string, model Model) error {
	if err := printer.CheckStartSupported(model.Name); err != nil {
		return errcode.Errorf(errcode.Refused, "%s cannot start jobs: %v.", printerID, err)
	}
	return nil
}
