package printer

import (
	"slices"
	"strings"
)

// IsNamed reports whether any of names is the printer's id or one of its groups, in any letter case.
func IsNamed(id string, groups []string, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		return strings.EqualFold(name, id) || IsInGroup(groups, name)
	})
}

// IsInGroup reports whether name is one of groups, in any letter case.
func IsInGroup(groups []string, name string) bool {
	return slices.ContainsFunc(groups, func(group string) bool { return strings.EqualFold(group, name) })
}

// Ref is the input of an operation that needs only a printer.
type Ref struct {
	PrinterID string `json:"printer" maxlen:"64" doc:"A printer's id, from printer_list."`
}
