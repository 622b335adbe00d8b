package libraryapi

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/store"
)

// OpenUploads returns UploadStore for the web service's user, and creates it if necessary.
func OpenUploads(ctx context.Context, conn *bus.Conn) (jetstream.ObjectStore, error) {
	bucket, err := conn.JS.CreateOrUpdateObjectStore(ctx, jetstream.ObjectStoreConfig{
		Bucket:   UploadStore,
		TTL:      time.Hour,
		Replicas: conn.ReplicaCount,
	})
	return bucket, store.WrapError("open the store of uploads", err)
}
