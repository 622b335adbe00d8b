package web

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/httpclient"
)

func parseHostname(authority string) string {
	return strings.ToLower((&url.URL{Host: authority}).Hostname())
}

// checkHostAndOrigin returns a handler that rejects cross-origin requests and unknown host names, and passes other
// requests to next. DNS rebinding requires a name, so an IP address is always allowed as Host.
func (s *service) checkHostAndOrigin(next http.Handler) http.Handler {
	allowedNames := []string{"localhost"}
	allowedOrigins := []string{}
	for _, allowedHost := range s.AllowedHosts {
		allowedNames = append(allowedNames, parseHostname(allowedHost))
		allowedOrigins = append(allowedOrigins, strings.ToLower(allowedHost))
	}
	if publicURL, err := url.Parse(s.PublicURL); err == nil {
		allowedNames = append(allowedNames, parseHostname(publicURL.Host))
		allowedOrigins = append(allowedOrigins, strings.ToLower(publicURL.Host))
	}
	isAllowedOrigin := func(r *http.Request) bool {
		origin, err := url.Parse(strings.ToLower(r.Header.Get("Origin")))
		return r.Header.Get("Origin") == "" ||
			(err == nil && origin.Host != "" &&
				(strings.EqualFold(origin.Host, r.Host) || slices.Contains(allowedOrigins, origin.Host)))
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := parseHostname(r.Host)
		switch _, parseErr := netip.ParseAddr(host); {
		case parseErr != nil && !slices.Contains(allowedNames, host):
			writeError(
				w,
				errcode.Errorf(
					errcode.Forbidden,
					"the host name %q is not allowed; start the farm with --allowed-host to allow it",
					host,
				),
			)
		case !isAllowedOrigin(r), isCrossOriginFetch(r):
			writeError(
				w,
				errcode.Errorf(
					errcode.Forbidden,
					"cross-origin requests are not allowed (Origin %.64q, Sec-Fetch-Site %.16q)",
					r.Header.Get("Origin"),
					r.Header.Get("Sec-Fetch-Site"),
				),
			)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// isCrossOriginFetch reports whether r is a cross-origin request, even one without an Origin header, such as for an
// embedded image. Navigation is allowed.
func isCrossOriginFetch(r *http.Request) bool {
	site := r.Header.Get("Sec-Fetch-Site")
	isNavigation := r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Mode") == "navigate"
	return (site == "cross-site" || site == "same-site") && !isNavigation
}

// withAuthentication calls next with the caller that authenticate returns in the request's context.
func withAuthentication(authenticate func(*http.Request) (access.Caller, error), next http.HandlerFunc) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, err := authenticate(r)
		if err != nil {
			writeError(w, err)
			return
		}
		if r.Header.Get(httpclient.HeaderAsAgent) != "" {
			caller = caller.AsAgent()
		}
		next(w, r.WithContext(access.WithCaller(r.Context(), caller)))
	})
}
