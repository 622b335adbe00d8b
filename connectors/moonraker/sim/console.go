package sim

import (
	"slices"
	"time"
)

// maxConsoleEntries is the size of Moonraker's G-code store.
const maxConsoleEntries = 1000

// consoleEntry is a row of server.gcode_store.
type consoleEntry struct {
	Message string  `json:"message"`
	Time    float64 `json:"time"`
	Type    string  `json:"type"`
}

func toUnixSeconds(t time.Time) float64 { return float64(t.UnixMicro()) / 1e6 }

// appendConsole adds message to the console with entryType, which is "command" or "response". p.mu must be held.
func (p *Printer) appendConsole(entryType, message string) {
	p.console = append(p.console, consoleEntry{Message: message, Time: toUnixSeconds(time.Now()), Type: entryType})
	p.console = p.console[max(len(p.console)-maxConsoleEntries, 0):]
	p.consoleCount++
}

func (p *Printer) recordCommand(script string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.appendConsole("command", script)
}

// Respond prints a line on the console, as a macro does.
func (p *Printer) Respond(line string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.appendConsole("response", line)
}

// ListScripts returns the latest executed printer.gcode.script requests, oldest first. Unlike Commands, it includes
// auxiliary lines.
func (p *Printer) ListScripts() (scripts []string) {
	entries, _ := p.readConsole(0)
	for _, entry := range entries {
		if entry.Type == "command" {
			scripts = append(scripts, entry.Message)
		}
	}
	return scripts
}

// readConsole returns the stored entries, skipping the first skipCount entries ever added, and the total number of
// entries added.
func (p *Printer) readConsole(skipCount int) (entries []consoleEntry, totalCount int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	newCount := min(p.consoleCount-skipCount, len(p.console))
	return slices.Clone(p.console[len(p.console)-newCount:]), p.consoleCount
}

// sendResponses sends the console responses that the client has not received. s.sendMu must be held.
func (s *session) sendResponses() {
	var entries []consoleEntry
	entries, s.sentConsoleCount = s.readConsole(s.sentConsoleCount)
	for _, entry := range entries {
		if entry.Type == "response" {
			s.sendMessage(object{"method": "notify_gcode_response", "params": []string{entry.Message}})
		}
	}
}
