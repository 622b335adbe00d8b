package inventory

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/internal/filament"
)

type setFilamentInput struct {
	printer.Ref
	Slot       string   `json:"slot,omitempty" pattern:"^[A-Za-z0-9_ -]{1,16}$" maxlen:"16" doc:"As in printer_list; default the only one."`
	Material   string   `json:"material,omitempty" maxlen:"40" doc:"Such as PETG, or \"none\" for an empty slot; default unchanged."`
	Color      string   `json:"color,omitempty" maxlen:"32" doc:"#RRGGBB, or a name such as black."`
	RemainingG *float64 `json:"remaining_g,omitempty" min:"0" max:"100000"`
	SpoolID    int      `json:"spool_id,omitempty" min:"1" max:"1000000000" doc:"A Spoolman spool, which sets all three."`
}

type loadedSpools struct {
	PrinterID string             `json:"printer"`
	Filaments []printer.Filament `json:"filaments"`
}

func findSlotIndex(filaments []printer.Filament, slot string) int {
	return slices.IndexFunc(filaments, func(f printer.Filament) bool { return strings.EqualFold(f.Slot, slot) })
}

// findPrinter returns the printer with this id, if its machine is identified.
func (v *inventory) findPrinter(id string) (printer.Printer, error) {
	printer, err := v.printerCache.Printer(id)
	if err == nil && printer.MachineID == "" {
		err = errcode.Errorf(errcode.Conflict,
			"printer: %s has not connected since its address was configured; retry after the printer is online", id)
	}
	return printer, err
}

// planSetFilament returns the plan and the slot's new content for in. An empty material clears the slot.
func (v *inventory) planSetFilament(
	ctx context.Context,
	_ access.Caller,
	in setFilamentInput,
) (plan operation.Plan, requestedFilament printer.Filament, _ error) {
	printer, err := v.findPrinter(in.PrinterID)
	if err != nil {
		return plan, requestedFilament, err
	}
	requestedFilament, err = v.resolveFilament(ctx, printer, in)
	if err != nil {
		return plan, requestedFilament, err
	}
	content := "nothing"
	if requestedFilament.Material != "" {
		content = filament.Describe(requestedFilament.Material, requestedFilament.Color)
	}
	if requestedFilament.RemainingG != nil {
		content += fmt.Sprintf(", with %.0f g left", *requestedFilament.RemainingG)
	}
	return operation.Plan{
		Question:            fmt.Sprintf("Does slot %s of %s hold %s?", requestedFilament.Slot, printer.ID, content),
		PrinterIDs:          []string{printer.ID},
		AlwaysNeedsApproval: true,
		Details:             []string{"Jobs that need this filament may then start on it."},
	}, requestedFilament, nil
}

func (v *inventory) resolveFilament(
	ctx context.Context,
	target printer.Printer,
	in setFilamentInput,
) (requestedFilament printer.Filament, err error) {
	requestedFilament = printer.Filament{
		Slot:       cmp.Or(in.Slot, "1"),
		Material:   filament.NormalizeMaterial(in.Material),
		RemainingG: in.RemainingG,
	}
	if in.Slot == "" && len(target.Filaments) > 1 {
		return requestedFilament, errcode.Errorf(
			errcode.InvalidInput,
			"slot: value is required because %s has %d slots; printer_status lists the slots",
			target.ID, len(target.Filaments),
		)
	} else if in.Slot == "" && len(target.Filaments) == 1 {
		requestedFilament.Slot = target.Filaments[0].Slot
	}
	if in.Color != "" {
		requestedFilament.Color, err = filament.ParseColor(in.Color)
		if err != nil {
			return requestedFilament, errcode.Errorf(errcode.InvalidInput, "color: %v", err)
		}
	}
	if in.SpoolID != 0 {
		matchedSpool, err := v.fetchSpool(ctx, in.SpoolID)
		if err != nil {
			return requestedFilament, err
		}
		requestedFilament.Material, requestedFilament.Color, requestedFilament.RemainingG = cmp.Or(
			requestedFilament.Material,
			filament.NormalizeMaterial(matchedSpool.Filament.Material),
		), cmp.Or(
			requestedFilament.Color,
			matchedSpool.parseColor(),
		), matchedSpool.RemainingG
	}
	var currentFilament printer.Filament
	if i := findSlotIndex(target.Filaments, requestedFilament.Slot); i >= 0 {
		currentFilament = target.Filaments[i]
		requestedFilament.Slot = target.Filaments[i].Slot
	}
	isSameMaterial := requestedFilament.Material == "" ||
		requestedFilament.Material == filament.NormalizeMaterial(currentFilament.Material)
	switch isSameColor := requestedFilament.Color == "" ||
		filament.ComputeColorDistance(
			requestedFilament.Color,
			currentFilament.Color,
		) <= filament.MaxSameColorDistance; {
	case target.ReportsFilament && (currentFilament.Material == "" || !isSameMaterial || !isSameColor):
		return requestedFilament, newSpoolMismatchError(target)
	case target.ReportsFilament:
		requestedFilament.Material = currentFilament.Material
		requestedFilament.Color = currentFilament.Color
	case requestedFilament.Material == "NONE":
		requestedFilament = printer.Filament{Slot: requestedFilament.Slot}
	case requestedFilament.Material == "" && currentFilament.Material == "":
		return requestedFilament, errcode.Errorf(
			errcode.InvalidInput,
			"material: slot %s of %s has no recorded material; specify the loaded material, such as PLA",
			requestedFilament.Slot,
			target.ID,
		)
	case requestedFilament.Material == "":
		requestedFilament.Material = currentFilament.Material
		requestedFilament.Color = cmp.Or(requestedFilament.Color, currentFilament.Color)
	}
	return requestedFilament, nil
}

func newSpoolMismatchError(printer printer.Printer) error {
	return errcode.Errorf(
		errcode.Conflict,
		"the arguments conflict with the spools that printer %s reports; set material and color on the printer, "+
			"and pass only slot with remaining_g or spool_id",
		printer.ID,
	)
}

func (v *inventory) fetchSpool(ctx context.Context, id int) (spool, error) {
	if v.spoolman == nil {
		return spool{}, errcode.Errorf(
			errcode.Unsupported,
			"spool_id: cannot look up spool %d: Spoolman is not configured; set inventory.spoolman_url, or specify "+
				"material and color",
			id,
		)
	}
	spools, err := v.spoolman.listSpools(ctx)
	matchedSpool, exists := findSpool(spools, id)
	if err == nil && !exists {
		err = errcode.Errorf(errcode.NotFound, "spool_id: spool %d does not exist in Spoolman or is archived", id)
	}
	return matchedSpool, err
}

func (v *inventory) runSetFilament(
	ctx context.Context,
	_ operation.Grant,
	in setFilamentInput,
	requestedFilament printer.Filament,
) (loadedSpools, error) {
	target, err := v.findPrinter(in.PrinterID)
	if err != nil {
		return loadedSpools{}, err
	}
	if err := v.waitForUsageLogs(ctx); err != nil {
		return loadedSpools{}, err
	}
	// Deduct the last print's usage from the previous spools before replacing them.
	v.deductUsage(ctx, target.MachineID)
	err = v.updateRecord(ctx, target.MachineID, func(r *record) {
		if _, isRecorded := v.records.Get(target.MachineID); !isRecorded && !target.ReportsFilament {
			r.Filaments = slices.Clone(target.Filaments)
		}
		r.skipUsage(v.usageLogs[target.MachineID])
		r.Filaments = slices.DeleteFunc(
			r.Filaments,
			func(f printer.Filament) bool { return f.Slot == requestedFilament.Slot },
		)
		delete(r.SpoolIDs, requestedFilament.Slot)
		if requestedFilament.Material != "" {
			r.Filaments = append(r.Filaments, requestedFilament)
			slices.SortFunc(r.Filaments, func(a, b printer.Filament) int { return strings.Compare(a.Slot, b.Slot) })
		}
		if in.SpoolID != 0 && requestedFilament.Material != "" {
			r.SpoolIDs[requestedFilament.Slot] = in.SpoolID
		}
	})
	if err != nil {
		return loadedSpools{}, err
	}
	return v.waitForPublishedFilament(ctx, target.ID, requestedFilament)
}

// waitForPublishedFilament returns the loaded spools of printerID once the connector publishes requestedFilament, so
// that the caller's next call reads it.
func (v *inventory) waitForPublishedFilament(
	ctx context.Context,
	printerID string,
	requestedFilament printer.Filament,
) (loadedSpools, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	for {
		target, err := v.printerCache.Printer(printerID)
		var publishedFilament printer.Filament
		if i := findSlotIndex(target.Filaments, requestedFilament.Slot); i >= 0 {
			publishedFilament = target.Filaments[i]
		}
		hasExpectedGrams := requestedFilament.RemainingG == nil ||
			(publishedFilament.RemainingG != nil && *publishedFilament.RemainingG == *requestedFilament.RemainingG)
		hasExpectedFilament := publishedFilament.Material == requestedFilament.Material &&
			publishedFilament.Color == requestedFilament.Color
		if err != nil || (hasExpectedFilament && hasExpectedGrams) ||
			(ctx.Err() != nil && (hasExpectedFilament || target.State == printer.StateOffline)) {
			return loadedSpools{printerID, target.Filaments}, err
		}
		if ctx.Err() != nil {
			return loadedSpools{}, newSpoolMismatchError(target)
		}
		time.Sleep(2 * time.Millisecond)
	}
}
