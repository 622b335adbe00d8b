package bambu

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/internal/fileformat/threemf"
)

const fileExtension = ".gcode.3mf"

// maxFilaments is the upper bound of a file's filament ids, and therefore of the length of ams_mapping.
const maxFilaments = 64

// Start sends project_file once for the file called name, with the plate and slots in c. A duplicate start command
// would abort a running print, so Start first makes a round trip to verify that the tracked state is current.
func (p *Printer) Start(ctx context.Context, name string, c printer.Command) error {
	s, err := p.getSession()
	if err != nil {
		return err
	}
	plateNumber := max(c.PlateNumber, 1)
	p.mu.Lock()
	plate := p.lastUpload.findPlate(name, plateNumber)
	p.mu.Unlock()
	// A P1S clamps larger ids, which would give all jobs the same id.
	record := startRecord{
		Name:    name,
		ID:      strconv.Itoa(1 + rand.IntN(math.MaxInt32-1)),
		SentAt:  time.Now(),
		Objects: plate.listSkippableObjects(),
	}
	s.withStateLock(func(t *stateTracker) {
		_, err = t.validateStart(name, c, plate)
		if err == nil {
			record.StateAtStart = t.gcodeState
			record.NameAtStart = t.subtaskName
			record.ErrorAtStart = t.printError
		}
	})
	if err != nil {
		return err
	}
	p.mu.Lock()
	p.lastStart = record
	p.mu.Unlock()
	if err := p.saveLastStart(ctx); err != nil {
		return errcode.Errorf(
			errcode.Refused,
			"The start command for %s could not be recorded, and was not sent: %v",
			c.PrinterID,
			err,
		)
	}
	if err := s.sendCommand(ctx, "info", "get_version", commandFields{}, nil); err != nil {
		return errcode.Errorf(
			errcode.Refused,
			"%s is not responding to get_version, so the start command was not sent.",
			s.id,
		)
	}
	url := "ftp://" + name + fileExtension
	if p.config.StartFromSDCard {
		url = "file:///sdcard/" + name + fileExtension
	}
	var body commandFields
	s.withStateLock(func(t *stateTracker) {
		var slots []slotAddress
		slots, err = t.validateStart(name, c, plate)
		if err == nil {
			t.lastStart, body = record, t.buildStartFields(record, url, plateNumber, slots)
			t.resetFailureContext()
		}
	})
	if err != nil {
		return err
	}
	return s.sendCommand(ctx, "print", "project_file", body, func(t *stateTracker) bool {
		return t.phase.IsBusy() && t.job.Name == name
	})
}

// validateStart checks that the printer's current state allows c to start the file called name, and returns the slot
// for each filament of plate.
func (t *stateTracker) validateStart(name string, c printer.Command, plate plateInfo) ([]slotAddress, error) {
	if err := checkStartSupported(c.PrinterID, t.resolveModel()); err != nil {
		return nil, err
	}
	switch deviceState := t.buildDeviceState(); {
	case deviceState.ConnectionState == printer.ConnectionReadOnly:
		return nil, errcode.Errorf(errcode.Refused, "%s cannot start a print. %s", c.PrinterID, developerModeMessage)
	case t.lastStart.Name == name:
		return nil, errcode.Errorf(
			errcode.Refused,
			"%s was already sent a start command for file %s; a start command is never resent.",
			c.PrinterID,
			name,
		)
	case deviceState.State != printer.StateIdle:
		return nil, errcode.Errorf(
			errcode.Refused,
			"%s is not idle (%q), so the start command was not sent.",
			c.PrinterID,
			t.gcodeState,
		)
	}
	spools := t.listSpools(t.countNozzles(t.resolveModel()))
	assignments := c.Slots
	if len(assignments) == 0 && len(spools) == 1 && len(plate.Filaments) <= 1 { // the mapping is unambiguous
		assignments = []printer.SlotAssignment{{
			FilamentNumber: plate.getFirstFilamentID(),
			Slot:           spools[0].Slot,
		}}
	}
	if len(assignments) == 0 {
		return nil, errcode.Errorf(
			errcode.Refused,
			"No filament slot of %s is assigned to file %q; expected at least one slot assignment.",
			c.PrinterID,
			name,
		)
	}
	var slots []slotAddress
	for _, assignment := range assignments {
		address, err := t.resolveSlot(c.PrinterID, assignment, spools)
		if err != nil {
			return nil, err
		}
		for len(slots) < assignment.FilamentNumber {
			slots = append(slots, slotAddress{noTray, noTray})
		}
		slots[assignment.FilamentNumber-1] = address
	}
	for _, f := range plate.Filaments {
		if f.ID < 1 || f.ID > len(slots) || slots[f.ID-1].SlotID == noTray {
			return nil, errcode.Errorf(
				errcode.Refused,
				"File %q uses filament %d, and no slot of %s is assigned to that filament.", name,
				f.ID,
				c.PrinterID,
			)
		}
	}
	return slots, nil
}

func (t *stateTracker) resolveSlot(
	printerID string,
	assignment printer.SlotAssignment,
	spools []spool,
) (slotAddress, error) {
	if assignment.FilamentNumber < 1 || assignment.FilamentNumber > maxFilaments {
		return slotAddress{}, errcode.Errorf(
			errcode.Refused,
			"Filament number %d is out of range; expected 1 to %d.",
			assignment.FilamentNumber,
			maxFilaments,
		)
	}
	if len(spools) == 0 && len(t.units) == 0 && t.countNozzles(t.resolveModel()) == 1 {
		return slotAddress{UnitID: mainHolderID}, nil // the printer does not report the contents of its only holder
	}
	i := slices.IndexFunc(spools, func(s spool) bool { return assignment.MatchesFilament(s.Filament) })
	if i < 0 {
		return slotAddress{}, errcode.Errorf(
			errcode.Refused,
			"Slot %s of %s does not contain the expected %s %s, so the start command was not sent.",
			assignment.Slot,
			printerID,
			assignment.Material,
			assignment.Color,
		)
	}
	return spools[i].slotAddress, nil
}

// buildStartFields returns the body of project_file as Bambu Studio sends it, for the start in record: plateNumber of
// the file at url, printed from slots. The md5 field is empty, which disables the printer's checksum verification,
// because that field is inconsistently documented.
func (t *stateTracker) buildStartFields(
	record startRecord,
	url string,
	plateNumber int,
	slots []slotAddress,
) commandFields {
	flatIndexes := make([]int, len(slots))
	for i, address := range slots {
		index, isInRack := t.findRackTray(address)
		if !isInRack {
			index = address.toFlatIndex()
		}
		flatIndexes[i] = index
	}
	offsetCalibration := 0
	if slices.ContainsFunc(t.units, amsUnit.isRack) {
		offsetCalibration = 2 // automatic, Bambu Studio's default for hotends from a rack
	}
	return commandFields{
		"param":              threemf.FormatPlateEntry(plateNumber),
		"url":                url,
		"file":               record.Name + fileExtension,
		"subtask_name":       record.Name,
		"md5":                "",
		"project_id":         "0",
		"profile_id":         "0",
		"task_id":            record.ID,
		"subtask_id":         record.ID,
		"bed_type":           "auto",
		"timelapse":          false,
		"bed_leveling":       true,
		"auto_bed_leveling":  1,
		"flow_cali":          false,
		"extrude_cali_flag":  0,
		"vibration_cali":     false,
		"layer_inspect":      true,
		"nozzle_offset_cali": offsetCalibration,
		"cfg":                "0",
		"use_ams":            slices.Max(flatIndexes) >= 0,
		"ams_mapping":        flatIndexes,
		"ams_mapping2":       slots,
	}
}
