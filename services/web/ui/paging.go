package ui

import (
	"net/http"
	"strconv"
)

// rowsPerPage is the page size of each list whose length depends on the farm size.
const rowsPerPage = 100

// pagination is the position of a page in a list.
type pagination struct {
	// FirstRow and LastRow are 1-based row numbers.
	FirstRow, LastRow, RowCount int
	// PreviousURL and NextURL are empty if that page does not exist.
	PreviousURL, NextURL string
}

// parseOffset returns the row offset in the query parameter of r named parameter.
func parseOffset(r *http.Request, parameter string) int {
	offset, _ := strconv.Atoi(r.FormValue(parameter))
	return min(max(offset, 0), 1_000_000)
}

// newPagination returns the position among rowCount rows of the page whose offset is in the query parameter of r named
// parameter. Its URLs preserve the other query parameters.
func newPagination(r *http.Request, parameter string, rowCount int) pagination {
	buildURL := func(offset int) string {
		query := r.URL.Query()
		query.Set(parameter, strconv.Itoa(offset))
		return r.URL.Path + "?" + query.Encode()
	}
	// The list may have become shorter since the URL was generated.
	offset := min(parseOffset(r, parameter), rowCount)
	p := pagination{FirstRow: offset + 1, LastRow: min(offset+rowsPerPage, rowCount), RowCount: rowCount}
	if offset > 0 {
		p.PreviousURL = buildURL(max(offset-rowsPerPage, 0))
	}
	if p.LastRow < rowCount {
		p.NextURL = buildURL(p.LastRow)
	}
	return p
}

// paginate returns the page of rows whose offset is in the query parameter of r named parameter, and its position.
func paginate[T any](r *http.Request, parameter string, rows []T) ([]T, pagination) {
	p := newPagination(r, parameter, len(rows))
	return rows[p.FirstRow-1 : p.LastRow], p
}
