package libraryapi

import "github.com/printherd/printherd/bus/operation"

// The operations of the library service that other packages call.
const (
	FileAddOp     operation.GatedOp[FileAddInput, InspectedFile]    = "file_add"
	FileInspectOp operation.ReadOp[FileInspectInput, InspectedFile] = "file_inspect"
	FileListOp    operation.ReadOp[FileListInput, FileList]         = "file_list"
	FileDeleteOp  operation.GatedOp[FileRef, FileRef]               = "file_delete"
)
