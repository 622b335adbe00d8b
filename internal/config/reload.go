package config

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"reflect"
	"time"
)

// WatchPrinters reloads the file at path with kinds, and sends the printer list to changes whenever the list changes,
// until ctx is done. current is the configuration that is already loaded. An invalid file is logged and ignored.
// WatchPrinters polls, because polling works on every OS and also when an editor or a container mount replaces the file
// by a rename.
func WatchPrinters(
	ctx context.Context,
	path string,
	kinds PrinterKinds,
	current Config,
	log *slog.Logger,
	changes chan<- []Printer,
) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	var fingerprint, loadedFingerprint string
	watchedPaths := append(current.ListSecretFiles(), path)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		previousFingerprint := fingerprint
		// A file that is still changing may be partially written.
		fingerprint = computeFingerprint(watchedPaths)
		if fingerprint != previousFingerprint || fingerprint == loadedFingerprint {
			continue
		}
		latest, err := Load(path, kinds)
		if computeFingerprint(watchedPaths) != fingerprint {
			continue
		}
		// a write to a full disk leaves an empty file
		if err == nil && latest.Printers == nil && len(current.Printers) > 0 {
			err = fmt.Errorf("%s has no printer list; set printers: [] to remove all printers", path)
		}
		loadedFingerprint = fingerprint
		if err != nil {
			log.Error("the configuration is invalid; the printer list is unchanged", "error", err)
			continue
		}
		hasChanged := !reflect.DeepEqual(current.Printers, latest.Printers)
		current.Printers = latest.Printers
		if !reflect.DeepEqual(current, latest) {
			log.Warn(
				"only the printer list is reloaded at run time; restart the farm to apply the other changes",
				"config",
				path,
			)
		}
		if !hasChanged {
			continue
		}
		watchedPaths = append(current.ListSecretFiles(), path)
		log.Info("the printer list has changed", "printers", len(latest.Printers))
		for _, warning := range current.CheckPrinterReferences(current.Printers, kinds, current.Bus.IsStandalone()) {
			if warning.IsCertain {
				log.Warn("configuration: " + warning.Text)
			}
		}
		select {
		case changes <- latest.Printers:
		case <-ctx.Done():
		}
	}
}

// computeFingerprint returns a string that changes when the modification time or size of any of paths does.
func computeFingerprint(paths []string) string {
	var buffer []byte
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			buffer = fmt.Append(buffer, info.ModTime().UnixNano(), info.Size())
		}
		buffer = append(buffer, ';')
	}
	return string(buffer)
}
