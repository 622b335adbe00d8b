package supervisor

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/internal/config"
)

// assignmentRequest is a configuration entry that needs a record.
type assignmentRequest struct {
	entry config.Printer
	// report is what the machine at the entry's address reported, or nil before the first connection.
	report *connectors.Report
	// hasLegacyFilaments is whether inventoryapi.LoadedFilaments has a value under the entry's id.
	hasLegacyFilaments bool
}

// candidateRecord is a record that is stored or in use.
type candidateRecord struct {
	record
	// holderID is the id of the running managed printer that retains this record, if there is one.
	holderID          string
	isHolderConnected bool
}

// assignment maps a configuration entry to its record. The zero value defers the mapping until the machine has
// reported.
type assignment struct {
	key     string
	machine machine
}

// assigner matches configuration entries to records, in time linear in their number.
type assigner struct {
	site    string
	now     time.Time
	records map[string]candidateRecord

	// keysByLocator lists the most recently located record first.
	keysByLocator map[string][]string
	// keyByAttempt indexes the records by their latest start.
	keyByAttempt map[string]string
	usedIDs      map[string]bool
	assignedKeys map[string]bool
	result       map[string]assignment
}

// assignRecords returns an assignment for each of requests at site, by printer id. It also returns a zero assignment
// for each disconnected holder whose machine was found at another address. records is indexed by store key.
func assignRecords(
	requests []assignmentRequest, records map[string]candidateRecord, site string, now time.Time,
) map[string]assignment {
	a := newAssigner(records, site, now)
	// The matching rules are ordered from the most reliable to the least reliable.
	rules := []func(assignmentRequest){a.matchAttempt, a.matchLocator, a.matchLegacyKey, a.createMachine}
	for _, rule := range rules {
		for _, request := range requests {
			_, isAssigned := a.result[request.entry.ID]
			if !isAssigned {
				rule(request)
			}
		}
	}
	return a.result
}

func newAssigner(records map[string]candidateRecord, site string, now time.Time) *assigner {
	a := &assigner{
		site: site, now: now, records: records,
		keysByLocator: map[string][]string{}, keyByAttempt: map[string]string{},
		usedIDs: map[string]bool{}, assignedKeys: map[string]bool{}, result: map[string]assignment{},
	}
	keys := slices.SortedFunc(maps.Keys(records), func(x, y string) int {
		return cmp.Or(records[y].Machine.LocatedAt.Compare(records[x].Machine.LocatedAt), cmp.Compare(x, y))
	})
	for _, key := range keys {
		candidate := records[key]
		a.usedIDs[cmp.Or(candidate.Machine.ID, key)] = true
		a.keysByLocator[candidate.Machine.Locator] = append(a.keysByLocator[candidate.Machine.Locator], key)
		if candidate.Start.AttemptID != "" && !candidate.Machine.HasSerial {
			a.keyByAttempt[candidate.Start.AttemptID] = key
		}
	}
	return a
}

func (a *assigner) isAvailable(key string) bool {
	return !a.assignedKeys[key] && a.records[key].holderID == ""
}

// assign assigns the record at key to the request's entry, as the machine with machineID.
func (a *assigner) assign(request assignmentRequest, key, machineID string) {
	assigned := a.records[key].Machine
	locator := buildLocator(request.entry, a.site)
	if assigned.Locator != locator || request.report != nil {
		assigned.LocatedAt = a.now
	}
	if request.report != nil {
		assigned.Identity = request.report.Identity
		assigned.HasReported = true
	}
	assigned.ID = machineID
	assigned.Locator = locator
	assigned.HasSerial = request.entry.VerifiedSerial() != ""
	a.assignedKeys[key] = true
	a.usedIDs[machineID] = true
	a.result[request.entry.ID] = assignment{key: key, machine: assigned}
}

// matchAttempt identifies the machine of request by the file name of its latest attempt, which is unique in the farm.
func (a *assigner) matchAttempt(request assignmentRequest) {
	if request.report == nil {
		return
	}
	key, found := a.keyByAttempt[parseAttemptID(request.report.Job.Name)]
	candidate := a.records[key]
	if !found || a.assignedKeys[key] || candidate.isHolderConnected {
		return
	}
	if candidate.holderID != "" {
		a.result[candidate.holderID] = assignment{}
	}
	a.assign(request, key, cmp.Or(candidate.Machine.ID, key))
}

// matchLocator identifies the machine of request by its serial or its address, unless the machine reported a different
// identity.
func (a *assigner) matchLocator(request assignmentRequest) {
	for _, key := range a.keysByLocator[buildLocator(request.entry, a.site)] {
		candidate := a.records[key].Machine
		if a.isAvailable(key) && (request.report == nil || request.report.Identity == candidate.Identity) {
			a.assign(request, key, candidate.ID)
			return
		}
	}
}

// matchLegacyKey adopts the data that a version without machine identity stored under the printer id of request.
func (a *assigner) matchLegacyKey(request assignmentRequest) {
	id := request.entry.ID
	candidate, hasRecord := a.records[id]
	hasLegacyRecord := hasRecord && candidate.Machine.ID == ""
	hasOnlyFilaments := !hasRecord && request.hasLegacyFilaments && !a.usedIDs[id]
	if (hasLegacyRecord || hasOnlyFilaments) && a.isAvailable(id) {
		a.assign(request, id, id)
	}
}

// createMachine assigns a new machine to request. It defers an entry without a serial while its first report could
// still match an attempt, because a published MachineID must not change for the same machine.
func (a *assigner) createMachine(request assignmentRequest) {
	if request.entry.VerifiedSerial() == "" && request.report == nil && len(a.keyByAttempt) > 0 {
		a.result[request.entry.ID] = assignment{}
		return
	}
	locator := buildLocator(request.entry, a.site)
	machineID := deriveMachineID(locator, 0)
	for generation := 1; a.usedIDs[machineID]; generation++ {
		machineID = deriveMachineID(locator, generation)
	}
	key := request.entry.ID
	_, isKeyUsed := a.records[key]
	if isKeyUsed {
		key = "machine." + machineID
	}
	a.assign(request, key, machineID)
}

// withMachine returns the record as assigned to a configuration entry. If the machine's address changed
// after its print ended, the print is dropped, which makes the queue treat a clear plate as unknown.
func (r record) withMachine(assigned machine) record {
	hasMoved := r.Machine.Locator != "" && r.Machine.Locator != assigned.Locator
	if hasMoved && !r.Print.IsRunning() {
		r.Print = printer.Print{}
	}
	r.Machine = assigned
	return r
}
