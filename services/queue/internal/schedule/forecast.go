package schedule

import (
	"container/heap"
	"slices"

	"github.com/printherd/printherd/internal/workhours"
)

// TurnaroundSeconds is the time from a print's end to the next start, in staffed hours.
const TurnaroundSeconds = 5 * 60

// MaxRuns limits the number of runs in a forecast. Jobs beyond the limit have no finish time.
const MaxRuns = 200_000

// Job is a job to schedule. Option.PrintSeconds is unused, because the time depends on the printer.
type Job struct {
	Option
	PlateCount int
	// Kind is a zero-based index that is equal for jobs that the same printers can run.
	Kind int
}

// Printer is a printer to schedule, which can start its next plate at the Unix time FreeAt.
type Printer struct {
	FreeAt int64
	// Class is a zero-based index that is equal for printers that can run the same jobs in the same time.
	Class int
}

// Run is one plate of one job on one printer, each by its index.
type Run struct {
	JobIndex, PrinterIndex int
	StartAt, EndAt         int64
}

// Farm is the input of Forecast.
type Farm struct {
	// Jobs are in the order that Choose requires.
	Jobs         []Job
	KindCount    int
	Printers     []Printer
	ClassCount   int
	StaffedSpans workhours.Spans
	// CanRun is called once for each pair of a class and a kind, with a representative printer and job.
	CanRun       func(printerIndex, jobIndex int) bool
	PrintSeconds func(printerIndex, jobIndex int) int64
	// Pauses, which may be nil, returns the periods of a plate that must lie in staffed hours.
	Pauses func(printerIndex, jobIndex int) []Interval
}

// Forecast simulates the queue of farm, and returns the runs in order of start time.
func Forecast(farm Farm) []Run {
	remainingPlates := make([]int, len(farm.Jobs))
	totalPlateCount := 0
	for i, job := range farm.Jobs {
		remainingPlates[i] = job.PlateCount
		totalPlateCount += job.PlateCount
	}
	classQueues := make([]classQueue, farm.ClassCount)
	events := make(eventHeap, len(farm.Printers))
	for i, machine := range farm.Printers {
		events[i] = (printerEvent{printerIndex: i, freeAt: machine.FreeAt})
		if classQueues[machine.Class].canRun == nil {
			classQueues[machine.Class] = classQueue{
				printerIndex: i,
				canRun:       make([]int8, farm.KindCount),
				pauses:       map[int][]Interval{},
			}
		}
	}
	heap.Init(&events)
	runs := make([]Run, 0, min(totalPlateCount, MaxRuns))
	var buffer candidates
	for len(events) > 0 && len(runs) < cap(runs) {
		event := &events[0]
		queue := &classQueues[farm.Printers[event.printerIndex].Class]
		queue.refillCandidates(&farm, remainingPlates, event.freeAt)
		startableCandidates := queue.candidates
		if len(queue.pauses) > 0 {
			startableCandidates = queue.filterStartableCandidates(&buffer, event.freeAt, farm.StaffedSpans)
		}
		if len(startableCandidates.jobIndexes) == 0 {
			event.freeAt = queue.findEarliestStart(event.freeAt, farm.StaffedSpans)
			if event.freeAt == workhours.Unbounded {
				heap.Pop(&events)
			} else {
				heap.Fix(&events, 0)
			}
			continue
		}
		chosenIndex := Choose(startableCandidates.options, event.freeAt, farm.StaffedSpans)
		run := Run{
			JobIndex:     startableCandidates.jobIndexes[chosenIndex],
			PrinterIndex: event.printerIndex,
			StartAt:      event.freeAt,
		}
		run.EndAt = run.StartAt + startableCandidates.options[chosenIndex].PrintSeconds
		runs = append(runs, run)
		remainingPlates[run.JobIndex]--
		event.freeAt = farm.StaffedSpans.FindNext(run.EndAt).Start + TurnaroundSeconds
		heap.Fix(&events, 0)
	}
	return runs
}

// classQueue is one class's view of the queue. Its cursor only advances, so a forecast visits each job once per class.
type classQueue struct {
	// printerIndex is the representative printer of the class.
	printerIndex int
	canRun       []int8 // by kind: 0 not evaluated, 1 true, -1 false
	cursor       int
	candidates
	// pauses holds the pauses of the candidates that have any, by job.
	pauses map[int][]Interval
}

// candidates are jobs, by index, with their options.
type candidates struct {
	jobIndexes []int
	options    []Option
}

// maxCandidateCount limits the candidates of a classQueue. Jobs with pauses do not count toward WindowSize, because
// they may be deferred.
const maxCandidateCount = 4 * WindowSize

// filterStartableCandidates returns the first WindowSize candidates whose pauses lie within staffedSpans if they start
// at now. It reuses buffer.
func (queue *classQueue) filterStartableCandidates(
	buffer *candidates,
	now int64,
	staffedSpans workhours.Spans,
) candidates {
	buffer.jobIndexes = buffer.jobIndexes[:0]
	buffer.options = buffer.options[:0]
	for i, jobIndex := range queue.jobIndexes {
		if len(buffer.jobIndexes) < WindowSize && ArePausesStaffed(queue.pauses[jobIndex], now, staffedSpans) {
			buffer.jobIndexes = append(buffer.jobIndexes, jobIndex)
			buffer.options = append(buffer.options, queue.options[i])
		}
	}
	return *buffer
}

// findEarliestStart returns the first time, not before from, at which a candidate with pauses can start so that they
// lie within staffedSpans, or workhours.Unbounded.
func (queue *classQueue) findEarliestStart(from int64, staffedSpans workhours.Spans) int64 {
	earliest := workhours.Unbounded
	for _, pauses := range queue.pauses {
		earliest = min(earliest, FindEarliestStart(pauses, from, staffedSpans))
	}
	return earliest
}

// addCandidate appends jobIndex, a job of farm, to the candidates, unless its pauses prevent it from starting at or
// after now.
func (queue *classQueue) addCandidate(farm *Farm, jobIndex int, now int64) {
	var pauses []Interval
	if farm.Pauses != nil {
		pauses = farm.Pauses(queue.printerIndex, jobIndex)
	}
	if len(pauses) > 0 {
		if FindEarliestStart(pauses, now, farm.StaffedSpans) == workhours.Unbounded {
			return
		}
		queue.pauses[jobIndex] = pauses
	}
	option := farm.Jobs[jobIndex].Option
	option.PrintSeconds = farm.PrintSeconds(queue.printerIndex, jobIndex)
	queue.jobIndexes = append(queue.jobIndexes, jobIndex)
	queue.options = append(queue.options, option)
}

func (queue *classQueue) refillCandidates(farm *Farm, remainingPlates []int, now int64) {
	keptCount := 0
	for i, jobIndex := range queue.jobIndexes {
		if remainingPlates[jobIndex] == 0 {
			delete(queue.pauses, jobIndex)
			continue
		}
		if keptCount < i {
			queue.jobIndexes[keptCount] = jobIndex
			queue.options[keptCount] = queue.options[i]
		}
		keptCount++
	}
	queue.jobIndexes = queue.jobIndexes[:keptCount]
	queue.options = queue.options[:keptCount]
	for ; queue.cursor < len(remainingPlates) &&
		len(queue.jobIndexes) < min(WindowSize+len(queue.pauses), maxCandidateCount); queue.cursor++ {
		if remainingPlates[queue.cursor] == 0 {
			continue
		}
		job := &farm.Jobs[queue.cursor]
		if queue.canRun[job.Kind] == 0 {
			queue.canRun[job.Kind] = -1
			if farm.CanRun(queue.printerIndex, queue.cursor) {
				queue.canRun[job.Kind] = 1
			}
		}
		if queue.canRun[job.Kind] > 0 {
			queue.addCandidate(farm, queue.cursor, now)
		}
	}
}

// printerEvent is the time at which a printer next selects a job.
type printerEvent struct {
	printerIndex int
	freeAt       int64
}

type eventHeap []printerEvent

func (h eventHeap) Len() int { return len(h) }
func (h eventHeap) Less(i, j int) bool {
	return h[i].freeAt < h[j].freeAt || (h[i].freeAt == h[j].freeAt && h[i].printerIndex < h[j].printerIndex)
}
func (h eventHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *eventHeap) Push(x any)   { *h = append(*h, x.(printerEvent)) }
func (h *eventHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = slices.Delete(*h, len(*h)-1, len(*h))
	return last
}
