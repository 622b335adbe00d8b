package ui

import (
	"net/http"
	"strconv"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/connectorsapi"
	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/wire"
)

func (w *wall) serveCameraImage(out http.ResponseWriter, r *http.Request) error {
	id := r.PathValue("id")
	if !wire.IsValidName(id) {
		return errcode.Errorf(errcode.NotFound, "Printer %q does not exist in this farm.", id)
	}
	return w.serveImage(out, r, connectorsapi.GetSnapshot.WithToken(id), wire.None{})
}

func (w *wall) serveAlarmImage(out http.ResponseWriter, r *http.Request) error {
	return w.serveImage(out, r, watchapi.GetAlarmSnapshot, r.PathValue("id"))
}

func (w *wall) serveThumbnail(out http.ResponseWriter, r *http.Request) error {
	plateNumber, _ := strconv.Atoi(r.FormValue("plate"))
	if plateNumber == 0 {
		if file, err := libraryapi.DescribeFile.Request(
			r.Context(),
			w.Conn,
			r.PathValue("id"),
		); err == nil &&
			len(file.Plates) > 0 {
			plateNumber = file.Plates[0].Number
		}
	}
	out.Header().Set("Cache-Control", "private, max-age=3600")
	err := w.serveImage(out, r, libraryapi.GetThumbnail, libraryapi.PlateRef{
		FileID:      r.PathValue("id"),
		PlateNumber: plateNumber,
	})
	if err != nil {
		http.Redirect(out, r, w.buildAssetURL("part.svg"), http.StatusSeeOther)
	}
	return nil
}

// serveImage writes the image that endpoint returns for request. It detects the content type from the data and ignores
// the declared type, because printers and files are untrusted.
func (w *wall) serveImage[Req any](
	out http.ResponseWriter,
	r *http.Request,
	endpoint bus.Endpoint[Req, wire.Image],
	request Req,
) error {
	image, err := endpoint.Request(r.Context(), w.Conn, request)
	if err != nil {
		return err
	}
	contentType := http.DetectContentType(image.Data)
	if contentType != "image/png" && contentType != "image/jpeg" {
		return errcode.Errorf(errcode.NotFound, "The image has content type %q; expected PNG or JPEG.", contentType)
	}
	out.Header().Set("Content-Type", contentType)
	_, _ = out.Write(image.Data)
	return nil
}
