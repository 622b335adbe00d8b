package gcode

import "math"

// maxSlots is the upper bound of the tool numbers that select a filament. Bambu's T255, T1000 and T1100 exceed maxSlots
// and are not filaments.
const maxSlots = 64

// machine tracks the toolhead state as firmware would.
type machine struct {
	position           [3]float64
	originOffset       [3]float64 // the X, Y and Z offsets that G92 sets
	extruderPosition   float64
	feedRate           float64 // mm/min
	unitScale          float64 // mm per G-code unit: 25.4 after G20
	isRelative         bool
	isExtruderRelative bool
	toolIndex          int
	// nominalSeconds is the duration of the moves so far at their feed rates, with no acceleration.
	nominalSeconds float64

	hasMoved           bool
	hasExtruded        bool
	bounds             Bounds
	usedToolMask       uint64
	isInCustomCode     bool // in start, end or other user code, according to the slicer's label
	isChangingFilament bool // between Bambu's M620 and M621
	lastZMoveOffset    int64
	// endNominalSeconds is nominalSeconds at the last extruding move.
	endNominalSeconds float64

	sensitiveCommands   []Command
	calibrationCommands []Command // reported only if the file also saves the calibration with M500
	saves               []saveCommand
}

// parseNumber reads a decimal at b[i:] and returns the index after it. G-code has no exponents.
func parseNumber(b []byte, i int) (value float64, end int, ok bool) {
	for i < len(b) && b[i] == ' ' {
		i++
	}
	isNegative := false
	if i < len(b) && (b[i] == '-' || b[i] == '+') {
		isNegative = b[i] == '-'
		i++
	}
	const maxMantissa = 1e15
	var mantissa, divisor int64 = 0, 1
	for ; i < len(b) && b[i]-'0' <= 9; i++ {
		ok = true
		if mantissa < maxMantissa {
			mantissa = mantissa*10 + int64(b[i]-'0')
		}
	}
	if i < len(b) && b[i] == '.' {
		for i++; i < len(b) && b[i]-'0' <= 9; i++ {
			ok = true
			if mantissa < maxMantissa && divisor < maxMantissa {
				mantissa = mantissa*10 + int64(b[i]-'0')
				divisor *= 10
			}
		}
	}
	if isNegative {
		mantissa = -mantissa
	}
	return float64(mantissa) / float64(divisor), i, ok
}

// forEachWord calls visit for each G-code word (an upper-cased letter and its number) before a comment.
func forEachWord(b []byte, visit func(letter byte, value float64)) {
	for i := 0; i < len(b) && b[i] != ';'; {
		letter := b[i] &^ 0x20
		i++
		if letter-'A' >= 26 {
			continue
		}
		if value, end, ok := parseNumber(b, i); ok {
			visit(letter, value)
			i = end
		}
	}
}

// scanMove processes G0 to G3; code is the number, and b is the rest of the line. It is the hot path, so it inlines
// forEachWord.
func (s *scanner) scanMove(code int, b []byte) {
	from, to := s.position, s.position
	var extrudedLength, centerX, centerY float64
	for i := 0; i < len(b) && b[i] != ';'; {
		letter := b[i] &^ 0x20
		i++
		if letter-'A' >= 26 {
			continue
		}
		value, end, ok := parseNumber(b, i)
		if !ok {
			continue
		}
		i, value = end, value*s.unitScale
		switch letter {
		case 'X', 'Y', 'Z':
			axis := letter - 'X'
			if s.isRelative {
				to[axis] += value
			} else {
				to[axis] = value + s.originOffset[axis]
			}
		case 'E':
			extrudedLength = value
			if !s.isExtruderRelative && !s.isRelative {
				extrudedLength -= s.extruderPosition
			}
			s.extruderPosition += extrudedLength
		case 'F':
			if value > 0 {
				s.feedRate = value
			}
		case 'I':
			centerX = value
		case 'J':
			centerY = value
		}
	}
	s.position, s.hasMoved = to, true
	dx := to[0] - from[0]
	dy := to[1] - from[1]
	dz := to[2] - from[2]
	if dz != 0 {
		s.lastZMoveOffset = s.offset
	}
	isArc := code >= 2 && (centerX != 0 || centerY != 0)
	isPrintMove := extrudedLength > 0 && (dx != 0 || dy != 0 || isArc) && !s.isInCustomCode && !s.isChangingFilament
	if isPrintMove {
		s.recordExtrusion(from, to)
	}
	length := math.Sqrt(dx*dx + dy*dy + dz*dz)
	if isArc {
		length = s.measureArc(from, to, centerX, centerY, code == 2, isPrintMove)
	} else if length == 0 {
		length = math.Abs(extrudedLength)
	}
	s.nominalSeconds += length * 60 / s.feedRate
	if isPrintMove {
		s.endNominalSeconds = s.nominalSeconds
	}
}

// minLayerRise is the minimum increase in Z, in mm, that starts a layer in a file without markers. It prevents a spiral
// vase from producing a layer for every move.
const minLayerRise = 0.04

func (s *scanner) recordExtrusion(from, to [3]float64) {
	lastIndex := len(s.layers) - 1
	switch {
	case !s.hasLayerMarkers && (lastIndex < 0 || to[2] >= s.layers[lastIndex].z+minLayerRise):
		s.layers = append(s.layers, layerStart{
			offset:         s.lastZMoveOffset,
			z:              to[2],
			hasZ:           true,
			nominalSeconds: s.nominalSeconds,
		})
	case !s.layers[lastIndex].hasZ:
		s.layers[lastIndex].z, s.layers[lastIndex].hasZ = to[2], true
	}
	if !s.hasExtruded {
		s.hasExtruded, s.bounds = true, Bounds{Min: to, Max: to}
	}
	s.bounds.extendAxis(0, from[0])
	s.bounds.extendAxis(1, from[1])
	s.bounds.extendAxis(0, to[0])
	s.bounds.extendAxis(1, to[1])
	s.bounds.extendAxis(2, to[2])
	s.usedToolMask |= 1 << s.toolIndex
	s.metadata.EndOffset = s.nextOffset
}

func (b *Bounds) extendAxis(axis int, v float64) {
	if v < b.Min[axis] {
		b.Min[axis] = v
	} else if v > b.Max[axis] {
		b.Max[axis] = v
	}
}

// measureArc returns the length of the arc between from and to, whose center is at the offset (i, j) from its start and
// whose direction is given by isClockwise. If isPrintMove is set, it extends the bounds to the arc's extreme points.
func (s *scanner) measureArc(from, to [3]float64, i, j float64, isClockwise, isPrintMove bool) float64 {
	cx := from[0] + i
	cy := from[1] + j
	radius := math.Sqrt(i*i + j*j)
	start := math.Atan2(-j, -i)
	end := math.Atan2(to[1]-cy, to[0]-cx)
	if isClockwise {
		start, end = end, start
	}
	if end <= start+1e-9 {
		end += 2 * math.Pi
	}
	for quarter := int(math.Ceil(start / (math.Pi / 2))); isPrintMove && float64(quarter)*math.Pi/2 < end; quarter++ {
		switch quarter & 3 {
		case 0:
			s.bounds.extendAxis(0, cx+radius)
		case 1:
			s.bounds.extendAxis(1, cy+radius)
		case 2:
			s.bounds.extendAxis(0, cx-radius)
		case 3:
			s.bounds.extendAxis(1, cy-radius)
		}
	}
	return radius * (end - start)
}

// setPosition processes a G92 with the arguments args.
func (s *scanner) setPosition(args []byte) {
	forEachWord(args, func(letter byte, value float64) {
		value *= s.unitScale
		switch letter {
		case 'E':
			s.extruderPosition = value
		case 'X', 'Y', 'Z':
			// Before the first layer, the actual position depends on homing and macros that are not in the file.
			if axis := letter - 'X'; s.hasLayerMarkers {
				s.originOffset[axis] = s.position[axis] - value
			} else {
				s.position[axis] = value
			}
		}
	})
}
