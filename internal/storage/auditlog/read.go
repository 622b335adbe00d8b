package auditlog

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
)

const blockBytes = 64 << 10

// ReadBackward calls visit with each line of path and then of its archives, newest first, until visit returns false.
// visit must not retain line.
func ReadBackward(path string, visit func(line []byte) bool) error {
	archives, err := ListArchives(path)
	if err != nil {
		return err
	}
	for _, name := range slices.Backward(append(archives, path)) {
		shouldContinue, err := readFileBackward(name, visit)
		if !errors.Is(err, fs.ErrNotExist) && (err != nil || !shouldContinue) {
			return err
		}
	}
	return nil
}

func readFileBackward(path string, visit func([]byte) bool) (shouldContinue bool, err error) {
	file, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer file.Close()
	end, err := findCompleteLinesEnd(file)
	var partialLine, block []byte
	for err == nil && end > 0 {
		start := max(0, end-blockBytes)
		block = slices.Grow(block[:0], blockBytes)[:end-start]
		if _, err := file.ReadAt(block, start); err != nil {
			return false, err
		}
		block, end = append(block, partialLine...), start
		lines := block
		for len(lines) > 0 {
			lineStart := bytes.LastIndexByte(lines[:len(lines)-1], '\n') + 1
			if lineStart == 0 && start > 0 {
				break
			}
			if !visit(lines[lineStart : len(lines)-1]) {
				return false, nil
			}
			lines = lines[:lineStart]
		}
		partialLine = append(partialLine[:0], lines...)
	}
	return true, err
}

// findCompleteLinesEnd returns the offset after the file's last newline.
func findCompleteLinesEnd(file *os.File) (int64, error) {
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	block := make([]byte, 4096)
	for end := info.Size(); end > 0; {
		start := max(0, end-int64(len(block)))
		if _, err := file.ReadAt(block[:end-start], start); err != nil {
			return 0, err
		}
		if i := bytes.LastIndexByte(block[:end-start], '\n'); i >= 0 {
			return start + int64(i) + 1, nil
		}
		end = start
	}
	return 0, nil
}

// Verify checks the chain of the log at path from the oldest retained file, and returns its line count and the Head of
// its last line. Truncation at the end leaves a valid chain, and is detectable only by comparison with a Head that was
// recorded elsewhere.
func Verify(path string) (lineCount int, head Head, err error) {
	archives, err := ListArchives(path)
	if err != nil {
		return 0, head, err
	}
	for _, name := range append(archives, path) {
		file, err := os.Open(name)
		if err != nil {
			return lineCount, head, err
		}
		reader := bufio.NewReader(file)
		for lineNumber := 1; err == nil; lineNumber++ {
			var line []byte
			line, err = reader.ReadBytes('\n')
			if err != nil {
				break
			}
			head, err = verifyLine(head, line, func(seq uint64) bool { return name == formatArchivePath(path, seq) })
			if err != nil {
				err = fmt.Errorf("%s, line %d: %w", name, lineNumber, err)
			}
			lineCount++
		}
		_ = file.Close()
		if !errors.Is(err, io.EOF) {
			return lineCount, head, err
		}
	}
	return lineCount, head, nil
}

func verifyLine(previous Head, line []byte, isArchiveStart func(seq uint64) bool) (Head, error) {
	var head Head
	hashIndex := bytes.LastIndex(line, []byte(hashMember))
	switch {
	case hashIndex < 0 || json.Unmarshal(line, &head) != nil:
		return head, errors.New("the line is not a valid log entry; expected a JSON object with seq, prev and hash")
	case string(line[hashIndex:]) != hashMember+computeHash(line[:hashIndex])+"\"}\n":
		return head, fmt.Errorf("hash mismatch: the line was modified after it was written (seq %d)", head.Seq)
	case previous.Seq == 0 && isArchiveStart(head.Seq):
		return head, nil
	case head.Seq != previous.Seq+1 || head.Prev != previous.Hash:
		return head, fmt.Errorf(
			"the hash chain is broken between seq %d and seq %d: lines were removed, added or moved",
			previous.Seq,
			head.Seq,
		)
	}
	return head, nil
}
