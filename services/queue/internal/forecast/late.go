package forecast

import (
	"slices"

	"github.com/printherd/printherd/internal/workhours"
	"github.com/printherd/printherd/services/queue/internal/schedule"
)

// printerIndex indexes all printers of a snapshot, including those that accept no jobs.
type printerIndex struct {
	printers []*Printer
	byID     map[string]*Printer
	groups   []hardwareGroup
}

func newPrinterIndex(printers []Printer) printerIndex {
	index := printerIndex{byID: make(map[string]*Printer, len(printers))}
	for i := range printers {
		index.printers = append(index.printers, &printers[i])
		index.byID[printers[i].ID] = &printers[i]
	}
	index.groups = groupByHardware(index.printers)
	return index
}

// listTargets returns the printers that j targets.
func (p printerIndex) listTargets(j *JobResult) (targets []*Printer) {
	if len(j.Printers) == 0 {
		return p.printers
	}
	for _, id := range j.Printers {
		if printer := p.byID[id]; printer != nil {
			targets = append(targets, printer)
		}
	}
	return targets
}

// countCompatiblePrinters returns the number of target printers of j that have a compatible variant, regardless of
// their filament and state.
func (p printerIndex) countCompatiblePrinters(j *JobResult) (count int) {
	groups := p.groups
	if len(j.Printers) > 0 {
		groups = groupByHardware(p.listTargets(j))
	}
	for _, group := range groups {
		if j.FindCompatibility(group.representative).Variant != nil {
			count += group.printerCount
		}
	}
	return count
}

// checkUnplannedJobs sets isDueUnreachable on jobs with unplanned plates, such as held ones. It assumes that
// each gets every compatible printer from now on, so a job that an operator can still finish in time is not late.
func (s *simulation) checkUnplannedJobs() {
	printers := newPrinterIndex(s.Printers)
	runs := s.result.Runs
	for i := range s.result.Jobs {
		j := &s.result.Jobs[i]
		if j.UnplannedPlateCount == 0 || j.Due.IsZero() {
			continue
		}
		start := s.Now.Unix()
		canRun := func(printer *Printer) bool { return s.canRun(j, printer) }
		// A job that is unplanned only because of schedule.MaxRuns starts after all planned runs.
		if len(runs) == schedule.MaxRuns && j.IsPending && slices.ContainsFunc(printers.listTargets(j), canRun) {
			start = runs[len(runs)-1].StartAt
		}
		platesPerPrinter := (j.UnplannedPlateCount-1)/max(1, printers.countCompatiblePrinters(j)) + 1
		j.isDueUnreachable = !canFinishBy(j.Due.Unix(), start, platesPerPrinter, j.MinPrintSeconds(), s.StaffedSpans)
	}
}

// canFinishBy reports whether one printer can print plateCount plates of printSeconds each between the Unix times start
// and due, if its plate is cleared only within staffedSpans.
func canFinishBy(due, start int64, plateCount int, printSeconds int64, staffedSpans workhours.Spans) bool {
	end := start + printSeconds
	for ; plateCount > 1 && end <= due && printSeconds > 0; plateCount-- {
		end = staffedSpans.FindNext(end).Start + schedule.TurnaroundSeconds + printSeconds
	}
	return end <= due
}
