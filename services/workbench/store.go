package workbench

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/errcode"
)

type projectSummary struct {
	ProjectID string    `json:"project_id"`
	Name      string    `json:"name" doc:"Untrusted text."`
	Owner     string    `json:"owner"`
	ChangedAt time.Time `json:"changed_at"`
}

func (p *project) summarize() projectSummary {
	return projectSummary{p.ID, p.Name, p.Owner, p.ChangedAt}
}

// projectIndex caches summaries, so that counting and listing projects does not read every record.
type projectIndex struct {
	sync.Mutex
	byID map[string]projectSummary // nil until first use
}

func canAccess(caller access.Caller, owner string) bool {
	return owner == caller.Name || caller.Role == access.RoleOperator
}

// findProject returns the project id if caller may access it. It returns the same error for another caller's project as
// for one that does not exist.
func (s *service) findProject(ctx context.Context, caller access.Caller, id string) (*project, error) {
	p, found, err := s.projects.Get(ctx, id)
	if err == nil && (!found || !canAccess(caller, p.Owner)) {
		err = errcode.Errorf(
			errcode.NotFound,
			"project_id: project %q does not exist for this caller; project_show lists the caller's projects",
			id,
		)
	}
	return &p, err
}

func (s *service) saveProject(ctx context.Context, p *project) error {
	copyCount := 0
	for _, o := range p.Objects {
		copyCount += o.CopyCount
	}
	if copyCount > maxCopies {
		return errcode.Errorf(
			errcode.TooLarge,
			"copies: the project total of %d exceeds the limit of %d; slice one full plate, and set the quantity "+
				"in job_submit's copies",
			copyCount,
			maxCopies,
		)
	}
	p.ChangedAt = time.Now()
	s.index.Lock()
	defer s.index.Unlock()
	err := s.projects.Put(ctx, p.ID, *p)
	if err == nil && s.index.byID != nil {
		s.index.byID[p.ID] = p.summarize()
	}
	return err
}

func (s *service) deleteProject(ctx context.Context, caller access.Caller, in projectRef) (projectRef, error) {
	if _, err := s.findProject(ctx, caller, in.ProjectID); err != nil {
		return in, err
	}
	s.index.Lock()
	defer s.index.Unlock()
	err := s.projects.Delete(ctx, in.ProjectID)
	if err == nil {
		delete(s.index.byID, in.ProjectID)
	}
	return in, err
}

// listProjects returns the projects whose owner satisfies matchesOwner, most recently changed first.
func (s *service) listProjects(ctx context.Context, matchesOwner func(owner string) bool) ([]projectSummary, error) {
	s.index.Lock()
	defer s.index.Unlock()
	if s.index.byID == nil {
		projects, err := s.projects.LoadAll(ctx)
		if err != nil {
			return nil, err
		}
		s.index.byID = map[string]projectSummary{}
		for id, p := range projects {
			s.index.byID[id] = p.summarize()
		}
	}
	summaries := []projectSummary{}
	for _, summary := range s.index.byID {
		if matchesOwner(summary.Owner) {
			summaries = append(summaries, summary)
		}
	}
	slices.SortFunc(summaries, func(a, b projectSummary) int { return b.ChangedAt.Compare(a.ChangedAt) })
	return summaries, nil
}
