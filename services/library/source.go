package library

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/internal/fileformat/fileinfo"
	"github.com/printherd/printherd/internal/sample"
	"github.com/printherd/printherd/internal/storage/safepath"
)

// inputFile is an open file that is not yet in the library.
type inputFile struct {
	name      string
	data      io.ReaderAt
	sizeBytes int64
	close     func()
}

// sanitizeFileName returns the last element of a Unix or Windows path as one printable line.
func sanitizeFileName(path string) string {
	return cmp.Or(fileinfo.SanitizeLine(path[strings.LastIndexAny(path, `/\`)+1:], 255), "unnamed")
}

func (l *library) openPath(caller access.Caller, path string) (inputFile, error) {
	if name, isSample := strings.CutPrefix(path, sample.Prefix); isSample {
		model := sample.NewModel(path)
		if model == nil {
			return inputFile{}, errcode.Errorf(
				errcode.NotFound,
				"sample %.64q does not exist; expected one of %s",
				path,
				strings.Join(sample.ListModelNames(), ", "),
			)
		}
		data := sample.EncodeSTL(model)
		return inputFile{name + ".stl", bytes.NewReader(data), int64(len(data)), func() {}}, nil
	}
	rules := safepath.Rules{
		AllowedDirectories: slices.Concat(l.Paths.AllowedDirectories, caller.AllowDirs),
		DeniedPaths:        l.Paths.DeniedPaths,
	}
	if l.ListSecretPaths != nil {
		rules.DeniedPaths = slices.Concat(rules.DeniedPaths, l.ListSecretPaths())
	}
	file, err := rules.Open(path)
	switch {
	case errors.Is(err, safepath.ErrNotAllowed):
		return inputFile{}, errcode.Errorf(
			errcode.Forbidden,
			"%v; start printherd with --allow-dir for the file's directory, or upload the file with PUT "+
				"/api/v1/files/NAME",
			err,
		)
	case errors.Is(err, safepath.ErrNotFound):
		return inputFile{}, errcode.Errorf(errcode.NotFound, "path %q: %v; expected an existing file", path, err)
	case err != nil:
		return inputFile{}, errcode.Errorf(
			errcode.InvalidInput,
			"path %q: %v; check that the printherd user has read permission",
			path,
			err,
		)
	}
	info, err := file.Stat()
	if err != nil {
		file.Close()
		return inputFile{}, err
	}
	return inputFile{sanitizeFileName(path), file, info.Size(), func() { file.Close() }}, nil
}

func (l *library) openStagedFile(ctx context.Context, stagedFile libraryapi.StagedFile) (inputFile, error) {
	object, err := store.FetchObject(ctx, l.conn, stagedFile.Store, stagedFile.Object, l.SpoolDir)
	if err != nil {
		return inputFile{}, err
	}
	return inputFile{sanitizeFileName(stagedFile.Name), object, object.SizeBytes, object.Close}, nil
}

// inspectPath returns the inspection result and the name of path, a sample or a local file that it opens for caller,
// without storing it.
func (l *library) inspectPath(
	ctx context.Context,
	caller access.Caller,
	path string,
) (info *fileinfo.File, name string, err error) {
	input, err := l.openPath(caller, path)
	if err != nil {
		return nil, "", err
	}
	defer input.close()
	info, err = l.inspectInput(ctx, input)
	return info, input.name, err
}

// inspectInput returns the inspection result of input, or an error with a code and a next step.
func (l *library) inspectInput(ctx context.Context, input inputFile) (*fileinfo.File, error) {
	// Files of up to 16 MiB bypass readBudget, so that they never wait for a large file.
	if weightBytes := min(
		input.sizeBytes,
		readBudgetBytes,
	); weightBytes > 16<<20 &&
		input.sizeBytes <= fileinfo.MaxBytes {
		if err := l.readBudget.Acquire(ctx, weightBytes); err != nil {
			return nil, errcode.Errorf(
				errcode.Timeout,
				"inspection of %q timed out waiting for other large files; retry the call", input.name,
			)
		}
		defer l.readBudget.Release(weightBytes)
	}
	info, err := fileinfo.Read(ctx, input.data, input.sizeBytes)
	switch {
	case err == nil:
		return info, nil
	case ctx.Err() != nil:
		return nil, errcode.Errorf(errcode.Timeout, "inspection of %q timed out; retry the call", input.name)
	case fileinfo.IsLimitError(err):
		return nil, errcode.Errorf(errcode.TooLarge, "%q: %v; simplify or split the model", input.name, err)
	case errors.Is(err, fileinfo.ErrUnsupported):
		return nil, errcode.Errorf(errcode.Unsupported, "%q: %v", input.name, err)
	}
	return nil, errcode.Errorf(errcode.InvalidInput, "%q: %v; export the file again", input.name, err)
}
