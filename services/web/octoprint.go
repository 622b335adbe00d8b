package web

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/services/web/session"
)

// authenticateSlicer returns the caller that the X-Api-Key header or the bearer token of r authenticates. It ignores
// cookies.
func (s *service) authenticateSlicer(r *http.Request) (access.Caller, error) {
	apiKey := cmp.Or(r.Header.Get("X-Api-Key"), session.ParseBearerToken(r))
	if apiKey == "" {
		return access.Caller{}, errcode.Errorf(
			errcode.Unauthorized,
			"API key is missing; set the slicer's API key to a token from `printherd token create`",
		)
	}
	return s.sessions.Authenticate(r, apiKey)
}

func (s *service) handleOctoPrintVersion(w http.ResponseWriter, r *http.Request) {
	// Slicers check that the text begins with OctoPrint.
	writeResponse(
		w,
		wire.RawJSON(`{"api":"0.1","server":"1.5.0","text":"OctoPrint upload API of printherd"}`),
		s.checkTarget(r),
	)
}

// checkTarget validates the target in the path of r, so that the slicer's Test button detects a misspelled group.
func (s *service) checkTarget(r *http.Request) error {
	target := r.PathValue("target")
	if target == "" || s.farm.HasTarget(r.Context(), target) {
		return nil
	}
	return errcode.Errorf(
		errcode.NotFound,
		"printer or group %q does not exist; correct the last path segment of the slicer's host URL",
		target,
	)
}

// handleOctoPrintUpload receives the slicer upload in r. It reports errors as plain text, because slicers display the
// response body only on failure.
func (s *service) handleOctoPrintUpload(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, libraryapi.MaxFileBytes)
	response, err := s.receiveSlicerUpload(r)
	if err != nil {
		http.Error(w, err.Error(), toHTTPStatus(errcode.CodeOf(err)))
		return
	}
	body, _ := wire.Marshal(response)
	writeJSON(w, http.StatusCreated, body)
}

type uploadResponse struct {
	Done  bool `json:"done"`
	Files struct {
		Local struct {
			Name   string `json:"name"`
			Origin string `json:"origin"`
		} `json:"local"`
	} `json:"files"`
	FileID string `json:"file_id"`
	JobID  string `json:"job_id,omitempty"`
}

func (s *service) receiveSlicerUpload(r *http.Request) (response uploadResponse, err error) {
	if err := s.checkTarget(r); err != nil {
		return response, err
	}
	file, fields, err := s.readSlicerForm(r)
	if err != nil {
		return response, err
	}
	response.Done = true
	response.FileID = file.FileID
	response.Files.Local.Name = file.Name
	response.Files.Local.Origin = "local"
	if shouldQueue, _ := strconv.ParseBool(fields["print"]); !shouldQueue {
		return response, nil
	}
	in := queueapi.JobSubmitInput{FileID: file.FileID, Name: file.Name}
	in.PlateNumber, err = strconv.Atoi(cmp.Or(fields["plateindex"], "0"))
	if err != nil {
		return response, errcode.Errorf(
			errcode.InvalidInput,
			"plateindex: %q is not a number, so file %q was stored and not queued",
			fields["plateindex"], file.Name,
		)
	}
	if target := r.PathValue("target"); target != "" {
		in.Printers = []string{target}
	}
	job, err := requireDone(queueapi.JobSubmitOp.Call(r.Context(), s.newClient(r.Context()), in))
	response.JobID = job.JobID
	return response, err
}

// readSlicerForm stores the file in the form of r, and returns it with the other fields, which may come before or after
// it.
func (s *service) readSlicerForm(r *http.Request) (file libraryapi.InspectedFile, fields map[string]string, err error) {
	const maxParts = 32
	errMalformed := errcode.Errorf(
		errcode.InvalidInput,
		"request body is invalid; expected a complete multipart form with one file, in the field named file, and "+
			"fewer than %d parts",
		maxParts,
	)
	form, err := r.MultipartReader()
	if err != nil {
		return file, nil, errMalformed
	}
	fields = map[string]string{}
	for range maxParts {
		part, err := form.NextPart()
		switch {
		case errors.Is(err, io.EOF) && file.FileID != "":
			return file, fields, nil
		case err != nil, part.FormName() == "file" && file.FileID != "":
			return file, nil, errMalformed
		case part.FormName() == "file":
			file, err = requireDone(s.addFile(r.Context(), part.FileName(), part))
			if err != nil {
				return file, nil, err
			}
		default:
			value, _ := io.ReadAll(io.LimitReader(part, 1024)) // NextPart reports a read error
			fields[part.FormName()] = strings.TrimSpace(string(value))
		}
	}
	return file, nil, errMalformed
}

// requireDone returns the result of outcome, or err if it is not nil. A pending approval is an error here, because a
// slicer treats every other response as success.
func requireDone[Out any](outcome operation.TypedOutcome[Out], err error) (Out, error) {
	var out Out
	if err != nil {
		return out, err
	}
	if outcome.Status != operation.StatusDone {
		return out, errcode.Errorf(
			errcode.Forbidden,
			"Approval pending: an operator must approve the request within five minutes, at %s\n%s",
			outcome.ApproveURL,
			outcome.Question,
		)
	}
	return outcome.Value, nil
}
