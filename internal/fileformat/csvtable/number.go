package csvtable

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

var (
	ambiguousNumberPattern = regexp.MustCompile(`^[-+]?[1-9]\d{0,2}[,.]\d{3}$`)
	commaThousandsPattern  = regexp.MustCompile(`^[-+]?\d{1,3}(,\d{3})+(\.\d+)?$`)
	periodThousandsPattern = regexp.MustCompile(`^[-+]?\d{1,3}(\.\d{3})+(,\d+)?$`)
)

// ParseNumber returns the number in the cell of column, which may have a decimal point or comma, any thousands
// separator, and one of units as a suffix. An empty cell is 0. It rejects 1,234 and 1.234, whose value depends on the
// locale.
func (r Row) ParseNumber(column string, units ...string) (float64, error) {
	cell := r.GetText(column)
	digits := strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r) || r == '\'' || r == '’':
			return -1
		case r == '−':
			return '-'
		}
		return unicode.ToLower(r)
	}, cell)
	for _, unit := range units {
		digits = strings.TrimSuffix(digits, unit)
	}
	if cell == "" {
		return 0, nil
	}
	if strings.ContainsAny(digits, ",.") {
		switch separatorCount := strings.Count(digits, ",") + strings.Count(digits, "."); {
		case separatorCount == 1 && len(digits)-strings.IndexAny(digits, ",.") == 4 &&
			ambiguousNumberPattern.MatchString(digits):
			return 0, r.Errorf(
				"%s: %q has an ambiguous thousands or decimal separator; write the number without a thousands "+
					"separator, or with fewer decimals",
				column,
				cell,
			)
		case separatorCount == 1:
			digits = strings.Replace(digits, ",", ".", 1)
		case commaThousandsPattern.MatchString(digits):
			digits = strings.ReplaceAll(digits, ",", "")
		case periodThousandsPattern.MatchString(digits):
			digits = strings.NewReplacer(".", "", ",", ".").Replace(digits)
		}
	}
	n, err := strconv.ParseFloat(digits, 64)
	if err != nil || strings.Trim(digits, "0123456789+-.e") != "" {
		return 0, r.Errorf("%s: %q is not a number", column, cell)
	}
	return n, nil
}

// ParseInteger is like ParseNumber, but requires an integer in column. It accepts 3.0 as 3, because spreadsheets may
// save that form.
func (r Row) ParseInteger(column string) (int, error) {
	n, err := r.ParseNumber(column)
	if err == nil && (n != math.Trunc(n) || math.Abs(n) > math.MaxInt32) {
		return 0, r.Errorf("%s: %q is not an integer", column, r.GetText(column))
	}
	return int(n), err
}
