// Package render draws models and plates as small PNG images, with a software rasterizer.
package render

import (
	"bytes"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"math"
	"slices"

	"golang.org/x/image/font"
	"golang.org/x/image/font/basicfont"
	"golang.org/x/image/math/fixed"

	"github.com/printherd/printherd/internal/fileformat/threemf"
	"github.com/printherd/printherd/internal/geometry/mesh"
	"github.com/printherd/printherd/internal/geometry/packing"
	"github.com/printherd/printherd/internal/slicing/profile"
)

// MaxTiles is the maximum number of tiles in a sheet.
const MaxTiles = 6

const tilePixels, captionPixels, borderPixels = 400, 20, 10

// Tile is one labelled view.
type Tile struct {
	Caption string
	// Groups are each drawn in a distinct color.
	Groups [][]threemf.Part
	// Bed, if it has an outline, is drawn from above. Otherwise the view is from the front right and slightly below.
	Bed profile.Bed
	// OverhangDegrees, if not 0, colors faces red that exceed this angle from the vertical, and green those on the bed.
	OverhangDegrees float64
}

// DrawTileGrid returns a PNG image of up to MaxTiles tiles in a grid with three columns.
func DrawTileGrid(tiles []Tile) []byte {
	tiles = tiles[:min(len(tiles), MaxTiles)]
	grid := image.NewRGBA(image.Rect(0, 0, min(len(tiles), 3)*tilePixels, (len(tiles)+2)/3*(tilePixels+captionPixels)))
	draw.Draw(grid, grid.Rect, image.White, image.Point{}, draw.Src)
	for i, tile := range tiles {
		origin := image.Pt(i%3*tilePixels, i/3*(tilePixels+captionPixels))
		tile.draw(grid, origin.Add(image.Pt(0, captionPixels)))
		drawer := font.Drawer{
			Dst:  grid,
			Src:  image.Black,
			Face: basicfont.Face7x13,
			Dot:  fixed.P(origin.X+borderPixels, origin.Y+captionPixels-4),
		}
		drawer.DrawString(tile.Caption)
	}
	var out bytes.Buffer
	_ = png.Encode(&out, grid) // writing to a bytes.Buffer cannot fail
	return out.Bytes()
}

func (t Tile) draw(grid *image.RGBA, origin image.Point) {
	view := mesh.Identity()
	box := packing.Extent(t.Bed.Outline)
	if len(t.Bed.Outline) == 0 {
		view = mesh.NewRotationZ(-math.Pi / 6).Then(mesh.NewRotationToZ(mesh.Vec{Y: -1, Z: -0.35}))
		for _, part := range slices.Concat(t.Groups...) {
			box = box.Union(part.Mesh.Bounds(part.Transform.Then(view)))
		}
	}
	zoom := (tilePixels - 2*borderPixels) / max(box.Size().X, box.Size().Y, 1e-9)
	toPixels := view.Then(mesh.NewTranslation(box.Center().Scale(-1))).
		Then(mesh.NewScaling(zoom)).
		Then(mesh.NewTranslation(mesh.Vec{X: tilePixels / 2, Y: tilePixels / 2}))
	depths := slices.Repeat([]float64{math.Inf(-1)}, tilePixels*tilePixels)
	drawTriangle := func(a, b, c, fillColor mesh.Vec) {
		mesh.Rasterize(
			toPixels.Apply(a),
			toPixels.Apply(b),
			toPixels.Apply(c),
			tilePixels,
			tilePixels,
			func(x, y int, z float64) {
				if z >= depths[y*tilePixels+x] {
					depths[y*tilePixels+x] = z
					grid.SetRGBA(origin.X+x, origin.Y+tilePixels-1-y, color.RGBA{
						uint8(fillColor.X),
						uint8(fillColor.Y),
						uint8(fillColor.Z),
						255,
					})
				}
			},
		)
	}
	drawPolygon := func(outline [][2]float64, z float64, fillColor mesh.Vec) {
		vertexAt := func(i int) mesh.Vec { return mesh.Vec{X: outline[i][0], Y: outline[i][1], Z: z} }
		for i := 2; i < len(outline); i++ {
			drawTriangle(vertexAt(0), vertexAt(i-1), vertexAt(i), fillColor)
		}
	}
	red := mesh.Vec{X: 235, Y: 70, Z: 60}
	green := mesh.Vec{X: 70, Y: 200, Z: 110}
	drawPolygon(t.Bed.Outline, -2, mesh.Vec{X: 225, Y: 228, Z: 232})
	drawPolygon(t.Bed.Excluded, -1, red)
	colors := []mesh.Vec{
		{X: 110, Y: 165, Z: 235},
		{X: 240, Y: 175, Z: 60},
		{X: 175, Y: 135, Z: 225},
		{X: 75, Y: 195, Z: 190},
		{X: 190, Y: 160, Z: 130},
	}
	light := mesh.Vec{X: -0.35, Y: 0.4, Z: 0.85}
	overhangSine := math.Sin((t.OverhangDegrees + 0.2) * math.Pi / 180)
	for i, group := range t.Groups {
		for _, part := range group {
			transformed := part.Mesh.CloneWithTransform(part.Transform)
			for _, triangle := range transformed.Triangles {
				a, b, c := transformed.TriangleVertices(triangle)
				normal := b.Sub(a).Cross(c.Sub(a)).Normalize()
				fillColor := colors[i%len(colors)]
				if t.OverhangDegrees > 0 && -normal.Z > overhangSine {
					fillColor = red
					if max(a.Z, b.Z, c.Z) < 0.1 {
						fillColor = green
					}
				}
				drawTriangle(a, b, c, fillColor.Scale(0.45+0.55*math.Abs(view.Apply(normal).Dot(light))))
			}
		}
	}
}
