package web

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/api/webapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/httpclient"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/services/web/session"
)

const (
	maxArgumentBytes = 2 << 20
	// uploadChunkBytes is the object store's chunk size for uploads. Each chunk is synced to disk, so large chunks
	// reduce the sync overhead.
	uploadChunkBytes = 1 << 20
)

func (s *service) handleCatalog(w http.ResponseWriter, r *http.Request) {
	catalog, err := brokerapi.GetCatalog.Request(r.Context(), s.conn, wire.None{})
	writeResponse(w, catalog, err)
}

func (s *service) handleOverview(w http.ResponseWriter, r *http.Request) {
	writeResponse(w, s.farm.FetchOverview(r.Context()), nil)
}

func (s *service) handleSignInLink(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get(httpclient.HeaderAsAgent) != "" {
		// A sign-in link would grant the permissions that HeaderAsAgent dropped.
		writeError(w, errcode.Errorf(errcode.Forbidden, "an agent cannot create a sign-in link; run `printherd login`"))
		return
	}
	link, err := s.sessions.CreateLink(r.Context(), s.PublicURL, session.ParseBearerToken(r))
	writeResponse(w, link, err)
}

func (s *service) handleSignOutAll(w http.ResponseWriter, r *http.Request) {
	deletedCount, err := s.sessions.DeleteByToken(r.Context(), session.ParseBearerToken(r))
	writeResponse(w, webapi.SignOutResult{RevokedCount: deletedCount}, err)
}

func (s *service) handleCall(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		writeError(
			w,
			errcode.Errorf(
				codeMethodNotAllowed,
				"method %.16q is not allowed; expected POST with the operation's arguments as a JSON object", r.Method,
			),
		)
		return
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxArgumentBytes))
	args := wire.RawJSON(bytes.TrimSpace(body))
	switch {
	case err != nil:
		writeError(
			w,
			errcode.Errorf(
				errcode.TooLarge,
				"the arguments are truncated or exceed %d MiB (%v); upload files with PUT /api/v1/files/NAME",
				maxArgumentBytes>>20, err,
			),
		)
	case len(args) > 0 && !args.IsValid():
		writeError(
			w,
			errcode.Errorf(
				errcode.InvalidInput,
				"Invalid input: the body is not a single JSON object: %v",
				wire.Unmarshal(args, new(any)),
			),
		)
	default:
		if len(args) == 0 {
			args = nil
		}
		result, err := s.newClient(r.Context()).
			Send(r.Context(), operation.Call{Operation: r.PathValue("operation"), Args: args})
		writeRawResponse(w, result, err)
	}
}

func (s *service) handleUpload(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength > libraryapi.MaxFileBytes {
		writeError(w, newFileTooLargeError(r.PathValue("name")))
		return
	}
	outcome, err := s.addFile(r.Context(), r.PathValue("name"), http.MaxBytesReader(w, r.Body, libraryapi.MaxFileBytes))
	writeResponse(w, outcome.Outcome, err)
}

func newFileTooLargeError(name string) error {
	return errcode.Errorf(
		errcode.TooLarge,
		"uploaded file %.64q exceeds the limit of %d GiB",
		name,
		libraryapi.MaxFileBytes>>30,
	)
}

// newClient returns a client that calls operations as the caller in ctx.
func (s *service) newClient(ctx context.Context) operation.BusClient {
	return operation.BusClient{Conn: s.conn, Caller: access.CallerFromContext(ctx)}
}

type fileAddOutcome = operation.TypedOutcome[libraryapi.InspectedFile]

// addFile stages content, calls file_add on it under name as the caller in ctx, and returns the outcome.
func (s *service) addFile(ctx context.Context, name string, content io.Reader) (fileAddOutcome, error) {
	client := s.newClient(ctx)
	in := libraryapi.FileAddInput{UploadID: wire.NewID(), Name: name}
	if client.Caller.Role == access.RoleViewer {
		// The broker rejects and logs the call before any content is stored.
		return libraryapi.FileAddOp.Call(ctx, client, in)
	}
	release, err := s.limits.acquireSlot(ctx, s.limits.uploadLimiter, "uploads")
	if err != nil {
		return fileAddOutcome{}, err
	}
	defer release()
	uploadCtx, cancel := context.WithTimeout(ctx, operation.CallTimeout)
	defer cancel()
	_, err = s.uploads.Put(uploadCtx, jetstream.ObjectMeta{
		Name: in.UploadID,
		Opts: &jetstream.ObjectMetaOptions{ChunkSize: uploadChunkBytes},
	}, content)
	if _, isOverLimit := errors.AsType[*http.MaxBytesError](err); isOverLimit {
		return fileAddOutcome{}, newFileTooLargeError(name)
	} else if err != nil {
		return fileAddOutcome{}, store.WrapError(fmt.Sprintf("receive the upload %.64q", name), err)
	}
	outcome, err := libraryapi.FileAddOp.Call(ctx, client, in)
	if outcome.Status != operation.StatusApprovalRequired {
		s.conn.Go(func(ctx context.Context) { _ = s.uploads.Delete(ctx, in.UploadID) })
	}
	return outcome, err
}

func writeResponse[T any](w http.ResponseWriter, value T, err error) {
	var body []byte
	if err == nil {
		body, err = wire.Marshal(value)
	}
	writeRawResponse(w, body, err)
}

func writeRawResponse(w http.ResponseWriter, body wire.RawJSON, err error) {
	if err != nil {
		writeError(w, err)
		return
	}
	writeJSON(w, http.StatusOK, body)
}

func writeError(w http.ResponseWriter, err error) {
	status := toHTTPStatus(errcode.CodeOf(err))
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Bearer realm="printherd"`)
	}
	body, _ := wire.Marshal(errcode.Failure{Error: errcode.AsError(err)})
	writeJSON(w, status, body)
}

func writeJSON(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_, _ = w.Write(body)
	_, _ = io.WriteString(w, "\n")
}

const codeMethodNotAllowed errcode.Code = "method_not_allowed"

func toHTTPStatus(code errcode.Code) int {
	switch code {
	case errcode.InvalidInput:
		return http.StatusBadRequest
	case errcode.Unauthorized:
		return http.StatusUnauthorized
	case errcode.Forbidden, errcode.PolicyOff, errcode.Denied:
		return http.StatusForbidden
	case errcode.NotFound:
		return http.StatusNotFound
	case codeMethodNotAllowed:
		return http.StatusMethodNotAllowed
	case errcode.Conflict, errcode.Refused, errcode.BadToken:
		return http.StatusConflict
	case errcode.Expired:
		return http.StatusGone
	case errcode.TooLarge:
		return http.StatusRequestEntityTooLarge
	case errcode.RateLimited:
		return http.StatusTooManyRequests
	case errcode.Internal:
		return http.StatusInternalServerError
	case errcode.Unavailable:
		return http.StatusServiceUnavailable
	case errcode.Timeout, errcode.OutcomeUnknown:
		return http.StatusGatewayTimeout
	case errcode.Storage:
		return http.StatusInsufficientStorage
	default:
		return http.StatusUnprocessableEntity
	}
}
