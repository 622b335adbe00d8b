package sim

import (
	"archive/zip"
	"bytes"
	"crypto/md5"
	"encoding/json"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/printherd/printherd/connectors/simulator"
)

// The values of print_error with which a printer refuses a start.
const (
	errorNoSuchFile = 0x0500_C010
	errorCannotRead = 0x0500_4003
	errorBusy       = 0x0500_4004
	errorIncomplete = 0x0502_4014
	errorBadMapping = 0x07FF_8012
)

type command struct {
	Command   string        `json:"command"`
	Param     string        `json:"param"`
	URL       string        `json:"url"`
	Name      string        `json:"subtask_name"`
	SubtaskID string        `json:"subtask_id"`
	ObjectIDs []int         `json:"obj_list"`
	Mapping   []int         `json:"ams_mapping"`
	Mapping2  []slotAddress `json:"ams_mapping2"`
	Target    int           `json:"target"`

	ExtruderIndex int `json:"extruder_index"`
	NozzleC       int `json:"target_temp"`
	BedC          int `json:"temp"`
	ChamberC      int `json:"ctt_val"`
	UnitID        int `json:"ams_id"`
	DryingMode    int `json:"mode"`
}

type slotAddress struct {
	UnitID int `json:"ams_id"`
	SlotID int `json:"slot_id"`
}

// handleRequest executes one payload, and returns false if the session must close.
func (s *session) handleRequest(payload []byte) bool {
	var sections map[string]json.RawMessage
	_ = json.Unmarshal(payload, &sections) // a printer ignores malformed JSON
	for section, raw := range sections {
		var c command
		var echo map[string]any
		if json.Unmarshal(raw, &c) != nil || json.Unmarshal(raw, &echo) != nil || echo == nil {
			continue
		}
		switch {
		case c.Command == "pushall":
			s.sendReport(true)
		case c.Command == "get_version":
			echo["module"] = []map[string]string{
				{"name": "ota", "sn": s.serial, "sw_ver": "01.08.02.00", "product_name": "Bambu Lab " + s.model.Name},
			}
			s.sendReply(section, echo, "success", "")
		case section != "print" || s.HasFault(simulator.DroppedCommands):
		case s.HasFault(simulator.DeveloperModeOff):
			s.sendReply(section, echo, "failed", "mqtt message verify failed")
		default:
			s.mu.Lock()
			s.requests = append(s.requests, string(payload))
			s.mu.Unlock()
			if c.Command == "project_file" && s.HasFault(simulator.DropAfterStart) {
				s.conn.Close()
				s.executeCommand(c)
				return false
			}
			if !s.HasFault(simulator.LostReply) {
				s.sendReply(section, echo, "success", "success") // acknowledges receipt, regardless of the outcome
			}
			s.executeCommand(c)
		}
	}
	return true
}

func (s *session) sendReply(section string, echo map[string]any, result, reason string) {
	echo["result"], echo["reason"] = result, reason
	payload, _ := json.Marshal(map[string]any{section: echo}) // cannot fail: echo was decoded from JSON
	s.sendMu.Lock()
	defer s.sendMu.Unlock()
	s.publishPayload(payload)
}

func (s *session) executeCommand(c command) {
	switch c.Command {
	case "project_file":
		s.RecordCommand("start")
		s.startPrint(c)
	case "pause":
		s.RecordCommand("pause")
		s.Pause()
	case "resume":
		s.RecordCommand("resume")
		s.Resume()
	case "stop":
		s.RecordCommand("cancel")
		s.Cancel()
	case "print_speed":
		s.RecordCommand(c.Command)
		if level, _ := strconv.Atoi(c.Param); level >= 1 && level <= 4 {
			s.SetSpeedPercent(listSpeedLevels()[level-1])
		}
	case "skip_objects":
		s.RecordCommand(c.Command)
		for _, id := range c.ObjectIDs {
			s.SkipObject(strconv.Itoa(id))
		}
	case "ams_change_filament":
		s.RecordCommand(c.Command)
		switch c.Target {
		case 255:
			s.SetActiveSlot(-1)
		case 254:
			s.SetActiveSlot(simulator.ExternalSlot)
		default:
			s.SetActiveSlot(c.Target)
		}
	case "set_nozzle_temp", "set_bed_temp", "set_ctt", "ams_filament_drying":
		s.applyHeaterCommand(c)
	case "gcode_line":
		for line := range strings.Lines(c.Param) {
			s.RunGCode(strings.TrimSpace(line))
		}
	}
}

func listSpeedLevels() []int { return []int{50, 100, 124, 166} }

// startPrint reports the states that a real printer reports between the start command c and RUNNING.
func (s *session) startPrint(c command) {
	job, errorCode := s.loadJob(c)
	if errorCode != 0 {
		s.setOverride(statusOverride{printError: errorCode})
		return
	}
	switch {
	case s.State().IsActive():
	case s.HasFault(simulator.RejectedStart):
		s.setOverride(statusOverride{job: job, state: "IDLE"})
		s.setOverride(statusOverride{job: job, state: "FAILED", printError: errorIncomplete})
		return
	case s.HasFault(simulator.SlowStart):
		s.setOverride(statusOverride{job: job}) // the new name with the old state
	case s.HasFault(simulator.NeverStarts):
		s.setOverride(statusOverride{job: job, state: "IDLE"})
	default:
		if s.model.HasSmallController {
			s.setOverride(statusOverride{job: job, state: "IDLE"})
		}
		s.setOverride(statusOverride{job: job, state: "PREPARE"})
	}
	if s.Start(job) != nil {
		s.Fail() // a second start aborts the running print
		s.setOverride(statusOverride{printError: errorBusy})
	}
}

func (s *session) setOverride(override statusOverride) {
	state := s.State()
	override.printCount = state.PrintCount
	override.bootCount = state.BootCount
	s.mu.Lock()
	s.override = override
	s.mu.Unlock()
	s.sendReport(!s.model.HasSmallController)
}

// loadJob parses the plate that c refers to, or returns the print_error that a printer would report.
func (s *session) loadJob(c command) (*simulator.Job, uint32) {
	name := c.URL[strings.LastIndex(c.URL, "/")+1:]
	data, ok := s.ReadFile(name)
	if !ok {
		return nil, errorNoSuchFile
	}
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, errorCannotRead
	}
	gcode, err := fs.ReadFile(archive, c.Param)
	if err != nil {
		return nil, errorCannotRead
	}
	if checksum, err := fs.ReadFile(
		archive,
		c.Param+".md5",
	); err == nil &&
		!strings.EqualFold(string(checksum), fmt.Sprintf("%X", md5.Sum(gcode))) {
		return nil, errorCannotRead
	}
	if len(c.Mapping) != len(c.Mapping2) || slices.ContainsFunc(c.Mapping, func(n int) bool { return n >= 254 }) {
		return nil, errorBadMapping
	}
	job := simulator.ParseJob(name, gcode)
	job.ID = c.SubtaskID
	for _, address := range c.Mapping2 {
		switch {
		case address.SlotID == 255:
		case address.UnitID == 254 && s.model.NozzleCount == 1:
			return nil, errorBadMapping
		case address.UnitID >= 254:
			job.Slots = append(job.Slots, simulator.ExternalSlot)
		default:
			job.Slots = append(job.Slots, address.UnitID*4+address.SlotID)
		}
	}
	return job, 0
}
