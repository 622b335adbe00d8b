package history

import (
	"encoding/csv"
	"strconv"
	"strings"
	"time"

	"github.com/printherd/printherd/bus/api/queueapi"
)

func formatCSV(attempts []queueapi.Attempt) string {
	var text strings.Builder
	writer := csv.NewWriter(&text)
	_ = writer.Write([]string{
		"attempt_id",
		"job_id",
		"name",
		"order",
		"printer",
		"outcome",
		"parts",
		"good_parts",
		"started_at",
		"ended_at",
		"cleared_at",
		"cleared_by",
		"seconds",
		"filament_g",
		"cost",
	})
	formatTime := func(timestamp time.Time) string {
		if timestamp.IsZero() {
			return ""
		}
		return timestamp.Format(time.RFC3339)
	}
	for _, a := range attempts {
		_ = writer.Write([]string{
			a.ID,
			a.JobID,
			escapeTextCell(a.Name),
			escapeTextCell(a.Order),
			escapeTextCell(a.PrinterID),
			string(a.State),
			strconv.Itoa(a.PartCount),
			formatNumberCell(a.GoodPartCount, 0),
			formatTime(a.StartedAt),
			formatTime(a.EndedAt),
			formatTime(a.ClosedAt),
			escapeTextCell(a.ClosedBy),
			formatNumberCell(a.DurationS, 0),
			formatNumberCell(a.FilamentG, 2),
			formatNumberCell(a.Cost, 2),
		})
	}
	writer.Flush()
	return text.String()
}

// escapeTextCell returns text escaped so that a spreadsheet does not evaluate it as a formula. A spreadsheet that
// splits at semicolons or tabs starts a new cell after them, so those positions are escaped too.
func escapeTextCell(text string) string {
	var cell strings.Builder
	isCellStart := true
	for _, r := range text {
		if isCellStart && strings.ContainsRune("=+-@＝＋－＠", r) {
			cell.WriteByte('\'')
		}
		cell.WriteRune(r)
		isCellStart = strings.ContainsRune(";\t\r\n", r) || (isCellStart && (r == ' ' || r == '"'))
	}
	return cell.String()
}

// formatNumberCell returns value with decimals fractional digits, or "" if value is nil, so that a spreadsheet does not
// treat an unknown value as zero.
func formatNumberCell[T int | float64](value *T, decimals int) string {
	if value == nil {
		return ""
	}
	return strconv.FormatFloat(float64(*value), 'f', decimals, 64)
}
