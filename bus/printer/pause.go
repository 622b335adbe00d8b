package printer

import (
	"fmt"
	"slices"
	"strings"
)

// DescribePauseLayers returns text such as "layer 3" or "layers 3, 9". pauses must not be empty.
func DescribePauseLayers(pauses []ScheduledPause) string {
	const maxListedLayers = 6
	var layers []string
	for _, pause := range pauses {
		layers = append(layers, fmt.Sprint(pause.LayerNumber))
	}
	layers = slices.Compact(layers)
	switch {
	case len(layers) == 1:
		return "layer " + layers[0]
	case len(layers) > maxListedLayers:
		return "layers " + strings.Join(layers[:maxListedLayers], ", ") + " and later ones"
	}
	return "layers " + strings.Join(layers, ", ")
}

// DescribePauses returns a sentence that names the layers of pauses, or "" if there are none.
func DescribePauses(pauses []ScheduledPause) string {
	if len(pauses) == 0 {
		return ""
	}
	return "It pauses for an operator at " + DescribePauseLayers(pauses) + "."
}
