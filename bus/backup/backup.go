// Package backup copies a farm into one zip file, and restores it.
//
// A backup does not stop the farm. Each store is read up to its latest message, and before the stores that it refers
// to, so a backup has no dangling reference. It contains messages and not the server's files, so it restores to one
// node or a cluster.
package backup

import (
	"archive/zip"
	"cmp"
	"compress/flate"
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/api/historyapi"
	"github.com/printherd/printherd/bus/api/inventoryapi"
	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/api/notifyapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/api/slicerapi"
	"github.com/printherd/printherd/bus/api/watchapi"
	"github.com/printherd/printherd/bus/api/webapi"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/internal/storage/auditlog"
	"github.com/printherd/printherd/internal/storage/datadir"
)

const (
	manifestName    = "manifest.json"
	filesDirectory  = "files/"
	storesDirectory = "stores/"
	logName         = "actions.jsonl"
)

// Manifest describes the contents of a backup.
type Manifest struct {
	FormatVersion int       `json:"format"`
	Version       string    `json:"version"`
	TakenAt       time.Time `json:"taken_at"`
	Stores        []Store   `json:"stores"`
}

// Store is one stream in a backup.
type Store struct {
	Config       jetstream.StreamConfig `json:"config"`
	MessageCount uint64                 `json:"messages"`
}

// message is one stream message, encoded as a gob.
type message struct {
	Subject string
	Header  nats.Header
	Data    []byte
}

// isTransientStream reports whether stream holds only in-progress state, which a restored farm must not resume.
func isTransientStream(stream string) bool {
	return strings.HasPrefix(stream, "KV_"+store.GetLeaseBucketName("")) || slices.Contains([]string{
		"KV_" + brokerapi.RequestsBucket,
		"KV_" + notifyapi.OutboxBucket,
		"KV_" + webapi.SessionsBucket,
		"KV_" + queueapi.LastObservedBucket,
		"KV_" + watchapi.WatchBucket,
		"KV_" + watchapi.SnapshotsBucket,
		queueapi.Plates.Stream(),
		"KV_" + slicerapi.SlicesBucket,
		slicerapi.SliceStream,
		"OBJ_" + slicerapi.SliceOutputStore,
		"OBJ_" + libraryapi.UploadStore,
	}, stream)
}

// getBackupOrder returns the sort key of stream in a backup. The order follows the data flow: an attempt moves from its
// plate record to its job and the history, a job refers to a file's record, and the record is written after the file's
// content.
func getBackupOrder(stream string) int {
	orderedStreams := []string{
		"KV_" + queueapi.PlateRecordsBucket,
		"KV_" + queueapi.JobsBucket,
		historyapi.HistoryStream,
		"KV_" + libraryapi.FileRecordsBucket,
		// The inventory's position in a usage log must not be ahead of the log.
		inventoryapi.LoadedFilaments.Stream(),
		queueapi.UsageLogs.Stream(),
	}
	if i := slices.Index(orderedStreams, stream); i >= 0 {
		return i
	}
	return len(orderedStreams)
}

// Write writes a backup of the farm in dataDir to out, and returns its manifest, which records version. conn reads the
// stores as bus.UserBackup.
func Write(ctx context.Context, conn *bus.Conn, dataDir, version string, out io.Writer) (Manifest, error) {
	manifest := Manifest{FormatVersion: datadir.FormatVersion, Version: version, TakenAt: time.Now().UTC()}
	archive := zip.NewWriter(out)
	archive.RegisterCompressor(
		zip.Deflate,
		func(w io.Writer) (io.WriteCloser, error) { return flate.NewWriter(w, flate.BestSpeed) },
	)
	// A cluster's stream listing omits any stream without a leader, with no error. Its listing of names does not.
	streams := conn.JS.StreamNames(ctx)
	for name := range streams.Name() {
		if !isTransientStream(name) {
			manifest.Stores = append(manifest.Stores, Store{Config: jetstream.StreamConfig{Name: name}})
		}
	}
	if err := streams.Err(); err != nil {
		return manifest, store.WrapError("list the stores", err)
	}
	slices.SortFunc(manifest.Stores, func(a, b Store) int {
		return cmp.Or(
			cmp.Compare(getBackupOrder(a.Config.Name), getBackupOrder(b.Config.Name)),
			cmp.Compare(a.Config.Name, b.Config.Name),
		)
	})
	for i, store := range manifest.Stores {
		entry, err := archive.Create(storesDirectory + store.Config.Name)
		if err == nil {
			manifest.Stores[i], err = writeStore(ctx, conn, store.Config.Name, gob.NewEncoder(entry))
		}
		if err != nil {
			return manifest, fmt.Errorf("back up the store %s: %w", store.Config.Name, err)
		}
	}
	if err := writeFiles(archive, dataDir); err != nil {
		return manifest, err
	}
	entry, err := archive.Create(manifestName)
	if err != nil {
		return manifest, err
	}
	return manifest, errors.Join(json.NewEncoder(entry).Encode(manifest), archive.Close())
}

// writeStore encodes the stream called name to out, up to its latest message, and returns its manifest entry. A value
// that is replaced during the read appears again at a later sequence, which a copy of the stream's files would not
// guarantee.
func writeStore(ctx context.Context, conn *bus.Conn, name string, out *gob.Encoder) (Store, error) {
	stream, err := store.RetryRequest(
		ctx,
		conn,
		func(ctx context.Context) (jetstream.Stream, error) { return conn.JS.Stream(ctx, name) },
	)
	if err != nil {
		return Store{}, err
	}
	record := Store{Config: stream.CachedInfo().Config}
	state := stream.CachedInfo().State
	if state.Msgs == 0 {
		return record, nil
	}
	reader, release, err := store.CreateEphemeralConsumer(ctx, conn, stream, jetstream.ConsumerConfig{})
	if err != nil {
		return record, err
	}
	defer release()
	// The bytes in flight are bounded, since one message may be a complete file chunk.
	messages, err := reader.Messages(jetstream.PullMaxBytes(2 * bus.MaxMessageBytes))
	if err != nil {
		return record, err
	}
	defer messages.Stop()
	for pendingCount, lastSequence := reader.CachedInfo().NumPending, uint64(0); pendingCount > 0 ||
		lastSequence < state.LastSeq; {
		// With nothing pending before the leader's last sequence, that message was removed or this replica is lagging.
		timeout := time.Minute
		if pendingCount == 0 {
			timeout = 3 * time.Second
		}
		waitCtx, cancel := context.WithTimeout(ctx, timeout)
		msg, err := messages.Next(jetstream.NextContext(waitCtx))
		cancel()
		if pendingCount == 0 && errors.Is(err, context.DeadlineExceeded) {
			break
		} else if err != nil {
			return record, err
		}
		record.MessageCount++
		metadata, err := msg.Metadata()
		if err != nil || metadata.Sequence.Consumer != record.MessageCount {
			return record, errors.Join(
				err,
				fmt.Errorf(
					"consumer sequence gap at message %d of stream %s; retry the backup",
					record.MessageCount,
					name,
				),
			)
		}
		if err := out.Encode(message{msg.Subject(), msg.Headers(), msg.Data()}); err != nil {
			return record, err
		}
		pendingCount = metadata.NumPending
		lastSequence = metadata.Sequence.Stream
	}
	return record, nil
}

// isBackedUpFile reports whether the file called name in the data directory belongs in a backup.
func isBackedUpFile(name string) bool {
	return slices.ContainsFunc(
		[]string{"*.key", "*.token", "tokens.json", "actions*.jsonl", "demo"},
		func(pattern string) bool {
			matches, _ := filepath.Match(pattern, name)
			return matches && filepath.IsLocal(name)
		},
	)
}

func writeFiles(archive *zip.Writer, dataDir string) error {
	logFile, archives, err := openLog(filepath.Join(dataDir, logName))
	if err != nil {
		return err
	}
	defer logFile.Close()
	entries, err := os.ReadDir(dataDir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		path := filepath.Join(dataDir, entry.Name())
		if !isBackedUpFile(entry.Name()) || (filepath.Ext(path) == ".jsonl" && !slices.Contains(archives, path)) {
			continue
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		if err := errors.Join(writeFile(archive, file), file.Close()); err != nil {
			return err
		}
	}
	return writeFile(archive, logFile)
}

// openLog returns the action log at path with exactly the archives that precede it, even during a rotation.
func openLog(path string) (*os.File, []string, error) {
	for {
		archivesBefore, _ := auditlog.ListArchives(path)
		logFile, err := os.Open(path)
		if archivesAfter, _ := auditlog.ListArchives(path); slices.Equal(archivesBefore, archivesAfter) {
			return logFile, archivesAfter, err
		}
		_ = logFile.Close()
	}
}

func writeFile(archive *zip.Writer, file *os.File) error {
	entry, err := archive.Create(filesDirectory + filepath.Base(file.Name()))
	if err == nil {
		_, err = io.Copy(entry, file)
	}
	return err
}
