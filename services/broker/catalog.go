package broker

import (
	"context"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/wire"
)

var operationNamePattern = regexp.MustCompile(`^[a-z][a-z0-9_]{0,63}$`)

const (
	// heartbeatTimeout is the time without a heartbeat, three intervals, after which a service is no longer ready.
	heartbeatTimeout        = 3*operation.HeartbeatInterval + time.Second
	registrationGracePeriod = 3 * time.Second
	maxOperationsPerService = 50
)

// catalogEntry is one registered operation.
type catalogEntry struct {
	spec    operation.Spec
	service bus.User
	// localHandler is set for the broker's own operations.
	localHandler func(context.Context, operation.Invocation) (wire.RawJSON, error)
	// getValidator and getPublishedSpec compile the schemas on first use, so that compilation does not delay startup.
	getValidator     func() (*validator, error)
	getPublishedSpec func() operation.Spec
}

// catalog maps each operation to its service, and tracks the services' heartbeats.
type catalog struct {
	conn      *bus.Conn
	startedAt time.Time

	mu         sync.RWMutex
	entries    map[string]*catalogEntry
	lastSeenAt map[bus.User]time.Time
}

func newCatalog(conn *bus.Conn) *catalog {
	return &catalog{
		conn:       conn,
		startedAt:  time.Now(),
		entries:    map[string]*catalogEntry{},
		lastSeenAt: map[bus.User]time.Time{},
	}
}

func newCatalogEntry(spec operation.Spec, service bus.User) *catalogEntry {
	return &catalogEntry{
		spec: spec, service: service,
		getValidator:     sync.OnceValues(func() (*validator, error) { return newValidator(spec.Input) }),
		getPublishedSpec: sync.OnceValue(func() operation.Spec { return wrapOutputSchema(spec) }),
	}
}

// wrapOutputSchema returns spec with an output schema that describes the complete response, including the
// operation.Outcome envelope.
func wrapOutputSchema(spec operation.Spec) operation.Spec {
	var result jsonschema.Schema
	if spec.Class != access.ClassRead && json.Unmarshal(spec.Output, &result) == nil {
		outcome := operation.DeriveSchema[operation.Outcome](false)
		outcome.Properties["result"] = &result
		spec.Output = operation.EncodeSchema(outcome)
	}
	return spec
}

func (c *catalog) registerLocalOperations(operations []operation.Operation) error {
	var entries []*catalogEntry
	for _, operation := range operations {
		entry := newCatalogEntry(operation.Spec, bus.UserBroker)
		entry.localHandler = operation.Invoke
		entries = append(entries, entry)
	}
	return c.replaceEntries(bus.UserBroker, entries)
}

func (c *catalog) register(ctx context.Context, registration operation.Registration) (wire.None, error) {
	service := bus.User(bus.LastSubjectToken(ctx))
	if len(registration.Operations) > maxOperationsPerService {
		return wire.None{}, errcode.Errorf(
			errcode.InvalidInput,
			"operations: count %d exceeds the limit of %d per service", len(registration.Operations),
			maxOperationsPerService,
		)
	}
	var entries []*catalogEntry
	for _, spec := range registration.Operations {
		entry := newCatalogEntry(spec, service)
		if err := c.validateEntry(entry); err != nil {
			return wire.None{}, errcode.Errorf(errcode.InvalidInput, "operation %q: %v", spec.Name, err)
		}
		entries = append(entries, entry)
	}
	return wire.None{}, c.replaceEntries(service, entries)
}

func (c *catalog) validateEntry(entry *catalogEntry) error {
	spec := entry.spec
	_, isPolicyClass := DefaultPolicy().Classes[spec.Class]
	switch {
	case !operationNamePattern.MatchString(spec.Name):
		return errcode.Errorf(
			errcode.InvalidInput,
			"name %.64q is invalid; expected a match of %s",
			spec.Name,
			operationNamePattern,
		)
	case !isPolicyClass && spec.Class != access.ClassRead && spec.Class != access.ClassOperator:
		return errcode.Errorf(errcode.InvalidInput, "class %q is not one of the policy's classes", spec.Class)
	case entry.service == bus.UserConnectors || entry.service == bus.UserWorker:
		// These credentials are distributed to other machines, and the commands of an operation registered with them
		// would be signed like those of a built-in operation.
		return errcode.Errorf(
			errcode.Forbidden,
			"%s may not register operations; use an extension's credential",
			entry.service,
		)
	case !entry.service.IsExtension():
		return nil
	}
	return checkExtension(entry)
}

func (c *catalog) replaceEntries(service bus.User, entries []*catalogEntry) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, entry := range entries {
		// A built-in operation replaces an extension's operation of the same name that registered first.
		if existing := c.entries[entry.spec.Name]; existing != nil && existing.service != service &&
			(service.IsExtension() || !existing.service.IsExtension()) {
			return errcode.Errorf(
				errcode.Conflict,
				"operation %q: %s has already registered that name; choose another name",
				entry.spec.Name,
				existing.service,
			)
		}
	}
	maps.DeleteFunc(c.entries, func(_ string, previous *catalogEntry) bool { return previous.service == service })
	for _, entry := range entries {
		c.entries[entry.spec.Name] = entry
	}
	c.lastSeenAt[service] = time.Now()
	brokerapi.CatalogChanged.Publish(c.conn, wire.None{})
	return nil
}

func (c *catalog) handleHeartbeat(ctx context.Context, _ wire.None) (wire.None, error) {
	service := bus.User(bus.LastSubjectToken(ctx))
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, isRegistered := c.lastSeenAt[service]; !isRegistered {
		return wire.None{}, errcode.Errorf(
			errcode.NotFound,
			"service %s is not registered; repeat the registration",
			service,
		)
	}
	c.lastSeenAt[service] = time.Now()
	return wire.None{}, nil
}

// removeUnresponsiveExtensions removes the extensions that exceeded heartbeatTimeout. An unresponsive built-in service
// keeps its operations, so that their calls report that it is unavailable.
func (c *catalog) removeUnresponsiveExtensions() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for service, lastSeenAt := range c.lastSeenAt {
		if service.IsExtension() && time.Since(lastSeenAt) > heartbeatTimeout {
			delete(c.lastSeenAt, service)
			maps.DeleteFunc(
				c.entries,
				func(_ string, previous *catalogEntry) bool { return previous.service == service },
			)
			brokerapi.CatalogChanged.Publish(c.conn, wire.None{})
		}
	}
}

// findOperation returns the entry for name. Until registrationGracePeriod after a broker restart, it waits for the
// service to register again.
func (c *catalog) findOperation(name string) (*catalogEntry, error) {
	for {
		c.mu.RLock()
		entry := c.entries[name]
		c.mu.RUnlock()
		if entry != nil {
			return entry, nil
		}
		if time.Since(c.startedAt) > registrationGracePeriod {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	return nil, errcode.Errorf(
		errcode.NotFound,
		"operation %.64q not found, or its service has not started; `printherd call` with no arguments lists the "+
			"registered operations",
		name,
	)
}

func (c *catalog) getCatalog(context.Context, wire.None) (operation.Catalog, error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	var catalog operation.Catalog
	for _, name := range slices.Sorted(maps.Keys(c.entries)) {
		catalog.Operations = append(catalog.Operations, c.entries[name].getPublishedSpec())
	}
	return catalog, nil
}

func (c *catalog) listReadyServices(context.Context, wire.None) (services []bus.User, _ error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, service := range slices.Sorted(maps.Keys(c.lastSeenAt)) {
		if service == bus.UserBroker || time.Since(c.lastSeenAt[service]) <= heartbeatTimeout {
			services = append(services, service)
		}
	}
	return services, nil
}
