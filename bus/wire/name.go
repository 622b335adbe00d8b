package wire

import (
	"crypto/rand"
	"strings"
)

// NewID returns a short random id that is safe in subjects, keys, URLs and file names.
func NewID() string {
	return strings.ToLower(rand.Text()[:IDLength])
}

// IDLength is the length of a NewID result: 60 bits in lower-case base 32.
const IDLength = 12

// IsValidName reports whether name is safe as a subject token and a store key:
// 1 to 64 letters, digits, hyphens and underscores.
func IsValidName(name string) bool {
	isUnsafe := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '-' && r != '_'
	}
	return name != "" && len(name) <= 64 && !strings.ContainsFunc(name, isUnsafe)
}
