package knowledge

import (
	"context"
	"fmt"
	"slices"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/fleetapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/internal/knowledge"
)

type diagnoseInput struct {
	Symptom   string `json:"symptom,omitempty" maxlen:"500" doc:"Free text; default the printer's alarms."`
	PrinterID string `json:"printer,omitempty" maxlen:"64"`
	Material  string `json:"material,omitempty" maxlen:"40" doc:"Default the one in use."`
}

type diagnosis struct {
	stopVerdict
	Failures []knowledge.Failure      `json:"failures" doc:"Best match first."`
	Material string                   `json:"material,omitempty" doc:"Untrusted text."`
	Printer  *fleetapi.PrinterSummary `json:"printer,omitempty"`
	Faults   []printer.Fault          `json:"faults,omitempty"`
	Alarms   []watchapi.Alarm         `json:"alarms,omitempty" doc:"Active, or raised during its latest print."`
	Notes    []string                 `json:"notes"`
	// isWatchUnavailable is set if the request to the watch service failed.
	isWatchUnavailable bool
}

func (s *service) diagnosePrint(
	ctx context.Context,
	_ access.Caller,
	input diagnoseInput,
) (result diagnosis, err error) {
	if input.Symptom == "" && input.PrinterID == "" {
		return result, errcode.Errorf(errcode.InvalidInput, "symptom and printer are both empty; expected at least one")
	}
	var facts knowledge.PrinterConditions
	isRunning := true // assumed unless the printer's status shows otherwise
	if input.PrinterID != "" {
		printer, err := fleetapi.PrinterStatusOp.Call(
			ctx,
			operation.BusClient{Conn: s.conn},
			printer.Ref{PrinterID: input.PrinterID},
		)
		if err != nil {
			return result, err
		}
		facts = extractFacts(printer)
		result.Printer = &printer.PrinterSummary
		result.Faults = printer.Faults
		isRunning = printer.Print.IsRunning() || printer.State.IsBusy()
		s.addAlarms(ctx, printer, &facts, &result)
		result.Notes = append(result.Notes, s.addHistory(ctx, printer, &facts))
	}
	if input.Material != "" {
		facts.Material = input.Material
	}
	if _, isKnown := s.getKnowledgeBase().FindFilament(facts.Material); !isKnown {
		result.Notes = append(
			result.Notes,
			"The material was not weighed; give material as one of "+
				s.getKnowledgeBase().Catalog.FormatMaterialNames()+".",
		)
	}
	result.Material, result.Failures = facts.Material, s.getKnowledgeBase().Diagnose(input.Symptom, facts)
	if len(result.Failures) == 0 {
		result.Notes = append(
			result.Notes,
			"Nothing matches. Describe what the part looks like, or list the failures with knowledge_get.",
		)
	}
	result.stopVerdict = decideStop(isRunning, input.Symptom != "", result)
	return result, nil
}

func extractFacts(target fleetapi.PrinterDetail) knowledge.PrinterConditions {
	facts := knowledge.PrinterConditions{Model: target.Model, SpeedPercent: target.SpeedPercent}
	for _, filament := range target.Filaments {
		if filament.IsActive || len(target.Filaments) == 1 {
			facts.Material = filament.Material
		}
	}
	// The temperatures of a printer that is heating, paused or idle are not representative of the print.
	if target.State == printer.StatePrinting && target.LayerNumber > 0 && target.Stage == "" {
		facts.NozzleC = target.NozzleC
		facts.BedC = target.BedC
		facts.ChamberC = target.ChamberC
	}
	return facts
}

func (s *service) addAlarms(
	ctx context.Context,
	printer fleetapi.PrinterDetail,
	facts *knowledge.PrinterConditions,
	result *diagnosis,
) {
	alarmList, err := watchapi.ListPrinterAlarms.Request(ctx, s.conn, printer.ID)
	result.isWatchUnavailable = err != nil
	if result.isWatchUnavailable {
		result.Notes = append(result.Notes, fmt.Sprintf("Its alarms could not be read: %v", err))
	}
	result.Alarms = slices.DeleteFunc(
		alarmList.Alarms,
		func(a watchapi.Alarm) bool {
			return !a.IsActive() && (a.PrintID == "" || a.PrintID != printer.Print.ID)
		},
	)
	for _, alarm := range result.Alarms {
		facts.AlarmCodes = append(facts.AlarmCodes, alarm.Code)
	}
}
