package queue

import "github.com/printherd/printherd/services/queue/internal/match"

// findBlockReason returns the block reason of jobEntry on p. It extends match.Matcher.FindBlockReason with the check of
// the job's pauses at the current time.
func (q *queue) findBlockReason(jobEntry *jobState, p *printerState) match.BlockReason {
	reason := q.matcher.FindBlockReason(&jobEntry.Candidate, &p.Target)
	if reason == match.NotBlocked && !q.arePausesStaffed(jobEntry, p, 0) {
		return match.PauseUnstaffed
	}
	return reason
}

// findClosestPrinters returns the greatest block reason of jobEntry and the printers that have it. It stops once limit
// printers are not blocked.
func (q *queue) findClosestPrinters(
	jobEntry *jobState,
	limit int,
) (closestReason match.BlockReason, printers []*printerState) {
	candidates := q.rankedPrinters
	if len(jobEntry.Printers) > 0 {
		candidates = nil
		for _, id := range jobEntry.Printers {
			if p, err := q.findPrinter(id); err == nil {
				candidates = append(candidates, p)
			}
		}
	}
	for _, p := range candidates {
		switch reason := q.findBlockReason(jobEntry, p); {
		case reason > closestReason:
			closestReason = reason
			printers = append(printers[:0], p)
		case reason == closestReason:
			printers = append(printers, p)
		}
		if closestReason == match.NotBlocked && len(printers) >= limit {
			break
		}
	}
	return closestReason, printers
}
