package moonraker

import (
	"bytes"
	"fmt"
	"image"
	"image/draw"
	"image/jpeg"
	_ "image/png"

	"github.com/tidwall/gjson"

	"github.com/printherd/printherd/bus/wire"
)

// maxFramePixels limits the pixel count, and so the memory, of a decoded frame. It allows a 16-megapixel camera.
const maxFramePixels = 17 << 20

// orientation is the transformation of a webcam's frames: a clockwise rotation followed by flips.
type orientation struct {
	rotationDegrees                            int64
	isFlippedHorizontally, isFlippedVertically bool
}

func readOrientation(webcam gjson.Result) orientation {
	o := orientation{
		isFlippedHorizontally: webcam.Get("flip_horizontal").Bool(),
		isFlippedVertically:   webcam.Get("flip_vertical").Bool(),
	}
	degrees := webcam.Get("rotation").Int()
	if degrees == 90 || degrees == 180 || degrees == 270 {
		o.rotationDegrees = degrees
	}
	return o
}

// transformImage returns frame in the orientation o, as a JPEG unless o changes nothing.
func (o orientation) transformImage(frame wire.Image) (wire.Image, error) {
	if o == (orientation{}) {
		return frame, nil
	}
	size, _, err := image.DecodeConfig(bytes.NewReader(frame.Data))
	if err != nil {
		return wire.Image{}, fmt.Errorf("decode the header of the %s camera frame: %w", frame.MIMEType, err)
	}
	if int64(size.Width)*int64(size.Height) > maxFramePixels {
		return wire.Image{}, fmt.Errorf("the image size of %d x %d exceeds the rotation limit of %d pixels",
			size.Width, size.Height, maxFramePixels)
	}
	decoded, _, err := image.Decode(bytes.NewReader(frame.Data))
	if err != nil {
		return wire.Image{}, fmt.Errorf("decode the %s camera frame: %w", frame.MIMEType, err)
	}
	source := image.NewRGBA(image.Rect(0, 0, size.Width, size.Height))
	draw.Draw(source, source.Rect, decoded, decoded.Bounds().Min, draw.Src)
	var encoded bytes.Buffer
	if err := jpeg.Encode(&encoded, o.transformPixels(source), &jpeg.Options{Quality: 90}); err != nil {
		return wire.Image{}, fmt.Errorf("encode the rotated camera frame as JPEG: %w", err)
	}
	return wire.Image{MIMEType: "image/jpeg", Data: encoded.Bytes()}, nil
}

func (o orientation) transformPixels(source *image.RGBA) *image.RGBA {
	// A rotation is a transposition and flips.
	isTransposed := o.rotationDegrees == 90 || o.rotationDegrees == 270
	shouldFlipX := o.isFlippedHorizontally != (o.rotationDegrees == 90 || o.rotationDegrees == 180)
	shouldFlipY := o.isFlippedVertically != (o.rotationDegrees == 180 || o.rotationDegrees == 270)
	width, height := source.Rect.Dx(), source.Rect.Dy()
	if isTransposed {
		width, height = height, width
	}
	result := image.NewRGBA(image.Rect(0, 0, width, height))
	for y := range height {
		for x := range width {
			sourceX, sourceY := x, y
			if shouldFlipX {
				sourceX = width - 1 - x
			}
			if shouldFlipY {
				sourceY = height - 1 - y
			}
			if isTransposed {
				sourceX, sourceY = sourceY, sourceX
			}
			result.SetRGBA(x, y, source.RGBAAt(sourceX, sourceY))
		}
	}
	return result
}
