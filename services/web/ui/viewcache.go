package ui

import (
	"context"
	"html/template"
	"reflect"
	"sync"
	"time"

	"github.com/printherd/printherd/internal/concurrent"
	"github.com/printherd/printherd/services/web/viewmodel"
)

// viewCache holds the live fragments of the pages, each rendered once for all subscribers. It has no per-browser queue:
// a subscriber reads the fragments that are newer than its version, so a slow subscriber skips to the current state.
type viewCache struct {
	farm           *viewmodel.Farm
	renderTemplate func(name string, data any) template.HTML

	mu      sync.Mutex
	version int64
	views   map[string]*liveView
}

// liveView holds the live fragments of one page.
type liveView struct {
	fragments   map[string]*fragment
	subscribers map[chan struct{}]bool
	lastUsedAt  time.Time
}

// fragmentSpec is the template and data of a fragment. The template has a single root element, which is identified by
// id or by the template's name.
type fragmentSpec struct {
	template string
	id       string
	data     any
}

type fragment struct {
	data    any
	html    template.HTML
	version int64
}

// viewSnapshot is the rendered state of a view at one version.
type viewSnapshot struct {
	View         string
	Version      int64
	Fragments    map[string]template.HTML
	FarmSnapshot viewmodel.FarmSnapshot
}

func (c *viewCache) runUpdateLoop(ctx context.Context) {
	viewmodel.RunThrottled(ctx, c.farm.Changed, time.Second, 0, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		for name, v := range c.views {
			if len(v.subscribers) > 0 {
				c.updateView(name, takeSnapshot(name, c.farm))
			} else if time.Since(v.lastUsedAt) > time.Minute {
				delete(c.views, name)
			}
		}
	})
}

// updateView renders the fragments of the view name whose data in snapshot has changed, signals its subscribers and
// returns the view.
func (c *viewCache) updateView(name string, snapshot viewmodel.FarmSnapshot) *liveView {
	v := c.views[name]
	if v == nil {
		v = &liveView{subscribers: map[chan struct{}]bool{}}
		c.views[name] = v
	}
	// Versions derive from the clock, so that a page loaded before a restart has an older version.
	version := max(c.version+1, time.Now().UnixMicro())
	specs := buildFragments(name, snapshot)
	fragments := make(map[string]*fragment, len(specs))
	for _, spec := range specs {
		key := spec.template + spec.id
		fragments[key] = v.fragments[key]
		if fragments[key] == nil || !reflect.DeepEqual(fragments[key].data, spec.data) {
			fragments[key] = &fragment{spec.data, c.renderTemplate(spec.template, spec.data), version}
			c.version = version
		}
	}
	v.fragments, v.lastUsedAt = fragments, time.Now()
	if c.version == version {
		for subscriber := range v.subscribers {
			concurrent.SignalNonBlocking(subscriber)
		}
	}
	return v
}

// renderView returns all fragments of the view name, for an initial page load.
func (c *viewCache) renderView(name string) viewSnapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	snapshot := viewSnapshot{
		View:         name,
		FarmSnapshot: takeSnapshot(name, c.farm),
		Fragments:    map[string]template.HTML{},
	}
	for key, viewFragment := range c.updateView(name, snapshot.FarmSnapshot).fragments {
		snapshot.Fragments[key] = viewFragment.html
	}
	snapshot.Version = c.version
	return snapshot
}

// subscribe sends on changeSignal whenever the view name changes, until the returned stop is called.
func (c *viewCache) subscribe(name string, changeSignal chan struct{}) (stop func()) {
	unwatch := c.farm.Watch(selectDepth(name))
	c.mu.Lock()
	defer c.mu.Unlock()
	v := c.updateView(name, takeSnapshot(name, c.farm))
	v.subscribers[changeSignal] = true
	return func() {
		unwatch()
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(v.subscribers, changeSignal)
	}
}

// listFragmentsSince returns the fragments of the subscribed view name that are newer than version, and the current
// version.
func (c *viewCache) listFragmentsSince(name string, version int64) (fragments []template.HTML, currentVersion int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, viewFragment := range c.views[name].fragments {
		if viewFragment.version > version || version > c.version {
			fragments = append(fragments, viewFragment.html)
		}
	}
	return fragments, c.version
}
