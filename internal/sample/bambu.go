package sample

import (
	"bytes"
	"cmp"
	"crypto/md5"
	"fmt"
	"html"
	"image"
	"image/color"
	"image/png"
	"math"

	"github.com/printherd/printherd/internal/fileformat/threemf"
)

// EncodeBambu returns the print as a .gcode.3mf of one plate, with its MD5, slice_info and thumbnail.
func (p Print) EncodeBambu() []byte { return EncodeBambuPlates(p) }

// EncodeBambuPlates returns a .gcode.3mf with a plate for each print in plates.
func EncodeBambuPlates(plates ...Print) []byte {
	var entries []threemf.Entry
	var info lineWriter
	info.writeLine(`<?xml version="1.0" encoding="UTF-8"?>` + "\n<config>")
	for i, p := range plates {
		p = p.withDefaults()
		p.PrinterModel = cmp.Or(p.PrinterModel, "Bambu Lab P1S")
		name := threemf.FormatPlateEntry(i + 1)
		code := p.generateBambuGCode()
		entries = append(entries,
			threemf.Entry{Name: name, Data: code},
			threemf.Entry{Name: name + ".md5", Data: fmt.Appendf(nil, "%X", md5.Sum(code))},
			threemf.Entry{Name: fmt.Sprintf("Metadata/plate_%d.png", i+1), Data: renderThumbnail(p.Filaments[0].Color)})
		info.writeLine("<plate>")
		for _, pair := range [][2]any{
			{"index", i + 1},
			{"printer_model_id", threemf.FindBambuModelID(p.PrinterModel)},
			{"nozzle_diameters", p.NozzleMM},
			{"prediction", p.getDurationSeconds()},
			{"weight", fmt.Sprintf("%.2f", p.Grams)},
		} {
			info.writeLine(`<metadata key="%s" value="%v"/>`, pair[0], pair[1])
		}
		for _, f := range p.Filaments {
			info.writeLine(
				`<filament id="%d" tray_info_idx="GFL99" type="%s" color="%s" used_m="%.2f" used_g="%.2f"/>`,
				f.Slot,
				html.EscapeString(f.Material),
				html.EscapeString(f.Color),
				p.getGramsPerFilament()*mmPerGram/1000,
				p.getGramsPerFilament(),
			)
		}
		info.writeLine("</plate>")
	}
	info.writeLine("</config>")
	var out bytes.Buffer
	// writes to a bytes.Buffer cannot fail
	_ = threemf.Write(
		&out,
		nil,
		append(entries, threemf.Entry{Name: "Metadata/slice_info.config", Data: info.Bytes()})...)
	return out.Bytes()
}

const thumbnailPixels = 96

// renderThumbnail returns a PNG of a cube in hexColor, in isometric view.
func renderThumbnail(hexColor string) []byte {
	var r, g, b uint8
	_, _ = fmt.Sscanf(hexColor, "#%02x%02x%02x", &r, &g, &b) // an invalid color renders as black
	palette := color.Palette{color.Transparent}
	for _, brightness := range []float64{1, 0.8, 0.6} {
		scaleChannel := func(c uint8) uint8 { return uint8((float64(c)*0.85 + 30) * brightness) }
		palette = append(palette, color.NRGBA{scaleChannel(r), scaleChannel(g), scaleChannel(b), 255})
	}
	bitmap := image.NewPaletted(image.Rect(0, 0, thumbnailPixels, thumbnailPixels), palette)
	const center, edgeLength = thumbnailPixels / 2, thumbnailPixels * 0.44
	for i := range bitmap.Pix {
		x := float64(i%thumbnailPixels-center) + 0.5
		y := float64(i/thumbnailPixels-center) + 0.5
		slope := math.Abs(x) / math.Sqrt(3)
		switch {
		case slope > edgeLength/2 || math.Abs(y) > edgeLength-slope:
		case y < -slope:
			bitmap.Pix[i] = 1
		case x < 0:
			bitmap.Pix[i] = 2
		default:
			bitmap.Pix[i] = 3
		}
	}
	var out bytes.Buffer
	_ = png.Encode(&out, bitmap) // writes to a bytes.Buffer cannot fail
	return out.Bytes()
}
