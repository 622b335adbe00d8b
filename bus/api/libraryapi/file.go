package libraryapi

import (
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/fileformat/fileinfo"
)

// FileStore and UploadStore are the object stores that hold file contents.
const (
	// FileStore belongs to the library. An object's name is the SHA-256 of its content, in lower-case hex.
	FileStore = "files"
	// UploadStore belongs to the web service. It holds an upload for file_add, under a random id and with a TTL of an
	// hour.
	UploadStore = "uploads"
)

// FileRecordsBucket, FileLayersBucket and FileThumbnailsBucket are the library's private key-value stores.
const (
	FileRecordsBucket    = "file_records"
	FileLayersBucket     = "file_layers"
	FileThumbnailsBucket = "file_pictures"
)

// MaxFileBytes is the maximum size of one file.
const MaxFileBytes = 2 << 30

// FileAddInput is the input of file_add.
type FileAddInput struct {
	Path     string `json:"path,omitempty" doc:"A file under one of the farm's --allow-dir directories, or a sample such as sample:cube-20."`
	UploadID string `json:"upload_id,omitempty" maxlen:"64" doc:"Set by PUT /api/v1/files/NAME, instead of path."`
	Name     string `json:"name,omitempty" maxlen:"255" doc:"The display name; by default the base name of path."`
}

// FileInspectInput is the input of file_inspect.
type FileInspectInput struct {
	Path             string `json:"path,omitempty" doc:"A file under an --allow-dir directory, or a sample such as sample:cube-20."`
	FileID           string `json:"file_id,omitempty" maxlen:"64"`
	IncludeThumbnail bool   `json:"thumbnail,omitempty" doc:"Also return the thumbnail."`
}

// InspectedFile is the result of file_add and file_inspect. Its JSON does not decode as a printer.File; DescribeFile
// returns that record.
type InspectedFile struct {
	// FileID is absent for a file that is not in the library.
	FileID string `json:"file_id,omitempty"`
	Name   string `json:"name" doc:"Untrusted text."`
	fileinfo.Report
	Image *wire.Image `json:"image,omitempty"`
}

// FileListInput is the input of file_list.
type FileListInput struct {
	Query  string `json:"query,omitempty" maxlen:"255" doc:"Part of a name, printer model or material."`
	Name   string `json:"name,omitempty" maxlen:"255" doc:"An exact name."`
	Kind   string `json:"kind,omitempty" enum:"model,sliced"`
	Limit  int    `json:"limit" default:"50" min:"1" max:"500"`
	Offset int    `json:"offset,omitempty" min:"0"`
}

// ListedFile is one row of file_list.
type ListedFile struct {
	FileID           string     `json:"file_id"`
	Name             string     `json:"name" doc:"Untrusted text."`
	Format           string     `json:"format"`
	SizeBytes        int64      `json:"bytes"`
	AddedAt          time.Time  `json:"added_at"`
	IsPrintable      bool       `json:"printable"`
	SimulatorOnly    bool       `json:"simulator_only,omitempty"`
	SizeMM           [3]float64 `json:"size_mm,omitzero"`
	PlateCount       int        `json:"plates,omitempty"`
	PrinterModel     string     `json:"printer_model,omitempty"`
	Materials        []string   `json:"materials,omitempty"`
	EstimatedSeconds float64    `json:"estimated_seconds,omitempty" doc:"Of the first plate."`
}

// FileList is the result of file_list, newest first.
type FileList struct {
	Files      []ListedFile `json:"files"`
	TotalCount int          `json:"total" doc:"Of all pages."`
}

// FileRef is the input and the result of file_delete.
type FileRef struct {
	FileID string `json:"file_id" maxlen:"64"`
}

// PlateRef identifies one plate of a file.
type PlateRef struct {
	FileID      string `json:"file_id"`
	PlateNumber int    `json:"plate"`
}

// StagedFile is a file that a service has generated and stored in its own object store for ImportFile.
type StagedFile struct {
	// Store must be one that package permission allows the library to read.
	Store  string               `json:"store"`
	Object string               `json:"object"`
	Name   string               `json:"name"`
	Origin *printer.SliceOrigin `json:"origin,omitempty"`
}

// The endpoints that the library service handles.
const (
	// ImportFile copies a staged file into the library. The requester deletes the staged object.
	ImportFile bus.Endpoint[StagedFile, printer.File] = "library.import"
	// DescribeFile responds with the record of the file id in the request, or with errcode.NotFound.
	DescribeFile bus.Endpoint[string, printer.File] = "library.describe"
	// GetLayers responds with a plate's layer index, first layer first.
	GetLayers bus.Endpoint[PlateRef, []printer.Layer] = "library.layers"
	// GetThumbnail responds with a plate's thumbnail as PNG or JPEG, or with errcode.NotFound.
	GetThumbnail bus.Endpoint[PlateRef, wire.Image] = "library.thumbnail"
)
