// Package replay runs the watch service's detectors over a recording: Klipper telemetry as CSV, a klippy.log, or
// per-layer measurements. Each format may be gzip-compressed.
package replay

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/printherd/printherd/internal/detection/chart"
	"github.com/printherd/printherd/internal/detection/detector"
)

// MaxBytes is the maximum decompressed size of a recording.
const MaxBytes = 1 << 30

// Options holds the replay parameters that a recording does not contain.
type Options struct {
	ToleranceMM float64
	// TotalLayerCount is 0 if the layer count of the print is unknown.
	TotalLayerCount int
	// IncludeCharts retains every value for Result.Charts.
	IncludeCharts bool
}

// Alarm is a finding at the time when it reached its level.
type Alarm struct {
	Level string        `json:"level"`
	Code  detector.Code `json:"code"`
	// TimestampS is set for telemetry, in seconds on the recording's clock. Layer is set for measurements.
	TimestampS *float64 `json:"t_s,omitempty"`
	Layer      *int     `json:"layer,omitempty"`
	Message    string   `json:"message"`
	Evidence   string   `json:"evidence"`
}

// Result holds the alarms that the watch service would have raised.
type Result struct {
	File         string        `json:"file"`
	ReadingCount int           `json:"readings"`
	Alarms       []Alarm       `json:"alarms"`
	Charts       []chart.Chart `json:"-"`
}

// ReadFile returns the result of replaying the recording at path with options.
func ReadFile(path string, options Options) (Result, error) {
	file, err := os.Open(path)
	if err != nil {
		return Result{}, err
	}
	defer file.Close()
	result, err := Read(file, options)
	if err != nil {
		return Result{}, fmt.Errorf("%s: %w", path, err)
	}
	result.File = path
	return result, nil
}

// Read returns the result of replaying the recording in r with options. It detects the format from the content.
func Read(r io.Reader, options Options) (Result, error) {
	// A log starts with the printer's complete configuration, so its first reading may be at a large offset.
	const sniffBytes = 1 << 20
	rawReader := bufio.NewReader(r)
	r = rawReader
	if magic, _ := rawReader.Peek(2); bytes.Equal(magic, []byte{0x1f, 0x8b}) {
		gzipReader, err := gzip.NewReader(rawReader)
		if err != nil {
			return Result{}, fmt.Errorf("decompress recording: %w", err)
		}
		r = gzipReader
	}
	limitedReader := &io.LimitedReader{R: r, N: MaxBytes + 1}
	textReader := bufio.NewReaderSize(limitedReader, sniffBytes)
	readRecording := readTable
	if head, _ := textReader.Peek(sniffBytes); isKlippyLog(head) {
		readRecording = readKlippyLog
	}
	result, err := readRecording(textReader, options)
	switch {
	case limitedReader.N == 0:
		return Result{}, fmt.Errorf("recording exceeds %d MiB; split the recording into smaller files", MaxBytes>>20)
	case err == nil && result.ReadingCount == 0:
		return Result{}, errors.New("recording contains no readings to evaluate")
	}
	return result, err
}

func newAlarm(f detector.Finding, evidence string) Alarm {
	return Alarm{Level: f.Level.String(), Code: f.Code, Message: detector.Explain(f.Code).Summary, Evidence: evidence}
}

func newChartMark(f detector.Finding, x float64) chart.Mark {
	return chart.Mark{X: x, IsStop: f.Level == detector.Stop, Label: string(f.Code)}
}
