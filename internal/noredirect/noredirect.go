// Package noredirect creates the HTTP clients for the addresses in the farm's configuration.
package noredirect

import "net/http"

// NewClient returns an HTTP client that uses transport and returns a redirect as the response. Following a redirect
// would send the request, including any secret, to an address that is not in the configuration.
func NewClient(transport http.RoundTripper) *http.Client {
	return &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}
