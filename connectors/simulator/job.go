package simulator

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var estimatePattern = regexp.MustCompile(
	`(?:estimated printing time \(normal mode\) =|total estimated time:)([ \ddhms]+)`,
)

// Job is a parsed print file.
type Job struct {
	Name          string
	ID            string // the sender's id for this start, if the protocol echoes it
	SizeBytes     int64
	LayerOffsets  []int64 // the byte offset at which each layer begins; never empty
	DurationS     float64
	NozzleC, BedC float64
	ReportsLayers bool // the file reports its layer numbers to the firmware
	Objects       []string
	Slots         []int
}

const defaultLayerSeconds = 30

// NewSampleJob returns a PLA print called name that needs no file. It has layerCount layers of 30 seconds each.
func NewSampleJob(name string, layerCount int) *Job {
	const layerBytes = 20_000
	job := &Job{
		Name: name, SizeBytes: int64(layerCount+1) * layerBytes, DurationS: float64(layerCount) * defaultLayerSeconds,
		NozzleC: 220, BedC: 60, ReportsLayers: true,
	}
	for i := range layerCount {
		job.LayerOffsets = append(job.LayerOffsets, int64(i+1)*layerBytes)
	}
	return job
}

func (j *Job) computeLayerSeconds() float64 { return j.DurationS / float64(len(j.LayerOffsets)) }

// ParseJob returns the job in gcode, called name. It does not use the product's parser, so that a test can compare two
// independent implementations.
func ParseJob(name string, gcode []byte) *Job {
	job := &Job{Name: name, SizeBytes: int64(len(gcode))}
	var offset int64
	for rawLine := range bytes.Lines(gcode) {
		lineOffset := offset
		offset += int64(len(rawLine))
		if rawLine[0] == 'G' {
			continue
		}
		line := strings.TrimSpace(string(rawLine))
		opcode, _, _ := strings.Cut(line, " ")
		switch {
		case line == ";LAYER_CHANGE", line == "; CHANGE_LAYER", strings.HasPrefix(line, ";LAYER:"):
			job.LayerOffsets = append(job.LayerOffsets, lineOffset)
		case (opcode == "M104" || opcode == "M109") && len(job.LayerOffsets) == 0:
			job.NozzleC = max(ParseNumberArgument(line, "S"), 0)
		case (opcode == "M140" || opcode == "M190") && len(job.LayerOffsets) == 0:
			job.BedC = max(ParseNumberArgument(line, "S"), 0)
		case opcode == "SET_PRINT_STATS_INFO":
			job.ReportsLayers = true
		case opcode == "EXCLUDE_OBJECT_DEFINE":
			job.Objects = append(job.Objects, strings.ToUpper(FindArgument(line, "NAME=")))
		case job.DurationS == 0 && strings.Contains(line, "estimated"):
			if match := estimatePattern.FindStringSubmatch(line); match != nil {
				job.DurationS = parseSeconds(match[1])
			}
		}
	}
	if len(job.LayerOffsets) == 0 {
		job.LayerOffsets = []int64{0}
	}
	if job.DurationS <= 0 {
		job.DurationS = float64(len(job.LayerOffsets)) * defaultLayerSeconds
	}
	if job.NozzleC == 0 { // a start macro heats the printer
		job.NozzleC, job.BedC = 220, 60
	}
	return job
}

// parseSeconds returns the seconds in text, a slicer's duration such as "1d 2h 3m 4s".
func parseSeconds(text string) (totalSeconds float64) {
	for part := range strings.FieldsSeq(text) {
		scale := 1.0
		if days, ok := strings.CutSuffix(part, "d"); ok {
			part, scale = days+"h", 24
		}
		if d, err := time.ParseDuration(part); err == nil {
			totalSeconds += scale * d.Seconds()
		}
	}
	return totalSeconds
}

// FindArgument returns the text after prefix in the first argument of the G-code line that has that prefix.
func FindArgument(line, prefix string) string {
	line, _, _ = strings.Cut(line, ";")
	for i, field := range strings.Fields(line) {
		if value, ok := strings.CutPrefix(field, prefix); ok && i > 0 {
			return value
		}
	}
	return ""
}

// ParseNumberArgument returns the result of FindArgument for line and prefix as a number, or 0.
func ParseNumberArgument(line, prefix string) float64 {
	n, _ := strconv.ParseFloat(FindArgument(line, prefix), 64)
	return n
}

// RunGCode records line, and executes it if it is a command that all firmwares share.
func (m *Machine) RunGCode(line string) {
	m.RecordCommand(line)
	switch opcode, _, _ := strings.Cut(line, " "); opcode {
	case "M104", "M109":
		m.SetNozzle(ParseNumberArgument(line, "S"))
	case "M140", "M190":
		m.SetBed(ParseNumberArgument(line, "S"))
	case "M220":
		m.SetSpeedPercent(int(ParseNumberArgument(line, "S")))
	case "G28":
		m.updateState(func() { m.state.IsHomed = true })
	}
}
