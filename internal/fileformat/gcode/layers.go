package gcode

import (
	"bytes"
	"math"
)

// layerStart is a layer whose duration has not been computed yet.
type layerStart struct {
	offset         int64
	z              float64
	hasZ           bool
	nominalSeconds float64
}

// progressMark maps a nominal time to the slicer's estimate, as a fraction of the total (M73) or in seconds (Cura and
// ideaMaker).
type progressMark struct {
	nominalSeconds, fraction, seconds float64
}

func (s *scanner) startLayer() {
	if !s.hasLayerMarkers {
		// All extrusion before the first layer marker belongs to the start code.
		s.hasLayerMarkers = true
		s.layers = s.layers[:0]
		s.hasExtruded = false
		s.usedToolMask = 0
		s.pauses = pauseList{}
	}
	s.isInCustomCode, s.isChangingFilament = false, false
	s.layers = append(s.layers, layerStart{offset: s.offset, nominalSeconds: s.nominalSeconds})
}

// startNumberedLayer starts a layer for the number in label, unless label repeats the previous one: ideaMaker gives
// several raft passes one number.
func (s *scanner) startNumberedLayer(label []byte) {
	label = bytes.TrimSpace(label)
	if _, _, ok := parseNumber(label, 0); !ok || s.hasUnnumberedMarkers || string(label) == s.lastLayerLabel {
		return
	}
	s.lastLayerLabel = string(label)
	s.startLayer()
}

func (s *scanner) setLayerZ(text []byte) {
	z, _, ok := parseNumber(bytes.TrimSpace(text), 0)
	if lastIndex := len(s.layers) - 1; ok && s.hasLayerMarkers && !s.layers[lastIndex].hasZ {
		s.layers[lastIndex].z, s.layers[lastIndex].hasZ = z, true
	}
}

func (s *scanner) recordPercentMark(percent float64) {
	lastIndex := len(s.progressMarks) - 1
	if percent > 0 && percent < 100 && (lastIndex < 0 || percent/100 > s.progressMarks[lastIndex].fraction) {
		s.recordProgressMark(progressMark{fraction: percent / 100})
	}
}

func (s *scanner) recordElapsedMark(seconds float64) {
	s.recordProgressMark(progressMark{seconds: seconds})
}

func (s *scanner) recordProgressMark(m progressMark) {
	m.nominalSeconds = s.nominalSeconds
	if len(s.progressMarks) < MaxLayers {
		s.progressMarks = append(s.progressMarks, m)
	}
}

// newTimeInterpolator returns a function that converts a nominal time to seconds, out of totalSeconds. Its arguments
// must not decrease. It interpolates linearly between the slicer's progress marks.
func (s *scanner) newTimeInterpolator(totalSeconds float64) func(nominalSeconds float64) float64 {
	marks := []progressMark{{}}
	for _, m := range s.progressMarks {
		m.seconds += m.fraction * totalSeconds
		if lastMark := marks[len(marks)-1]; m.nominalSeconds > lastMark.nominalSeconds &&
			m.nominalSeconds < s.nominalSeconds &&
			m.seconds > lastMark.seconds &&
			m.seconds < totalSeconds {
			marks = append(marks, m)
		}
	}
	marks = append(marks, progressMark{nominalSeconds: s.nominalSeconds, seconds: totalSeconds})
	return func(nominalSeconds float64) float64 {
		for len(marks) > 2 && marks[1].nominalSeconds < nominalSeconds {
			marks = marks[1:]
		}
		a, b := marks[0], marks[1]
		if b.nominalSeconds <= a.nominalSeconds {
			return a.seconds
		}
		return a.seconds + (b.seconds-a.seconds)*(nominalSeconds-a.nominalSeconds)/(b.nominalSeconds-a.nominalSeconds)
	}
}

// buildIndex returns the layer index, with the slicer's time estimate distributed among the layers.
func (s *scanner) buildIndex() Index {
	toSeconds := s.newTimeInterpolator(float64(s.metadata.EstimatedSeconds))
	index := make(Index, len(s.layers))
	for i, layer := range s.layers {
		end := max(s.endNominalSeconds, layer.nominalSeconds)
		if i+1 < len(s.layers) {
			end = s.layers[i+1].nominalSeconds
		}
		if !layer.hasZ && i > 0 {
			layer.z = index[i-1].Z
		}
		startSeconds := toSeconds(layer.nominalSeconds)
		index[i] = Layer{Offset: layer.offset, Z: layer.z, Seconds: math.Round((toSeconds(end)-startSeconds)*100) / 100}
	}
	return index
}
