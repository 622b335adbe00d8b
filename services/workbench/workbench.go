// Package workbench prepares models for printing: projects, poses, plates, mesh tools, the remainder of a failed print,
// and calibration prints.
//
// It never modifies a stored file and sends no printer commands. Its output is added to the library under a new ID, and
// is printed only by job_submit, with that operation's own approval. A project is persistent, and visible only to its
// owner and to operators.
package workbench

import (
	"context"
	"fmt"
	"io"
	"math"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/api/slicerapi"
	"github.com/printherd/printherd/bus/api/workbenchapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/fileformat/fileinfo"
	"github.com/printherd/printherd/internal/fileformat/threemf"
	"github.com/printherd/printherd/internal/geometry/mesh"
	"github.com/printherd/printherd/internal/knowledge"
	"github.com/printherd/printherd/internal/sample"
	"github.com/printherd/printherd/internal/slicing/profile"
	"github.com/printherd/printherd/services/workbench/internal/render"
)

const codeInvalidModel errcode.Code = "invalid_model"

type service struct {
	conn         *bus.Conn
	projects     *store.FencedStore[project]
	index        projectIndex
	outputStore  jetstream.ObjectStore
	getKnowledge func() *knowledge.Base
	// workLock serializes the operations that hold meshes in memory or modify a project.
	workLock chan struct{}
}

// Run serves the workbench's operations until ctx is done.
func Run(ctx context.Context, conn *bus.Conn) error {
	return store.RunAsLeader(ctx, conn, func(ctx context.Context, lease *store.Lease) error {
		return runService(ctx, conn, lease)
	})
}

func runService(ctx context.Context, conn *bus.Conn, lease *store.Lease) (err error) {
	s := &service{conn: conn, getKnowledge: sync.OnceValue(knowledge.Load), workLock: make(chan struct{}, 1)}
	s.projects, err = store.Bucket[project](workbenchapi.ProjectsBucket).OpenFenced(ctx, lease, store.FenceOptions{})
	if err != nil {
		return err
	}
	s.outputStore, err = conn.JS.CreateOrUpdateObjectStore(ctx, jetstream.ObjectStoreConfig{
		Bucket:   workbenchapi.OutputStore,
		TTL:      time.Hour,
		Replicas: conn.ReplicaCount,
	})
	if err != nil {
		return store.WrapError("open the store for new meshes", err)
	}
	return operation.Serve(
		ctx,
		conn,
		slices.Concat(s.declareProjectOperations(), s.declareLayoutOperations(), s.declareMeshOperations(),
			[]operation.Operation{
				s.declareSliceOperation(),
				s.declareResumeOperation(),
				s.declareCalibrationOperation(),
			})...)
}

// runExclusive calls work while holding workLock. It returns ctx.Err() if ctx is done first.
func (s *service) runExclusive[T any](ctx context.Context, work func() (T, error)) (out T, err error) {
	select {
	case s.workLock <- struct{}{}:
		defer func() { <-s.workLock }()
		return work()
	case <-ctx.Done():
		return out, ctx.Err()
	}
}

// declareExclusiveOperation returns the operation for spec on the farm's own files and records, whose work runs under
// workLock. formatQuestion builds its approval question.
func (s *service) declareExclusiveOperation[In, Out any](
	spec operation.Spec,
	formatQuestion func(In) string,
	work func(context.Context, access.Caller, In) (Out, error),
) operation.Operation {
	spec.Class = access.ClassSlice
	return operation.NewGated(spec, func(_ context.Context, _ access.Caller, in In) (operation.Plan, wire.None, error) {
		return operation.Plan{Question: formatQuestion(in)}, wire.None{}, nil
	}, func(ctx context.Context, grant operation.Grant, in In, _ wire.None) (Out, error) {
		return s.runExclusive(ctx, func() (Out, error) { return work(ctx, grant.Caller, in) })
	})
}

func newInvalidInputError(format string, args ...any) error {
	return errcode.Errorf(errcode.InvalidInput, format, args...)
}

// loadModel reads the stored model or sample id, and returns it with its name without the extension.
func (s *service) loadModel(ctx context.Context, id string) (model *threemf.Model, name string, err error) {
	if name, isSample := strings.CutPrefix(id, sample.Prefix); isSample {
		if sampleMesh := sample.NewModel(id); sampleMesh != nil {
			return threemf.NewModel(sampleMesh), name, nil
		}
		return nil, "", errcode.Errorf(
			errcode.NotFound,
			"model: sample %q does not exist; expected one of %s",
			id,
			strings.Join(sample.ListModelNames(), ", "),
		)
	}
	file, err := libraryapi.DescribeFile.Request(ctx, s.conn, id)
	if err != nil {
		return nil, "", fmt.Errorf("model: %w", err)
	}
	if len(file.Plates) > 0 {
		return nil, "", newInvalidInputError(
			"model: %q is already sliced; specify its source STL, OBJ or 3MF, or print it with job_submit",
			file.Name,
		)
	}
	object, err := store.FetchObject(ctx, s.conn, libraryapi.FileStore, file.ID, "")
	if err != nil {
		return nil, "", err
	}
	defer object.Close()
	model, err = fileinfo.ReadModel(ctx, object, object.SizeBytes)
	if err != nil {
		return nil, "", errcode.Errorf(codeInvalidModel, "model: cannot read %q: %v", file.Name, err)
	}
	return model, fileinfo.SanitizeText(strings.TrimSuffix(file.Name, path.Ext(file.Name))), nil
}

// saveFile adds the output of write to the library as name, and returns the added file.
func (s *service) saveFile(ctx context.Context, name string, write func(io.Writer) error) (printer.File, error) {
	reader, writer := io.Pipe()
	var writerGroup sync.WaitGroup
	writerGroup.Go(func() { writer.CloseWithError(write(writer)) })
	objectName := wire.NewID()
	_, err := store.PutObject(ctx, s.outputStore, objectName, reader)
	reader.Close()
	writerGroup.Wait()
	if err != nil {
		return printer.File{}, err
	}
	defer func() { _ = s.outputStore.Delete(ctx, objectName) }() // on failure, the store's TTL removes the object
	return libraryapi.ImportFile.Request(ctx, s.conn, libraryapi.StagedFile{
		Store:  workbenchapi.OutputStore,
		Object: objectName,
		Name:   name,
	})
}

func toBed(setup slicerapi.ResolvedSetup) profile.Bed {
	return profile.Bed{Outline: setup.BedOutline, Excluded: setup.BedExcluded, HeightMM: setup.HeightMM}
}

func renderImage(tiles []render.Tile) *wire.Image {
	return &wire.Image{MIMEType: "image/png", Data: render.DrawTileGrid(tiles)}
}

func roundToThousandths(v float64) float64 { return math.Round(v*1000)/1000 + 0 }

func toRoundedArray(v mesh.Vec) [3]float64 {
	return [3]float64{roundToThousandths(v.X), roundToThousandths(v.Y), roundToThousandths(v.Z)}
}

func toVec(v [3]float64) mesh.Vec { return mesh.Vec{X: v[0], Y: v[1], Z: v[2]} }
