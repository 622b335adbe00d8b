package mesh

import (
	"bufio"
	"bytes"
	"io"
	"math"
	"strconv"
)

// lineScanner splits a text mesh into lines and fields without allocating.
type lineScanner struct {
	scanner    *bufio.Scanner
	remaining  []byte
	lineNumber int
}

func newLineScanner(r io.Reader) *lineScanner {
	scanner := bufio.NewScanner(r)
	scanner.Buffer(make([]byte, 64<<10), 1<<20)
	scanner.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		window := data[:min(len(data), 256)]
		if i := bytes.IndexByte(window, '\n'); i >= 0 {
			return i + 1, data[:i], nil
		}
		// Programs for classic Mac OS end their lines with a lone CR.
		if i := bytes.IndexByte(window, '\r'); i >= 0 && i+1 < len(window) {
			return i + 1, data[:i], nil
		}
		return bufio.ScanLines(data, atEOF)
	})
	return &lineScanner{scanner: scanner}
}

func (l *lineScanner) nextLine() bool {
	if !l.scanner.Scan() {
		return false
	}
	l.remaining = l.scanner.Bytes()
	if l.lineNumber == 0 {
		l.remaining = bytes.TrimPrefix(l.remaining, []byte("\uFEFF"))
	}
	l.lineNumber++
	return true
}

func (l *lineScanner) err() error {
	if err := l.scanner.Err(); err != nil {
		return newInvalidError("line %d: %v", l.lineNumber+1, err)
	}
	return nil
}

// nextField returns the line's next whitespace-separated field, or nil at the end of the line.
func (l *lineScanner) nextField() []byte {
	b, start := l.remaining, 0
	for start < len(b) && b[start] <= ' ' {
		start++
	}
	end := start
	for end < len(b) && b[end] > ' ' {
		end++
	}
	l.remaining = b[end:]
	if start == end {
		return nil
	}
	return b[start:end]
}

func (l *lineScanner) parsePoint() (Point, error) {
	var p Point
	for axis := range p {
		var ok bool
		p[axis], ok = l.parsePlainNumber()
		if !ok {
			value, err := strconv.ParseFloat(string(bytes.Replace(l.nextField(), []byte(","), []byte("."), 1)), 64)
			p[axis], ok = float32(value), err == nil
		}
		if !ok || !p.IsValid() {
			return p, newInvalidError(
				"line %d: the %c coordinate of a vertex is invalid; expected 3 numbers",
				l.lineNumber,
				"xyz"[axis],
			)
		}
	}
	return p, nil
}

// parsePlainNumber consumes the next field if it is a number such as -1.25 or 1.25e+01, in one pass and with the result
// that strconv would return. It accepts a decimal comma, which locale-dependent exporters write.
func (l *lineScanner) parsePlainNumber() (float32, bool) {
	b, i := l.remaining, 0
	for i < len(b) && b[i] <= ' ' {
		i++
	}
	sign := 1.0
	if i < len(b) && b[i] == '-' {
		sign, i = -1, i+1
	}
	var mantissa uint64
	digitCount, decimalPointIndex := 0, -1
	for ; i < len(b); i++ {
		if c := b[i]; c-'0' <= 9 {
			mantissa = mantissa*10 + uint64(c-'0')
			digitCount++
		} else if decimalPointIndex < 0 && (c == '.' || c == ',') {
			decimalPointIndex = digitCount
		} else {
			break
		}
	}
	power := 0
	if decimalPointIndex >= 0 {
		power = decimalPointIndex - digitCount
	}
	if i+3 < len(b) && b[i]|0x20 == 'e' && (b[i+1] == '+' || b[i+1] == '-') && b[i+2]-'0' <= 9 && b[i+3]-'0' <= 9 {
		exponent := int(b[i+2]-'0')*10 + int(b[i+3]-'0')
		if b[i+1] == '-' {
			exponent = -exponent
		}
		power, i = power+exponent, i+4
	}
	// Up to 15 digits and 10^22 are exact in a float64, so one division is correctly rounded.
	if digitCount == 0 || digitCount > 15 || power > 0 || power < -22 || (i < len(b) && b[i] > ' ') {
		return 0, false
	}
	l.remaining = b[i:]
	return float32(sign * float64(mantissa) / math.Pow10(-power)), true
}
