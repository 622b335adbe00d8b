package broker

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/ratelimit"
	"github.com/printherd/printherd/internal/storage/apitoken"
	"github.com/printherd/printherd/internal/storage/auditlog"
)

var apiTokenPattern = regexp.MustCompile(apitoken.Pattern)

const (
	maxLogFileBytes = 16 << 20
	// maxBacklog bounds the lines that are buffered while writes fail. Lines of stop calls are exempt.
	maxBacklog = 10_000
	// routineBurstLimit and routineRatePerSecond limit the log lines for calls without side effects. Calls above the
	// rate are only counted, so that a flood cannot fill the disk.
	routineBurstLimit, routineRatePerSecond = 600, 1
	// maxLinesSearched limits the lines that one action_log call reads, so that a filter without matches still responds
	// quickly.
	maxLinesSearched = 500_000
)

// LogPath returns the path of the action log in dataDir.
func LogPath(dataDir string) string { return filepath.Join(dataDir, "actions.jsonl") }

// actionLog is the hash-chained file, with a backlog of the lines that could not be written.
type actionLog struct {
	path        string
	conn        *bus.Conn
	file        *auditlog.Log
	callCounter *prometheus.CounterVec
	// routineRateLimiter and suppressedCounts are keyed by an entry that has only the caller, role, operation, class
	// and decision.
	routineRateLimiter *ratelimit.KeyedLimiter[brokerapi.AuditEntry]

	writeMu          sync.Mutex // held across writes, which a failing disk can block
	mu               sync.Mutex
	backlog          [][]byte
	suppressedCounts map[brokerapi.AuditEntry]int
}

func openActionLog(path string, conn *bus.Conn) (*actionLog, error) {
	file, err := auditlog.Open(path, maxLogFileBytes)
	if err != nil {
		return nil, fmt.Errorf("open action log %q: %w", path, err)
	}
	log := &actionLog{path: path, conn: conn, file: file, callCounter: prometheus.NewCounterVec(
		prometheus.CounterOpts{
			Name: "printherd_calls_total",
			Help: "Action log entries, by class and decision.",
		}, []string{"class", "decision"})}
	log.routineRateLimiter = ratelimit.NewKeyedLimiter[brokerapi.AuditEntry](routineRatePerSecond, routineBurstLimit)
	log.suppressedCounts = map[brokerapi.AuditEntry]int{}
	conn.Metrics.MustRegister(log.callCounter, prometheus.NewGaugeFunc(
		prometheus.GaugeOpts{
			Name: "printherd_action_log_backlog",
			Help: "Entries buffered because action log writes fail.",
		},
		func() float64 {
			log.mu.Lock()
			defer log.mu.Unlock()
			return float64(len(log.backlog))
		}))
	return log, nil
}

func (l *actionLog) encodeEntry(auditEntry brokerapi.AuditEntry, decision brokerapi.Decision) []byte {
	auditEntry.Time = time.Now().UTC()
	auditEntry.Decision = decision
	// A caller can pass a token as another argument, and an error may quote it.
	redactAndTruncate := func(text string, limit int) string {
		return fmt.Sprintf("%.*s", limit, apiTokenPattern.ReplaceAllLiteralString(text, "<token>"))
	}
	auditEntry.Operation, auditEntry.RequestID, auditEntry.PrinterID = redactAndTruncate(
		auditEntry.Operation,
		64,
	), redactAndTruncate(
		auditEntry.RequestID,
		64,
	), redactAndTruncate(
		auditEntry.PrinterID,
		64,
	)
	auditEntry.Summary = redactAndTruncate(auditEntry.Summary, 300)
	l.callCounter.WithLabelValues(string(auditEntry.Class), string(decision)).Inc()
	line, _ := wire.Marshal(auditEntry)
	return line
}

// appendEntry logs auditEntry with decision, for an event that does not require durability, such as the end of a
// request. It never fails.
func (l *actionLog) appendEntry(auditEntry brokerapi.AuditEntry, decision brokerapi.Decision) {
	l.enqueue(l.encodeEntry(auditEntry, decision), auditEntry.Class.IsStop())
	_ = l.flush(nil)
}

// appendRateLimitedEntry logs auditEntry with decision like appendEntry, for a read or a rejection, which a caller can
// repeat without limit.
func (l *actionLog) appendRateLimitedEntry(auditEntry brokerapi.AuditEntry, decision brokerapi.Decision) {
	key := brokerapi.AuditEntry{
		Caller:   auditEntry.Caller,
		Role:     auditEntry.Role,
		Class:    auditEntry.Class,
		Decision: decision,
	}
	if auditEntry.Class != "" { // the name of an unknown operation is untrusted input
		key.Operation = auditEntry.Operation
	}
	if l.routineRateLimiter.Allow(key) {
		l.appendEntry(auditEntry, decision)
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.suppressedCounts[key]++
}

// flushSuppressedCounts writes one line for each key of suppressedCounts, and resets the counts.
func (l *actionLog) flushSuppressedCounts() {
	l.mu.Lock()
	counts := maps.Clone(l.suppressedCounts)
	clear(l.suppressedCounts)
	l.mu.Unlock()
	for key, count := range counts {
		key.Summary = fmt.Sprintf("%d more such calls, too many to list", count)
		l.appendEntry(key, key.Decision)
	}
}

// recordError logs auditEntry for a call that failed with err, and returns err.
func (l *actionLog) recordError(auditEntry brokerapi.AuditEntry, err error) error {
	decision := brokerapi.DecisionFailed
	switch errcode.CodeOf(err) {
	case errcode.PolicyOff:
		decision = brokerapi.DecisionOff
		auditEntry.DecidedBy = policyActor
	case errcode.Forbidden, errcode.RateLimited:
		decision = brokerapi.DecisionDenied
		auditEntry.DecidedBy = policyActor
	}
	auditEntry.Summary = err.Error()
	l.appendRateLimitedEntry(auditEntry, decision)
	return err
}

// commitEntry writes and syncs auditEntry with decision before its call runs. If isEssential, it returns nil regardless
// of the write's result, after at most essentialWriteTimeout.
func (l *actionLog) commitEntry(auditEntry brokerapi.AuditEntry, decision brokerapi.Decision, isEssential bool) error {
	line := l.encodeEntry(auditEntry, decision)
	if !isEssential {
		return store.WrapError("call refused: write the action log", l.flushAndSync(line))
	}
	l.enqueue(line, auditEntry.Class.IsStop())
	writeDone := make(chan struct{})
	l.conn.Go(func(context.Context) {
		defer close(writeDone)
		if err := l.flushAndSync(nil); err != nil {
			l.conn.Log.Error(
				"action log write failed; the essential call proceeds and its entry is buffered",
				"error",
				err,
			)
		}
	})
	select {
	case <-writeDone:
	case <-time.After(essentialWriteTimeout):
	}
	return nil
}

func (l *actionLog) enqueue(line []byte, ignoreLimit bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if ignoreLimit || len(l.backlog) < maxBacklog {
		l.backlog = append(l.backlog, line)
	}
}

func (l *actionLog) flushAndSync(finalLine []byte) error {
	if err := l.flush(finalLine); err != nil {
		return err
	}
	return l.file.Sync()
}

// flush writes the backlog in order, and then finalLine if it is not nil.
func (l *actionLog) flush(finalLine []byte) error {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	l.mu.Lock()
	pendingLines := l.backlog
	l.mu.Unlock()
	for _, line := range pendingLines {
		if err := l.file.Append(line); err != nil {
			return err
		}
		l.mu.Lock()
		l.backlog = l.backlog[1:]
		l.mu.Unlock()
	}
	if finalLine == nil {
		return nil
	}
	return l.file.Append(finalLine)
}

// flushAndRotate retries the backlog and deletes the archives older than retention. The newest archive is kept, since
// its name identifies where the retained hash chain begins.
func (l *actionLog) flushAndRotate(now time.Time, retention time.Duration) {
	l.flushSuppressedCounts()
	_ = l.flush(nil)
	if retention == 0 {
		return
	}
	// Also rotate by age: at a low call rate a file would take years to reach maxLogFileBytes, and no line could be
	// deleted until then.
	if firstTime, found := l.readFirstLineTime(); found && now.Sub(firstTime) > retention/4 {
		_ = l.file.Rotate()
	}
	if archives, _ := auditlog.ListArchives(l.path); len(archives) > 1 {
		if info, err := os.Stat(archives[0]); err == nil && now.Sub(info.ModTime()) > retention {
			_ = os.Remove(archives[0])
		}
	}
}

func (l *actionLog) readFirstLineTime() (_ time.Time, found bool) {
	file, err := os.Open(l.path)
	if err != nil {
		return time.Time{}, false
	}
	defer file.Close()
	var firstEntry brokerapi.AuditEntry
	err = json.NewDecoder(file).Decode(&firstEntry)
	return firstEntry.Time, err == nil
}

func (l *actionLog) close() {
	l.flushSuppressedCounts()
	if err := l.flushAndSync(nil); err != nil {
		l.conn.Log.Error(
			"failed to flush the action log on close; buffered entries were lost",
			"lines",
			len(l.backlog),
			"error",
			err,
		)
	}
	_ = l.file.Close()
}

func (l *actionLog) listRecentEntries(
	_ context.Context,
	_ access.Caller,
	in brokerapi.ActionLogInput,
) (brokerapi.ActionLog, error) {
	var result brokerapi.ActionLog
	printerPattern := []byte(`"printer":` + strconv.Quote(in.PrinterID))
	readClassPattern := []byte(`"class":"read"`)
	searchedCount := 0
	err := auditlog.ReadBackward(l.path, func(line []byte) bool {
		var auditEntry brokerapi.AuditEntry
		isMatch := (in.PrinterID == "" || bytes.Contains(line, printerPattern)) &&
			(!in.SkipReads || !bytes.Contains(line, readClassPattern))
		if isMatch && wire.Unmarshal(line, &auditEntry) == nil &&
			(in.Before.IsZero() || auditEntry.Time.Before(in.Before)) {
			result.Entries = append(result.Entries, auditEntry)
		}
		searchedCount++
		return len(result.Entries) < in.Limit && searchedCount < maxLinesSearched
	})
	return result, store.WrapError("read the action log", err)
}
