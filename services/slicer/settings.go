package slicer

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/slicerapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/internal/slicing/slicersettings"
)

func (s *service) declareSettingsOperations() []operation.Operation {
	return []operation.Operation{
		operation.NewRead(operation.Spec{
			Name:        "settings_find",
			Description: "Search the slicer settings that can be changed, by name or by symptom.",
		}, s.findSettings),
		operation.NewRead(operation.Spec{
			Name:        string(slicerapi.SettingsExplainOp),
			Description: "One setting's meaning, unit, default, bounds and effects.",
		}, s.explainSetting),
		operation.NewRead(operation.Spec{
			Name:        "settings_check",
			Description: "Check settings for type, bounds, conflicts, and fit with the nozzle and filament.",
		}, s.checkSettings),
		operation.NewRead(operation.Spec{
			Name: "settings_plan",
			Description: "Setting changes, with reasons, that adapt the given profiles to a new filament, nozzle " +
				"or goal. Read-only.",
		}, s.planSettings),
	}
}

type settingsQuery struct {
	Query string                 `json:"query,omitempty" maxlen:"200"`
	Type  slicersettings.Section `json:"type,omitempty" enum:"machine,process,filament"`
	Page
}

type settingSummary struct {
	Key     string `json:"key"`
	Default string `json:"default"`
	Unit    string `json:"unit,omitempty"`
	Help    string `json:"help"`
}

type findSettingsOutput struct {
	Settings   []settingSummary `json:"settings"`
	TotalCount int              `json:"total" doc:"Across pages."`
}

func (s *service) findSettings(_ context.Context, _ access.Caller, in settingsQuery) (findSettingsOutput, error) {
	matches := s.getCatalog().Find(in.Query, in.Type)
	out := findSettingsOutput{TotalCount: len(matches)}
	page, _ := operation.Paginate(matches, in.Offset, in.Limit)
	for _, setting := range page {
		out.Settings = append(out.Settings, settingSummary{
			setting.Key,
			setting.Default,
			setting.Unit,
			setting.Help + " " + setting.Effect,
		})
	}
	return out, nil
}

type settingExplanation struct {
	slicersettings.Setting
	UsualByMaterial map[string][2]float64 `json:"usual_by_material,omitempty" doc:"A value outside this range requires approval."`
}

func (s *service) explainSetting(
	_ context.Context,
	_ access.Caller,
	in slicerapi.SettingRef,
) (settingExplanation, error) {
	setting, err := s.getCatalog().Lookup(in.Key)
	if err != nil {
		return settingExplanation{}, errcode.Errorf(errcode.NotFound, "key: %v", err)
	}
	out := settingExplanation{setting, map[string][2]float64{}}
	for _, material := range s.getCatalog().Materials {
		if setting.Rule == slicersettings.RuleGuarded && setting.UsualBounds == nil {
			minValue, maxValue := setting.GetUsualRange(material)
			out.UsualByMaterial[material.Name] = [2]float64{minValue, maxValue}
		}
	}
	return out, nil
}

type checkInput struct {
	Settings map[string]any `json:"settings" items:"0,200"`
	slicerapi.SliceSetup
	NozzleMM float64 `json:"nozzle_mm,omitempty" min:"0.1" max:"2" doc:"Instead of printer or machine."`
}

type checkOutput struct {
	OK       bool                    `json:"ok" doc:"No finding is an error."`
	NozzleMM float64                 `json:"nozzle_mm"`
	Material string                  `json:"material"`
	Findings slicersettings.Findings `json:"findings"`
}

func (s *service) checkSettings(ctx context.Context, _ access.Caller, in checkInput) (checkOutput, error) {
	if in.NozzleMM != 0 && (in.PrinterID != "" || in.Machine != "") {
		return checkOutput{}, errcode.Errorf(
			errcode.InvalidInput,
			"nozzle_mm conflicts with printer and machine, which define the nozzle; specify only one (actual "+
				"nozzle_mm %g, printer %.64q, machine %.64q)",
			in.NozzleMM,
			in.PrinterID,
			in.Machine,
		)
	}
	resolved, err := s.resolveProfiles(ctx, in.SliceSetup, in.Settings, "")
	if err != nil {
		return checkOutput{}, wrapProfileError(err)
	}
	if in.NozzleMM != 0 {
		var changes slicersettings.Values
		changes, resolved.findings = s.getCatalog().Parse(in.Settings)
		base := resolved.recipe.Settings.With(slicersettings.CollectValues(s.getCatalog().PlanForNozzle(in.NozzleMM)))
		resolved.findings = append(
			resolved.findings,
			s.getCatalog().
				Check(
					base,
					slicersettings.ComputeImpliedValues(changes).With(changes),
					in.NozzleMM,
					resolved.recipe.Material,
				)...)
	}
	if resolved.printer != nil {
		if err := checkPrinterCompatibility(*resolved.recipe, *resolved.printer); err != nil {
			resolved.findings = append(resolved.findings, slicersettings.Finding{
				Key:      "printer",
				Severity: slicersettings.SeverityError,
				Message:  err.Error(),
			})
		}
	}
	return checkOutput{
		resolved.findings.Err() == nil,
		cmp.Or(in.NozzleMM, resolved.recipe.NozzleMM),
		resolved.recipe.Material,
		resolved.findings,
	}, nil
}

type planInput struct {
	slicerapi.SliceSetup
	ToFilament string   `json:"to_filament,omitempty" maxlen:"40" doc:"A material."`
	ToNozzleMM float64  `json:"to_nozzle_mm,omitempty" min:"0.1" max:"2"`
	Goals      []string `json:"goals,omitempty" items:"0,8" enum:"accuracy,adhesion,economy,overhangs,quality,speed,strength,watertight" doc:"The later has precedence."`
}

type settingsPlan struct {
	Changes   []slicersettings.Change `json:"changes"`
	Overrides slicersettings.Values   `json:"overrides" doc:"The changes, ready for slice."`
	Notes     []string                `json:"notes"`
}

func (s *service) planSettings(ctx context.Context, _ access.Caller, in planInput) (settingsPlan, error) {
	if in.ToFilament == "" && in.ToNozzleMM == 0 && len(in.Goals) == 0 {
		return settingsPlan{}, errcode.Errorf(
			errcode.InvalidInput,
			"expected at least one of to_filament, to_nozzle_mm or goals",
		)
	}
	resolved, err := s.resolveProfiles(ctx, in.SliceSetup, nil, "")
	if err != nil {
		return settingsPlan{}, wrapProfileError(err)
	}
	catalog := s.getCatalog()
	currentSettings := resolved.recipe.Settings
	nozzleMM := cmp.Or(in.ToNozzleMM, resolved.recipe.NozzleMM)
	var out settingsPlan
	if in.ToFilament != "" {
		material, isKnown := catalog.FindMaterial(in.ToFilament)
		if !isKnown {
			return out, errcode.Errorf(
				errcode.InvalidInput,
				"to_filament %q is not one of: %s",
				in.ToFilament,
				catalog.FormatMaterialNames(),
			)
		}
		out.Changes, out.Notes = slicersettings.PlanForMaterial(material), buildMaterialNotes(material)
	}
	if in.ToNozzleMM != 0 {
		out.Changes = append(out.Changes, catalog.PlanForNozzle(nozzleMM)...)
		out.Notes = append(
			out.Notes,
			fmt.Sprintf(
				"The nozzle itself is not a setting: slice for a printer or machine with a %g mm nozzle.",
				nozzleMM,
			),
		)
	}
	for _, goal := range in.Goals {
		changes, err := catalog.PlanForGoal(goal, currentSettings, nozzleMM)
		if err != nil {
			return out, wrapProfileError(err)
		}
		out.Changes = append(out.Changes, changes...)
	}
	out.Changes = slicersettings.CompactChanges(currentSettings, out.Changes)
	out.Overrides = slicersettings.CollectValues(out.Changes)
	return out, nil
}

func buildMaterialNotes(m slicersettings.Material) []string {
	notes := []string{
		fmt.Sprintf(
			"Slice with filament %s, so that the file names its material and goes only to a printer loaded with it.",
			m.Name,
		),
	}
	var requirements []string
	if m.NeedsEnclosure {
		requirements = append(requirements, "an enclosure")
	}
	if m.IsAbrasive {
		requirements = append(requirements, "a hardened nozzle of 0.4 mm or more")
	}
	if m.IsFlexible {
		requirements = append(requirements, "a direct-drive extruder, fed from outside a filament changer")
	}
	if len(requirements) > 0 {
		notes = append(notes, fmt.Sprintf("%s needs %s.", m.Name, strings.Join(requirements, " and ")))
	}
	return notes
}
