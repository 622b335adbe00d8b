// Package library stores the farm's files under their SHA-256, with their inspection results.
//
// A file's record is written last and removed first, so a file that has a record also has its content, layer index and
// thumbnails. The stored bytes are exactly those that were inspected. Adding the same bytes again has no effect.
package library

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/semaphore"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/fileformat/fileinfo"
	"github.com/printherd/printherd/internal/sample"
	"github.com/printherd/printherd/internal/storage/safepath"
)

// Options configure the library.
type Options struct {
	// Paths restricts the local files that callers may reference.
	Paths safepath.Rules
	// ListSecretPaths, if set, returns additional files to deny. It runs on each call, because the printer list can
	// change at run time.
	ListSecretPaths func() []string
	// SpoolDir holds large uploads during inspection. If it is empty, the system's temporary directory is used.
	SpoolDir string
	// Retention is the age at which a file is deleted, unless a job needs it. Zero disables deletion.
	Retention time.Duration
}

// record is the stored metadata of a file. Its content, layers and thumbnails are stored separately.
type record struct {
	File   printer.File    `json:"file"`
	Report fileinfo.Report `json:"report"`
	// Version is the scanVersion with which File and Report were computed.
	Version int `json:"version,omitempty"`
}

// recordSummary is the part of a record that is cached in memory.
type recordSummary struct {
	File    printer.File `json:"file"`
	Version int          `json:"version,omitempty"`
}

type library struct {
	Options
	*catalog
	conn       *bus.Conn
	objects    jetstream.ObjectStore
	records    *store.FencedStore[record]
	layers     *store.Store[[]printer.Layer]
	thumbnails *store.Store[wire.Image]
	// readBudget limits the bytes being inspected concurrently, because a mesh uses about its file size in memory.
	readBudget *semaphore.Weighted
	// fileLocks serializes adding and deleting a file. It is indexed by the first byte of the file ID.
	fileLocks [256]sync.Mutex
}

const readBudgetBytes = 512 << 20

// Run serves the library with options until ctx is done.
func Run(ctx context.Context, conn *bus.Conn, options Options) error {
	return store.RunAsLeader(ctx, conn, func(ctx context.Context, lease *store.Lease) error {
		return runService(ctx, conn, lease, options)
	})
}

func runService(ctx context.Context, conn *bus.Conn, lease *store.Lease, options Options) error {
	l := &library{Options: options, conn: conn, readBudget: semaphore.NewWeighted(readBudgetBytes)}
	if err := l.openStores(ctx, lease); err != nil {
		return err
	}
	if err := errors.Join(
		libraryapi.DescribeFile.Handle(conn, l.describeFileOrSample),
		libraryapi.GetLayers.Handle(conn, l.getPlateLayers),
		libraryapi.GetThumbnail.Handle(conn, l.getThumbnail),
		libraryapi.ImportFile.Handle(conn, l.importStagedFile),
	); err != nil {
		return err
	}
	conn.Go(l.rescanOutdatedFiles)
	if options.Retention > 0 {
		conn.Go(l.runRetentionLoop)
	}
	return operation.Serve(ctx, conn, l.declareOperations()...)
}

func (l *library) openStores(ctx context.Context, lease *store.Lease) (err error) {
	config := jetstream.ObjectStoreConfig{Bucket: libraryapi.FileStore, Replicas: l.conn.ReplicaCount}
	l.objects, err = l.conn.JS.CreateOrUpdateObjectStore(ctx, config)
	if err != nil {
		return store.WrapError("open the file store", err)
	}
	l.records, err = store.Bucket[record](libraryapi.FileRecordsBucket).OpenFenced(ctx, lease, store.FenceOptions{})
	if err != nil {
		return err
	}
	l.layers, err = store.Bucket[[]printer.Layer](libraryapi.FileLayersBucket).Open(ctx, l.conn, 0)
	if err != nil {
		return err
	}
	l.thumbnails, err = store.Bucket[wire.Image](libraryapi.FileThumbnailsBucket).Open(ctx, l.conn, 0)
	if err != nil {
		return err
	}
	summaries, err := l.records.LoadAllAs[recordSummary](ctx)
	l.catalog = newCatalog(summaries)
	return err
}

// describeFileOrSample returns the summary of id, a file's or a sample's ID. Every service that reads models generates
// samples locally.
func (l *library) describeFileOrSample(ctx context.Context, id string) (printer.File, error) {
	if !strings.HasPrefix(id, sample.Prefix) {
		return l.getCurrentFile(ctx, id)
	}
	info, name, err := l.inspectPath(ctx, access.Caller{}, id)
	if err != nil {
		return printer.File{}, err
	}
	file := describeFile(info, name, time.Time{})
	file.ID = id
	return file, nil
}

// resolvePlateKey validates ref and returns its store key. Plate 0 selects the file's first plate, and a model's
// thumbnail is stored as plate 1.
func (l *library) resolvePlateKey(ref libraryapi.PlateRef) (key string, err error) {
	file, err := l.getFile(ref.FileID)
	if ref.PlateNumber == 0 {
		ref.PlateNumber = listPlateNumbers(file)[0]
	}
	return buildPlateKey(ref.FileID, ref.PlateNumber), err
}

func listPlateNumbers(file printer.File) []int {
	if len(file.Plates) == 0 {
		return []int{1}
	}
	numbers := make([]int, len(file.Plates))
	for i, plate := range file.Plates {
		numbers[i] = plate.Number
	}
	return numbers
}

func buildPlateKey(id string, plate int) string { return fmt.Sprintf("%s.%d", id, plate) }

func (l *library) getPlateLayers(ctx context.Context, ref libraryapi.PlateRef) ([]printer.Layer, error) {
	return l.getPlateData(ctx, l.layers, ref, "layer index")
}

func (l *library) getThumbnail(ctx context.Context, ref libraryapi.PlateRef) (wire.Image, error) {
	return l.getPlateData(ctx, l.thumbnails, ref, "thumbnail")
}

func (l *library) getPlateData[T any](
	ctx context.Context,
	store *store.Store[T],
	ref libraryapi.PlateRef,
	description string,
) (value T, err error) {
	key, err := l.resolvePlateKey(ref)
	if err != nil {
		return value, err
	}
	value, found, err := store.Get(ctx, key)
	if err == nil && !found {
		err = errcode.Errorf(
			errcode.NotFound,
			"file %.70q has no %s for plate %d",
			ref.FileID,
			description,
			ref.PlateNumber,
		)
	}
	return value, err
}
