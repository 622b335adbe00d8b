package textformat

import (
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// maxTypoDistance is the maximum Levenshtein distance of a typo. It allows one transposition, which is two edits.
const maxTypoDistance = 2

// IsLikelyTypo reports whether the Levenshtein distance of a and b is at most maxTypoDistance.
func IsLikelyTypo(a, b string) bool {
	// The length check bounds the cost for a long input.
	lengthDifference := utf8.RuneCountInString(a) - utf8.RuneCountInString(b)
	return max(lengthDifference, -lengthDifference) <= maxTypoDistance &&
		levenshtein.ComputeDistance(a, b) <= maxTypoDistance
}
