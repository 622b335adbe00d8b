package queue

import "slices"

// isListedIn reports whether names, a printer list of the configuration, contains the printer's ID or one of its
// groups. Unlike matchesName it is case-sensitive, as is the configuration's check of those lists: an eject script must
// not run on a group whose name differs only in case.
func (p *printerState) isListedIn(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return name == p.ID || slices.Contains(p.Groups, name) })
}
