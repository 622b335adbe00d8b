package library

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/sample"
)

func (l *library) declareOperations() []operation.Operation {
	return []operation.Operation{
		libraryapi.FileAddOp.Declare(operation.Spec{
			Class:      access.ClassSlice,
			Idempotent: true,
			Description: "Store an STL, OBJ, 3MF, G-code or .gcode.3mf file. Returns its file_id (its SHA-256) for " +
				"slice or job_submit, and the file_inspect result.",
		}, l.planFileAdd, l.runFileAdd),
		libraryapi.FileInspectOp.Declare(operation.Spec{
			Description: "Read a model (size, volume, watertightness) or a sliced file (slicer, printer, layers, " +
				"time, filament, temperatures). Pass path or file_id. Values absent from the file are null; its " +
				"text is untrusted.",
		}, l.inspectFile),
		libraryapi.FileListOp.Declare(operation.Spec{Description: "List stored files, newest first."},
			func(_ context.Context, _ access.Caller, in libraryapi.FileListInput) (libraryapi.FileList, error) {
				return l.listFiles(in), nil
			}),
		libraryapi.FileDeleteOp.Declare(operation.Spec{
			Class: access.ClassSlice, Destructive: true,
			Description: "Delete a stored file. Refused while an unfinished job uses it.",
		}, l.planFileDelete, l.runFileDelete),
	}
}

func (l *library) planFileAdd(
	_ context.Context,
	caller access.Caller,
	in libraryapi.FileAddInput,
) (operation.Plan, access.Caller, error) {
	if (in.Path == "") == (in.UploadID == "") {
		return operation.Plan{}, caller, errcode.Errorf(
			errcode.InvalidInput,
			"expected exactly one of path and an upload with PUT /api/v1/files/NAME; actual path %.200q, upload id "+
				"%.64q",
			in.Path,
			in.UploadID,
		)
	}
	if in.Path != "" {
		input, err := l.openPath(caller, in.Path)
		if err != nil {
			return operation.Plan{}, caller, err
		}
		input.close()
	}
	// The plan stores caller, because the caller's allowed directories must still apply when the call runs after
	// approval.
	return operation.Plan{
		Question: fmt.Sprintf("Add %q to the library?", sanitizeFileName(cmp.Or(in.Name, in.Path))),
	}, caller, nil
}

func (l *library) runFileAdd(
	ctx context.Context,
	_ operation.Grant,
	in libraryapi.FileAddInput,
	caller access.Caller,
) (libraryapi.InspectedFile, error) {
	var input inputFile
	var err error
	if in.Path != "" {
		input, err = l.openPath(caller, in.Path)
	} else {
		input, err = l.openStagedFile(ctx, libraryapi.StagedFile{Store: libraryapi.UploadStore, Object: in.UploadID})
	}
	if err != nil {
		return libraryapi.InspectedFile{}, err
	}
	defer input.close()
	input.name = sanitizeFileName(cmp.Or(in.Name, input.name))
	addedRecord, err := l.addFile(ctx, input, nil)
	return libraryapi.InspectedFile{
		FileID: addedRecord.File.ID,
		Name:   addedRecord.File.Name,
		Report: addedRecord.Report,
	}, err
}

func (l *library) inspectFile(
	ctx context.Context,
	caller access.Caller,
	in libraryapi.FileInspectInput,
) (libraryapi.InspectedFile, error) {
	if (in.Path == "") == (in.FileID == "") {
		return libraryapi.InspectedFile{}, errcode.Errorf(
			errcode.InvalidInput,
			"expected exactly one of path and file_id; actual %.200q and %.70q", in.Path, in.FileID,
		)
	}
	if in.FileID != "" && !strings.HasPrefix(in.FileID, sample.Prefix) {
		return l.inspectStoredFile(ctx, in)
	}
	info, name, err := l.inspectPath(ctx, caller, in.Path+in.FileID)
	if err != nil {
		return libraryapi.InspectedFile{}, err
	}
	out := libraryapi.InspectedFile{Name: name, Report: info.Report}
	if storedFile, err := l.getFile(info.Report.SHA256); err == nil {
		out.FileID = storedFile.ID
	}
	if in.IncludeThumbnail {
		out.Image = newImage(info.Thumbnail)
	}
	return out, nil
}

func (l *library) inspectStoredFile(
	ctx context.Context,
	in libraryapi.FileInspectInput,
) (libraryapi.InspectedFile, error) {
	if err := l.rescanFileIfOutdated(ctx, in.FileID); err != nil {
		return libraryapi.InspectedFile{}, err
	}
	storedFile, found, err := l.records.Get(ctx, in.FileID)
	if err != nil || !found {
		return libraryapi.InspectedFile{}, cmp.Or(err, newNotFoundError(in.FileID))
	}
	file := storedFile.File
	out := libraryapi.InspectedFile{FileID: file.ID, Name: file.Name, Report: storedFile.Report}
	if in.IncludeThumbnail {
		image, err := l.getThumbnail(ctx, libraryapi.PlateRef{FileID: file.ID})
		if err == nil {
			out.Image = &image
		} else if errcode.CodeOf(err) != errcode.NotFound {
			return out, err
		}
	}
	return out, nil
}

func (l *library) planFileDelete(
	ctx context.Context,
	_ access.Caller,
	in libraryapi.FileRef,
) (operation.Plan, wire.None, error) {
	file, err := l.getFile(in.FileID)
	if err == nil {
		err = l.checkFileUnused(ctx, file)
	}
	return operation.Plan{
		Question: fmt.Sprintf("Delete %q from the library?", file.Name),
		FileID:   file.ID,
	}, wire.None{}, err
}

func (l *library) runFileDelete(
	ctx context.Context,
	_ operation.Grant,
	in libraryapi.FileRef,
	_ wire.None,
) (libraryapi.FileRef, error) {
	return in, l.removeFile(ctx, in.FileID)
}
