// Package lenientjson reads a printer's JSON field by field, so that an invalid field does not invalidate the others.
package lenientjson

import (
	"math"
	"strconv"
	"strings"
	"unicode"
	"unsafe"

	"github.com/tidwall/gjson"
)

// Parse returns data as a lazily parsed value. Python and C print NaN and Infinity, which are invalid JSON and would
// hide every later field, so they are replaced with null.
//
// The result aliases data. Copy text that must outlive data with SetText or SanitizeText. BenchmarkReportParsing in
// package bambu compares this with a copy.
func Parse(data []byte) gjson.Result {
	message := unsafe.String(unsafe.SliceData(data), len(data))
	if strings.Contains(message, "NaN") || strings.Contains(message, "Infinity") {
		message = replaceNonFinite(message)
	}
	return gjson.Parse(message)
}

// replaceNonFinite returns message with each NaN and Infinity outside a JSON string replaced by null. It allocates only
// if it finds one.
func replaceNonFinite(message string) string {
	var replaced strings.Builder
	copiedCount, isInString := 0, false
	for i := 0; i < len(message); i++ {
		switch char := message[i]; {
		case char == '"':
			isInString = !isInString
		case isInString && char == '\\':
			i++
		case !isInString && (char == 'N' || char == 'I'):
			length := measureNonFinite(message[i:])
			if length == 0 {
				continue
			}
			replaced.WriteString(strings.TrimSuffix(message[copiedCount:i], "-"))
			replaced.WriteString("null")
			copiedCount = i + length
			i = copiedCount - 1
		}
	}
	if copiedCount == 0 {
		return message
	}
	replaced.WriteString(message[copiedCount:])
	return replaced.String()
}

// measureNonFinite returns the length of the NaN or Infinity that text begins with, or 0.
func measureNonFinite(text string) int {
	for _, literal := range [...]string{"NaN", "Infinity"} {
		if strings.HasPrefix(text, literal) {
			return len(literal)
		}
	}
	return 0
}

// SetNumber stores value in *target if it is a number or a numeric string, and otherwise leaves *target unchanged. It
// reports whether *target changed.
func SetNumber[N int | int64 | float64](target *N, value gjson.Result) bool {
	n := value.Num
	switch value.Type {
	case gjson.Number:
	case gjson.String:
		var err error
		n, err = strconv.ParseFloat(value.Str, 64)
		if err != nil {
			return false
		}
	default:
		return false
	}
	if !(math.Abs(n) < 1<<53) { // also rejects NaN and infinity, which JSON on the bus cannot encode
		return false
	}
	return SetValue(target, N(n))
}

// SetText stores value in *target as sanitized text if it is a string or a number, and otherwise leaves *target
// unchanged. It reports whether *target changed.
func SetText(target *string, value gjson.Result) bool {
	switch value.Type {
	case gjson.String:
		return value.Str != *target && SetValue(target, SanitizeText(value.Str))
	case gjson.Number:
		return SetValue(target, SanitizeText(value.Raw))
	default:
		return false
	}
}

// SetBool stores value in *target if it is a boolean, and otherwise leaves *target unchanged.
func SetBool(target *bool, value gjson.Result) {
	if value.IsBool() {
		*target = value.Bool()
	}
}

// SetValue stores value in *target, and reports whether *target changed.
func SetValue[T comparable](target *T, value T) bool {
	isChanged := *target != value
	*target = value
	return isChanged
}

// SanitizeText converts a printer's text to one line of valid UTF-8 of bounded length. The result is a copy, so it does
// not retain the report's buffer.
func SanitizeText(text string) string {
	const maxBytes = 500
	return strings.Clone(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text[:min(len(text), maxBytes)]))
}

// ForEachMember calls visit for each member of object. It does nothing if object is not a JSON object.
func ForEachMember(object gjson.Result, visit func(key string, value gjson.Result)) {
	if object.IsObject() {
		object.ForEach(func(key, value gjson.Result) bool {
			visit(key.Str, value)
			return true
		})
	}
}

// ForEachItem calls visit for the first 1024 elements of array, more than any printer sends. It does nothing if array
// is not a JSON array.
func ForEachItem(array gjson.Result, visit func(item gjson.Result)) {
	remainingCount := 1024
	if array.IsArray() {
		array.ForEach(func(_, item gjson.Result) bool {
			visit(item)
			remainingCount--
			return remainingCount > 0
		})
	}
}
