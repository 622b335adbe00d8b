package library

import (
	"context"
	"encoding/hex"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/fileformat/fileinfo"
)

// lockFile acquires the write lock of id, which must be hexadecimal, and returns the function that releases it.
func (l *library) lockFile(id string) (unlock func()) {
	prefix, _ := hex.DecodeString(id[:2])
	l.fileLocks[prefix[0]].Lock()
	return l.fileLocks[prefix[0]].Unlock
}

// addFile inspects input, stores it with origin and returns its record. If the library already contains the same bytes,
// it returns the existing file's record.
func (l *library) addFile(ctx context.Context, input inputFile, origin *printer.SliceOrigin) (record, error) {
	info, err := l.inspectInput(ctx, input)
	if err != nil {
		return record{}, err
	}
	id := info.Report.SHA256
	defer l.lockFile(id)()
	if file, err := l.getFile(id); err == nil {
		return record{File: file, Report: info.Report}, nil
	}
	newRecord := record{
		File:    describeFile(info, input.name, time.Now().UTC()),
		Report:  info.Report,
		Version: scanVersion,
	}
	newRecord.File.Origin = origin
	// Each store syncs separately, so the three writes run concurrently.
	var writeGroup errgroup.Group
	writeGroup.Go(func() error { return l.putContent(ctx, id, input) })
	writeGroup.Go(func() error { return l.putLayers(ctx, id, info) })
	writeGroup.Go(func() error { return l.putThumbnails(ctx, id, info) })
	if err := writeGroup.Wait(); err != nil {
		_ = l.deleteContent(context.WithoutCancel(ctx), newRecord.File) // report the original error
		return record{}, err
	}
	if err := l.records.Put(ctx, id, newRecord); err != nil {
		return record{}, err
	}
	l.insertEntry(newRecord.File)
	return newRecord, nil
}

func (l *library) putContent(ctx context.Context, id string, input inputFile) error {
	objectInfo, err := store.PutObject(ctx, l.objects, id, io.NewSectionReader(input.data, 0, input.sizeBytes))
	if err != nil {
		return err
	}
	if digest, err := jetstream.DecodeObjectDigest(objectInfo.Digest); err != nil || hex.EncodeToString(digest) != id {
		return errcode.Errorf(
			errcode.Conflict,
			"file %q was modified during the read; retry after the write has completed",
			input.name,
		)
	}
	return nil
}

func (l *library) putLayers(ctx context.Context, id string, info *fileinfo.File) error {
	for _, plate := range info.Plates {
		layers := make([]printer.Layer, len(plate.Index))
		for i, layer := range plate.Index {
			layers[i] = printer.Layer{Offset: layer.Offset, ZMM: layer.Z, DurationS: layer.Seconds}
		}
		if err := l.layers.Put(ctx, buildPlateKey(id, plate.Number), layers); err != nil {
			return err
		}
	}
	return nil
}

func (l *library) putThumbnails(ctx context.Context, id string, info *fileinfo.File) error {
	putThumbnail := func(plateNumber int, imageData []byte) error {
		if imageData == nil {
			return nil
		}
		return l.thumbnails.Put(ctx, buildPlateKey(id, plateNumber), *newImage(imageData))
	}
	if len(info.Plates) == 0 {
		return putThumbnail(1, info.Thumbnail)
	}
	for _, plate := range info.Plates {
		if err := putThumbnail(plate.Number, plate.Thumbnail); err != nil {
			return err
		}
	}
	return nil
}

func newImage(imageData []byte) *wire.Image {
	if imageData == nil {
		return nil
	}
	return &wire.Image{MIMEType: http.DetectContentType(imageData), Data: imageData}
}

func (l *library) importStagedFile(ctx context.Context, stagedFile libraryapi.StagedFile) (printer.File, error) {
	input, err := l.openStagedFile(ctx, stagedFile)
	if err != nil {
		return printer.File{}, err
	}
	defer input.close()
	newRecord, err := l.addFile(ctx, input, stagedFile.Origin)
	return newRecord.File, err
}

// removeFile deletes the file id. It removes the catalog entry before the final queue check, so that no job can
// reference the file after the response.
func (l *library) removeFile(ctx context.Context, id string) error {
	if _, err := l.getFile(id); err != nil {
		return err
	}
	defer l.lockFile(id)()
	file, err := l.getFile(id)
	if err != nil {
		return err
	}
	if err := l.checkFileUnused(ctx, file); err != nil {
		return err
	}
	l.removeEntry(id)
	err = l.checkFileUnused(ctx, file)
	if err == nil {
		err = l.records.Delete(ctx, id)
	}
	if err != nil {
		l.insertEntry(file)
		return err
	}
	return l.deleteContent(ctx, file)
}

// deleteContent deletes the content, layers and thumbnails of a file that has no record.
func (l *library) deleteContent(ctx context.Context, file printer.File) error {
	err := store.WrapError("delete the content of file "+file.ID, l.objects.Delete(ctx, file.ID))
	for _, plateNumber := range listPlateNumbers(file) {
		key := buildPlateKey(file.ID, plateNumber)
		err = errors.Join(err, l.layers.Delete(ctx, key), l.thumbnails.Delete(ctx, key))
	}
	return err
}

func (l *library) checkFileUnused(ctx context.Context, file printer.File) error {
	jobIDs, err := queueapi.ListJobsUsingFile.Request(ctx, l.conn, file.ID)
	if err != nil {
		return errcode.Errorf(
			errcode.CodeOf(err),
			"file %q was not deleted: the query for referencing jobs failed: %v", file.Name,
			err,
		)
	}
	if len(jobIDs) > 0 {
		return errcode.Errorf(
			errcode.Conflict,
			"file %q is referenced by %d unfinished jobs (%s); retry after the jobs finish, or cancel them with "+
				"job_cancel",
			file.Name,
			len(jobIDs),
			strings.Join(jobIDs[:min(len(jobIDs), 10)], ", "),
		)
	}
	return nil
}
