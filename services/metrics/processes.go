package metrics

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/wire"
)

const (
	// absentProcessTTL is how long an unresponsive worker or site is reported as down. After that time, the process is
	// assumed to be removed permanently.
	absentProcessTTL = time.Hour
	maxProcesses     = 1000
)

// allowsMultipleProcesses reports whether the service user may run in more than one process.
func allowsMultipleProcesses(user bus.User) bool {
	return user == bus.UserWorker || user == bus.UserConnectors
}

// processRegistry holds the processes that have sent an announcement.
type processRegistry struct {
	mu         sync.Mutex
	lastSeenAt map[bus.Process]time.Time
}

func (r *processRegistry) addProcess(process bus.Process) {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, isRegistered := r.lastSeenAt[process]
	if isRegistered ||
		(wire.IsValidName(process.ID) && wire.IsValidName(string(process.User)) && len(r.lastSeenAt) < maxProcesses) {
		r.lastSeenAt[process] = time.Now()
	}
}

func (r *processRegistry) listProcesses() []bus.Process {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.SortedFunc(maps.Keys(r.lastSeenAt), func(a, b bus.Process) int { return cmp.Compare(a.ID, b.ID) })
}

// assignNames yields each of results with a name that is unique within its service. It removes unresponsive processes
// that were replaced or have exceeded absentProcessTTL.
func (r *processRegistry) assignNames(results []scrapeResult) iter.Seq2[string, scrapeResult] {
	return func(yield func(string, scrapeResult) bool) {
		slices.SortStableFunc(
			results,
			func(a, b scrapeResult) int { return cmp.Compare(computeSortRank(a), computeSortRank(b)) },
		)
		countByRole := map[bus.Process]int{}
		for _, result := range results {
			role := bus.Process{User: result.User}
			if allowsMultipleProcesses(result.User) {
				role.Name = result.Name
			}
			if result.err != nil && r.removeProcessIfStale(result.Process, countByRole[role] > 0) {
				continue
			}
			name := result.Name
			countByRole[role]++
			if countByRole[role] > 1 {
				name = fmt.Sprint(name, "#", countByRole[role])
			}
			if !yield(name, result) {
				return
			}
		}
	}
}

func computeSortRank(result scrapeResult) int {
	if result.err != nil {
		return 1
	}
	return 0
}

func (r *processRegistry) removeProcessIfStale(process bus.Process, isReplaced bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	isStale := isReplaced ||
		(allowsMultipleProcesses(process.User) && time.Since(r.lastSeenAt[process]) > absentProcessTTL)
	if isStale {
		delete(r.lastSeenAt, process)
	}
	return isStale
}
