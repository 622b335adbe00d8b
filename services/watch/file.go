package watch

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
)

// fileMetadata is the library's metadata for the running print's file. Printers that run the same plate share its
// filaments and layerSeconds.
type fileMetadata struct {
	isLoaded     bool
	plate        libraryapi.PlateRef
	retryAt      time.Time
	filaments    []printer.FilamentUsage
	layerSeconds []float32
}

func (f *fileMetadata) sumGrams() (totalGrams float64) {
	for _, usage := range f.filaments {
		totalGrams += usage.Grams
	}
	return totalGrams
}

// loadFileMetadata requests the metadata of p's print from the library in the background, and retries every minute
// until it succeeds.
func (s *service) loadFileMetadata(p *watchedPrinter, now time.Time) {
	if !p.liveState.Print.IsRunning() || p.liveState.Print.FileID == "" || p.file.isLoaded ||
		now.Before(p.file.retryAt) {
		return
	}
	print := p.liveState.Print
	p.file.retryAt = now.Add(time.Minute)
	plate := libraryapi.PlateRef{FileID: print.FileID, PlateNumber: max(1, print.PlateNumber)}
	s.conn.Go(func(ctx context.Context) {
		metadata, err := s.getFileMetadata(ctx, plate)
		if err != nil {
			s.conn.Log.Debug("failed to load file metadata from the library", "file", print.FileID, "error", err)
			return
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if p.Print.ID == print.ID && p.Print.IsActive && s.records[p.storeKey] == p {
			p.file = metadata
			p.evaluateSpools()
			s.evaluateAlarms(p, time.Now())
		}
	})
}

// getFileMetadata returns the metadata of plate. It reuses that of another printer that runs plate, and otherwise
// requests it from the library.
func (s *service) getFileMetadata(ctx context.Context, plate libraryapi.PlateRef) (fileMetadata, error) {
	if metadata, found := s.findSharedMetadata(plate); found {
		return metadata, nil
	}
	fetchResult, err, _ := s.fetchGroup.Do(
		fmt.Sprint(plate),
		func() (any, error) { return s.fetchFileMetadata(ctx, plate) },
	)
	metadata, _ := fetchResult.(fileMetadata)
	return metadata, err
}

func (s *service) findSharedMetadata(plate libraryapi.PlateRef) (fileMetadata, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.printers {
		if p.file.plate == plate && p.Print.IsActive {
			return p.file, true
		}
	}
	return fileMetadata{}, false
}

func (s *service) fetchFileMetadata(ctx context.Context, plate libraryapi.PlateRef) (fileMetadata, error) {
	metadata := fileMetadata{isLoaded: true, plate: plate}
	file, err := libraryapi.DescribeFile.Request(ctx, s.conn, plate.FileID)
	if err != nil {
		return metadata, err
	}
	for _, slicedPlate := range file.Plates {
		if slicedPlate.Number == plate.PlateNumber {
			metadata.filaments = slicedPlate.Filaments
		}
	}
	layers, err := libraryapi.GetLayers.Request(ctx, s.conn, plate)
	metadata.layerSeconds = make([]float32, len(layers))
	for i, layer := range layers {
		metadata.layerSeconds[i] = float32(layer.DurationS)
	}
	if code := errcode.CodeOf(err); code == errcode.Unavailable || code == errcode.Timeout {
		return metadata, err
	}
	return metadata, nil // a file may have no layer index
}

// spoolEstimate compares the weight that the remainder of a print requires with the loaded weight, for the filament
// with the largest deficit.
type spoolEstimate struct {
	IsKnown        bool    `json:"known"`
	IsInsufficient bool    `json:"short"`
	Material       string  `json:"material"`
	RequiredG      float64 `json:"needs_g"`
	AvailableG     float64 `json:"has_g"`
}

// evaluateSpools updates the estimate only when the loaded weight changes. Some printers report it continuously and
// others only after the print, and comparing the initial weight with the remaining requirement would mask a shortage.
func (p *watchedPrinter) evaluateSpools() {
	if !p.file.isLoaded {
		return
	}
	var worstEstimate spoolEstimate
	for _, usage := range p.file.filaments {
		availableG, isKnown := sumLoadedGrams(p.liveState.Filaments, usage, len(p.file.filaments) == 1)
		requiredG := usage.Grams * (1 - p.liveState.Sample.Progress)
		if isKnown && usage.Grams > 0 &&
			(!worstEstimate.IsKnown || requiredG-availableG > worstEstimate.RequiredG-worstEstimate.AvailableG) {
			worstEstimate = spoolEstimate{
				IsKnown:    true,
				Material:   usage.Material,
				RequiredG:  requiredG,
				AvailableG: availableG,
			}
		}
	}
	previous := p.Print.Spool
	if previous.IsKnown && worstEstimate.IsKnown && worstEstimate.AvailableG == previous.AvailableG {
		return
	}
	// Multiple filaments are not consumed uniformly, so after 5% progress their estimate can clear a shortage but not
	// raise one.
	canRaise := len(p.file.filaments) == 1 || p.liveState.Sample.Progress < 0.05
	marginG := max(5, worstEstimate.RequiredG/20)
	worstEstimate.IsInsufficient = (canRaise && worstEstimate.RequiredG > worstEstimate.AvailableG+marginG) ||
		(previous.IsInsufficient && worstEstimate.IsKnown && worstEstimate.RequiredG > worstEstimate.AvailableG-marginG)
	p.Print.Spool = worstEstimate
}

// sumLoadedGrams returns the remaining grams of the loadedFilaments that can supply usage: a changer switches
// automatically to the next spool of the same material and color. If isSingleFilament, the active spool determines the
// material and color.
func sumLoadedGrams(
	loadedFilaments []printer.Filament,
	usage printer.FilamentUsage,
	isSingleFilament bool,
) (totalGrams float64, isKnown bool) {
	activeFilament := printer.Filament{Material: usage.Material, Color: usage.Color}
	for _, f := range loadedFilaments {
		if isSingleFilament && (f.IsActive || len(loadedFilaments) == 1) {
			activeFilament = f
		}
	}
	for _, f := range loadedFilaments {
		isSameFilament := strings.EqualFold(f.Material, activeFilament.Material) &&
			strings.EqualFold(f.Color, activeFilament.Color)
		isReachable := f.Slot == activeFilament.Slot || activeFilament.Slot == "" ||
			(!f.IsExternal && !activeFilament.IsExternal)
		if !isSameFilament || !isReachable {
			continue
		}
		if f.RemainingG == nil {
			return 0, false
		}
		totalGrams, isKnown = totalGrams+*f.RemainingG, true
	}
	return totalGrams, isKnown
}
