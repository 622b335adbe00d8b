package ui

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/services/web/session"
)

// redirectCookieName names the cookie that stores the URL that a signed-out browser requested, because the sign-in link
// may open in another tab.
const redirectCookieName = "printherd_next"

func (w *wall) requireSignIn(handle func(http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return func(out http.ResponseWriter, r *http.Request) {
		caller, err := w.Sessions.AuthenticateRequest(r)
		if errcode.CodeOf(err) == errcode.Unauthorized {
			if strings.Contains(r.Header.Get("Accept"), "text/html") {
				setRedirectCookie(out, r.URL.RequestURI(), int(session.LinkTTL.Seconds()))
			}
			w.serveSignInPage(out, r, "")
			return
		}
		if err == nil {
			r = r.WithContext(access.WithCaller(r.Context(), caller))
			err = handle(out, r)
		}
		if err != nil {
			w.serveError(out, r, err)
		}
	}
}

func setRedirectCookie(out http.ResponseWriter, path string, maxAgeSeconds int) {
	http.SetCookie(out, &http.Cookie{
		Name:     redirectCookieName,
		Value:    url.QueryEscape(path),
		Path:     "/",
		MaxAge:   maxAgeSeconds,
		HttpOnly: true,
		SameSite: http.SameSiteLaxMode,
	})
}

// readRedirectPath returns the redirect target after sign-in from the cookie of r. It is always a same-origin path.
func readRedirectPath(r *http.Request) string {
	if cookie, err := r.Cookie(redirectCookieName); err == nil {
		path, _ := url.QueryUnescape(cookie.Value)
		if target, err := url.ParseRequestURI(
			path,
		); err == nil && strings.HasPrefix(target.Path, "/") && !strings.HasPrefix(target.Path, "//") &&
			!strings.Contains(target.Path, `\`) {
			return target.RequestURI()
		}
	}
	return "/"
}

func (w *wall) serveSignInPage(out http.ResponseWriter, r *http.Request, errorMessage string) {
	out.Header().Set("WWW-Authenticate", `Bearer realm="printherd"`)
	w.writePage(out, r, http.StatusUnauthorized, page{Title: "Sign in", Name: "sign-in", Data: errorMessage})
}

// serveSignInLinkPage serves the page for the sign-in link in r. It does not redeem the link, so that a chat client's
// link preview does not consume it.
func (w *wall) serveSignInLinkPage(out http.ResponseWriter, r *http.Request) {
	w.writePage(out, r, http.StatusOK, page{
		Title: "Sign in",
		Name:  "sign-in-link",
		Data:  session.LinkPath + r.PathValue("secret"),
	})
}

func (w *wall) handleSignIn(out http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(out, r.Body, 4096)
	token := strings.TrimSpace(r.PostFormValue("key"))
	var err error
	if _, secret, isLink := strings.Cut(token, session.LinkPath); isLink {
		token, err = w.Sessions.RedeemLink(r.Context(), secret)
		if err != nil {
			// A user who opens a link a second time already has a session.
			if _, sessionErr := w.Sessions.AuthenticateRequest(r); sessionErr == nil {
				http.Redirect(out, r, "/", http.StatusSeeOther)
				return
			}
		}
	}
	if err == nil {
		_, err = w.Sessions.Authenticate(r, token)
	}
	var secret string
	if err == nil {
		secret, err = w.Sessions.CreateSession(r.Context(), token)
	}
	if err != nil {
		w.serveSignInPage(out, r, err.Error())
		return
	}
	session.SetCookie(out, r, secret)
	setRedirectCookie(out, "", -1)
	http.Redirect(out, r, readRedirectPath(r), http.StatusSeeOther)
}

func (w *wall) handleSignOut(out http.ResponseWriter, r *http.Request) {
	_, err := w.Sessions.AuthenticateRequest(r)
	if err == nil {
		err = w.Sessions.DeleteSession(r.Context(), session.ReadSecret(r))
	}
	if err != nil && errcode.CodeOf(err) != errcode.Unauthorized {
		w.serveError(out, r, err)
		return
	}
	session.SetCookie(out, r, "")
	http.Redirect(out, r, "/", http.StatusSeeOther)
}
