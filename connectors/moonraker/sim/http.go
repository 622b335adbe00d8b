package sim

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/printherd/printherd/connectors/simulator"
)

func (p *Printer) routeRequest(w http.ResponseWriter, r *http.Request) {
	name, isFile := strings.CutPrefix(r.URL.Path, "/server/files/gcodes/")
	switch {
	case r.URL.Path == "/websocket":
		p.serveWebsocket(w, r)
	// the webcam server is a separate program, which must never receive the key
	case r.URL.Path == "/webcam/" && r.Header.Get("X-Api-Key") == "":
		w.Header().Set("Content-Type", "image/jpeg")
		_, _ = w.Write(p.RenderFrame())
	case !p.isAuthorizedRequest(r):
		writeError(w, http.StatusUnauthorized)
	case r.URL.Path == "/server/files/upload" && r.Method == http.MethodPost:
		p.handleUpload(w, r)
	case r.URL.Path == "/api/version":
		writeJSON(w, http.StatusOK, object{"server": "1.5.0", "api": "0.1", "text": "OctoPrint (Moonraker v0.10.0)"})
	case r.URL.Path == "/printer/objects/query":
		writeJSON(w, http.StatusOK, object{"result": object{
			"eventtime": 0,
			"status":    parseSelection(r).selectFields(p.getObjects()),
		}})
	case r.URL.Path == "/printer/objects/subscribe" && r.Method == http.MethodPost:
		p.subscribeSocket(w, r)
	case isFile:
		if data, ok := p.ReadFile(name); ok {
			http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(data))
			return
		}
		fallthrough
	default:
		writeError(w, http.StatusNotFound)
	}
}

// parseSelection returns the objects and fields in the query of r, such as ?extruder=temperature,target&webhooks.
func parseSelection(r *http.Request) selection {
	requested := selection{}
	for name, fields := range r.URL.Query() {
		requested[name] = nil
		if fields[0] != "" {
			requested[name] = strings.Split(fields[0], ",")
		}
	}
	delete(requested, "connection_id")
	return requested
}

// subscribeSocket subscribes the websocket that connection_id names.
func (p *Printer) subscribeSocket(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	sessions := slices.Collect(maps.Keys(p.sessions))
	p.mu.Unlock()
	for _, s := range sessions {
		if fmt.Sprint(s.id) == r.URL.Query().Get("connection_id") {
			s.sendMu.Lock()
			defer s.sendMu.Unlock()
			writeJSON(w, http.StatusOK, object{"result": s.subscribe(parseSelection(r))})
			return
		}
	}
	writeError(w, http.StatusBadRequest)
}

func writeJSON(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client may have disconnected
}

func writeError(w http.ResponseWriter, status int) {
	writeJSON(w, status, object{"error": rpcError{status, http.StatusText(status)}})
}

func (p *Printer) handleUpload(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	p.activeUploadCount++
	isConcurrent := p.activeUploadCount > 1
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		p.activeUploadCount--
		p.mu.Unlock()
	}()
	name, data, checksum, err := p.readForm(r)
	state := p.State()
	switch {
	case err != nil || name == "":
		writeError(w, http.StatusBadRequest)
	case isConcurrent || p.HasFault(simulator.StorageFull):
		writeError(w, http.StatusInternalServerError)
	case checksum != "" && checksum != fmt.Sprintf("%x", sha256.Sum256(data)):
		writeError(w, http.StatusUnprocessableEntity)
	case state.IsActive() && state.Job.Name == name:
		writeError(w, http.StatusForbidden)
	case p.HasFault(simulator.UploadErrorResponse):
		p.StoreUpload(name, data)
		writeError(w, http.StatusGatewayTimeout)
	default:
		item := object{"path": name, "root": "gcodes", "size": p.StoreUpload(name, data)}
		writeJSON(w, http.StatusCreated, object{"action": "create_file", "item": item, "print_started": false})
	}
}

func (p *Printer) readForm(r *http.Request) (name string, data []byte, checksum string, err error) {
	form, err := r.MultipartReader()
	for err == nil {
		part, partErr := form.NextPart()
		switch {
		case errors.Is(partErr, io.EOF):
			return name, data, checksum, nil
		case partErr != nil:
			err = partErr
		case part.FormName() == "file":
			name = part.FileName()
			data, err = p.ReceiveUpload(p.Network.Context(), part)
		case part.FormName() == "checksum":
			_, err = fmt.Fscan(part, &checksum)
		}
	}
	return "", nil, "", err
}
