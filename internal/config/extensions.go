package config

import (
	"fmt"
	"regexp"
	"slices"
)

var extensionNamePattern = regexp.MustCompile(`^[a-z][a-z0-9]{0,23}$`)

// Extensions names the external programs that may register operations.
type Extensions []string

// Validate returns an error for the first invalid name. A name has no separator, so the operation names of two
// extensions cannot collide.
func (e Extensions) Validate() error {
	for i, name := range e {
		if !extensionNamePattern.MatchString(name) {
			return fmt.Errorf(
				"%d: %.40q is not a valid name; expected up to 24 lower-case letters and digits, starting with a "+
					"letter",
				i,
				name,
			)
		}
		if slices.Contains(e[:i], name) {
			return fmt.Errorf("%d: %q is listed twice; remove the duplicate", i, name)
		}
	}
	return nil
}
