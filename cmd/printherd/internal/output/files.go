package output

import (
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/printherd/printherd/cmd/printherd/internal/terminal"
	"github.com/printherd/printherd/internal/detection/replay"
	"github.com/printherd/printherd/internal/fileformat/fileinfo"
)

// propertyTable writes label and value rows, and omits a row whose value is empty.
type propertyTable struct{ *tabwriter.Writer }

func (pt propertyTable) writeRow(label, text string) {
	text = strings.TrimSpace(text)
	if text != "" {
		fmt.Fprintf(pt, "%s\t%s\n", label, terminal.SanitizeLine(text))
	}
}

func formatOptional[T any](format string, value *T) string {
	if value == nil {
		return ""
	}
	return fmt.Sprintf(format, *value)
}

// PrintFileReport prints r, the metadata of an inspected file.
func (renderer Renderer) PrintFileReport(r fileinfo.Report) error {
	table := propertyTable{tabwriter.NewWriter(renderer.Out, 0, 0, 2, ' ', 0)}
	table.writeRow("Format", fmt.Sprintf("%s (%s), %d bytes", r.Format, r.Kind, r.SizeBytes))
	table.writeRow("SHA-256", r.SHA256)
	table.writeRow(
		"Made by",
		formatOptional("%s", r.Application)+formatOptional("%s", r.Slicer)+formatOptional(" %s", r.SlicerVersion),
	)
	table.writeRow("Printer", formatOptional("%s", r.PrinterModel))
	table.writeRow("Nozzle", formatOptional("%g mm", r.NozzleMM))
	if r.Kind != fileinfo.KindSliced {
		if len(r.SizeMM) == 3 {
			table.writeRow("Size", fmt.Sprintf("%.2f x %.2f x %.2f mm", r.SizeMM[0], r.SizeMM[1], r.SizeMM[2]))
		}
		table.writeRow("Volume", formatOptional("%.1f mm³", r.VolumeMM3))
		table.writeRow("Triangles", formatOptional("%d", r.TriangleCount))
		table.writeRow(
			"Watertight",
			map[string]string{"true": "yes", "false": "no"}[formatOptional("%t", r.IsWatertight)],
		)
		table.writeRow("Objects", formatOptional("%d", r.BuildItemCount))
		table.writeRow("Plates", formatOptional("%d", r.PlateCount))
	} else if len(r.PlateDetails) == 0 {
		table.writePrintRows(r.Print)
	}
	for _, plate := range r.PlateDetails {
		table.writeRow(fmt.Sprintf("Plate %d", plate.Index), "MD5 "+plate.MD5)
		table.writePrintRows(plate.Print)
	}
	for _, note := range r.Notes {
		table.writeRow("Note", note)
	}
	return table.Flush()
}

func (pt propertyTable) writePrintRows(p fileinfo.Print) {
	pt.writeRow("Layers", formatOptional("%d", p.LayerCount))
	if p.EstimatedSeconds != nil {
		pt.writeRow("Time", (time.Duration(*p.EstimatedSeconds) * time.Second).String())
	}
	pt.writeRow("Filament", formatOptional("%g g  ", p.FilamentG)+formatOptional("%g mm", p.FilamentMM))
	for i, slot := range p.Slots {
		pt.writeRow(
			fmt.Sprintf("Slot %d", slot),
			formatOptional(
				"%s  ",
				p.Materials.At(i),
			)+formatOptional(
				"%s  ",
				p.Colors.At(i),
			)+formatOptional(
				"%g g",
				p.FilamentGBySlot.At(i),
			),
		)
	}
	pt.writeRow(
		"Hottest",
		formatOptional(
			"nozzle %g °C  ",
			p.MaxNozzleC,
		)+formatOptional(
			"bed %g °C  ",
			p.MaxBedC,
		)+formatOptional(
			"chamber %g °C",
			p.MaxChamberC,
		),
	)
	if b := p.BoundsMM; b != nil {
		pt.writeRow(
			"Prints in",
			fmt.Sprintf(
				"X %.1f to %.1f, Y %.1f to %.1f, Z up to %.2f mm",
				b.Min[0],
				b.Max[0],
				b.Min[1],
				b.Max[1],
				b.Max[2],
			),
		)
	}
	for _, pause := range p.Pauses {
		elapsed := time.Duration(pause.AfterSeconds) * time.Second
		text := fmt.Sprintf("layer %d, by %s, after %s", pause.LayerNumber, pause.Command, elapsed)
		if pause.OmittedCount > 0 {
			text += fmt.Sprintf(", and %d more", pause.OmittedCount)
		}
		pt.writeRow("Pause", text)
	}
	for _, command := range p.SensitiveCommands {
		pt.writeRow("Needs a person", fmt.Sprintf("%s, at line %d, %s", command.Name, command.Line, command.Effect))
	}
}

// PrintReplayResult prints the alarms in result, which replaying a recording raised.
func (renderer Renderer) PrintReplayResult(result replay.Result) {
	renderer.PrintLinef("%s: %d readings, alarms: %d", result.File, result.ReadingCount, len(result.Alarms))
	for _, a := range result.Alarms {
		var position string
		if a.Layer != nil {
			position = fmt.Sprint("layer ", *a.Layer)
		} else {
			position = (time.Duration(*a.TimestampS) * time.Second).String()
		}
		renderer.PrintLinef("  %-5s %10s  %s: %s (%s)", a.Level, position, a.Code, a.Message, a.Evidence)
	}
}
