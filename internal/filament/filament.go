// Package filament normalizes material names, and compares colors perceptually.
package filament

import (
	"fmt"
	"math"
	"strings"

	"github.com/lucasb-eyer/go-colorful"
	"golang.org/x/image/colornames"
)

// MaxSameColorDistance is the maximum CIEDE2000 distance at which two spools are treated as one color. The blacks,
// whites and reds of different manufacturers are within this distance; red and orange, or white and grey, are not.
const MaxSameColorDistance = 12

// ComputeColorDistance returns the CIEDE2000 difference of the #RRGGBB colors a and b, or infinity if either is
// unknown.
func ComputeColorDistance(a, b string) float64 {
	first, errFirst := colorful.Hex(a)
	second, errSecond := colorful.Hex(b)
	if errFirst != nil || errSecond != nil {
		return math.Inf(1)
	}
	return 100 * first.DistanceCIEDE2000(second)
}

// ParseColor returns text, a CSS color name or a hex code, as #RRGGBB.
func ParseColor(text string) (string, error) {
	normalized := strings.ToLower(strings.Join(strings.Fields(text), ""))
	if namedColor, isNamed := colornames.Map[normalized]; isNamed {
		return fmt.Sprintf("#%02X%02X%02X", namedColor.R, namedColor.G, namedColor.B), nil
	}
	digits := strings.TrimPrefix(normalized, "#")
	if (len(digits) != 6 && len(digits) != 8) || strings.Trim(digits, "0123456789abcdef") != "" {
		return "", fmt.Errorf("%q is not a color; expected #RRGGBB or a name such as black", text)
	}
	return "#" + strings.ToUpper(digits[:6]), nil
}

// NormalizeMaterial returns the key that all variants of the material name share. A filler suffix such as -CF remains
// significant.
func NormalizeMaterial(name string) string {
	return strings.TrimSuffix(strings.ToUpper(strings.ReplaceAll(strings.TrimSpace(name), " ", "-")), "+")
}

// Describe returns the display name of a filament. material and color may each be empty.
func Describe(material, color string) string {
	if material == "" {
		material = "any material"
	}
	if color == "" {
		return material
	}
	return material + " " + color
}
