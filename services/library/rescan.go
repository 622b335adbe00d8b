package library

import (
	"context"
	"maps"
	"slices"

	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/printer"
)

// scanVersion is the value of record.Version for a new record. A sliced file with a lower version is inspected again.
// Version 1 added the scheduled pauses.
const scanVersion = 1

// rescanOutdatedFiles updates the outdated records, one at a time. getCurrentFile retries a rescan that fails.
func (l *library) rescanOutdatedFiles(ctx context.Context) {
	for _, id := range l.listOutdatedIDs() {
		if ctx.Err() != nil {
			return
		}
		if err := l.rescanFileIfOutdated(ctx, id); err != nil && ctx.Err() == nil {
			l.conn.Log.Warn("failed to rescan a stored file", "file_id", id, "error", err)
		}
	}
}

// getCurrentFile returns the file id, after rescanning it if its record is outdated.
func (l *library) getCurrentFile(ctx context.Context, id string) (printer.File, error) {
	if err := l.rescanFileIfOutdated(ctx, id); err != nil {
		return printer.File{}, err
	}
	return l.getFile(id)
}

func (l *library) rescanFileIfOutdated(ctx context.Context, id string) error {
	if !l.isOutdated(id) {
		return nil
	}
	defer l.lockFile(id)()
	previous, err := l.getFile(id)
	if err != nil || !l.isOutdated(id) {
		return err
	}
	input, err := l.openStagedFile(ctx, libraryapi.StagedFile{
		Store:  libraryapi.FileStore,
		Object: id,
		Name:   previous.Name,
	})
	if err != nil {
		return err
	}
	defer input.close()
	info, err := l.inspectInput(ctx, input)
	if err != nil {
		return err
	}
	updatedRecord := record{
		File:    describeFile(info, previous.Name, previous.AddedAt),
		Report:  info.Report,
		Version: scanVersion,
	}
	updatedRecord.File.Origin = previous.Origin
	if err := l.records.Put(ctx, id, updatedRecord); err != nil {
		return err
	}
	l.replaceEntry(updatedRecord.File)
	return nil
}

func (c *catalog) isOutdated(id string) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.outdatedIDs[id]
}

func (c *catalog) listOutdatedIDs() []string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Collect(maps.Keys(c.outdatedIDs))
}

// replaceEntry updates the entry of file, whose AddedAt must be unchanged, and marks it as current.
func (c *catalog) replaceEntry(file printer.File) {
	c.mu.Lock()
	defer c.mu.Unlock()
	*c.byID[file.ID] = *newCatalogEntry(file)
	delete(c.outdatedIDs, file.ID)
}
