package store

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/errcode"
)

// ObjectReader reads a stored object one chunk at a time. Unlike the client library's reader it needs no consumer, so
// it buffers only one chunk and tolerates the loss of a node.
type ObjectReader struct {
	SizeBytes int64

	fetchNextChunk      func() (*jetstream.RawStreamMsg, error)
	chunk               []byte
	remainingChunkCount uint32
}

// ReadObject returns a reader of the object name in storeName. The reader is valid until ctx is done.
func ReadObject(ctx context.Context, conn *bus.Conn, storeName, name string) (*ObjectReader, error) {
	readAction := fmt.Sprintf("read the object %.64q from %s", name, storeName)
	var stream jetstream.Stream
	info, err := RetryRequest(ctx, conn, func(ctx context.Context) (*jetstream.ObjectInfo, error) {
		store, err := conn.JS.ObjectStore(ctx, storeName)
		if err != nil {
			return nil, err
		}
		stream, err = conn.JS.Stream(ctx, "OBJ_"+storeName)
		if err != nil {
			return nil, err
		}
		return store.GetInfo(ctx, name)
	})
	if errors.Is(err, jetstream.ErrObjectNotFound) || errors.Is(err, jetstream.ErrBucketNotFound) {
		return nil, errcode.Errorf(
			errcode.NotFound,
			"store %s has no object %.64q; add or upload the file again",
			storeName,
			name,
		)
	} else if err != nil {
		return nil, WrapError(readAction, err)
	}
	var lastSequence uint64
	return &ObjectReader{
		SizeBytes:           int64(info.Size),
		remainingChunkCount: info.Chunks,
		fetchNextChunk: func() (*jetstream.RawStreamMsg, error) {
			msg, err := RetryRequest(ctx, conn, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
				return stream.GetMsg(ctx, lastSequence+1, jetstream.WithGetMsgSubject("$O."+storeName+".C."+info.NUID))
			})
			if err == nil {
				lastSequence = msg.Sequence
			}
			return msg, WrapError(readAction, err)
		},
	}, nil
}

func (r *ObjectReader) Read(p []byte) (int, error) {
	if len(r.chunk) == 0 {
		if r.remainingChunkCount == 0 {
			return 0, io.EOF
		}
		msg, err := r.fetchNextChunk()
		if err != nil {
			return 0, err
		}
		r.chunk = msg.Data
		r.remainingChunkCount--
	}
	n := copy(p, r.chunk)
	r.chunk = r.chunk[n:]
	return n, nil
}
