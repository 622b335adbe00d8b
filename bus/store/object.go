package store

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/printherd/printherd/bus"
)

// objectChunkBytes is the maximum chunk size of a stored object. It is well above the client library's default, because
// every chunk is synced to disk separately.
const objectChunkBytes = 1 << 20

// maxInMemoryBytes is the size of the largest object that FetchObject buffers in memory.
const maxInMemoryBytes = 8 << 20

// PutObject writes the content of r to store under name, and returns the object's metadata.
func PutObject(
	ctx context.Context,
	store jetstream.ObjectStore,
	name string,
	r io.Reader,
) (*jetstream.ObjectInfo, error) {
	chunkBytes := int64(objectChunkBytes)
	// The client library allocates a full chunk, regardless of the object's size.
	if sizer, ok := r.(interface{ Size() int64 }); ok {
		chunkBytes = min(chunkBytes, sizer.Size()+1)
	}
	info, err := store.Put(ctx, jetstream.ObjectMeta{
		Name: name,
		Opts: &jetstream.ObjectMetaOptions{ChunkSize: uint32(chunkBytes)},
	}, r)
	return info, WrapError(fmt.Sprintf("store the object %.64q", name), err)
}

// LocalObject is a local copy of an object, which can be read at any offset. Close removes it.
type LocalObject struct {
	io.ReaderAt
	SizeBytes int64
	tempFile  *os.File
}

// FetchObject returns a copy of the object name in storeName. The copy is in memory or, above maxInMemoryBytes, in a
// file in directory ("" is the system's temporary directory). A missing object is errcode.NotFound.
func FetchObject(ctx context.Context, conn *bus.Conn, storeName, name, directory string) (*LocalObject, error) {
	object, err := ReadObject(ctx, conn, storeName, name)
	if err != nil {
		return nil, err
	}
	localObject := &LocalObject{SizeBytes: object.SizeBytes}
	if localObject.SizeBytes <= maxInMemoryBytes {
		buffer := bytes.NewBuffer(make([]byte, 0, localObject.SizeBytes+bytes.MinRead))
		_, err = buffer.ReadFrom(object)
		localObject.ReaderAt = bytes.NewReader(buffer.Bytes())
	} else {
		localObject.tempFile, err = os.CreateTemp(directory, "printherd-spool-")
		if err == nil {
			// If the OS can unlink an open file, removing the temporary file now prevents a leftover file after a
			// crash.
			_ = os.Remove(localObject.tempFile.Name())
			localObject.ReaderAt = localObject.tempFile
			_, err = io.Copy(localObject.tempFile, object)
		}
	}
	if err != nil {
		localObject.Close()
		return nil, WrapError(fmt.Sprintf("read the object %.64q from %s", name, storeName), err)
	}
	return localObject, nil
}

// Close frees the memory or the temporary file of the local copy.
func (o *LocalObject) Close() {
	if o.tempFile != nil {
		_ = o.tempFile.Close()
		_ = os.Remove(o.tempFile.Name())
	}
}
