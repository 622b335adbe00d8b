package queue

import (
	"bytes"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/services/queue/internal/plate"
)

// platePlanState is the state that an approval of plate_clear or printer_service is bound to.
type platePlanState struct {
	// Target is the print id for plate_clear, and the maintenance task for printer_service.
	Target string `json:"target,omitempty"`
	// MachineID is empty if the printer had none yet.
	MachineID string `json:"machine_id,omitempty"`
	// HazardAlarmID is the record's latest hazard alarm when the approval was requested.
	HazardAlarmID string `json:"hazard_alarm_id,omitempty"`
}

func newPlatePlanState(record plate.Record, target string) platePlanState {
	return platePlanState{Target: target, MachineID: record.MachineID, HazardAlarmID: record.LatestHazardAlarmID()}
}

// UnmarshalJSON decodes data into s. It also accepts a string, which is how earlier versions stored Target in an open
// request.
func (s *platePlanState) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(data, []byte(`"`)) {
		return wire.Unmarshal(data, &s.Target)
	}
	type withoutMethods platePlanState
	return wire.Unmarshal(data, (*withoutMethods)(s))
}

// checkMachine rejects an approval that was requested while printerID referred to a machine other than that of record.
func (s platePlanState) checkMachine(record plate.Record, printerID string) error {
	if s.MachineID == "" || s.MachineID == record.MachineID {
		return nil
	}
	return errcode.Errorf(
		errcode.Conflict,
		"printer: %s refers to a different machine than at request time (expected machine id %q, actual %q); "+
			"inspect that machine and retry",
		printerID,
		s.MachineID,
		record.MachineID,
	)
}
