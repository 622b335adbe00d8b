package knowledge

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/fleetapi"
	"github.com/printherd/printherd/bus/api/historyapi"
	"github.com/printherd/printherd/bus/api/queueapi"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/internal/knowledge"
)

const (
	historyPageSize = 4000
	historyWindow   = 7 * 24 * time.Hour
	// maxRowDelay is the maximum delay between a row's timestamp and its appearance in the history.
	maxRowDelay = time.Minute
)

func hasLostParts(a queueapi.Attempt) bool {
	return a.State == queueapi.AttemptFailed ||
		(a.State != queueapi.AttemptNotStarted && a.GoodPartCount != nil && *a.GoodPartCount < a.PartCount)
}

// readHistory calls visit for every history row that matches the query in, newest first.
func readHistory(ctx context.Context, conn *bus.Conn, in historyapi.HistoryInput, visit func(queueapi.Attempt)) error {
	in.Limit = historyPageSize
	return historyapi.WalkHistory(in, func(in historyapi.HistoryInput) (historyapi.History, error) {
		return historyapi.HistoryListOp.Call(ctx, operation.BusClient{Conn: conn}, in)
	}, func(page historyapi.History) {
		for _, a := range page.Attempts {
			visit(a)
		}
	})
}

// addHistory sets the counts in facts that distinguish a printer that fails many files from a file that fails on many
// printers. It returns a note on the recent prints of printer, or on why they could not be read.
func (s *service) addHistory(
	ctx context.Context,
	printer fleetapi.PrinterDetail,
	facts *knowledge.PrinterConditions,
) (note string) {
	failedFiles := map[string]bool{}
	printCount := 0
	failedCount := 0
	err := readHistory(ctx, s.conn, historyapi.HistoryInput{PrinterID: printer.ID}, func(a queueapi.Attempt) {
		if a.State != queueapi.AttemptNotStarted {
			printCount++
		}
		if hasLostParts(a) {
			failedFiles[a.FileID], failedCount = true, failedCount+1
		}
	})
	if err == nil && printer.Print.FileID != "" {
		facts.FailedPrinterCount, err = s.failedFiles.countFailedPrinters(ctx, s.conn, printer.Print.FileID)
	}
	if err != nil {
		return fmt.Sprintf("Its history could not be read: %v", err)
	}
	facts.FailedFileCount = len(failedFiles)
	if printCount == 0 {
		return "It has no counted prints in the last week to compare with."
	}
	return fmt.Sprintf("%d of its last %d counted prints, within a week, lost parts.", failedCount, printCount)
}

// failedFileCache records the printers on which each file lost parts within historyWindow, so that the farm's full
// history is read only once.
type failedFileCache struct {
	mu           sync.Mutex
	readAt       time.Time
	lastFailedAt map[filePrinterKey]time.Time
}

type filePrinterKey struct{ fileID, printerID string }

func (c *failedFileCache) countFailedPrinters(
	ctx context.Context,
	conn *bus.Conn,
	fileID string,
) (printerCount int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	since := c.readAt.Add(-maxRowDelay)
	if now.Sub(since) > historyWindow || since.After(now) {
		since = now.Add(-historyWindow)
		c.lastFailedAt = map[filePrinterKey]time.Time{}
	}
	err = readHistory(ctx, conn, historyapi.HistoryInput{Since: since.Format(time.RFC3339)}, func(a queueapi.Attempt) {
		if key := (filePrinterKey{a.FileID, a.PrinterID}); hasLostParts(a) && a.ClosedAt.After(c.lastFailedAt[key]) {
			c.lastFailedAt[key] = a.ClosedAt
		}
	})
	if err != nil {
		return 0, err
	}
	c.readAt = now
	maps.DeleteFunc(
		c.lastFailedAt,
		func(_ filePrinterKey, failedAt time.Time) bool { return now.Sub(failedAt) > historyWindow },
	)
	for key := range c.lastFailedAt {
		if key.fileID == fileID {
			printerCount++
		}
	}
	return printerCount, nil
}
