package permission

import (
	"slices"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/bus/telemetry"
	"github.com/printherd/printherd/bus/token"
)

// usesLeases reports whether the processes of user, a built-in service, use leases for mutual exclusion.
func usesLeases(user bus.User) bool {
	return !slices.Contains([]bus.User{bus.UserWorker, bus.UserWeb, bus.UserMCP, bus.UserHistory}, user)
}

func newLeaseSet(user bus.User) Set {
	probeSubjects := []string{string(store.HolderProbe.WithToken(string(user)))}
	return Set{
		OwnedStreams: []string{"KV_" + store.GetLeaseBucketName(user)},
		Publish:      probeSubjects,
		Subscribe:    probeSubjects,
	}
}

// NewBuiltinSets returns the permissions of every built-in user.
func NewBuiltinSets() map[bus.User]Set {
	setsByUser := map[bus.User]Set{
		bus.UserBroker:     newBrokerSet(),
		bus.UserConnectors: newConnectorSet(),
		bus.UserFleet:      newFleetSet(),
		bus.UserQueue:      newQueueSet().Union(Set{Publish: []string{string(token.IsCommandInFlight)}}),
		bus.UserHistory:    newHistorySet(),
		bus.UserInventory:  newInventorySet(),
		bus.UserLibrary:    newLibrarySet(),
		bus.UserSlicer:     newSlicerSet(),
		bus.UserWorker:     newWorkerSet(),
		bus.UserWatch:      newWatchSet(),
		bus.UserNotify:     newNotifySet(),
		bus.UserRecovery:   {},
		bus.UserWorkbench:  newWorkbenchSet(),
		bus.UserKnowledge:  newKnowledgeSet(),
		bus.UserMetrics:    newMetricsSet(),
		bus.UserWeb:        newWebSet(),
		bus.UserMCP:        newGatewaySet(),
	}
	for user, permissions := range setsByUser {
		if usesLeases(user) {
			permissions = permissions.Union(newLeaseSet(user))
		}
		setsByUser[user] = permissions.Union(newServiceSet(user), Set{
			Publish:   []string{string(bus.ProcessAnnouncements), string(bus.Gather.WithToken(string(user)))},
			Subscribe: []string{string(bus.ProcessDiscovery), string(bus.GatherFrom.WithToken(string(user)))},
		})
	}
	setsByUser[bus.UserLocalMCP] = newGatewaySet().Union(
		newCallerSet(bus.UserLocalMCP),
		Set{Publish: []string{string(brokerapi.SubmitElicitationResponse)}},
	)
	setsByUser[bus.UserGauge] = Set{Publish: []string{string(watchapi.Measurements)}}
	setsByUser[bus.UserBackup] = Set{ReadableStreams: []string{"*"}, Publish: []string{"$JS.API.STREAM.NAMES"}}
	setsByUser[bus.UserRestore] = Set{Publish: []string{">"}}
	return setsByUser
}

// NewExtensionSet returns the permissions of user, an external program: it may serve and call operations, subscribe to
// telemetry, and send the commands that the broker has signed for it.
func NewExtensionSet(user bus.User) Set {
	return newServiceSet(user).Union(newTelemetrySet(), Set{Publish: []string{string(token.Commands)}})
}

func newCallerSet(user bus.User) Set {
	return Set{Publish: []string{string(operation.Calls.WithToken(string(user)))}}
}

func newServiceSet(user bus.User) Set {
	name := string(user)
	return newCallerSet(user).Union(Set{
		Publish: []string{
			string(operation.Register.WithToken(name)),
			string(operation.Heartbeat.WithToken(name)),
			string(bus.ProgressReports),
		},
		Subscribe: []string{
			string(operation.Invoke.WithToken(name)),
			string(bus.Gather.WithToken(name)),
			string(operation.BrokerStarted),
		},
	})
}

// newTelemetrySet returns the permissions that telemetry.Source.WatchPrinters needs.
func newTelemetrySet() Set {
	return Set{Publish: []string{string(telemetry.Resync)}, Subscribe: []string{string(telemetry.Frames)}}
}
