package replay

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/printherd/printherd/internal/detection/detector"
)

var klippyLogPattern = regexp.MustCompile(`(?m)^(Stats \d+\.\d+: |Starting Klippy|===== Config file)`)

func isKlippyLog(head []byte) bool {
	return klippyLogPattern.Match(head)
}

// readKlippyLog returns the result of replaying the Stats lines in r, which Klipper logs every second. Timestamps are
// relative to the first one.
func readKlippyLog(r io.Reader, options Options) (Result, error) {
	const maxLineBytes = 16 << 20
	p, scanner := newReplayer(options), bufio.NewScanner(r)
	scanner.Buffer(nil, maxLineBytes)
	var offsetS, previousS float64
	for scanner.Scan() {
		line := scanner.Text()
		if strings.HasPrefix(line, "Starting SD card print (position 0)") ||
			strings.HasPrefix(line, "Finished SD card print") ||
			strings.HasPrefix(line, "Start printer at") {
			p.resetForNewPrint()
		}
		s, ok := parseStats(line)
		if !ok {
			continue
		}
		switch {
		case p.result.ReadingCount == 0:
			offsetS = -s.timestampS
		case s.timestampS < previousS: // Klipper's clock resets when its host reboots
			offsetS += previousS - s.timestampS + 60
			p.resetForNewPrint()
		}
		previousS = s.timestampS
		s.timestampS = math.Round(10*(s.timestampS+offsetS)) / 10
		p.processSample(s)
	}
	if err := scanner.Err(); err != nil {
		return Result{}, fmt.Errorf("read klippy.log: %w", err)
	}
	return p.buildResult(), nil
}

// parseStats returns the sample in line, and reports whether line is a Stats line such as
//
//	Stats 812.4: gcodein=0 mcu: ... sd_pos=5120 heater_bed: target=60 temp=59.9 pwm=0.310 ... extruder: target=210 temp=210.2 pwm=0.540
func parseStats(line string) (s sample, ok bool) {
	remainder, isStats := strings.CutPrefix(line, "Stats ")
	timestampText, remainder, _ := strings.Cut(remainder, ":")
	var err error
	s.timestampS, err = strconv.ParseFloat(timestampText, 64)
	if !isStats || err != nil || !isFinite(s.timestampS) {
		return s, false
	}
	s.filePosition, s.dutyCycle = -1, -1
	var heater *detector.HeaterReading
	var reading detector.HeaterReading
	for field := range strings.FieldsSeq(remainder) {
		key, text, _ := strings.Cut(field, "=")
		switch {
		case key == "extruder:" || key == "extruder0:":
			heater = &s.nozzle
		case key == "heater_bed:":
			heater = &s.bed
		case strings.HasSuffix(key, ":"):
			heater = nil
		case key == "sd_pos":
			s.filePosition, err = strconv.ParseInt(text, 10, 64)
		case heater != nil && key == "target":
			reading.TargetC, err = strconv.ParseFloat(text, 64)
		case heater != nil && key == "temp":
			reading.C, err = strconv.ParseFloat(text, 64)
		case heater != nil && key == "pwm":
			// pwm is a heater's last field, so a truncated line never yields a truncated temperature.
			*heater, heater, ok = reading, nil, true
		}
		if err != nil {
			return s, false
		}
	}
	return s, ok
}

func isFinite(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }
