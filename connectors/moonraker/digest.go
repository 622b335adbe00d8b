package moonraker

import (
	"bytes"
	"crypto/sha256"
	"hash"
)

// gcodeDigest hashes a file's executable G-code. It excludes comments, blank lines and object labels, which Moonraker's
// object processing adds and removes.
type gcodeDigest struct {
	hash hash.Hash
	line []byte
}

func newGCodeDigest() *gcodeDigest { return &gcodeDigest{hash: sha256.New()} }

func (d *gcodeDigest) Write(p []byte) (int, error) {
	const maxLineBytes = 1 << 20
	for chunk := range bytes.Lines(p) {
		d.line = append(d.line, chunk...)
		if chunk[len(chunk)-1] == '\n' || len(d.line) > maxLineBytes {
			d.flushLine()
		}
	}
	return len(p), nil
}

func (d *gcodeDigest) flushLine() {
	command, _, _ := bytes.Cut(d.line, []byte{';'})
	command = bytes.TrimSpace(command)
	if len(command) > 0 && !bytes.HasPrefix(command, []byte("EXCLUDE_OBJECT_")) &&
		!bytes.HasPrefix(command, []byte("M486")) {
		d.hash.Write(append(command, '\n'))
	}
	d.line = d.line[:0]
}

func (d *gcodeDigest) isEqual(other *gcodeDigest) bool {
	d.flushLine()
	other.flushLine()
	return bytes.Equal(d.hash.Sum(nil), other.hash.Sum(nil))
}
