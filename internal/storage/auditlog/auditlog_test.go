package auditlog

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func appendEntries(t *testing.T, path string, maxFileBytes int64, firstNumber, lastNumber int) {
	t.Helper()
	log, err := Open(path, maxFileBytes)
	for n := firstNumber; err == nil && n <= lastNumber; n++ {
		err = log.Append(fmt.Appendf(nil, `{"n":%d,"pad":%q}`, n, strings.Repeat("x", n%300)))
	}
	if err != nil || log.Close() != nil {
		t.Fatal(err)
	}
}

func TestChainContinuesAfterRotationRestartAndPartialLine(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log.jsonl")
	appendEntries(t, path, 100_000, 1, 700)
	content, _ := os.ReadFile(path)
	_ = os.WriteFile(path, append(content, `{"n":701,"pa`...), 0o600)
	appendEntries(t, path, 100_000, 701, 1000)
	archives, _ := ListArchives(path)
	if lineCount, head, err := Verify(path); err != nil || lineCount != 1000 || head.Seq != 1000 || len(archives) < 2 {
		t.Fatalf(
			"expected 1000 lines in at least 2 archives, actual %d lines in %d archives, head %+v: %v",
			lineCount,
			len(archives),
			head,
			err,
		)
	}
	expected := 1000
	if err := ReadBackward(path, func(line []byte) bool {
		expected--
		return bytes.HasPrefix(line, fmt.Appendf(nil, `{"n":%d,`, expected+1)) && bytes.HasSuffix(line, []byte(`"}`))
	}); err != nil || expected != 0 {
		t.Errorf("expected ReadBackward to visit every line, actual stop at %d and error %v", expected, err)
	}
	_ = os.Remove(archives[0])
	if extractError(Verify(path)) != nil {
		t.Error("expected a valid chain after deleting the oldest archive, as retention does")
	}
}

func extractError(_ int, _ Head, err error) error { return err }

func TestVerifyReportsTamperedLine(t *testing.T) {
	for expected, tamper := range map[string]func([]string) []string{
		"line 3: hash mismatch":            func(lines []string) []string { lines[2] = strings.Replace(lines[2], `"n":3`, `"n":9`, 1); return lines },
		"line 3: the hash chain is broken": func(lines []string) []string { return slices.Delete(lines, 2, 3) },
		"line 1: the hash chain is broken": func(lines []string) []string { return lines[1:] },
		"line 2: the hash chain is broken": func(lines []string) []string { lines[1], lines[2] = lines[2], lines[1]; return lines },
		"line 4: the line is not":          func(lines []string) []string { return slices.Insert(lines, 3, "{}\n") },
	} {
		path := filepath.Join(t.TempDir(), "log.jsonl")
		appendEntries(t, path, 1<<20, 1, 5)
		text, _ := os.ReadFile(path)
		_ = os.WriteFile(path, []byte(strings.Join(tamper(slices.Collect(strings.Lines(string(text)))), "")), 0o600)
		if err := extractError(Verify(path)); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("actual %v, expected %q", err, expected)
		}
	}
}
