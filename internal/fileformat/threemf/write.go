package threemf

import (
	"archive/zip"
	"bufio"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/klauspost/compress/flate"

	"github.com/printherd/printherd/internal/geometry/mesh"
)

// Entry is an additional part to write to an archive.
type Entry struct {
	Name string
	Data []byte
}

const (
	xmlHeader    = `<?xml version="1.0" encoding="UTF-8"?>` + "\n"
	contentTypes = xmlHeader + `<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types">
<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>
<Default Extension="model" ContentType="application/vnd.ms-package.3dmanufacturing-3dmodel+xml"/>
<Default Extension="png" ContentType="image/png"/>
<Default Extension="gcode" ContentType="text/x.gcode"/>
</Types>`
	relationships = xmlHeader + `<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">
<Relationship Target="/3D/3dmodel.model" Id="rel-1" Type="http://schemas.microsoft.com/3dmanufacturing/2013/01/3dmodel"/>
</Relationships>`
)

// Write writes to w a 3MF that contains extraEntries and the solid and negative parts of items, with their transforms
// applied and with no name or setting. Negative parts use PrusaSlicer's volume markup.
func Write(w io.Writer, items []Item, extraEntries ...Entry) error {
	archive := zip.NewWriter(w)
	archive.RegisterCompressor(
		zip.Deflate,
		func(w io.Writer) (io.WriteCloser, error) { return flate.NewWriter(w, flate.BestSpeed) },
	)
	model, err := archive.Create("3D/3dmodel.model")
	if err != nil {
		return err
	}
	volumes, err := writeModel(model, items)
	if err != nil {
		return err
	}
	entries := []Entry{{"[Content_Types].xml", []byte(contentTypes)}, {"_rels/.rels", []byte(relationships)}}
	if len(items) > 0 {
		entries = append(entries, Entry{"Metadata/Slic3r_PE_model.config", []byte(volumes)})
	}
	for _, entry := range append(entries, extraEntries...) {
		part, err := archive.Create(entry.Name)
		if err != nil {
			return err
		}
		if _, err := part.Write(entry.Data); err != nil {
			return err
		}
	}
	return archive.Close()
}

// writeModel writes the model part for items to w, and returns the XML that maps triangle ranges to volumes.
func writeModel(w io.Writer, items []Item) (string, error) {
	out := bufio.NewWriterSize(w, 64<<10)
	var volumes, build strings.Builder
	fmt.Fprint(
		out,
		xmlHeader,
		`<model unit="millimeter" xmlns="http://schemas.microsoft.com/3dmanufacturing/core/2015/02"><resources>`,
	)
	for i, item := range items {
		fmt.Fprintf(&build, `<item objectid="%d"/>`, i+1)
		fmt.Fprintf(&volumes, `<object id="%d" instances_count="1">`, i+1)
		merged := &mesh.Mesh{}
		appendVolumes := func(parts []Part, volumeType string) {
			for _, part := range parts {
				firstTriangle := len(merged.Triangles)
				merged.Append(part.Mesh, part.Transform)
				fmt.Fprintf(
					&volumes,
					`<volume firstid="%d" lastid="%d"><metadata type="volume" key="volume_type" value="%s"/></volume>`,
					firstTriangle,
					len(merged.Triangles)-1,
					volumeType,
				)
			}
		}
		appendVolumes(item.Parts, "ModelPart")
		appendVolumes(item.Cutouts, "NegativeVolume")
		volumes.WriteString("</object>\n")
		fmt.Fprintf(out, `<object id="%d" type="model"><mesh><vertices>`+"\n", i+1)
		formatCoordinate := func(v float32) string { return strconv.FormatFloat(float64(v), 'f', -1, 32) }
		for _, p := range merged.Vertices {
			fmt.Fprintf(
				out,
				`<vertex x="%s" y="%s" z="%s"/>`+"\n",
				formatCoordinate(p[0]),
				formatCoordinate(p[1]),
				formatCoordinate(p[2]),
			)
		}
		fmt.Fprint(out, "</vertices><triangles>\n")
		for _, t := range merged.Triangles {
			fmt.Fprintf(out, `<triangle v1="%d" v2="%d" v3="%d"/>`+"\n", t[0], t[1], t[2])
		}
		fmt.Fprint(out, "</triangles></mesh></object>\n")
	}
	fmt.Fprintf(out, "</resources><build>%s</build></model>\n", &build)
	return xmlHeader + "<config>\n" + volumes.String() + "</config>\n", out.Flush()
}
