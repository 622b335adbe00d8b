package simulator

import (
	"bytes"
	"image"
	"image/color"
	"image/draw"
	"image/jpeg"
)

// RenderFrame returns a JPEG camera frame: a plate, and a block whose height is proportional to the print's progress.
func (m *Machine) RenderFrame() []byte {
	s := m.State()
	frame := image.NewRGBA(image.Rect(0, 0, 320, 180))
	fillRectangle := func(area image.Rectangle, c color.Color) {
		draw.Draw(frame, area, image.NewUniform(c), image.Point{}, draw.Src)
	}
	fillRectangle(frame.Bounds(), color.Gray{Y: 30})
	fillRectangle(image.Rect(40, 150, 280, 158), color.Gray{Y: 140})
	if s.WasPlateOccupied {
		height := 100
		if s.Job != nil {
			height = 100 * s.LayerNumber / len(s.Job.LayerOffsets)
		}
		fillRectangle(image.Rect(120, 150-height, 200, 150), color.RGBA{R: 240, G: 140, B: 40, A: 255})
	}
	var encoded bytes.Buffer
	_ = jpeg.Encode(&encoded, frame, nil) // writes to a bytes.Buffer cannot fail
	return encoded.Bytes()
}
