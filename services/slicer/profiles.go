package slicer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/slicerapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/internal/slicing/profile"
	"github.com/printherd/printherd/internal/slicing/slicersettings"
)

const maxSavedProfiles = 1000

func (s *service) declareProfileOperations() []operation.Operation {
	return []operation.Operation{
		operation.NewRead(operation.Spec{
			Name:        "profile_list",
			Description: "List machine, process and filament profiles: saved, built in, and the installed slicers'.",
		}, s.listProfiles),
		operation.NewRead(operation.Spec{
			Name:        string(slicerapi.ProfileGetOp),
			Description: "One profile's settings, with inheritance resolved.",
		}, s.getProfile),
		operation.NewGated(operation.Spec{
			Name: "profile_save", Class: access.ClassProfile, Destructive: true, Idempotent: true,
			Description: "Save a base profile with changed settings under a new name, or replace one saved earlier.",
		}, s.planProfileSave, s.runProfileSave),
	}
}

// Page selects part of a list.
type Page struct {
	Limit  int `json:"limit" default:"30" min:"1" max:"200"`
	Offset int `json:"offset,omitempty" min:"0"`
}

type profileQuery struct {
	Type    slicersettings.Section `json:"type,omitempty" enum:"machine,process,filament"`
	Query   string                 `json:"query,omitempty" maxlen:"200" doc:"Terms in a name, vendor, model or material."`
	Machine string                 `json:"machine,omitempty" maxlen:"200" doc:"Compatible with this machine."`
	Page
}

type profileList struct {
	Profiles   []profile.Entry `json:"profiles"`
	TotalCount int             `json:"total" doc:"Across pages."`
}

func (s *service) listProfiles(_ context.Context, _ access.Caller, in profileQuery) (profileList, error) {
	entries, err := s.newProfileSet().ListEntries(in.Machine)
	entries = slices.DeleteFunc(entries, func(e profile.Entry) bool {
		return (in.Type != "" && e.Section != in.Type) ||
			!profile.Matches(strings.Join([]string{e.Name, e.Vendor, e.Source, e.Summary}, " "), in.Query)
	})
	page, _ := operation.Paginate(entries, in.Offset, in.Limit)
	return profileList{page, len(entries)}, wrapProfileError(err)
}

func (s *service) getProfile(_ context.Context, _ access.Caller, in slicerapi.ProfileRef) (profile.Detail, error) {
	detail, err := s.newProfileSet().GetDetail(slicersettings.Section(in.Type), in.Name)
	if !in.Raw {
		detail.Raw = nil
	}
	return detail, wrapProfileError(err)
}

type saveInput struct {
	Name     string                 `json:"name" maxlen:"80" pattern:"^[^\\x00-\\x1f]+$"`
	Base     string                 `json:"base" maxlen:"200" doc:"The base profile, such as standard or PETG."`
	Type     slicersettings.Section `json:"type,omitempty" enum:"machine,process,filament"`
	Settings map[string]any         `json:"settings" items:"1,200" doc:"Settings from settings_find."`
}

func (s *service) planProfileSave(
	_ context.Context,
	_ access.Caller,
	in saveInput,
) (operation.Plan, profile.SavedProfile, error) {
	changes, findings := s.getCatalog().Parse(in.Settings)
	if err := findings.Err(); err != nil {
		return operation.Plan{}, profile.SavedProfile{}, wrapProfileError(err)
	}
	profileSet := s.newProfileSet()
	savedProfile, findings, err := profileSet.Derive(in.Type, in.Name, in.Base, changes)
	if err == nil {
		err = findings.Err()
	}
	if err != nil {
		return operation.Plan{}, savedProfile, wrapProfileError(err)
	}
	verb := "Save"
	if _, exists := slices.BinarySearchFunc(profileSet.Saved, savedProfile, compareByKey); exists {
		verb = "Replace"
	} else if len(profileSet.Saved) >= maxSavedProfiles {
		return operation.Plan{}, savedProfile, errcode.Errorf(
			errcode.TooLarge,
			"cannot save profile %q: the limit of %d saved profiles is reached; replace an existing profile",
			savedProfile.Name, maxSavedProfiles,
		)
	}
	unusualSettings := findings.ListMessages(slicersettings.SeverityNeedsApproval)
	plan := operation.Plan{
		Question: fmt.Sprintf(
			"%s the %s profile %q, based on %q?",
			verb,
			savedProfile.Section,
			savedProfile.Name,
			savedProfile.BaseName,
		),
		AlwaysNeedsApproval: len(unusualSettings) > 0,
	}
	for _, key := range slices.Sorted(maps.Keys(savedProfile.Changes)) {
		plan.Details = append(plan.Details, key+" = "+savedProfile.Changes[key])
	}
	plan.Details = append(unusualSettings, plan.Details...)
	return plan, savedProfile, nil
}

func compareByKey(a, b profile.SavedProfile) int { return strings.Compare(a.Key(), b.Key()) }

func (s *service) runProfileSave(
	ctx context.Context,
	_ operation.Grant,
	_ saveInput,
	savedProfile profile.SavedProfile,
) (profile.SavedProfile, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.savedProfiles.Put(ctx, savedProfile.Key(), savedProfile); err != nil {
		return savedProfile, err
	}
	s.sortedProfiles = s.listSavedProfiles()
	return savedProfile, nil
}

// listSavedProfiles returns a new slice, sorted by key.
func (s *service) listSavedProfiles() []profile.SavedProfile {
	return slices.SortedFunc(maps.Values(s.savedProfiles.Snapshot()), compareByKey)
}
