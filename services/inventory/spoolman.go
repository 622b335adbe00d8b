package inventory

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/filament"
)

const maxSpoolmanResponseBytes = 64 << 20

// spoolman is a client of Spoolman's REST API, version 1.
type spoolman struct {
	baseURL string
	client  *http.Client
}

// spool contains the fields of a Spoolman spool that the inventory reads. Spoolman omits unknown values.
type spool struct {
	ID         int      `json:"id"`
	RemainingG *float64 `json:"remaining_weight"`
	Filament   struct {
		Material string `json:"material"`
		Color    string `json:"color_hex"`
	} `json:"filament"`
}

func (s spool) parseColor() string {
	color, _ := filament.ParseColor(s.Filament.Color)
	return color
}

func (s *spoolman) sendRequest(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, s.baseURL+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := s.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s %s: unexpected response status %.64s, expected 200", method, path, response.Status)
	}
	return io.ReadAll(io.LimitReader(response.Body, maxSpoolmanResponseBytes))
}

// listSpools returns the spools that are not archived.
func (s *spoolman) listSpools(ctx context.Context) (spools []spool, _ error) {
	body, err := s.sendRequest(ctx, http.MethodGet, "/spool", nil)
	if err == nil {
		err = wire.Unmarshal(body, &spools)
	}
	if err != nil {
		return nil, errcode.Errorf(
			errcode.Unavailable,
			"failed to read the spools from Spoolman (%v); check inventory.spoolman_url",
			err,
		)
	}
	return spools, nil
}

func findSpool(spools []spool, id int) (spool, bool) {
	if i := slices.IndexFunc(spools, func(s spool) bool { return s.ID == id }); i >= 0 {
		return spools[i], true
	}
	return spool{}, false
}

// syncSpoolman reports each record's UnreportedGrams, and then reads the remaining weights from Spoolman.
func (v *inventory) syncSpoolman(ctx context.Context) {
	machineIDs := v.listMachineIDs()
	for _, machineID := range machineIDs {
		v.reportUsage(ctx, machineID)
	}
	spools, err := v.spoolman.listSpools(ctx)
	if err != nil {
		v.conn.Log.Warn("failed to refresh the remaining weights from Spoolman", "error", err)
		return
	}
	for _, machineID := range machineIDs {
		_ = v.updateRecord(ctx, machineID, func(r *record) {
			for i, loadedFilament := range r.Filaments {
				id, isLinked := r.SpoolIDs[loadedFilament.Slot]
				if matchedSpool, exists := findSpool(spools, id); isLinked && exists && matchedSpool.RemainingG != nil {
					r.Filaments[i].RemainingG = new(max(0, *matchedSpool.RemainingG-r.UnreportedGrams[id]))
				}
			}
		})
	}
}

func (v *inventory) reportUsage(ctx context.Context, machineID string) {
	var unreportedGrams map[int]float64
	if v.updateRecord(
		ctx,
		machineID,
		func(r *record) {
			unreportedGrams = r.UnreportedGrams
			r.UnreportedGrams = map[int]float64{}
		},
	) != nil {
		return
	}
	for id, grams := range unreportedGrams {
		_, err := v.spoolman.sendRequest(
			ctx,
			http.MethodPut,
			fmt.Sprintf("/spool/%d/use", id),
			fmt.Appendf(nil, `{"use_weight":%.2f}`, grams),
		)
		if isDialError(err) {
			_ = v.updateRecord(
				context.WithoutCancel(ctx),
				machineID,
				func(r *record) { r.UnreportedGrams[id] += grams },
			)
		} else if err != nil {
			v.conn.Log.Warn(
				"Spoolman usage report has an unknown outcome and is not retried",
				"spool",
				id,
				"grams",
				grams,
				"error",
				err,
			)
		}
	}
}
