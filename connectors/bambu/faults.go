package bambu

import (
	"fmt"
	"slices"

	"github.com/printherd/printherd/bus/printer"
)

// newClassifier returns the classifier for the current state, with isHalted unset.
func (t *stateTracker) newClassifier() classifier {
	return classifier{model: t.resolveModel(), isDrying: t.isDrying()}
}

// listFaults returns the faults that the printer currently reports, in any state, sorted from hazards to advisories.
func (t *stateTracker) listFaults() (faults []printer.Fault) {
	classifier := t.newClassifier()
	fault, isFault := classifier.classifyError(t.printError)
	if isFault {
		faults = append(faults, fault)
	}
	stage, kind := describeStage(t.stage)
	if kind != "" && t.phase == printer.StatePaused {
		message := "The printer paused: " + stage + "."
		switch {
		case !isFault || fault.Kind == printer.FaultAdvisory:
			faults = slices.Insert(faults, 0, printer.Fault{
				Code:    fmt.Sprintf("stage_%d", t.stage),
				Kind:    kind,
				Message: message,
			})
		case fault.Kind == printer.FaultOther && kind != printer.FaultOther:
			faults[0].Kind, faults[0].Message = kind, message
		}
	}
	isRequestedPause := isRequestedPauseCode(t.printError) || isRequestedPauseStage(t.stage)
	hasSpecificCause := len(faults) > 0 && faults[0].Kind != printer.FaultOther &&
		faults[0].Kind != printer.FaultAdvisory
	classifier.isHalted = t.phase == printer.StatePaused && !isRequestedPause && !hasSpecificCause
	for _, code := range t.hms {
		faults = append(faults, classifier.classifyHMS(code))
	}
	slices.SortStableFunc(faults, compareUrgency)
	return faults
}

func compareUrgency(a, b printer.Fault) int { return rankUrgency(a.Kind) - rankUrgency(b.Kind) }

// rankUrgency returns the sort key of kind, which is lowest for the most urgent and specific kinds.
func rankUrgency(kind printer.FaultKind) int {
	switch {
	case kind.IsHazard():
		return 0
	case kind == printer.FaultAdvisory:
		return 3
	case kind == printer.FaultOther:
		return 2
	}
	return 1
}
