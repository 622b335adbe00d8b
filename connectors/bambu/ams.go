package bambu

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors/lenientjson"
	"github.com/printherd/printherd/internal/fileformat/gcode"
)

// The unit ids and the tray id that the protocol reserves.
const (
	liteUnitID     = 16  // the AMS Lite of an A2L
	firstHTUnitID  = 128 // an AMS HT unit has one slot
	secondHolderID = 254 // the external spool of a second nozzle
	mainHolderID   = 255
	noTray         = 255
)

// eitherExtruder is the extruder value of a unit that is behind a Filament Track Switch, or is not configured yet.
const eitherExtruder = 0xE

type amsUnit struct {
	id            int
	info          string // hexadecimal; bits 8 to 11 contain the id of the extruder that the unit feeds
	trays         []tray
	dryerStatus   int  // bits 4 to 7 of info
	isZoneHeating bool // true if a unit with several drying zones is heating at least one
}

// parseHardwareType returns the unit's type, as Bambu Studio's DevAmsType numbers them.
func (u amsUnit) parseHardwareType() int { return parseBits(u.info, 0, 4) }

func (u *amsUnit) mergeInfo(entry gjson.Result) {
	lenientjson.SetText(&u.info, entry.Get("info"))
	u.dryerStatus = parseBits(u.info, 4, 4)
	zones := entry.Get("zone_info")
	if !zones.IsArray() {
		return
	}
	u.isZoneHeating = false
	lenientjson.ForEachItem(zones, func(zone gjson.Result) {
		u.isZoneHeating = u.isZoneHeating || isDryerHeating(parseBits(zone.Get("info").Str, 4, 4))
	})
}

type tray struct {
	id                                int
	material, color                   string
	remainingPercent, fullWeightGrams float64
	minNozzleC, maxNozzleC            int // the nozzle temperature range of the filament
}

// slotAddress identifies a spool position in the format of ams_mapping2.
type slotAddress struct {
	UnitID int `json:"ams_id"`
	SlotID int `json:"slot_id"`
}

func (a slotAddress) isExternal() bool { return a.UnitID >= secondHolderID }

// formatLabel returns the slot label that the printer's screen displays.
func (a slotAddress) formatLabel() string {
	switch {
	case a.UnitID == mainHolderID:
		return "Ext"
	case a.UnitID == secondHolderID:
		return "Ext-L"
	case a.UnitID >= firstHTUnitID && a.UnitID < firstHTUnitID+26:
		return fmt.Sprintf("HT-%c", 'A'+a.UnitID-firstHTUnitID)
	case a.UnitID == liteUnitID:
		return fmt.Sprintf("Lite%d", a.SlotID+1)
	case a.UnitID < liteUnitID:
		return fmt.Sprintf("%c%d", 'A'+a.UnitID, a.SlotID+1)
	}
	return fmt.Sprintf("%d-%d", a.UnitID, a.SlotID+1)
}

// toFlatIndex returns the slot's index in ams_mapping. For a rack AMS, use findRackTray instead.
func (a slotAddress) toFlatIndex() int {
	switch {
	case a.isExternal():
		return -1
	case a.UnitID >= firstHTUnitID:
		return a.UnitID
	case a.UnitID == liteUnitID:
		return a.SlotID
	}
	return a.UnitID*4 + a.SlotID
}

// toPresenceBit returns the slot's bit index in tray_exist_bits.
func (a slotAddress) toPresenceBit() int {
	switch {
	case a.UnitID >= firstHTUnitID:
		return 16 + a.UnitID - firstHTUnitID
	case a.UnitID == liteUnitID:
		return 24 + a.SlotID
	}
	return a.UnitID*4 + a.SlotID
}

func (s *reportState) mergeAMS(ams gjson.Result, isFullReport bool) {
	var unitEntries, presenceField, powerOnFlag gjson.Result
	lenientjson.ForEachMember(ams, func(key string, v gjson.Result) {
		switch key {
		case "ams":
			unitEntries = v
		case "tray_exist_bits":
			presenceField = v
		case "power_on_flag":
			powerOnFlag = v
		case "tray_now":
			lenientjson.SetNumber(&s.trayNow, v)
		}
	})
	if bits, err := strconv.ParseUint(
		presenceField.Str,
		16,
		64,
	); err == nil &&
		(bits != 0 || powerOnFlag.Type != gjson.False) {
		// all zeros with power_on_flag false indicates a shutdown, and is ignored
		lenientjson.SetText(&s.trayExistBits, presenceField)
	}
	var listedIDs []int
	lenientjson.ForEachItem(unitEntries, func(entry gjson.Result) {
		id, ok := parseID(entry)
		if !ok || id >= secondHolderID {
			return
		}
		listedIDs = append(listedIDs, id)
		i, found := slices.BinarySearchFunc(s.units, id, func(u amsUnit, id int) int { return u.id - id })
		if !found {
			s.units = slices.Insert(s.units, i, amsUnit{id: id})
		}
		s.units[i].mergeInfo(entry)
		s.units[i].trays = mergeTrays(s.units[i].trays, entry.Get("tray"), id >= firstHTUnitID)
	})
	if isFullReport && unitEntries.IsArray() {
		s.units = slices.DeleteFunc(s.units, func(u amsUnit) bool { return !slices.Contains(listedIDs, u.id) })
	}
}

// mergeTrays returns trays with trayEntries merged in by id, because a partial report may list only a subset. isHTUnit
// is whether the trays belong to an AMS HT.
func mergeTrays(trays []tray, trayEntries gjson.Result, isHTUnit bool) []tray {
	lenientjson.ForEachItem(trayEntries, func(entry gjson.Result) {
		id, ok := parseID(entry)
		if !ok {
			return
		}
		i, found := slices.BinarySearchFunc(trays, id, func(t tray, id int) int { return t.id - id })
		if !found {
			trays = slices.Insert(trays, i, tray{id: id})
		}
		if isHTUnit && entry.Get("state").Int() == 9 && !entry.Get("tray_type").Exists() {
			return // an AMS HT reports this at power-on although it is still loaded
		}
		trays[i].merge(entry)
	})
	return trays
}

// merge applies entry to t. An entry with only id and state resets t to an empty tray.
func (t *tray) merge(entry gjson.Result) {
	isEmpty := entry.IsObject()
	lenientjson.ForEachMember(entry, func(key string, v gjson.Result) {
		isEmpty = isEmpty && (key == "id" || key == "state")
		switch key {
		case "tray_type":
			lenientjson.SetText(&t.material, v)
		case "tray_color":
			lenientjson.SetText(&t.color, v)
		case "remain":
			lenientjson.SetNumber(&t.remainingPercent, v)
		case "nozzle_temp_min":
			lenientjson.SetNumber(&t.minNozzleC, v)
		case "nozzle_temp_max":
			lenientjson.SetNumber(&t.maxNozzleC, v)
		case "tray_weight":
			lenientjson.SetNumber(&t.fullWeightGrams, v)
		}
	})
	if isEmpty {
		*t = tray{id: t.id}
	}
}

// spool is a loaded filament with its slot address.
type spool struct {
	slotAddress
	printer.Filament
}

// listSpools returns the loaded spools of a printer with nozzleCount nozzles. An external holder keeps its settings
// after its spool is removed, so it is included only while it feeds a nozzle, or if its nozzle has no AMS.
func (s *reportState) listSpools(nozzleCount int) []spool {
	var loadedSpools []spool
	addSpool := func(address slotAddress, name string, t tray, extruder int) {
		f := printer.Filament{
			Slot:       name,
			Material:   t.material,
			Color:      gcode.NormalizeColor("#" + t.color),
			IsExternal: address.isExternal(),
		}
		f.IsActive = address == s.findFeedingSlot(s.getActiveExtruder())
		if remainingGrams := t.fullWeightGrams * t.remainingPercent / 100; t.fullWeightGrams > 0 &&
			t.remainingPercent > 0 {
			f.RemainingG = &remainingGrams
		}
		if nozzleCount > 1 && extruder != eitherExtruder {
			f.ExtruderIndex = &extruder
		}
		loadedSpools = append(loadedSpools, spool{address, f})
	}
	presenceBits, parseErr := strconv.ParseUint(s.trayExistBits, 16, 64)
	var hasAMS [2]bool
	for _, u := range s.units {
		extruder := parseBits(u.info, 8, 4)
		switch {
		case nozzleCount == 1:
			extruder, hasAMS[0] = 0, true
		case extruder <= 1:
			hasAMS[extruder] = true
		case extruder == eitherExtruder && s.isOnTrackSwitch(u):
			hasAMS = [2]bool{true, true}
		default:
			continue // not yet assigned to a nozzle
		}
		for _, t := range u.trays {
			address := slotAddress{u.id, t.id}
			name := address.formatLabel()
			presenceBit := address.toPresenceBit()
			if u.isRack() {
				name, presenceBit = fmt.Sprintf("Rack%d", t.id+1), u.getRackTrayBase()+t.id
			}
			if t.material != "" && (parseErr != nil || presenceBits>>presenceBit&1 == 1) {
				addSpool(address, name, t, extruder)
			}
		}
	}
	for extruder := range nozzleCount {
		address := slotAddress{UnitID: mainHolderID - extruder}
		if t := s.findHolder(
			extruder,
			nozzleCount,
		); t.material != "" &&
			(!hasAMS[extruder] || s.findFeedingSlot(extruder) == address) {
			addSpool(address, address.formatLabel(), t, extruder)
		}
	}
	return loadedSpools
}

// isOnTrackSwitch reports whether a Filament Track Switch is installed, and u is bound to one of its two inlets.
func (s *reportState) isOnTrackSwitch(u amsUnit) bool {
	const auxTrackSwitch = 29
	isInstalled := s.reportsTrackSwitch || parseBits(s.aux, auxTrackSwitch, 1) == 1
	return isInstalled && parseBits(u.info, 24, 4) <= 1
}

func (s *reportState) findHolder(extruder, nozzleCount int) tray {
	for _, t := range slices.Backward(s.holders) {
		if nozzleCount == 1 || t.id == mainHolderID-extruder {
			return t
		}
	}
	if extruder == 0 {
		return s.holder
	}
	return tray{}
}

// findFeedingSlot returns the slot that feeds extruder. Its SlotID is noTray if there is none.
func (s *reportState) findFeedingSlot(extruder int) slotAddress {
	switch feedSlot := int(s.feedSlots[extruder]); {
	case feedSlot>>8 == secondHolderID && s.extruderState&0xF < 2 && !slices.ContainsFunc(s.units, amsUnit.isRack):
		return slotAddress{mainHolderID, feedSlot & 0xFF}
	case feedSlot >= 0:
		return slotAddress{feedSlot >> 8, feedSlot & 0xFF}
	case extruder > 0 || s.trayNow == noTray:
		return slotAddress{mainHolderID, noTray}
	case s.trayNow == secondHolderID:
		return slotAddress{UnitID: mainHolderID}
	case s.trayNow >= firstHTUnitID:
		return slotAddress{UnitID: s.trayNow}
	case len(s.units) == 1 && s.units[0].isRack() && s.trayNow < s.units[0].getRackTrayBase():
		return slotAddress{s.units[0].id, s.trayNow}
	case len(s.units) == 1 && s.units[0].isRack():
		return slotAddress{s.units[0].id, s.trayNow - s.units[0].getRackTrayBase()}
	case len(s.units) == 1 && s.units[0].id == liteUnitID:
		return slotAddress{liteUnitID, s.trayNow % 4}
	}
	return slotAddress{s.trayNow / 4, s.trayNow % 4}
}

func (s *reportState) countNozzles(m Model) int {
	return min(2, cmp.Or(int(s.extruderState&0xF), m.NozzleCount))
}
