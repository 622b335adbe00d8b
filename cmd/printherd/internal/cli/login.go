package cli

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/skip2/go-qrcode"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/webapi"
	"github.com/printherd/printherd/cmd/printherd/internal/terminal"
	"github.com/printherd/printherd/internal/storage/apitoken"
	"github.com/printherd/printherd/internal/textformat"
)

type loginCommand struct {
	Viewer             bool `help:"Sign in with the data directory's viewer token, for a read-only display."`
	SignOutAll         bool `env:"-" help:"Instead, sign out every browser that this token signed in."`
	clientCommandFlags `embed:""`
}

func (c *loginCommand) Help() string {
	return "The browser has the role of your token, until it signs out or the token is " +
		"revoked.\n\nExamples:\n\n\tprintherd login\n\tprintherd login --viewer"
}

func (c *loginCommand) Run(ctx context.Context, streams *console) error {
	if c.Viewer && c.TokenFile+c.URL != "" {
		return &exitError{
			2,
			"--viewer requires a local farm and its default token; otherwise pass a viewer token with --token-file",
		}
	} else if c.Viewer {
		c.TokenFile = apitoken.GetTokenPath(c.resolveActiveDataDir(), string(access.RoleViewer))
	}
	return c.runSession(streams, func(session clientSession) error {
		if c.SignOutAll {
			result, err := session.client.CallRoute[webapi.SignOutResult](ctx, http.MethodDelete, webapi.SessionsPath)
			if err != nil {
				return err
			}
			return session.printResponse(result, func(io.Writer) {
				session.printLinef("Ended %s.", textformat.FormatCount(result.RevokedCount, "sign-in"))
			})
		}
		link, err := session.client.CallRoute[webapi.SignInLink](ctx, http.MethodPost, webapi.SessionsPath)
		if err != nil {
			return err
		}
		return session.printResponse(link, func(out io.Writer) {
			session.printLinef("%s", link.URL)
			fmt.Fprintf(session.Err, "It works once, until %s.\n", link.ExpiresAt.Local().Format(time.Kitchen))
			if isLoopbackURL(link.URL) {
				fmt.Fprintln(
					session.Err,
					"Only the farm's own machine can open it. For a phone, start the farm with --listen and "+
						"--public-url.",
				)
			}
			if code, err := qrcode.New(link.URL, qrcode.Low); err == nil && terminal.IsTerminal(out) {
				// Force black on white regardless of the terminal theme, because some scanners cannot read inverted
				// codes.
				for line := range strings.Lines(code.ToSmallString(true)) {
					fmt.Fprintf(out, "\x1b[30;107m%s\x1b[0m\n", strings.TrimSuffix(line, "\n"))
				}
			}
		})
	})
}

func isLoopbackURL(link string) bool {
	parsed, err := url.Parse(link)
	if err != nil {
		return false
	}
	address, _ := netip.ParseAddr(parsed.Hostname())
	return address.IsLoopback() || parsed.Hostname() == "localhost"
}
