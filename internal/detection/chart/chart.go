// Package chart draws one signal as an SVG image.
//
// The image has no script, style attribute or external reference, so it can be served alone or embedded in a page under
// a strict content security policy. Each element has a class that starts with "chart-" and default colors as
// presentation attributes, which any stylesheet overrides. Text uses currentColor and is always escaped. Lines differ
// by dash and marks by shape, not by color alone.
package chart

import (
	"cmp"
	"fmt"
	"html"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Point is a position on the chart, in the units of its axes.
type Point struct{ X, Y float64 }

// Mark is an alarm at a position on the X axis.
type Mark struct {
	X      float64
	IsStop bool // IsStop is false for a WATCH alarm.
	Label  string
}

// Chart is a signal with its reference lines. Only Values is required. Every line is sorted by X.
type Chart struct {
	Title, XLabel, YLabel string
	Values                []Point
	Target                []Point
	Projection            []Point
	Tolerance             *float64
	Marks                 []Mark
}

// Width and Height are the size of the view box. The image scales to its container.
const Width, Height = 720, 300

const plotLeft, plotRight, plotTop, plotBottom = 56, Width - 16, 44, Height - 40

// SVG returns the chart as an SVG element, whose size does not grow with the number of points.
func (c Chart) SVG() string {
	x, y := c.buildAxes()
	var b strings.Builder
	fmt.Fprintf(
		&b,
		`<svg xmlns="http://www.w3.org/2000/svg" class="chart" viewBox="0 0 %d %d" role="img" aria-label="%s" font-family="sans-serif" font-size="12" fill="currentColor">`,
		Width,
		Height,
		escapeText(c.Title),
	)
	writeText(&b, "title", plotLeft, 16, "start", c.Title)
	writeText(&b, "label", (plotLeft+plotRight)/2, Height-6, "middle", c.XLabel)
	writeText(&b, "label", plotLeft-8, plotTop-12, "end", c.YLabel)
	for _, v := range y.listTicks() {
		fmt.Fprintf(
			&b,
			`<path class="chart-grid" d="M%d %.1fH%d" stroke="currentColor" stroke-opacity=".15"/>`,
			plotLeft,
			y.toPixel(v),
			plotRight,
		)
		writeText(&b, "tick", plotLeft-8, y.toPixel(v)+4, "end", formatNumber(v))
	}
	for _, v := range x.listTicks() {
		writeText(&b, "tick", x.toPixel(v), plotBottom+16, "middle", formatNumber(v))
	}
	writeLine := func(class, color, dash string, points []Point) {
		if d := buildPathData(points, x, y); d != "" {
			fmt.Fprintf(
				&b,
				`<path class="chart-%s" d="%s" fill="none" stroke="%s" stroke-width="1.5" stroke-dasharray="%s" stroke-linejoin="round" stroke-linecap="round"/>`,
				class,
				d,
				color,
				dash,
			)
		}
	}
	writeLine("target", "#767676", "2 4", c.Target)
	if c.Tolerance != nil {
		writeLine("tolerance", "#d1342f", "8 4", []Point{{x.low, *c.Tolerance}, {x.high, *c.Tolerance}})
		writeText(&b, "label", plotLeft+4, y.toPixel(*c.Tolerance)-5, "start", "tolerance "+formatRounded(*c.Tolerance))
	}
	writeLine("projection", "#2f74d1", "2 5", c.Projection)
	writeLine("values", "#2f74d1", "none", c.Values)
	if len(c.Values) == 0 {
		writeText(&b, "label", (plotLeft+plotRight)/2, (plotTop+plotBottom)/2, "middle", "no data yet")
	}
	for _, m := range c.Marks {
		writeMark(&b, m, x.toPixel(m.X))
	}
	b.WriteString("</svg>")
	return b.String()
}

// Stack returns one standalone SVG image of charts, joined vertically on a white background.
func Stack(charts ...Chart) string {
	var b strings.Builder
	fmt.Fprintf(
		&b,
		`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d"><rect width="100%%" height="100%%" fill="#fff"/>`,
		Width,
		Height*len(charts),
	)
	for i, c := range charts {
		fmt.Fprintf(&b, `<svg y="%d" height="%d">%s</svg>`, i*Height, Height, c.SVG())
	}
	b.WriteString("</svg>\n")
	return b.String()
}

func writeMark(b *strings.Builder, m Mark, x float64) {
	// The labels are on opposite sides, because a STOP mark is often close to a WATCH mark.
	class := "watch"
	levelName := "WATCH"
	color := "#b36b00"
	shape := "m0 -10l6 10h-12z"
	anchor := "end"
	offset := -9.0
	if m.IsStop {
		class = "stop"
		levelName = "STOP"
		color = "#d1342f"
		shape = "m-5 -10h10v10h-10z"
		anchor = "start"
		offset = 9
	}
	if x > plotRight-44 {
		anchor, offset = "end", -9
	}
	fmt.Fprintf(b, `<g class="chart-%s" fill="%s" stroke="%[2]s"><title>%s</title><path d="M%.1f %dV%d%s"/></g>`,
		class, color, escapeText(levelName+" "+m.Label), x, plotBottom, plotTop, shape)
	writeText(b, "label", x+offset, plotTop-1, anchor, levelName)
}

func writeText(b *strings.Builder, class string, x, y float64, anchor, content string) {
	fmt.Fprintf(
		b,
		`<text class="chart-%s" x="%.1f" y="%.1f" text-anchor="%s">%s</text>`,
		class,
		x,
		y,
		anchor,
		escapeText(content),
	)
}

// escapeText returns s escaped for XML, without control characters, which XML cannot represent.
func escapeText(s string) string {
	return html.EscapeString(strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) {
			return -1
		}
		return r
	}, s))
}

func formatNumber(v float64) string { return strconv.FormatFloat(math.Round(v*1e6)/1e6+0, 'f', -1, 64) }

// formatRounded returns v formatted with three significant digits.
func formatRounded(v float64) string {
	roundedValue, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'g', 3, 64), 64) // FormatFloat output always parses
	return formatNumber(roundedValue)
}

// buildPathData returns the SVG path data of points on the axes x and y. It keeps the minimum and maximum point of each
// pixel column, so that downsampling preserves spikes at any recording length.
func buildPathData(points []Point, x, y axis) string {
	points = slices.DeleteFunc(slices.Clone(points), func(p Point) bool { return !isFinite(p.X + p.Y) })
	var b strings.Builder
	command := 'M'
	for len(points) > 0 {
		n, column := 1, int(x.toPixel(points[0].X))
		for n < len(points) && int(x.toPixel(points[n].X)) == column {
			n++
		}
		compareY := func(a, b Point) int { return cmp.Compare(a.Y, b.Y) }
		extremes := []Point{slices.MinFunc(points[:n], compareY), slices.MaxFunc(points[:n], compareY)}
		slices.SortFunc(extremes, func(a, b Point) int { return cmp.Compare(a.X, b.X) })
		for _, p := range slices.Compact(extremes) {
			fmt.Fprintf(&b, "%c%.1f %.1f", command, x.toPixel(p.X), y.toPixel(p.Y))
			command = 'L'
		}
		points = points[n:]
	}
	if b.Len() > 0 {
		b.WriteString("h0") // with round caps, this renders a single point as a dot
	}
	return b.String()
}

func isFinite(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }

// axis maps values from low to high onto pixels from start to end.
type axis struct{ low, high, step, start, end float64 }

func (c Chart) buildAxes() (x, y axis) {
	var xs, ys []float64
	for _, p := range slices.Concat(c.Values, c.Target, c.Projection) {
		xs, ys = append(xs, p.X), append(ys, p.Y)
	}
	for _, m := range c.Marks {
		xs = append(xs, m.X)
	}
	if c.Tolerance != nil {
		ys = append(ys, 0, *c.Tolerance*1.1)
	}
	return newAxis(xs, 8, plotLeft, plotRight), newAxis(ys, 5, plotBottom, plotTop)
}

// newAxis returns an axis from the coordinate start to end that covers values, with about tickCount ticks at 1, 2 or 5
// times a power of ten.
func newAxis(values []float64, tickCount, start, end float64) axis {
	values = slices.DeleteFunc(values, func(v float64) bool { return !isFinite(v) || math.Abs(v) > 1e12 })
	low, high := 0.0, 1.0
	if len(values) > 0 {
		low, high = slices.Min(values), slices.Max(values)
	}
	if high-low < 1e-3 {
		high = low + 1
	}
	step := math.Pow(10, math.Floor(math.Log10((high-low)/tickCount)))
	for _, factor := range []float64{2, 2.5, 2} {
		if (high-low)/step > tickCount {
			step *= factor
		}
	}
	return axis{math.Floor(low/step) * step, math.Ceil(high/step) * step, step, start, end}
}

func (a axis) toPixel(v float64) float64 {
	return a.start + (a.end-a.start)*min(max((v-a.low)/(a.high-a.low), 0), 1)
}

func (a axis) listTicks() []float64 {
	var ticks []float64
	for i := range int(math.Round((a.high-a.low)/a.step)) + 1 {
		ticks = append(ticks, a.low+float64(i)*a.step)
	}
	return ticks
}
