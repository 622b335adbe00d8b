package permission

import (
	"slices"
	"strings"

	"github.com/printherd/printherd/bus"
)

// Set holds the bus permissions of one user. Every user may respond to a request that it received.
type Set struct {
	// OwnedStreams are the streams that the user creates and writes. Each is a store.Bucket.Stream result, "OBJ_"
	// followed by an object store's name, or the name of a plain stream, whose subjects must be in Publish.
	OwnedStreams []string
	// ReadableStreams are other users' streams that the user may read and consume.
	ReadableStreams []string
	// Publish includes the endpoints that the user requests, and Subscribe those that it handles.
	Publish   []string
	Subscribe []string
}

// Union returns the union of s and others.
func (s Set) Union(others ...Set) Set {
	for _, other := range others {
		s = Set{
			slices.Concat(s.OwnedStreams, other.OwnedStreams),
			slices.Concat(s.ReadableStreams, other.ReadableStreams),
			slices.Concat(s.Publish, other.Publish),
			slices.Concat(s.Subscribe, other.Subscribe),
		}
	}
	return s
}

// ListSubjects returns the subjects that user may publish and subscribe to.
func (s Set) ListSubjects(user bus.User) (publish, subscribe []string) {
	publish = slices.Clone(s.Publish)
	// Through a leaf node, the JetStream API subjects include the hub's domain.
	for _, apiPrefix := range []string{"$JS.API.", "$JS." + bus.HubDomain + ".API."} {
		if len(s.OwnedStreams)+len(s.ReadableStreams) > 0 {
			publish = append(publish, apiPrefix+"INFO")
		}
		for _, stream := range slices.Concat(s.OwnedStreams, s.ReadableStreams) {
			publish = append(
				publish,
				apiPrefix+"STREAM.INFO."+stream,
				apiPrefix+"STREAM.MSG.GET."+stream,
				apiPrefix+"DIRECT.GET."+stream,
				apiPrefix+"DIRECT.GET."+stream+".>",
				apiPrefix+"CONSUMER.*."+stream,
				apiPrefix+"CONSUMER.*."+stream+".>",
				apiPrefix+"CONSUMER.MSG.NEXT."+stream+".>",
			)
		}
		for _, stream := range s.OwnedStreams {
			publish = append(publish, apiPrefix+"STREAM.*."+stream, apiPrefix+"STREAM.MSG.DELETE."+stream)
			if bucket, isBucket := strings.CutPrefix(stream, "KV_"); isBucket {
				publish = append(publish, apiPrefix+"$KV."+bucket+".>")
			}
		}
	}
	for _, stream := range slices.Concat(s.OwnedStreams, s.ReadableStreams) {
		publish = append(
			publish,
			"$JS.ACK."+stream+".>",
			"$JS.ACK.*.*."+stream+".>",
			"$JS.FC."+stream+".>",
			"$JS.FC.*.*."+stream+".>",
		)
	}
	for _, stream := range s.OwnedStreams {
		if bucket, isBucket := strings.CutPrefix(stream, "KV_"); isBucket {
			publish = append(publish, "$KV."+bucket+".>")
		} else if objectStore, isObjectStore := strings.CutPrefix(stream, "OBJ_"); isObjectStore {
			publish = append(publish, "$O."+objectStore+".>")
		}
	}
	return publish, append(slices.Clone(s.Subscribe), user.Inbox()+".>")
}
