package printer

import (
	"fmt"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/wire"
)

// CommandKind is the type of a Command.
type CommandKind string

// The values of CommandKind. Only the queue sends CommandUpload, CommandStart, CommandDiscard and CommandEject.
const (
	CommandUpload CommandKind = "upload"
	CommandStart  CommandKind = "start"
	// CommandDiscard abandons an attempt: its file is deleted, and no later command can start it. It fails with
	// errcode.Conflict if the printer has already reported the print.
	CommandDiscard CommandKind = "discard"
	// CommandEject runs the configured part-ejection G-code, and responds when it has completed.
	CommandEject CommandKind = "eject"

	CommandPause         CommandKind = "pause"
	CommandResume        CommandKind = "resume"
	CommandCancel        CommandKind = "cancel"
	CommandEmergencyStop CommandKind = "emergency_stop"
	// CommandSafeStop cancels the print, if there is one, and switches every heater off. Every printer family accepts
	// it in every state except StateOffline, and it is idempotent.
	CommandSafeStop       CommandKind = "safe_stop"
	CommandSkipObject     CommandKind = "skip_object"
	CommandSpeed          CommandKind = "speed"
	CommandTemperature    CommandKind = "temperature"
	CommandGCode          CommandKind = "gcode"
	CommandLoadFilament   CommandKind = "load_filament"
	CommandUnloadFilament CommandKind = "unload_filament"
	// CommandRestart restarts the firmware after a shutdown.
	CommandRestart CommandKind = "restart"
)

// Class returns the class by which the broker authorizes the command, regardless of the operation that contains it.
func (k CommandKind) Class() access.Class {
	switch k {
	case CommandPause:
		return access.ClassPause
	case CommandCancel, CommandSafeStop, CommandEmergencyStop, CommandSkipObject:
		return access.ClassCancel
	default:
		return access.ClassStart
	}
}

// IsQueueOnly reports whether only the queue may send the command, because only the queue tracks the plate state.
func (k CommandKind) IsQueueOnly() bool {
	return k == CommandUpload || k == CommandStart || k == CommandDiscard || k == CommandEject
}

// Command is one call to one printer. Its token binds every field.
type Command struct {
	PrinterID string      `json:"printer"`
	Kind      CommandKind `json:"kind"`
	// PrintID is the id of the printer's latest print when the command was planned. The command is rejected if another
	// print has started since. For CommandStart, PrintID identifies the preceding print.
	PrintID string `json:"print,omitempty"`

	// AttemptID becomes the id of the print that CommandUpload and CommandStart create.
	AttemptID string `json:"attempt,omitempty"`
	FileID    string `json:"file_id,omitempty"`
	// Title is the file's display name. Format is "gcode" or "gcode.3mf".
	Title       string           `json:"title,omitempty"`
	Format      string           `json:"format,omitempty"`
	PlateNumber int              `json:"plate,omitempty"`
	Slots       []SlotAssignment `json:"slots,omitempty"`
	// SimulatorOnly marks a sample file, which a real printer rejects.
	SimulatorOnly bool `json:"simulator_only,omitempty"`

	Object       string  `json:"object,omitempty"`
	SpeedPercent int     `json:"percent,omitempty"`
	Heater       string  `json:"heater,omitempty"`
	TargetC      float64 `json:"celsius,omitempty"`
	GCode        string  `json:"gcode,omitempty"`
	Slot         string  `json:"slot,omitempty"`
}

// SlotAssignment maps one of a file's filaments to a loaded slot. CommandStart is rejected if Slot no longer holds
// Material and Color.
type SlotAssignment struct {
	// FilamentNumber is 1-based, as in the sliced file.
	FilamentNumber int    `json:"filament"`
	Slot           string `json:"slot"`
	Material       string `json:"material"`
	Color          string `json:"color,omitempty"`
}

// String returns the exact call for an approval question or the log.
func (c Command) String() string {
	printerID, kind := c.PrinterID, c.Kind
	c.PrinterID, c.Kind = "", ""
	parameters, _ := wire.Marshal(c)
	const emptyPrefix = `{"printer":"","kind":""`
	if remainingFields := parameters[min(len(emptyPrefix)+1, len(parameters)):]; len(remainingFields) > 0 {
		return fmt.Sprintf("%s on %s {%s", kind, printerID, remainingFields)
	}
	return fmt.Sprintf("%s on %s", kind, printerID)
}

// CommandResult is the result of a command that was sent.
type CommandResult struct {
	PrinterID string `json:"printer"`
	// IsPending is set for a command that is queued in the printer, such as a pause during a temperature wait.
	IsPending bool  `json:"pending" doc:"true if the printer has received the command but not yet executed it."`
	State     State `json:"state"`
}
