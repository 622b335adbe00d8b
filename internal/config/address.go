package config

import (
	"cmp"
	"net"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
)

// ParseHTTPURL returns text as a URL, and reports whether it is an http or https URL that has a host, a valid port and
// no credentials.
func ParseHTTPURL(text string) (*url.URL, bool) {
	u, err := url.Parse(text)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" || u.User != nil {
		return nil, false
	}
	_, err = strconv.ParseUint(cmp.Or(u.Port(), "80"), 10, 16)
	return u, err == nil
}

// SplitPort returns port 0, and address unchanged, unless address is a host and a valid port.
func SplitPort(address string) (host string, port int) {
	host, portText, splitErr := net.SplitHostPort(strings.TrimSpace(address))
	number, parseErr := strconv.ParseUint(portText, 10, 16)
	if splitErr != nil || parseErr != nil || number == 0 {
		return address, 0
	}
	return host, int(number)
}

// ResolvePath returns path relative to directory, unless path is empty or absolute.
func ResolvePath(directory, path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(directory, path)
}
