// Package theme defines the wall's light and dark themes, and derives custom themes from them.
//
// A theme consists of colors, a font and a corner radius, never arbitrary CSS. State colors are fixed, and a theme in
// which they or the text have insufficient contrast cannot be saved.
package theme

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/lucasb-eyer/go-colorful"

	"github.com/printherd/printherd/bus/errcode"
)

// Light and Dark are the names of the built-in themes.
const (
	Light = "light"
	Dark  = "dark"
)

// Theme defines the appearance of the wall.
type Theme struct {
	Name     string            `json:"name"`
	Base     string            `json:"base"`
	Colors   map[string]string `json:"colors"`
	Font     string            `json:"font,omitempty"`
	RadiusPx int               `json:"radius_px"`
}

// NewBuiltin returns the dark theme if name is Dark, and otherwise the light one.
func NewBuiltin(name string) Theme {
	if name == Dark {
		return Theme{Name: Dark, Base: Dark, RadiusPx: 10, Colors: map[string]string{
			"background": "#0f1114",
			"surface":    "#191c21",
			"border":     "#2e333b",
			"text":       "#eceef1",
			"muted":      "#a3abb6",
			"accent":     "#eceef1",
			"on_accent":  "#14161a",
		}}
	}
	return Theme{Name: Light, Base: Light, RadiusPx: 10, Colors: map[string]string{
		"background": "#f5f5f2",
		"surface":    "#ffffff",
		"border":     "#dcddd8",
		"text":       "#191b1f",
		"muted":      "#5b616b",
		"accent":     "#1f2328",
		"on_accent":  "#ffffff",
	}}
}

func (t Theme) getStateColors() map[string]string {
	if t.Base == Dark {
		return map[string]string{
			"busy":  "#74adff",
			"good":  "#58d094",
			"warn":  "#f5bb4f",
			"bad":   "#ff8a80",
			"plate": "#c4a3ff",
		}
	}
	return map[string]string{
		"busy":  "#1a5cc8",
		"good":  "#126b41",
		"warn":  "#875000",
		"bad":   "#b81f19",
		"plate": "#6b38c2",
	}
}

func (t Theme) getAllColors() map[string]string {
	colors := t.getStateColors()
	maps.Copy(colors, t.Colors)
	return colors
}

// RenderCSS returns a CSS rule that applies the theme to selector.
func (t Theme) RenderCSS(selector string) string {
	var css strings.Builder
	fmt.Fprintf(&css, "%s { color-scheme: %s; --radius: %dpx;", selector, t.Base, t.RadiusPx)
	colors := t.getAllColors()
	for _, name := range slices.Sorted(maps.Keys(colors)) {
		fmt.Fprintf(&css, " --%s: %s;", strings.ReplaceAll(name, "_", "-"), colors[name])
	}
	if t.Font != "" {
		fmt.Fprintf(&css, ` --font: "%s";`, t.Font)
	}
	return css.String() + " }\n"
}

// RenderBuiltinCSS returns CSS that selects light or dark by prefers-color-scheme, unless the root element has a
// data-theme attribute.
func RenderBuiltinCSS() string {
	return NewBuiltin(
		Light,
	).RenderCSS(":root") +
		NewBuiltin(
			Dark,
		).RenderCSS(`@media screen { :root[data-theme="dark"]`) +
		"}\n" +
		NewBuiltin(
			Dark,
		).RenderCSS("@media screen and (prefers-color-scheme: dark) { :root:not([data-theme])") +
		"}\n"
}

// ContrastCheck is the contrast of one pair of colors, as WCAG 2 defines it.
type ContrastCheck struct {
	Pair         string  `json:"pair"`
	Ratio        float64 `json:"ratio"`
	MinRatio     float64 `json:"minimum"`
	IsSufficient bool    `json:"pass"`
}

// CheckContrast returns the contrast of each color pair that the wall uses.
func (t Theme) CheckContrast() (checks []ContrastCheck) {
	colors := t.getAllColors()
	checkPair := func(foreground, background string, minRatio float64) {
		foregroundLuminance := computeLuminance(colors[foreground])
		backgroundLuminance := computeLuminance(colors[background])
		ratio := (max(foregroundLuminance, backgroundLuminance) +
			0.05) / (min(foregroundLuminance, backgroundLuminance) + 0.05)
		checks = append(checks, ContrastCheck{
			foreground + " on " + background,
			math.Floor(ratio*100+1e-6) / 100,
			minRatio,
			ratio >= minRatio,
		})
	}
	for _, foreground := range append([]string{"text", "muted"}, slices.Sorted(maps.Keys(t.getStateColors()))...) {
		checkPair(foreground, "background", 4.5)
		checkPair(foreground, "surface", 4.5)
	}
	checkPair("on_accent", "accent", 4.5)
	checkPair("accent", "surface", 3)
	checkPair("border", "surface", 1.15)
	return checks
}

func computeLuminance(hex string) float64 {
	color, _ := colorful.Hex(hex) // setColors has validated hex
	r, g, b := color.LinearRgb()
	return 0.2126*r + 0.7152*g + 0.0722*b
}

func (t Theme) setColors(colors map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(colors)) {
		color, err := colorful.Hex(strings.TrimSpace(colors[name]))
		if t.Colors[name] == "" {
			return errcode.Errorf(
				errcode.InvalidInput,
				"colors: %q is not one of %s",
				name,
				strings.Join(slices.Sorted(maps.Keys(t.Colors)), ", "),
			)
		} else if err != nil {
			return errcode.Errorf(
				errcode.InvalidInput,
				"colors.%s: %q is invalid; expected a hex color such as #1a5cc8",
				name,
				colors[name],
			)
		}
		t.Colors[name] = color.Hex()
	}
	return nil
}
