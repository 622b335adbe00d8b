package historyapi

import "github.com/printherd/printherd/bus/operation"

// The operations of the history service that other packages call.
const (
	HistoryListOp     operation.ReadOp[HistoryInput, History]   = "history_list"
	PrinterTimelineOp operation.ReadOp[TimelineInput, Timeline] = "printer_timeline"
)
