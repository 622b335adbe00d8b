// Package fileinfo detects a file's format from its content, and produces one report type for meshes, slicer projects
// and sliced prints.
package fileinfo

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/printherd/printherd/internal/fileformat/gcode"
	"github.com/printherd/printherd/internal/fileformat/threemf"
	"github.com/printherd/printherd/internal/geometry/mesh"
)

// MaxBytes is the maximum size of a file that Read and ReadModel accept.
const MaxBytes = 2 << 30

// The values of Report.Kind.
const (
	KindMesh    = "mesh"
	KindProject = "project"
	KindSliced  = "sliced"
)

// The values of Report.Format.
const (
	FormatBinarySTL   = "stl-binary"
	FormatASCIISTL    = "stl-ascii"
	FormatOBJ         = "obj"
	Format3MF         = "3mf"
	FormatGCode       = "gcode"
	FormatBinaryGCode = "bgcode"
	FormatSliced3MF   = "gcode.3mf"
)

var (
	// ErrUnsupported means that the content has no format that this package reads.
	ErrUnsupported = errors.New("the file is not an STL, OBJ, 3MF or G-code file")
	// ErrTooLarge means that the file is larger than MaxBytes.
	ErrTooLarge = errors.New("file size exceeds 2 GB")
	// ErrSliced means that geometry was requested from a sliced file.
	ErrSliced = errors.New("the file is already sliced")
)

// IsLimitError reports whether err rejects a file for exceeding a limit, rather than for being malformed.
func IsLimitError(err error) bool {
	return errors.Is(err, ErrTooLarge) || errors.Is(err, gcode.ErrLimit) || errors.Is(err, mesh.ErrLimit) ||
		errors.Is(err, threemf.ErrLimit)
}

// File is the result of Read.
type File struct {
	Report Report
	// Plates is set for a sliced file. Plain G-code is plate 1, with no Entry.
	Plates []threemf.Plate
	// Thumbnail is a PNG or JPEG, if the file has one.
	Thumbnail []byte
}

// Read returns the parsed file of size bytes in r. It reads the entire file, but stops early if ctx is done.
func Read(ctx context.Context, r io.ReaderAt, size int64) (*File, error) {
	group, ctx := errgroup.WithContext(ctx)
	r = contextReader{ctx, r}
	format, archive, err := detectFormat(r, size)
	if err != nil {
		return nil, err
	}
	hasher := sha256.New()
	group.Go(func() error {
		_, err := io.CopyBuffer(hasher, io.NewSectionReader(r, 0, size), make([]byte, min(size, 128<<10)))
		return err
	})
	file := &File{Report: Report{Format: format, SizeBytes: size, Notes: []string{}}}
	group.Go(func() error { return file.parseContent(io.NewSectionReader(r, 0, size), archive) })
	if err := group.Wait(); err != nil {
		return nil, err
	}
	file.Report.SHA256 = hex.EncodeToString(hasher.Sum(nil))
	return file, nil
}

func (f *File) parseContent(r *io.SectionReader, archive *threemf.Archive) (err error) {
	plainPlate := threemf.Plate{Number: 1, MD5: threemf.ChecksumAbsent}
	switch f.Report.Format {
	case FormatSliced3MF:
		f.Plates, err = archive.ReadPlates()
	case FormatBinaryGCode:
		plainPlate.Metadata, err = gcode.ScanBinary(r)
		f.Plates = []threemf.Plate{plainPlate}
	case FormatGCode:
		plainPlate.Metadata, err = gcode.Scan(r)
		if errors.Is(err, gcode.ErrNotGCode) {
			return ErrUnsupported
		}
		f.Plates = []threemf.Plate{plainPlate}
	default:
		model, err := readModel(f.Report.Format, r, archive)
		if err != nil {
			return err
		}
		f.Thumbnail = model.Thumbnail
		f.Report.describeModel(model)
		return nil
	}
	if err != nil {
		return err
	}
	f.Thumbnail = f.Plates[0].Thumbnail
	f.Report.describePrint(f.Plates)
	return nil
}

// ReadModel returns the geometry of the mesh or project of size bytes in r. An STL or OBJ is one item on plate 1.
func ReadModel(ctx context.Context, r io.ReaderAt, size int64) (*threemf.Model, error) {
	r = contextReader{ctx, r}
	format, archive, err := detectFormat(r, size)
	if err != nil {
		return nil, err
	}
	return readModel(format, io.NewSectionReader(r, 0, size), archive)
}

func readModel(format string, r *io.SectionReader, archive *threemf.Archive) (*threemf.Model, error) {
	var m *mesh.Mesh
	var err error
	switch format {
	case Format3MF:
		return archive.ReadModel()
	case FormatBinarySTL:
		m, err = mesh.ReadBinarySTL(r, r.Size())
	case FormatASCIISTL:
		m, err = mesh.ReadASCIISTL(r)
	case FormatOBJ:
		m, err = mesh.ReadOBJ(r)
	default:
		err = ErrSliced
	}
	if err != nil {
		return nil, err
	}
	return threemf.NewModel(m), nil
}

// detectFormat returns the format of the file of size bytes in r and, for a 3MF, the open archive.
func detectFormat(r io.ReaderAt, size int64) (string, *threemf.Archive, error) {
	if size > MaxBytes {
		return "", nil, fmt.Errorf("%w (%d bytes)", ErrTooLarge, size)
	}
	if size == 0 {
		return "", nil, fmt.Errorf("%w: the file is empty", ErrUnsupported)
	}
	prefix := make([]byte, min(size, 64<<10))
	if _, err := io.ReadFull(io.NewSectionReader(r, 0, size), prefix); err != nil {
		return "", nil, err
	}
	declaredSize, hasHeader := mesh.ParseBinarySTLSize(prefix)
	switch {
	case hasHeader && declaredSize == size:
		return FormatBinarySTL, nil, nil
	case bytes.HasPrefix(prefix, []byte("PK\x03\x04")), bytes.HasPrefix(prefix, []byte("PK\x05\x06")):
		archive, err := threemf.Open(r, size)
		if err == nil && len(archive.ListSlicedPlates()) > 0 {
			return FormatSliced3MF, archive, nil
		}
		return Format3MF, archive, err
	case bytes.HasPrefix(prefix, []byte(gcode.BinaryMagic)):
		return FormatBinaryGCode, nil, nil
	case bytes.HasPrefix(prefix, []byte("\xff\xfe")), bytes.HasPrefix(prefix, []byte("\xfe\xff")):
		return "", nil, fmt.Errorf(
			"%w: the content is UTF-16 text, which printers and slicers do not read; save it as UTF-8",
			ErrUnsupported,
		)
	case bytes.HasPrefix(prefix, []byte("ISO-10303")):
		return "", nil, fmt.Errorf(
			"%w: the format is STEP; export it from your CAD program as STL or 3MF",
			ErrUnsupported,
		)
	case bytes.IndexByte(prefix[:min(len(prefix), 512)], 0) < 0:
		format := detectTextFormat(prefix)
		if format == FormatGCode && bytes.Contains(prefix, []byte("\rG")) && !bytes.Contains(prefix, []byte("\n")) {
			return "", nil, fmt.Errorf(
				"%w: the line ending is CR alone, which Klipper does not support; save the file with LF or CRLF",
				ErrUnsupported,
			)
		}
		return format, nil, nil
	case hasHeader && isLikelyBinarySTL(prefix, declaredSize, size):
		return FormatBinarySTL, nil, nil
	}
	return "", nil, ErrUnsupported
}

// isLikelyBinarySTL reports whether a file of size bytes that begins with prefix is a binary STL that is padded, is
// truncated, or has no triangle count. declaredSize is the size that the triangle count implies. The first normal must
// have length 1, or length 0 if the exporter omits normals.
func isLikelyBinarySTL(prefix []byte, declaredSize, size int64) bool {
	normal, ok := mesh.ParseFirstSTLNormal(prefix)
	length := normal.Len()
	switch {
	case !ok:
		return false
	case declaredSize == 84:
		return (size-declaredSize)%50 == 0 && length > 0.99 && length < 1.01
	}
	return size < declaredSize+1024 && declaredSize < MaxBytes && (length == 0 || (length > 0.99 && length < 1.01))
}

// detectTextFormat returns the format of a text file, based on the first line of prefix that is not a comment.
func detectTextFormat(prefix []byte) string {
	for line := range strings.FieldsFuncSeq(
		strings.TrimPrefix(string(prefix), "\uFEFF"),
		func(r rune) bool { return r == '\n' || r == '\r' },
	) {
		tokens := strings.Fields(strings.ToLower(line))
		if len(tokens) == 0 || tokens[0][0] == '#' {
			continue
		}
		if strings.HasPrefix(tokens[0], "solid") || tokens[0] == "facet" {
			return FormatASCIISTL
		}
		switch tokens[0] {
		case "v", "vn", "vt", "f", "o", "g", "s", "mtllib", "usemtl":
			return FormatOBJ
		}
		break
	}
	return FormatGCode
}

// contextReader fails each read once ctx is done.
type contextReader struct {
	ctx context.Context
	r   io.ReaderAt
}

func (c contextReader) ReadAt(p []byte, off int64) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.r.ReadAt(p, off)
}
