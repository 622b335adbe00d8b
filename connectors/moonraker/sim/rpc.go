package sim

import (
	"encoding/json/jsontext"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/printherd/printherd/connectors/simulator"
)

type request struct {
	ID     jsontext.Value `json:"id"`
	Method string         `json:"method"`
	Params struct {
		Objects  selection `json:"objects"`
		Filename string    `json:"filename"`
		Path     string    `json:"path"`
		Script   string    `json:"script"`
	} `json:"params"`
}

type rpcError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

// dispatchRequest handles req on a goroutine of taskGroup. Only G-code requests keep their order.
func (s *session) dispatchRequest(req request, taskGroup *sync.WaitGroup) {
	isGCode := strings.HasPrefix(req.Method, "printer.print.") || req.Method == "printer.gcode.script"
	isLost := isGCode && s.HasFault(simulator.DroppedCommands)
	s.mu.Lock()
	s.callCounts[req.Method]++
	s.mu.Unlock()
	switch {
	case isLost:
	case isGCode:
		ticket := s.gcodeLock.enqueue()
		taskGroup.Go(func() {
			ticket.acquire()
			defer ticket.release()
			result, err := s.handleRequest(req)
			s.sendMu.Lock()
			defer s.sendMu.Unlock()
			s.sendResponses()
			if !s.HasFault(simulator.LostReply) || isPreamble(req.Params.Script) {
				s.sendResponse(req, result, err)
			}
		})
	default:
		taskGroup.Go(func() {
			s.sendMu.Lock() // a snapshot must reach the client before any update that builds on it
			defer s.sendMu.Unlock()
			result, err := s.handleRequest(req)
			s.sendResponse(req, result, err)
		})
	}
}

func (s *session) sendResponse(req request, result any, err *rpcError) {
	if err != nil {
		s.sendMessage(object{"id": req.ID, "error": err})
		return
	}
	s.sendMessage(object{"id": req.ID, "result": result})
}

func (s *session) handleRequest(req request) (any, *rpcError) {
	klippyState := s.getKlippyState()
	switch {
	case !s.isAuthorized:
		return nil, &rpcError{-32602, "Unauthorized"}
	case klippyState == "disconnected" && strings.HasPrefix(req.Method, "printer."):
		return nil, &rpcError{503, "Klippy Host not connected"}
	}
	switch req.Method {
	case "server.connection.identify":
		return object{"connection_id": s.id}, nil
	case "server.info":
		return object{
			"klippy_connected": klippyState != "disconnected",
			"klippy_state":     klippyState,
			"components":       []string{"file_manager", "history", "webcam"},
		}, nil
	case "printer.info":
		return object{
			"state":            klippyState,
			"state_message":    s.getObjects()["webhooks"]["state_message"],
			"software_version": "v0.13.0-sim",
		}, nil
	case "printer.objects.list":
		return object{"objects": slices.Sorted(maps.Keys(s.getObjects()))}, nil
	case "printer.objects.subscribe":
		return s.subscribe(req.Params.Objects), nil
	case "printer.objects.query":
		return object{"eventtime": 0, "status": req.Params.Objects.selectFields(s.getObjects())}, nil
	case "server.history.list":
		s.readStateAndUpdateHistory()
		s.mu.Lock()
		defer s.mu.Unlock()
		rows := append([]historyRow{}, s.history...)
		slices.Reverse(rows)
		return object{"count": len(rows), "jobs": rows}, nil
	case "server.gcode_store":
		s.readStateAndUpdateHistory()
		entries, _ := s.readConsole(0)
		return object{"gcode_store": entries}, nil
	case "machine.system_info":
		return object{"system_info": object{"cpu_info": object{"serial_number": s.options.HostSerial}}}, nil
	case "server.database.get_item":
		return object{"namespace": "moonraker", "key": "instance_id", "value": s.options.InstanceID}, nil
	case "server.webcams.list":
		return object{"webcams": []object{{
			"name": "bed", "enabled": true, "snapshot_url": s.url + "/webcam/?action=snapshot",
			"rotation": s.options.WebcamRotation,
		}}}, nil
	case "server.files.delete_file":
		return s.deleteFile(strings.TrimPrefix(req.Params.Path, "gcodes/"))
	case "printer.emergency_stop":
		s.RecordCommand("emergency_stop")
		s.InjectFault(simulator.KlippyShutdown)
		return "ok", nil
	case "printer.firmware_restart":
		s.RecordCommand("firmware_restart")
		s.ClearFault(simulator.KlippyShutdown)
		return "ok", nil
	case "printer.print.start",
		"printer.print.pause",
		"printer.print.resume",
		"printer.print.cancel",
		"printer.gcode.script":
		return "ok", s.handleGCodeRequest(req)
	}
	return nil, &rpcError{-32601, "Method not found"}
}

func (p *Printer) deleteFile(name string) (any, *rpcError) {
	if state := p.State(); state.IsActive() && state.Job.Name == name {
		return nil, &rpcError{403, "File currently in use"}
	}
	if !p.DeleteFile(name) {
		return nil, &rpcError{400, "Invalid file path: gcodes/" + name}
	}
	return object{"action": "delete_file"}, nil
}

// handleGCodeRequest executes req, and returns its error or nil. It runs with the G-code lock held, even if its socket
// has closed meanwhile.
func (s *session) handleGCodeRequest(req request) *rpcError {
	for s.HasFault(simulator.HeatWait) && s.State().Phase == simulator.Heating && s.Network.Context().Err() == nil {
		time.Sleep(10 * time.Millisecond)
	}
	if s.HasFault(simulator.KlippyShutdown) {
		return &rpcError{400, s.findShutdownMessage()}
	}
	verb, isPrintMethod := strings.CutPrefix(req.Method, "printer.print.")
	if !isPrintMethod {
		s.runScript(req.Params.Script)
		return nil
	}
	s.RecordCommand(verb)
	switch verb {
	case "start":
		return s.startPrint(req.Params.Filename)
	case "pause":
		s.runPause()
	case "resume":
		s.runResume()
	case "cancel":
		return s.runCancel()
	}
	return nil
}

func (s *session) startPrint(name string) *rpcError {
	data, ok := s.ReadFile(name)
	if !ok || !slices.Contains([]string{".gcode", ".g", ".gco"}, path.Ext(name)) {
		if !s.State().IsActive() {
			s.Reset()
		}
		return &rpcError{400, "Unable to open file"}
	}
	if s.HasFault(simulator.DropAfterStart) {
		s.conn.Close()
	}
	if s.Start(simulator.ParseJob(name, data)) != nil {
		return &rpcError{400, "SD busy"}
	}
	return nil
}
