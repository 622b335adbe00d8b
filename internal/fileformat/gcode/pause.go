package gcode

import (
	"bytes"
	"cmp"
	"math"
	"strconv"
)

// MaxPauses bounds Metadata.Pauses. The last entry aggregates all pauses beyond the limit.
const MaxPauses = 50

// Pause is a point between the first layer and the last extrusion at which the file waits for an operator.
type Pause struct {
	// Command is the G-code command, or the slicer's marker if no known command follows it.
	Command    string
	LineNumber int
	// LayerNumber counts from 1, as in Index.
	LayerNumber int
	// Count is the number of pauses that the entry represents. It exceeds 1 only in entry number MaxPauses.
	Count int
	// Progress and LastProgress are the fractions of the print time before the entry's first and last pause.
	Progress, LastProgress float64
}

// ProgressToSeconds returns the seconds from the start that correspond to a Pause's progress. Without a slicer's
// estimate it uses the time that the moves take at their feed rates.
func (m *Metadata) ProgressToSeconds(progress float64) float64 {
	return math.Round(progress * cmp.Or(float64(m.EstimatedSeconds), m.nominalSeconds))
}

// scannedPause is a Pause before the print time is known.
type scannedPause struct {
	Pause
	offset                             int64
	isMarker                           bool
	nominalSeconds, lastNominalSeconds float64
}

// pauseList collects the pauses of one pass.
type pauseList struct {
	confirmed []scannedPause
	// candidate has a Count of 1 until an extrusion follows it. A candidate with no later extrusion is end code.
	candidate scannedPause
}

// recordPause records command as a pause command or, if isMarker is set, as a marker. All commands and markers between
// two extrusions count as one pause.
func (s *scanner) recordPause(command string, isMarker bool) {
	if len(s.layers) == 0 {
		return
	}
	s.confirmPause()
	candidate := &s.pauses.candidate
	if candidate.Count == 0 || (candidate.isMarker && !isMarker) {
		*candidate = scannedPause{
			Command:            command,
			LineNumber:         s.lineNumber,
			LayerNumber:        len(s.layers),
			Count:              1,
			offset:             s.offset,
			isMarker:           isMarker,
			nominalSeconds:     s.nominalSeconds,
			lastNominalSeconds: s.nominalSeconds,
		}
	}
}

// confirmPause moves the candidate to the confirmed pauses if an extrusion has followed it.
func (s *scanner) confirmPause() {
	pauses := &s.pauses
	if pauses.candidate.Count == 0 || s.metadata.EndOffset <= pauses.candidate.offset {
		return
	}
	if len(pauses.confirmed) < MaxPauses {
		pauses.confirmed = append(pauses.confirmed, pauses.candidate)
	} else {
		pauses.confirmed[MaxPauses-1].Count++
		pauses.confirmed[MaxPauses-1].lastNominalSeconds = pauses.candidate.nominalSeconds
	}
	pauses.candidate = scannedPause{}
}

// recordPauseCode handles the M codes that can pause. code is the number, and args is the rest of the line.
func (s *scanner) recordPauseCode(code int, args []byte) {
	name := "M" + strconv.Itoa(code)
	switch code {
	case 0, 1:
		// With a timeout in P or S, the print resumes automatically.
		if !startsWithPositiveWord(args, 'P') && !startsWithPositiveWord(args, 'S') {
			s.recordPause(name, false)
		}
	case 226:
		// In Marlin, M226 P waits for a pin.
		if !startsWithPositiveWord(args, 'P') {
			s.recordPause(name, false)
		}
	default:
		s.recordPause(name, false)
	}
}

// startsWithPositiveWord reports whether the first word of args is letter with a value above 0.
func startsWithPositiveWord(args []byte, letter byte) bool {
	args = bytes.TrimSpace(args)
	if len(args) == 0 || args[0]&^0x20 != letter {
		return false
	}
	value, _, isNumber := parseNumber(args, 1)
	return isNumber && value > 0
}

// recordPauseMarker handles the comments that PrusaSlicer, OrcaSlicer and Bambu Studio write before the
// pause G-code of a profile, which can be any macro. It reports whether text is such a marker.
func (s *scanner) recordPauseMarker(text []byte) bool {
	// recordPauseMarker runs for every free-form comment, so it compares text instead of searching for a substring.
	const colorChange = "COLOR_CHANGE"
	switch {
	case string(text) == "PAUSE_PRINT", string(text) == "PAUSE_PRINTING", string(text) == colorChange:
		s.recordPause(string(text), true)
	case bytes.HasPrefix(text, []byte(colorChange+",")):
		s.recordPause(colorChange, true)
	default:
		return false
	}
	return true
}

func (s *scanner) listPauses() []Pause {
	s.confirmPause()
	if len(s.pauses.confirmed) == 0 {
		return nil
	}
	s.metadata.nominalSeconds = s.nominalSeconds
	// totalSeconds is at least 1, which prevents a division by zero for a file whose moves have no length.
	totalSeconds := max(1, cmp.Or(float64(s.metadata.EstimatedSeconds), s.nominalSeconds))
	toSeconds := s.newTimeInterpolator(totalSeconds)
	var pauses []Pause
	for _, scanned := range s.pauses.confirmed {
		scanned.Progress = toSeconds(scanned.nominalSeconds) / totalSeconds
		scanned.LastProgress = toSeconds(scanned.lastNominalSeconds) / totalSeconds
		pauses = append(pauses, scanned.Pause)
	}
	return pauses
}
