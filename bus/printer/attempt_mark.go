package printer

import (
	"path"
	"strings"

	"github.com/printherd/printherd/bus/wire"
)

// AttemptMark precedes the attempt id at the end of the name of each file that the queue uploads to a printer. The
// digit prevents a false match with a name such as desk-phoneholderxxl.
const AttemptMark = "-ph0"

// TrimAttemptMark returns the title that precedes AttemptMark in name, or name unchanged if HasAttemptMark is false.
func TrimAttemptMark(name string) string {
	if !HasAttemptMark(name) {
		return name
	}
	title, _, _ := strings.CutLast(path.Base(name), AttemptMark)
	return title
}

// HasAttemptMark reports whether name, without its extension, ends in AttemptMark and an attempt id.
func HasAttemptMark(name string) bool {
	stem, _, _ := strings.Cut(path.Base(name), ".")
	idIndex := max(0, len(stem)-wire.IDLength)
	return strings.HasSuffix(stem[:idIndex], AttemptMark) &&
		strings.Trim(stem[idIndex:], "abcdefghijklmnopqrstuvwxyz234567") == ""
}
