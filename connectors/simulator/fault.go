package simulator

import (
	"fmt"
	"slices"
	"strings"
)

// Fault is a named failure mode that was observed on real printers. A simulator ignores the faults that its family
// cannot have.
type Fault string

// The values of Fault that affect the connection.
const (
	LinkDrop     Fault = "link-drop"  // open connections are closed, and new ones are closed immediately
	Unresponsive Fault = "silence"    // connections stay open, and nothing is sent
	LostReply    Fault = "lost-reply" // commands are executed without a response
	// a start command is executed, and the connection closes before the response
	DropAfterStart  Fault = "drop-after-start"
	DroppedCommands Fault = "deaf"          // reports are sent, and commands are discarded
	LoginRefused    Fault = "login-refused" // the access code or API key has changed
	InvalidField    Fault = "bad-field"     // reports carry wrong types and invalid UTF-8
)

// The values of Fault that affect an upload or a start.
const (
	SlowStart           Fault = "slow-start"       // the previous state persists for 200 real seconds, or until cleared
	NeverStarts         Fault = "never-starts"     // a start command is acknowledged, and has no effect
	SlowUpload          Fault = "slow-upload"      // uploads are throttled to 75 KB/s
	StalledUpload       Fault = "stalled-upload"   // no byte is read until cleared
	TruncatedUpload     Fault = "truncated-upload" // half of the file is stored
	SwappedUpload       Fault = "swapped-upload"   // Moonraker: other bytes of the same size are stored
	UploadErrorResponse Fault = "upload-bad-reply" // the file is complete, and the response is FTP 426 or HTTP 504
	StorageFull         Fault = "storage-full"     // uploads are refused
	LeftoverFile        Fault = "leftover-file"    // a stored file starts at power-on
)

// The values of Fault that affect a running print.
const (
	NozzleTemperatureDrop Fault = "heater-sag" // the nozzle falls 10 °C a minute
	Overheat              Fault = "overheat"   // the nozzle rises 1 °C a second
	// the nozzle rises to 280 °C whatever its target, until the power is cut
	StuckHeater       Fault = "stuck-heater"
	ImpossibleReading Fault = "impossible-reading" // the nozzle reads -100 °C, and the firmware does not detect it
	ErraticReading    Fault = "erratic"            // the nozzle's reading oscillates by ±4 °C
	SlowHeatUp        Fault = "slow-heat-up"       // the nozzle gains under 1 °C in 15 seconds
	Stall             Fault = "stall"              // the state stays printing, without progress
	Runout            Fault = "runout"             // pauses the print
	Jam               Fault = "jam"                // pauses the print
	Spaghetti         Fault = "spaghetti"          // Bambu: the camera's warning; the print continues
	FirstLayer        Fault = "first-layer"        // Bambu: the scan's warning; the print continues
	Clog              Fault = "clog"               // pauses; Klipper reports it as a jam
	LostSteps         Fault = "lost-steps"         // pauses; only Bambu reports the cause
)

// ListFaults returns every fault.
func ListFaults() []Fault {
	sharedFaults := []Fault{
		LinkDrop,
		Unresponsive,
		LostReply,
		DropAfterStart,
		DroppedCommands,
		LoginRefused,
		InvalidField,
		SlowStart,
		NeverStarts,
		SlowUpload,
		StalledUpload,
		TruncatedUpload,
		SwappedUpload,
		UploadErrorResponse,
		StorageFull,
		LeftoverFile,
		NozzleTemperatureDrop,
		Overheat,
		StuckHeater,
		ImpossibleReading,
		ErraticReading,
		SlowHeatUp,
		Stall,
		Runout,
		Jam,
		Spaghetti,
		FirstLayer,
		Clog,
		LostSteps,
	}
	return slices.Concat(sharedFaults, listKlipperFaults(), listBambuFaults())
}

// ParseFault returns the fault called name, or an error if there is none.
func ParseFault(name string) (Fault, error) {
	if slices.Contains(ListFaults(), Fault(name)) {
		return Fault(name), nil
	}
	var names []string
	for _, f := range ListFaults() {
		names = append(names, string(f))
	}
	return "", fmt.Errorf("unknown fault %q; expected one of %s", name, strings.Join(names, ", "))
}

// InjectFault activates f. A fault that pauses or ends a print does so immediately.
func (m *Machine) InjectFault(f Fault) {
	m.updateState(func() {
		m.faults[f] = m.clockS
		switch f {
		case Runout, Jam, Clog, LostSteps:
			m.pause(f)
		default:
			m.applyKlipperFault(f)
		}
	})
}

// ClearFault deactivates f. A print that it paused stays paused.
func (m *Machine) ClearFault(f Fault) {
	m.updateState(func() {
		if m.hasFault(f) {
			m.clearKlipperFault(f)
		}
		delete(m.faults, f)
	})
}

// HasFault reports whether f is active.
func (m *Machine) HasFault(f Fault) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.hasFault(f)
}

func (m *Machine) hasFault(f Fault) bool {
	_, isActive := m.faults[f]
	return isActive
}

// IsReachable reports whether the machine is powered on and LinkDrop is inactive.
func (m *Machine) IsReachable() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return !m.state.IsOff && !m.hasFault(LinkDrop)
}
