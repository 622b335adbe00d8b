// Package knowledge serves the built-in knowledge base, the manual and the skills, and diagnoses a symptom from a
// printer's state, alarms and history. It stores nothing, and loads each part of the knowledge base lazily.
package knowledge

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/knowledgeapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/docs"
	"github.com/printherd/printherd/internal/knowledge"
	"github.com/printherd/printherd/internal/skills"
)

const markdownMIMEType = "text/markdown"

type service struct {
	conn             *bus.Conn
	getKnowledgeBase func() *knowledge.Base
	getEntries       func() []knowledge.Entry
	getIndex         func() *knowledge.Index
	failedFiles      failedFileCache
}

// Run serves the knowledge operations until ctx is done.
func Run(ctx context.Context, conn *bus.Conn) error {
	return store.RunAsLeader(ctx, conn, func(ctx context.Context, _ *store.Lease) error {
		return serveOperations(ctx, conn)
	})
}

func serveOperations(ctx context.Context, conn *bus.Conn) error {
	s := &service{conn: conn, getKnowledgeBase: sync.OnceValue(knowledge.Load)}
	s.getEntries = sync.OnceValue(s.collectEntries)
	s.getIndex = sync.OnceValue(func() *knowledge.Index {
		// The settings entries would match almost any query, and settings_find searches them more precisely.
		return knowledge.NewIndex(
			slices.DeleteFunc(
				slices.Clone(s.getEntries()),
				func(e knowledge.Entry) bool { return e.Kind == kindSettings },
			),
		)
	})
	return operation.Serve(
		ctx,
		conn,
		operation.NewRead(operation.Spec{
			Name: "knowledge_search",
			Description: "Search the reference on filaments, printers, failures, alarms and calibration, and " +
				"printherd's manual.",
		}, s.searchEntries),
		knowledgeapi.KnowledgeGetOp.Declare(
			operation.Spec{Description: "One entry with its sources; without id, all ids of a kind."},
			s.getEntry,
		),
		operation.NewRead(operation.Spec{
			Name: "diagnose",
			Description: "Whether to stop a print, and the likely causes of its problem, with checks and fixes, " +
				"ranked by the printer's state, alarms and history. For why a printer is idle, use queue_status.",
		}, s.diagnosePrint),
	)
}

func (s *service) collectEntries() []knowledge.Entry {
	allEntries := slices.Concat(s.getKnowledgeBase().BuildEntries(), buildSettingsEntries(s.getKnowledgeBase().Catalog))
	for _, page := range docs.ListPages() {
		allEntries = append(allEntries, knowledge.Entry{
			Kind:     "doc",
			ID:       page.ID,
			Title:    page.Title,
			MIMEType: markdownMIMEType,
			Text:     page.Text,
		})
	}
	for _, skill := range skills.LoadAll() {
		allEntries = append(allEntries, knowledge.Entry{
			Kind:     "skill",
			ID:       skill.Name,
			Title:    skill.Description,
			MIMEType: markdownMIMEType,
			Text:     skill.FormatPrompt(""),
		})
	}
	return allEntries
}

type searchInput struct {
	Query string `json:"query" maxlen:"500"`
	Limit int    `json:"limit" default:"6" min:"1" max:"20"`
}

type searchResult struct {
	Results []knowledgeapi.EntrySummary `json:"results" doc:"Best first. knowledge_get returns a full entry."`
}

func (s *service) searchEntries(
	_ context.Context,
	_ access.Caller,
	input searchInput,
) (result searchResult, err error) {
	if strings.TrimSpace(input.Query) == "" {
		return result, errcode.Errorf(
			errcode.InvalidInput,
			"query: value is empty; expected search terms, such as \"PETG stringing\"",
		)
	}
	hits := s.getIndex().Search(input.Query)
	for _, hit := range hits[:min(len(hits), input.Limit)] {
		result.Results = append(result.Results, knowledgeapi.EntrySummary{
			Kind:    hit.Kind,
			ID:      hit.ID,
			Title:   hit.Title,
			Excerpt: hit.FindExcerpt(input.Query),
		})
	}
	return result, nil
}

func (s *service) getEntry(
	_ context.Context,
	_ access.Caller,
	input knowledgeapi.KnowledgeRef,
) (result knowledgeapi.Knowledge, err error) {
	if filament, isKnown := s.getKnowledgeBase().FindFilament(input.ID); isKnown && input.Kind == "filament" {
		input.ID = filament.Name
	}
	var ids []string
	for _, e := range s.getEntries() {
		if e.Kind != input.Kind {
			continue
		}
		if input.ID != "" && e.MatchesName(input.ID) {
			return knowledgeapi.Knowledge{ID: e.ID, MIMEType: e.MIMEType, Text: e.Text}, nil
		}
		ids = append(ids, e.ID)
		result.Entries = append(result.Entries, knowledgeapi.EntrySummary{Kind: e.Kind, ID: e.ID, Title: e.Title})
	}
	if input.ID != "" {
		return result, errcode.Errorf(
			errcode.NotFound,
			"id: %s %q not found; expected one of %s",
			input.Kind,
			input.ID,
			strings.Join(ids, ", "),
		)
	}
	return result, nil
}
