// Package threemf reads 3MF archives: core models, Bambu Studio, OrcaSlicer and PrusaSlicer projects, and the sliced
// .gcode.3mf files that Bambu printers run.
//
// It classifies by content, never by file name, extracts nothing to disk, and rejects an archive that exceeds one of
// its limits before reading it.
package threemf

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/klauspost/compress/flate"
)

// MaxEntries and MaxExpandedBytes limit the entry count and the total expanded size of an archive.
const (
	MaxEntries       = 10_000
	MaxExpandedBytes = 4 << 30
	// MaxCompressionRatio bounds the ratio of expanded to stored size, beyond the first 64 MB. Real models and G-code
	// have a ratio below 30.
	MaxCompressionRatio = 200

	ratioExemptBytes = 64 << 20
	maxMetadataBytes = 16 << 20
)

var (
	// ErrLimit means that the archive exceeds a limit.
	ErrLimit = errors.New("the 3MF exceeds a limit")
	// ErrCorrupt means that the archive or one of its parts cannot be read.
	ErrCorrupt = errors.New("the 3MF is corrupt or truncated")
)

// Archive is an open 3MF. Its methods may be called from several goroutines.
type Archive struct {
	entries map[string]*zip.File // keyed by normalizePartName
}

// Open reads the central directory of the 3MF of size bytes in r, and returns the archive.
func Open(r io.ReaderAt, size int64) (*Archive, error) {
	// The central directory is parsed in one piece, so its size is capped before its entries are counted.
	budget := &budgetReader{r: r, remainingBytes: MaxEntries * 1024}
	zipReader, err := zip.NewReader(budget, size)
	if budget.remainingBytes < 0 || (zipReader != nil && len(zipReader.File) > MaxEntries) {
		return nil, fmt.Errorf("%w: entry count exceeds %d", ErrLimit, MaxEntries)
	}
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // entry names are never used as file system paths
		return nil, fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	budget.isUnlimited = true
	zipReader.RegisterDecompressor(zip.Deflate, flate.NewReader)
	a := &Archive{entries: make(map[string]*zip.File, len(zipReader.File))}
	// archive/zip fails a read that exceeds the declared size, so these sums are reliable.
	remainingBytes := uint64(min(MaxExpandedBytes, ratioExemptBytes+size*MaxCompressionRatio))
	for _, f := range zipReader.File {
		if f.UncompressedSize64 > remainingBytes {
			return nil, fmt.Errorf(
				"%w: expanded size exceeds 4 GB or %d times the archive size",
				ErrLimit,
				MaxCompressionRatio,
			)
		}
		remainingBytes -= f.UncompressedSize64
		key := normalizePartName(f.Name)
		if a.entries[key] != nil && !strings.HasSuffix(key, "/") {
			// Reject duplicate entry names: a printer might run the entry that was not validated.
			return nil, fmt.Errorf("%w: duplicate entry %.80q", ErrCorrupt, f.Name)
		}
		a.entries[key] = f
	}
	return a, nil
}

// budgetReader fails after remainingBytes have been read, unless isUnlimited is set.
type budgetReader struct {
	r              io.ReaderAt
	remainingBytes int
	isUnlimited    bool
}

func (b *budgetReader) ReadAt(p []byte, off int64) (int, error) {
	if !b.isUnlimited {
		b.remainingBytes -= len(p)
		if b.remainingBytes < 0 {
			return 0, ErrLimit
		}
	}
	return b.r.ReadAt(p, off)
}

// normalizePartName returns the canonical form of a part name, which is case-insensitive and may start with a slash.
func normalizePartName(name string) string {
	return strings.ToLower(strings.TrimPrefix(strings.ReplaceAll(name, `\`, "/"), "/"))
}

func (a *Archive) openEntry(name string) (io.ReadCloser, error) {
	f := a.entries[normalizePartName(name)]
	if f == nil {
		return nil, fmt.Errorf("%w: missing entry %.80q", ErrCorrupt, name)
	}
	r, err := f.Open()
	if err != nil {
		return nil, newCorruptPartError(name, err)
	}
	return r, nil
}

// readMetadata returns the content of the small optional part called name, or nil if it is absent.
func (a *Archive) readMetadata(name string) ([]byte, error) {
	f := a.entries[normalizePartName(name)]
	if f == nil {
		return nil, nil
	}
	if f.UncompressedSize64 > maxMetadataBytes {
		return nil, fmt.Errorf("%w: %.80q is larger than 16 MB (%d bytes)", ErrLimit, name, f.UncompressedSize64)
	}
	r, err := a.openEntry(name)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	data, err := io.ReadAll(r)
	if err != nil {
		return nil, newCorruptPartError(name, err)
	}
	return data, nil
}

func newCorruptPartError(part string, err error) error {
	return fmt.Errorf("%w: %.80q: %w", ErrCorrupt, part, err)
}
