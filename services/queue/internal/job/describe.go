package job

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/internal/filament"
	"github.com/printherd/printherd/internal/sample"
	"github.com/printherd/printherd/internal/textformat"
)

// DescribeFilaments returns the materials and colors of filamentUsages as one string.
func DescribeFilaments(filamentUsages []printer.FilamentUsage) string {
	var descriptions []string
	for _, usage := range filamentUsages {
		descriptions = append(descriptions, filament.Describe(usage.Material, usage.Color))
	}
	return strings.Join(slices.Compact(descriptions), " and ")
}

// DescribeFilaments returns a description of the filaments of the first variant.
func (j *Job) DescribeFilaments() string {
	if len(j.Variants) == 0 {
		return DescribeFilaments(j.ListFilamentUsages(&Variant{}))
	}
	return DescribeFilaments(j.ListFilamentUsages(&j.Variants[0]))
}

// DescribePrinters returns j.Printers formatted for an approval question.
func (j *Job) DescribePrinters() string {
	const maxListedPrinters = 12
	switch {
	case len(j.Printers) == 0:
		return "any printer that suits it"
	case len(j.Printers) > maxListedPrinters:
		return fmt.Sprintf(
			"%s and %d more printers",
			strings.Join(j.Printers[:maxListedPrinters], ", "),
			len(j.Printers)-maxListedPrinters,
		)
	default:
		return strings.Join(j.Printers, ", ")
	}
}

// ListApprovalDetails returns lines that describe to the approver what an authorization of the job permits.
func (j *Job) ListApprovalDetails() []string {
	var details []string
	if j.Model != nil {
		details = j.listSlicingDetails()
	}
	for _, v := range j.Variants {
		details = append(details, fmt.Sprintf(
			"File %q (SHA-256 %s), plate %d: for %s, about %s a plate.",
			v.File.Name,
			v.File.ID,
			v.Plate.Number,
			cmp.Or(v.Plate.PrinterModel, "an unnamed printer model"),
			textformat.FormatDuration(float64(v.PrintSeconds())),
		))
	}
	if len(j.ListPauses()) > 0 {
		details = append(details, printer.DescribePauses(j.ListPauses()))
	}
	if j.AllowUnstaffedPauses {
		details = append(details, "It may start even if it then pauses outside the staffed hours.")
	}
	details = append(
		details,
		"Filament: "+cmp.Or(j.DescribeFilaments(), "the file names none, so whatever is loaded")+".",
	)
	return append(
		details,
		fmt.Sprintf(
			"A person's yes releases this file, for %s on %s: they then start on clear plates, and scrap is "+
				"reprinted, without asking again.",
			FormatCopies(j.CopyCount),
			j.DescribePrinters(),
		),
	)
}

// DescribePrivilegedCommands returns a sentence that lists the commands that require an operator's authorization, or
// "".
func (j *Job) DescribePrivilegedCommands() string {
	var commands []string
	for _, v := range j.Variants {
		commands = append(commands, v.Plate.PrivilegedCommands...)
	}
	slices.Sort(commands)
	if len(commands) == 0 {
		return ""
	}
	return " It changes the printer's saved configuration or runs a program on it, with " + strings.Join(
		slices.Compact(commands),
		", ",
	) + "."
}

// FormatCopies returns "1 copy" or "<count> copies".
func FormatCopies(count int) string {
	if count == 1 {
		return "1 copy"
	}
	return fmt.Sprintf("%d copies", count)
}

// listSlicingDetails returns lines that describe to the approver every argument that BuildSliceInput sets.
func (j *Job) listSlicingDetails() []string {
	model, process := j.FileID, "the standard process"
	if !strings.HasPrefix(model, sample.Prefix) {
		model = "with the SHA-256 " + model
	}
	if j.Model.PlateNumber > 0 {
		model += fmt.Sprintf(", plate %d,", j.Model.PlateNumber)
	}
	if j.Model.Process != "" {
		process = fmt.Sprintf("the process %q", j.Model.Process)
	}
	details := []string{
		fmt.Sprintf(
			"The model %s is sliced for each kind of printer, in %s with %s, %s to a plate.",
			model,
			j.Material,
			process,
			FormatCopies(j.PartsPerPlate),
		),
	}
	for _, key := range slices.Sorted(maps.Keys(j.Model.Overrides)) {
		details = append(details, fmt.Sprintf("Changed setting: %s = %v", key, j.Model.Overrides[key]))
	}
	return details
}
