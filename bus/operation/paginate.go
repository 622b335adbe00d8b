package operation

// Paginate returns the elements of items that offset and limit select, and whether more elements follow.
func Paginate[T any](items []T, offset, limit int) (page []T, hasMore bool) {
	remaining := items[min(offset, len(items)):]
	return remaining[:min(limit, len(remaining))], len(remaining) > limit
}
