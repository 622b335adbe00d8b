package moonraker

import (
	"math"

	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/internal/fileformat/gcode"
)

// fileLayout maps a file's byte offsets to layers and print time. It is immutable.
type fileLayout struct {
	name      string
	sizeBytes int64
	// startOffset and endOffset bound the executable G-code: thumbnails and settings can be half of a file.
	startOffset, endOffset int64
	estimatedSeconds       float64
	index                  gcode.Index // empty if only Moonraker's metadata was read
	remainingSeconds       []float64   // the remaining seconds at the end of each layer, indexed by layer
}

func newFileLayout(name string, metadata *gcode.Metadata) *fileLayout {
	l := &fileLayout{
		name:             name,
		sizeBytes:        metadata.SizeBytes,
		endOffset:        metadata.EndOffset,
		estimatedSeconds: float64(metadata.EstimatedSeconds),
		index:            metadata.Index,
	}
	if len(l.index) > 0 {
		l.startOffset = l.index[0].Offset
		l.remainingSeconds = make([]float64, len(l.index))
	}
	for i := len(l.index) - 2; i >= 0; i-- {
		l.remainingSeconds[i] = l.remainingSeconds[i+1] + l.index[i+1].Seconds
	}
	return l
}

// matches reports whether l is the layout of the file with name and sizeBytes. It is false for a file that was
// rewritten after it was read, whose offsets have changed.
func (l *fileLayout) matches(name string, sizeBytes int64) bool {
	return l != nil && l.name == name && l.sizeBytes == sizeBytes
}

// applyToSample sets the progress, remaining time and layer of sample from sample.FilePosition.
func (l *fileLayout) applyToSample(sample *printer.TelemetrySample) {
	computeFraction := func(fromOffset, toOffset int64) float64 {
		return min(max(float64(sample.FilePosition-fromOffset)/float64(max(toOffset-fromOffset, 1)), 0), 1)
	}
	sample.Progress = computeFraction(l.startOffset, l.endOffset)
	sample.RemainingS = math.Round(l.estimatedSeconds * (1 - sample.Progress))
	layerNumber := l.index.FindLayer(sample.FilePosition)
	if sample.TotalLayerCount == 0 {
		sample.LayerNumber, sample.TotalLayerCount = layerNumber, len(l.index)
	}
	if layerNumber == 0 || l.estimatedSeconds == 0 || l.remainingSeconds[0] == 0 {
		return
	}
	currentLayer := l.index[layerNumber-1]
	layerEndOffset := l.endOffset
	if layerNumber < len(l.index) {
		layerEndOffset = l.index[layerNumber].Offset
	}
	sample.RemainingS = math.Round(
		l.remainingSeconds[layerNumber-1] +
			currentLayer.Seconds*(1-computeFraction(currentLayer.Offset, layerEndOffset)),
	)
}
