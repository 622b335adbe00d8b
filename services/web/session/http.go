package session

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/brokerapi"
	"github.com/printherd/printherd/bus/errcode"
)

const maxTokenBytes = 256

// Authenticate returns the owner of token.
func (s *Store) Authenticate(r *http.Request, token string) (access.Caller, error) {
	if len(token) > maxTokenBytes {
		return access.Caller{}, errcode.Errorf(
			errcode.Unauthorized,
			"token length %d exceeds the limit of %d bytes",
			len(token),
			maxTokenBytes,
		)
	}
	return brokerapi.Authenticate.Request(r.Context(), s.conn, strings.TrimSpace(token))
}

// ParseBearerToken returns the bearer token of r, or "".
func ParseBearerToken(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// AuthenticateBearer returns the owner of the bearer token of r. It ignores cookies.
func (s *Store) AuthenticateBearer(r *http.Request) (access.Caller, error) {
	if token := ParseBearerToken(r); token != "" {
		return s.Authenticate(r, token)
	}
	return access.Caller{}, errcode.Errorf(
		errcode.Unauthorized,
		"bearer token is missing; send `Authorization: Bearer TOKEN`; the data directory contains operator.token, "+
			"agent.token and viewer.token",
	)
}

// AuthenticateRequest returns the caller of r, identified by its bearer token or else its cookie. A foreign Origin must
// already have been rejected.
func (s *Store) AuthenticateRequest(r *http.Request) (access.Caller, error) {
	secret := ReadSecret(r)
	if secret == "" || r.Header.Get("Authorization") != "" {
		return s.AuthenticateBearer(r)
	}
	// Browsers send Origin with every state-changing request.
	if r.Method != http.MethodGet && r.Method != http.MethodHead && r.Header.Get("Origin") == "" {
		return access.Caller{}, errcode.Errorf(
			errcode.Forbidden,
			"the session cookie is valid only for same-origin requests with an Origin header; send a bearer token "+
				"instead",
		)
	}
	token, err := s.ResolveToken(r.Context(), secret)
	if err != nil {
		return access.Caller{}, err
	}
	return s.Authenticate(r, token)
}

// buildCookieName returns the session cookie's name for r. It includes the port to distinguish farms on one host,
// because cookies are not scoped by port.
func buildCookieName(r *http.Request) string {
	return "printherd_session" + (&url.URL{Host: r.Host}).Port()
}

// ReadSecret returns the secret in the session cookie of r, or "".
func ReadSecret(r *http.Request) string {
	if cookie, err := r.Cookie(buildCookieName(r)); err == nil {
		return cookie.Value
	}
	return ""
}

// SetCookie sets the session cookie to secret, or deletes it if secret is empty.
func SetCookie(w http.ResponseWriter, r *http.Request, secret string) {
	// SameSite=Lax sends the cookie when a user opens a link in a notification.
	cookie := &http.Cookie{
		Name:     buildCookieName(r),
		Value:    secret,
		Path:     "/",
		HttpOnly: true,
		SameSite: http.SameSiteLaxMode,
		MaxAge:   int(TTL.Seconds()),
	}
	cookie.Secure = r.TLS != nil || strings.HasPrefix(r.Header.Get("Origin"), "https://")
	if secret == "" {
		cookie.MaxAge = -1
	}
	http.SetCookie(w, cookie)
}
