package chart

import (
	"encoding/xml"
	"math"
	"strings"
	"testing"
)

func parseSVG(t *testing.T, svg string) (image struct {
	Texts []string `xml:"text"`
	Paths []struct {
		Class string `xml:"class,attr"`
		D     string `xml:"d,attr"`
	} `xml:"path"`
}) {
	t.Helper()
	if err := xml.Unmarshal(
		[]byte(svg),
		&image,
	); err != nil || strings.Contains(svg, "NaN") || strings.Contains(svg, "Inf") ||
		strings.Contains(svg, "style") {
		t.Fatalf("%v in %s", err, svg)
	}
	return image
}

func TestSVGEscapesLabels(t *testing.T) {
	const name = `"><script>alert(1)</script>`
	svg := Chart{Title: name + "\x1b", Marks: []Mark{{Label: name}}}.SVG()
	if actual := parseSVG(t, svg).Texts[0]; actual != name || strings.Contains(svg, "<script") {
		t.Errorf("the title reads %q in %s", actual, svg)
	}
}

func TestSVGAcceptsDegenerateValues(t *testing.T) {
	for _, values := range [][]Point{
		nil,
		{{1, 1}},
		{{1, 5}, {2, 5}},
		{{1, math.NaN()}, {2, math.Inf(1)}, {3, -1e300}},
		{{0, 1e12}, {1e-9, 1e12}},
	} {
		c := Chart{Values: values, Tolerance: new(0.5)}
		parseSVG(t, c.SVG())
		parseSVG(t, Stack(c, c))
	}
}

func TestSVGDownsamplingPreservesSpike(t *testing.T) {
	values := make([]Point, 100_000)
	for i := range values {
		values[i].X = float64(i)
	}
	values[54_321].Y = 10
	svg := Chart{Values: values}.SVG()
	paths := parseSVG(t, svg).Paths
	if line := paths[len(paths)-1]; line.Class != "chart-values" || !strings.Contains(line.D, " 44.0L") ||
		len(svg) > 30_000 {
		t.Errorf("%d bytes, and the %s does not reach the top", len(svg), line.Class)
	}
}

func TestSVGRoundsToleranceLabel(t *testing.T) {
	for tolerance, expected := range map[float64]string{81.020221: "81", 0.125: "0.125", -10: "-10", 1234.5: "1230"} {
		if svg := (Chart{Tolerance: &tolerance}).SVG(); !strings.Contains(svg, ">tolerance "+expected+"<") {
			t.Errorf("%v is not labelled %s", tolerance, expected)
		}
	}
}
