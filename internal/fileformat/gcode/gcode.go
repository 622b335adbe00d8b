// Package gcode reads a sliced file in one streaming pass and reports its declared metadata, the effects of its
// commands, and its layer offsets.
//
// Memory use is independent of file size, apart from 24 bytes for each layer. A value that the file does not specify is
// left zero and is never estimated. Every string in Metadata comes from the file: treat it as untrusted.
package gcode

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sort"
	"unicode/utf8"
)

// MaxBytes, MaxLineBytes and MaxLayers limit the file size, the line length and the layer count that Scan accepts.
const (
	MaxBytes     = 2 << 30
	MaxLineBytes = 1 << 20
	MaxLayers    = 100_000
)

// SimulatorMarker is a comment line that restricts a file to simulated printers.
const SimulatorMarker = "; printherd: simulator-only"

var (
	// ErrNotGCode means that the input contains no move.
	ErrNotGCode = errors.New("no G-code moves were found")
	// ErrLimit means that the input exceeds MaxBytes, MaxLineBytes or MaxLayers.
	ErrLimit = errors.New("the G-code exceeds a limit")
)

// Metadata is the result of one scan.
type Metadata struct {
	Slicer        string
	SlicerVersion string
	PrinterModel  string
	BedType       string
	NozzleMM      float64
	LayerHeightMM float64
	// LayerCount is the number of layer markers, or the declared total if there are none.
	LayerCount       int
	EstimatedSeconds int
	FilamentG        float64
	FilamentMM       float64
	// DerivedFilamentG is set if a file specifies length, diameter and density, but no weight.
	DerivedFilamentG float64
	// Filaments lists the slots that the print uses, in slot order.
	Filaments []Filament

	// MaxNozzleC, MaxBedC and MaxChamberC are the highest targets that any command or start macro sets.
	MaxNozzleC, MaxBedC, MaxChamberC float64
	// Bounds encloses the printed layers. Purge lines and other start, end and filament-change code are excluded,
	// because they are outside the bed by design.
	Bounds *Bounds

	// Index has an entry for each layer. Without layer markers it is derived from the heights at which the file
	// extrudes, and LayerCount stays 0.
	Index Index
	// EndOffset is the byte offset just after the last extruding move.
	EndOffset int64
	SizeBytes int64

	ThumbnailCount int
	// Thumbnail is the largest PNG or JPEG image.
	Thumbnail []byte
	// Settings holds the slicer's "key = value" comments, apart from very long ones.
	Settings map[string]string

	// Pauses are in file order.
	Pauses []Pause
	// nominalSeconds is the time that the moves take at their feed rates. It is set only with Pauses.
	nominalSeconds float64
	// SensitiveCommands lists the first occurrence of each command whose effect persists after the print.
	SensitiveCommands []Command
	// TruncationReason describes the evidence that the file is truncated; it is empty if there is none.
	TruncationReason string
	// InvalidTextLine is the first line that is not UTF-8, or contains a NUL or an embedded CR.
	InvalidTextLine int
	// HasUnterminatedCommand is set when the last line is a command with no newline,
	// which Klipper never runs.
	HasUnterminatedCommand bool
	// IsBambu is set for G-code written for Bambu Lab firmware.
	IsBambu         bool
	IsSimulatorOnly bool
}

// Filament is one used slot. Slots count from 1; the G-code's T number is Slot-1.
type Filament struct {
	Slot     int
	Material string
	Color    string // #RRGGBB
	// ExtruderColor is set if a PrusaSlicer-family file specifies an extruder color that the slicer displays instead of
	// Color.
	ExtruderColor string
	Grams         float64
	MM            float64
	// Extruder is the number of the nozzle that the slot feeds on a Bambu printer with several nozzles, in the
	// printer's numbering.
	Extruder *int
}

// Bounds is a box in printer coordinates: X, Y and Z in mm.
type Bounds struct{ Min, Max [3]float64 }

// Command is a sensitive command and the line of its first occurrence.
type Command struct {
	Name   string
	Line   int
	Effect string
}

// Layer holds the start offset and height of one layer.
type Layer struct {
	Offset int64
	Z      float64
	// Seconds is the layer's share of the slicer's estimate, or 0 if there is none.
	Seconds float64
}

// Index lists layers in file order.
type Index []Layer

// FindLayer returns the 1-based number of the layer that contains offset, or 0 before the first layer.
func (index Index) FindLayer(offset int64) int {
	return sort.Search(len(index), func(i int) bool { return index[i].Offset > offset })
}

// Scan reads text G-code from r until EOF, and returns its metadata.
func Scan(r io.Reader) (*Metadata, error) {
	s := newScanner()
	buf := make([]byte, 64<<10)
	bufferedBytes := 0
	for {
		n, err := r.Read(buf[bufferedBytes:])
		if err != nil && err != io.EOF {
			return nil, fmt.Errorf("read G-code after line %d: %w", s.lineNumber, err)
		}
		completeBytes := 0
		if i := bytes.LastIndexByte(buf[bufferedBytes:bufferedBytes+n], '\n'); i >= 0 {
			completeBytes = bufferedBytes + i + 1
		}
		bufferedBytes += n
		if err == io.EOF {
			lastLine := bytes.TrimSpace(buf[completeBytes:bufferedBytes])
			s.metadata.HasUnterminatedCommand = len(lastLine) > 0 && lastLine[0] != ';'
			completeBytes = bufferedBytes
		}
		s.scanLines(buf[:completeBytes])
		switch {
		case s.offset > MaxBytes:
			return nil, fmt.Errorf("%w: size exceeds 2 GB", ErrLimit)
		case len(s.layers) > MaxLayers:
			return nil, fmt.Errorf("%w: layer count exceeds %d", ErrLimit, MaxLayers)
		case err == io.EOF:
			return s.buildMetadata()
		}
		if completeBytes > 0 {
			bufferedBytes = copy(buf, buf[completeBytes:bufferedBytes])
		}
		if bufferedBytes == len(buf) {
			if bufferedBytes >= MaxLineBytes {
				return nil, fmt.Errorf("%w: line %d is longer than 1 MB", ErrLimit, s.lineNumber+1)
			}
			buf = append(buf, make([]byte, len(buf))...)
		}
	}
}

// scanner is the state of one pass.
type scanner struct {
	metadata   Metadata
	lineNumber int
	offset     int64 // the byte offset of the current line
	nextOffset int64 // the byte offset of the next line

	machine
	commentState
	layers          []layerStart
	hasLayerMarkers bool // layers are delimited by markers, not derived from heights
	progressMarks   []progressMark
	pauses          pauseList
}

func newScanner() *scanner {
	return &scanner{
		feedRate: 1500, unitScale: 1,
		otherSettings: map[string]string{}, configSettings: map[string]string{}, header: map[string]string{},
	}
}

// scanLines processes the complete lines in chunk; only the file's last line may lack its newline.
func (s *scanner) scanLines(chunk []byte) {
	shouldCheckText := s.metadata.InvalidTextLine == 0 && !isValidText(chunk)
	for len(chunk) > 0 {
		line := chunk
		if i := bytes.IndexByte(chunk, '\n'); i >= 0 {
			line = chunk[:i+1]
		}
		chunk = chunk[len(line):]
		s.lineNumber++
		s.nextOffset = s.offset + int64(len(line))
		if shouldCheckText && !isValidText(line) {
			s.metadata.InvalidTextLine = s.lineNumber
			shouldCheckText = false
		}
		if s.lineNumber == 1 {
			line = bytes.TrimPrefix(line, []byte("\uFEFF"))
		}
		if len(line) > 3 && line[0] == 'G' && line[1] == '1' && line[2] == ' ' {
			s.scanMove(1, line[3:])
		} else {
			line = bytes.TrimSpace(line)
			if len(line) > 0 {
				if line[0] == ';' {
					s.scanComment(bytes.TrimSpace(line[1:]))
				} else {
					s.scanCommand(line)
				}
			}
		}
		s.offset = s.nextOffset
	}
}

// isValidText reports whether b is UTF-8 text with no NUL and no CR inside a line. If firmware ends the line at such a
// CR, a comment could hide a command from the scanner.
func isValidText(b []byte) bool {
	b = bytes.TrimRight(b, "\r\n")
	carriageReturnCount := bytes.Count(b, []byte("\r"))
	return utf8.Valid(b) && bytes.IndexByte(b, 0) < 0 &&
		(carriageReturnCount == 0 || carriageReturnCount == bytes.Count(b, []byte("\r\n")))
}

func (s *scanner) buildMetadata() (*Metadata, error) {
	if !s.hasMoved {
		return nil, ErrNotGCode
	}
	metadata := &s.metadata
	metadata.SizeBytes = s.offset
	s.applyDeclaredValues(metadata)
	if s.hasExtruded {
		metadata.Bounds = &Bounds{Min: s.bounds.Min, Max: s.bounds.Max}
	}
	if s.hasLayerMarkers {
		metadata.LayerCount = len(s.layers)
	}
	metadata.Index = s.buildIndex()
	metadata.Pauses = s.listPauses()
	metadata.TruncationReason = s.detectTruncation()
	metadata.SensitiveCommands = s.listSensitiveCommands()
	result := *metadata // copy the metadata, so that the scanner's state can be garbage collected
	return &result, nil
}
