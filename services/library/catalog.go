package library

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
)

// catalog is the in-memory index of stored files. Listing a page is linear in the page size, and a search is linear in
// the file count.
type catalog struct {
	mu    sync.RWMutex
	byID  map[string]*catalogEntry
	byAge []*catalogEntry // oldest first
	// outdatedIDs are the sliced files whose records have a Version below scanVersion.
	outdatedIDs map[string]bool
}

type catalogEntry struct {
	printer.File
	// searchText is the lowercase text that a query is matched against.
	searchText string
}

func newCatalogEntry(file printer.File) *catalogEntry {
	listedFile := newListedFile(file)
	return &catalogEntry{
		file,
		strings.ToLower(
			listedFile.Name + "\n" + listedFile.PrinterModel + "\n" + strings.Join(listedFile.Materials, "\n"),
		),
	}
}

func compareByAge(a, b *catalogEntry) int {
	return cmp.Or(a.AddedAt.Compare(b.AddedAt), cmp.Compare(b.ID, a.ID))
}

func newCatalog(records map[string]recordSummary) *catalog {
	c := &catalog{byID: make(map[string]*catalogEntry, len(records)), byAge: make([]*catalogEntry, 0, len(records))}
	c.outdatedIDs = map[string]bool{}
	for id, record := range records {
		if record.Version < scanVersion && len(record.File.Plates) > 0 {
			c.outdatedIDs[id] = true
		}
		e := newCatalogEntry(record.File)
		c.byID[e.ID], c.byAge = e, append(c.byAge, e)
	}
	slices.SortFunc(c.byAge, compareByAge)
	return c
}

func (c *catalog) getFile(id string) (printer.File, error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if e := c.byID[id]; e != nil {
		return e.File, nil
	}
	return printer.File{}, newNotFoundError(id)
}

func newNotFoundError(id string) error {
	return errcode.Errorf(
		errcode.NotFound,
		"file_id %.70q is not in the library; find it with file_list, or add it with file_add",
		id,
	)
}

// insertEntry adds file, which must not be in the catalog.
func (c *catalog) insertEntry(file printer.File) {
	e := newCatalogEntry(file)
	c.mu.Lock()
	defer c.mu.Unlock()
	index, _ := slices.BinarySearchFunc(c.byAge, e, compareByAge)
	c.byID[e.ID] = e
	c.byAge = slices.Insert(c.byAge, index, e)
}

// removeEntry removes the file id, which must be in the catalog.
func (c *catalog) removeEntry(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	index, _ := slices.BinarySearchFunc(c.byAge, c.byID[id], compareByAge)
	c.byAge = slices.Delete(c.byAge, index, index+1)
	delete(c.byID, id)
}

func (c *catalog) listFiles(in libraryapi.FileListInput) (fileList libraryapi.FileList) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	matchingEntries := c.byAge
	if query := strings.ToLower(in.Query); query != "" || in.Name != "" || in.Kind != "" {
		matchingEntries = nil
		for _, e := range c.byAge {
			if (in.Kind == "" || (in.Kind == "sliced") == (len(e.Plates) > 0)) &&
				(in.Name == "" || strings.EqualFold(in.Name, e.Name)) && strings.Contains(e.searchText, query) {
				matchingEntries = append(matchingEntries, e)
			}
		}
	}
	fileList.TotalCount = len(matchingEntries)
	for i := fileList.TotalCount - 1 - in.Offset; i >= 0 && len(fileList.Files) < in.Limit; i-- {
		fileList.Files = append(fileList.Files, newListedFile(matchingEntries[i].File))
	}
	return fileList
}

func newListedFile(file printer.File) libraryapi.ListedFile {
	listedFile := libraryapi.ListedFile{
		FileID:        file.ID,
		Name:          file.Name,
		Format:        file.Format,
		SizeBytes:     file.SizeBytes,
		AddedAt:       file.AddedAt,
		IsPrintable:   file.UnprintableReason == "",
		SimulatorOnly: file.SimulatorOnly,
		SizeMM:        file.SizeMM,
		PlateCount:    len(file.Plates),
	}
	if len(file.Plates) > 0 {
		firstPlate := file.Plates[0]
		listedFile.PrinterModel = firstPlate.PrinterModel
		listedFile.EstimatedSeconds = firstPlate.EstimatedSeconds
		for _, filament := range firstPlate.Filaments {
			if filament.Material != "" {
				listedFile.Materials = append(listedFile.Materials, filament.Material)
			}
		}
	}
	return listedFile
}
