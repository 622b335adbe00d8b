// Package auditlog is an append-only JSON Lines file in which each line contains the hash of the previous line, so that
// an edit or a gap is detectable.
//
// A line is the caller's object with three more members at its end: "seq", "prev" and "hash". The hash is the SHA-256
// of the line up to the comma before "hash". A full NAME.jsonl is renamed to NAME-SEQ.jsonl, where SEQ is that of its
// first line, and the chain continues in a new file.
package auditlog

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/printherd/printherd/internal/storage/datadir"
)

const hashMember = `,"hash":"`

// Head identifies a line and, through the hash chain, all preceding lines.
type Head struct {
	Seq  uint64 `json:"seq"`
	Prev string `json:"prev"`
	Hash string `json:"hash"`
}

// Log is an open hash chain. It is safe for concurrent use.
type Log struct {
	path         string
	maxFileBytes int64

	mu       sync.Mutex
	file     *os.File
	size     int64
	firstSeq uint64
	head     Head
}

// Open returns a log that continues the chain at path, which rotates when it reaches maxFileBytes. A partial last line,
// left by a crash, is truncated: it was never acknowledged.
func Open(path string, maxFileBytes int64) (*Log, error) {
	log := &Log{path: path, maxFileBytes: maxFileBytes}
	if err := log.openFile(); err != nil {
		return nil, err
	}
	err := ReadBackward(path, func(line []byte) bool { return json.Unmarshal(line, &log.head) != nil })
	return log, err
}

func (l *Log) openFile() error {
	file, err := os.OpenFile(l.path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	size, err := findCompleteLinesEnd(file)
	if err != nil {
		return errors.Join(err, file.Close())
	}
	var firstHead Head
	if size > 0 {
		// A corrupt first line only affects the name of the archive, and Verify reports it.
		_ = json.NewDecoder(file).Decode(&firstHead)
	}
	_ = file.Truncate(size)
	datadir.SyncDirectory(filepath.Dir(l.path))
	l.file, l.size, l.firstSeq = file, size, firstHead.Seq
	return nil
}

// Append adds a line for a JSON object, which must have at least one member. The line is durable after the next Sync.
func (l *Log) Append(object []byte) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.size >= l.maxFileBytes {
		if err := l.archiveFile(); err != nil {
			return err
		}
	}
	if l.file == nil {
		if err := l.openFile(); err != nil {
			return err
		}
	}
	nextHead := Head{Seq: l.head.Seq + 1, Prev: l.head.Hash}
	line := fmt.Appendf(
		nil,
		`%s,"seq":%d,"prev":%q`,
		bytes.TrimSuffix(object, []byte("}")),
		nextHead.Seq,
		nextHead.Prev,
	)
	nextHead.Hash = computeHash(line)
	line = append(line, hashMember+nextHead.Hash+"\"}\n"...)
	if _, err := l.file.WriteAt(line, l.size); err != nil {
		_ = l.file.Truncate(l.size)
		return err
	}
	if l.size == 0 {
		l.firstSeq = nextHead.Seq
	}
	l.size, l.head = l.size+int64(len(line)), nextHead
	return nil
}

// Rotate archives the current file before it reaches maxFileBytes.
func (l *Log) Rotate() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.size == 0 {
		return nil
	}
	if err := l.archiveFile(); err != nil {
		return err
	}
	return l.openFile()
}

func (l *Log) archiveFile() error {
	if err := l.file.Sync(); err != nil {
		return err
	}
	// Windows cannot rename an open file.
	_ = l.file.Close()
	l.file, l.size = nil, 0
	return os.Rename(l.path, formatArchivePath(l.path, l.firstSeq))
}

// Sync flushes every appended line to disk. It does not block concurrent appends.
func (l *Log) Sync() error {
	l.mu.Lock()
	file := l.file
	l.mu.Unlock()
	// If rotation closed the file, the file was synced before it was closed.
	if err := file.Sync(); file != nil && !errors.Is(err, os.ErrClosed) {
		return err
	}
	return nil
}

// Close syncs and closes the file.
func (l *Log) Close() error {
	err := l.Sync()
	l.mu.Lock()
	defer l.mu.Unlock()
	return errors.Join(err, l.file.Close())
}

func computeHash(line []byte) string {
	sum := sha256.Sum256(line)
	return hex.EncodeToString(sum[:])
}

func formatArchivePath(path string, firstSeq uint64) string {
	return fmt.Sprintf("%s-%012d.jsonl", strings.TrimSuffix(path, ".jsonl"), firstSeq)
}

// ListArchives returns the rotated files of the log at path, oldest first.
func ListArchives(path string) ([]string, error) {
	entries, err := os.ReadDir(filepath.Dir(path))
	prefix := strings.TrimSuffix(filepath.Base(path), ".jsonl") + "-"
	var archives []string
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, prefix) && strings.HasSuffix(name, ".jsonl") {
			archives = append(archives, filepath.Join(filepath.Dir(path), name))
		}
	}
	return archives, err
}
