package forecast

import (
	"encoding/binary"
	"strconv"

	"github.com/printherd/printherd/services/queue/internal/match"
)

// keyIndex assigns consecutive indexes, from 0, to distinct keys.
type keyIndex map[string]int

func (k keyIndex) intern(key []byte) (index int, isNew bool) {
	index, isKnown := k[string(key)]
	if !isKnown {
		index = len(k)
		k[string(key)] = index
	}
	return index, !isKnown
}

// classifyJobsAndPrinters groups the pending jobs into kinds and the printers into classes, so that schedule.Forecast
// checks each pair of a kind and a class once.
func (s *simulation) classifyJobsAndPrinters() {
	hardwareGroups := groupByHardware(s.result.Printers)
	kinds, classes := keyIndex{}, keyIndex{}
	referencesByPrinter := map[string][]byte{}
	var key []byte
	for _, j := range s.result.PendingJobs {
		key = appendKindKey(key[:0], j, hardwareGroups)
		kind, isNew := kinds.intern(key)
		j.Kind = kind
		if isNew {
			addPrinterReferences(referencesByPrinter, j)
		}
	}
	for i, printer := range s.result.Printers {
		key = append(appendClassKey(key[:0], printer), referencesByPrinter[printer.ID]...)
		s.farm.Printers[i].Class, _ = classes.intern(key)
	}
	s.farm.KindCount = len(kinds)
	s.farm.ClassCount = len(classes)
}

// hardwareGroup counts the printers that have the same hardware as representative.
type hardwareGroup struct {
	representative *match.Target
	printerCount   int
}

func groupByHardware(printers []*Printer) (groups []hardwareGroup) {
	groupIndexes := map[int]int{}
	for _, printer := range printers {
		index, isKnown := groupIndexes[printer.HardwareIndex]
		if !isKnown {
			index = len(groups)
			groupIndexes[printer.HardwareIndex] = index
			groups = append(groups, hardwareGroup{representative: &printer.Target})
		}
		groups[index].printerCount++
	}
	return groups
}

// appendStrings returns key with values appended. They have length prefixes, so that different lists give different
// keys.
func appendStrings(key []byte, values ...string) []byte {
	key = binary.AppendUvarint(key, uint64(len(values)))
	for _, value := range values {
		key = append(binary.AppendUvarint(key, uint64(len(value))), value...)
	}
	return key
}

func formatExtruder(extruder *int) string {
	if extruder == nil {
		return ""
	}
	return strconv.Itoa(*extruder)
}

// appendKindKey returns key extended with an encoding of j that is equal for jobs with the same block reason on every
// printer in groups, ignoring grams.
func appendKindKey(key []byte, j *JobResult, groups []hardwareGroup) []byte {
	key = appendStrings(strconv.AppendBool(key, j.Authorization != nil), j.Printers...)
	if j.Authorization != nil {
		key = appendStrings(key, j.Authorization.Authorization.PrinterIDs...)
	}
	for _, group := range groups {
		key = appendStrings(key)
		compatibility := j.FindCompatibility(group.representative)
		if compatibility.Variant == nil {
			continue
		}
		isPrivileged := len(compatibility.Variant.Plate.PrivilegedCommands) > 0
		hasPauses := len(compatibility.Pauses) > 0
		key = appendStrings(key, strconv.FormatBool(isPrivileged), strconv.FormatBool(hasPauses))
		for _, usage := range compatibility.Filaments {
			key = appendStrings(
				key,
				strconv.Itoa(usage.FilamentNumber),
				usage.Material,
				usage.Color,
				formatExtruder(usage.ExtruderIndex),
			)
		}
	}
	return key
}

// appendClassKey returns key extended with an encoding of printer that is equal for printers with the same block reason
// for every job that names neither, ignoring grams.
func appendClassKey(key []byte, printer *Printer) []byte {
	key = appendStrings(key, strconv.Itoa(printer.HardwareIndex),
		strconv.FormatBool(printer.CanStartAuthorized), strconv.FormatBool(printer.CanStartWithoutAuthorization))
	for _, spool := range printer.Filaments {
		key = appendStrings(key, spool.Slot, spool.Material, spool.Color, formatExtruder(spool.ExtruderIndex),
			strconv.FormatBool(spool.IsExternal), strconv.FormatBool(spool.IsExternal && spool.IsActive))
	}
	return appendStrings(key)
}

// addPrinterReferences records j.Kind in referencesByPrinter for each printer that j targets or is authorized for, so
// that those printers get separate classes.
func addPrinterReferences(referencesByPrinter map[string][]byte, j *JobResult) {
	for _, id := range j.Printers {
		referencesByPrinter[id] = binary.AppendUvarint(referencesByPrinter[id], uint64(2*j.Kind))
	}
	if j.Authorization != nil {
		for _, id := range j.Authorization.Authorization.PrinterIDs {
			referencesByPrinter[id] = binary.AppendUvarint(referencesByPrinter[id], uint64(2*j.Kind+1))
		}
	}
}
