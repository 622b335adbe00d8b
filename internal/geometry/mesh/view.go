package mesh

import "math"

// Normalize returns v normalized to length 1, or +Z if v has length 0.
func (v Vec) Normalize() Vec {
	if length := v.Len(); length > 0 {
		return v.Scale(1 / length)
	}
	return Vec{Z: 1}
}

// NewRotationToZ returns the shortest rotation that maps up to +Z.
func NewRotationToZ(up Vec) Transform {
	u := up.Normalize()
	if u.Z < -1+1e-12 {
		return Transform{X: Vec{X: 1}, Y: Vec{Y: -1}, Z: Vec{Z: -1}}
	}
	k := 1 / (1 + u.Z)
	if u.Z < 0 {
		k = (1 - u.Z) / (u.X*u.X + u.Y*u.Y) // this equivalent form avoids cancellation when u is near -Z
	}
	return Transform{
		X: Vec{1 - k*u.X*u.X, -k * u.X * u.Y, u.X},
		Y: Vec{-k * u.X * u.Y, 1 - k*u.Y*u.Y, u.Y},
		Z: Vec{-u.X, -u.Y, u.Z},
	}
}

// AlignToOrigin returns t followed by the translation that moves the minimum corner of the mesh's bounds to the origin.
func (m *Mesh) AlignToOrigin(t Transform) Transform {
	return t.Then(NewTranslation(m.Bounds(t).Min.Scale(-1)))
}

// Rasterize calls visit for each point (x+½, y+½) of a width by height grid that the triangle a, b, c covers as seen
// from above, with the triangle's Z there.
func Rasterize(a, b, c Vec, width, height int, visit func(x, y int, z float64)) {
	y0 := max(0, int(math.Ceil(min(a.Y, b.Y, c.Y)-0.5)))
	y1 := min(height-1, int(math.Floor(max(a.Y, b.Y, c.Y)-0.5)))
	if y0 > y1 {
		return
	}
	n := b.Sub(a).Cross(c.Sub(a))
	if n.Z == 0 {
		return
	}
	for y := y0; y <= y1; y++ {
		scanlineY := float64(y) + 0.5
		left, right := FindXRange(scanlineY, scanlineY, a, b, c)
		for x := max(0, int(math.Ceil(left-0.5))); x < width && float64(x)+0.5 < right; x++ {
			visit(x, y, a.Z-(n.X*(float64(x)+0.5-a.X)+n.Y*(scanlineY-a.Y))/n.Z)
		}
	}
}

// FindXRange returns the X range of a convex outline between the Y values low and high. If the outline is outside that
// band, left exceeds right.
func FindXRange(low, high float64, outline ...Vec) (left, right float64) {
	left, right = maxCoordinate, -maxCoordinate
	from := outline[len(outline)-1]
	for _, to := range outline {
		p, q := from, to
		from = to
		if p.Y > q.Y {
			p, q = q, p
		}
		if q.Y < low || p.Y > high {
			continue
		}
		x0, x1 := p.X, q.X
		if p.Y < low {
			x0 = p.X + (q.X-p.X)*(low-p.Y)/(q.Y-p.Y)
		}
		if q.Y > high {
			x1 = p.X + (q.X-p.X)*(high-p.Y)/(q.Y-p.Y)
		}
		left, right = min(left, x0, x1), max(right, x0, x1)
	}
	return left, right
}
