package backup

import (
	"archive/zip"
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/natsserver"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/internal/storage/datadir"
)

// Restore creates options.DataDir, which must be new or empty, from the backup at path, and returns the backup's
// manifest. reconcile runs last, with a connection as bus.UserRestore. No farm starts from the directory until
// reconcile has succeeded and every file is synced.
func Restore(
	ctx context.Context,
	path string,
	options natsserver.Options,
	reconcile func(context.Context, *bus.Conn) error,
) (manifest Manifest, err error) {
	archive, err := zip.OpenReader(path)
	if err != nil {
		return manifest, fmt.Errorf(
			"%s cannot be read as a backup (%w); expected a complete file written by printherd backup",
			path,
			err,
		)
	}
	defer archive.Close()
	manifest, err = verifyArchive(&archive.Reader)
	if err != nil {
		return manifest, fmt.Errorf("backup %s: %w; no file was modified", path, err)
	}
	dir := options.DataDir
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		// The root directory of a dedicated file system contains lost+found, so that entry is ignored.
		if entry.Name() != "lost+found" {
			return manifest, fmt.Errorf(
				"data directory %s is not empty, and restore does not overwrite files; move the directory, or pass "+
					"a different --data",
				dir,
			)
		}
	}
	if err := errors.Join(
		os.MkdirAll(dir, 0o700),
		datadir.WriteFile(datadir.GetRestoreMarkerPath(dir), nil),
	); err != nil {
		return manifest, err
	}
	err = restoreFiles(&archive.Reader, dir)
	if err == nil {
		err = restoreStores(ctx, &archive.Reader, manifest, options, reconcile)
	}
	if err == nil {
		err = syncDirectoryTree(dir)
	}
	if err != nil {
		return manifest, fmt.Errorf("%w; delete the contents of %s, then retry the restore", err, dir)
	}
	defer datadir.SyncDirectory(dir)
	return manifest, os.Remove(datadir.GetRestoreMarkerPath(dir))
}

// verifyArchive returns the manifest of archive. It reads the complete backup once, so that corruption is detected
// before anything is written.
func verifyArchive(archive *zip.Reader) (manifest Manifest, err error) {
	manifestJSON, err := fs.ReadFile(archive, manifestName)
	if err != nil || json.Unmarshal(manifestJSON, &manifest) != nil || manifest.FormatVersion < 1 {
		return manifest, fmt.Errorf(
			"archive entry %s is missing or invalid; expected the manifest of a printherd backup",
			manifestName,
		)
	}
	if manifest.FormatVersion > datadir.FormatVersion {
		return manifest, fmt.Errorf(
			"backup format %d is newer than the supported format %d; install printherd %s or newer",
			manifest.FormatVersion,
			datadir.FormatVersion,
			manifest.Version,
		)
	}
	for _, file := range archive.File {
		if err := copyEntry(io.Discard, file); err != nil {
			return manifest, fmt.Errorf("archive entry %s is corrupt (%w); use a different backup", file.Name, err)
		}
	}
	return manifest, nil
}

func copyEntry(destination io.Writer, file *zip.File) error {
	source, err := file.Open()
	if err != nil {
		return err
	}
	defer source.Close()
	_, err = io.Copy(destination, source)
	return err
}

func restoreFiles(archive *zip.Reader, dir string) error {
	for _, file := range archive.File {
		name, isFile := strings.CutPrefix(file.Name, filesDirectory)
		if !isFile || !isBackedUpFile(name) {
			continue
		}
		destination, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		if err := errors.Join(copyEntry(destination, file), destination.Close()); err != nil {
			return err
		}
	}
	return nil
}

func restoreStores(
	ctx context.Context,
	archive *zip.Reader,
	manifest Manifest,
	options natsserver.Options,
	reconcile func(context.Context, *bus.Conn) error,
) error {
	// No worker or site may connect to a partly restored farm.
	options.IsRestoring = true
	options.Bus.Listen = ""
	options.Bus.SiteListen = ""
	server, err := natsserver.Start(options)
	if err != nil {
		return err
	}
	defer server.Close()
	conn, err := server.Connect(bus.UserRestore)
	if err != nil {
		return err
	}
	defer conn.Close()
	if account, err := conn.JS.AccountInfo(ctx); err != nil {
		return store.WrapError("query the JetStream account", err)
	} else if account.Streams > 0 {
		return fmt.Errorf(
			"cluster account already has streams (%d), and restore does not overwrite streams; delete them, or use "+
				"a different cluster",
			account.Streams,
		)
	}
	for _, record := range manifest.Stores {
		if err := restoreStore(ctx, conn, archive, record); err != nil {
			return store.WrapError("restore "+record.Config.Name, err)
		}
	}
	return reconcile(ctx, conn)
}

func restoreStore(ctx context.Context, conn *bus.Conn, archive *zip.Reader, record Store) error {
	record.Config.Replicas = conn.ReplicaCount
	record.Config.Metadata = nil
	if _, err := conn.JS.CreateStream(ctx, record.Config); err != nil {
		return err
	}
	entry, err := archive.Open(storesDirectory + record.Config.Name)
	if err != nil {
		return err
	}
	defer entry.Close()
	messages := gob.NewDecoder(entry)
	for range record.MessageCount {
		var storedMessage message
		if err := messages.Decode(&storedMessage); err != nil {
			return err
		}
		// The preconditions of the original write do not apply to the restored stream.
		maps.DeleteFunc(storedMessage.Header, func(name string, _ []string) bool {
			return strings.HasPrefix(name, "Nats-Expected-") || name == jetstream.MsgIDHeader
		})
		if _, err := store.Append(
			ctx,
			conn,
			&nats.Msg{Subject: storedMessage.Subject, Header: storedMessage.Header, Data: storedMessage.Data},
		); err != nil {
			return err
		}
	}
	return nil
}

func syncDirectoryTree(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case entry != nil && entry.Name() == "lost+found":
			return fs.SkipDir
		case err != nil:
			return err
		case entry.IsDir():
			datadir.SyncDirectory(path)
			return nil
		}
		file, err := os.OpenFile(path, os.O_RDWR, 0)
		if err != nil {
			return err
		}
		return errors.Join(file.Sync(), file.Close())
	})
}
