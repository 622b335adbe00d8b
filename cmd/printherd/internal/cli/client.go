package cli

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/httpclient"
	"github.com/printherd/printherd/cmd/printherd/app"
	"github.com/printherd/printherd/cmd/printherd/internal/paths"
	"github.com/printherd/printherd/cmd/printherd/internal/terminal"
	"github.com/printherd/printherd/internal/storage/apitoken"
)

// clientFlags select the farm that a command calls and the token that it uses.
type clientFlags struct {
	dataFlag  `embed:""`
	URL       string `name:"url" placeholder:"URL" help:"The farm's address. By default, that of the farm running from the data directory."`
	TokenFile string `type:"path" placeholder:"FILE" help:"The file that holds your token; PRINTHERD_TOKEN may hold the token itself. On a terminal, the data directory's operator.token is the default."`
	CAFile    string `name:"ca-file" type:"existingfile" placeholder:"FILE" help:"For a farm with HTTPS: its own PEM certificate, or its issuer's, if this machine does not trust it already."`
}

// newClient returns a client of the farm. It defaults to the operator token only if standard input is a terminal, so
// that a script or an AI client's shell does not obtain operator permissions implicitly.
func (f clientFlags) newClient() (*httpclient.Client, error) {
	if terminal.IsTerminal(os.Stdin) {
		return f.newClientForRole(access.RoleOperator)
	}
	return f.newClientForRole("")
}

// newClientForRole returns a client of the farm that falls back to the data directory's token for role, unless role is
// empty.
func (f clientFlags) newClientForRole(role access.Role) (*httpclient.Client, error) {
	dir := f.resolveActiveDataDir()
	localURL, _ := os.ReadFile(paths.GetAddressPath(dir))
	client := &httpclient.Client{
		URL:   cmp.Or(f.URL, string(localURL), "http://"+app.DefaultListen),
		Token: os.Getenv("PRINTHERD_TOKEN"),
		HTTP:  &http.Client{},
	}
	if !strings.Contains(client.URL, "://") {
		client.URL = "http://" + client.URL
	}
	if f.CAFile != "" {
		pem, err := os.ReadFile(f.CAFile)
		if err != nil {
			return nil, fmt.Errorf("--ca-file: %w", err)
		}
		roots := x509.NewCertPool()
		if !roots.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--ca-file: no PEM certificate can be read from %s", f.CAFile)
		}
		client.HTTP.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}
	}
	path := f.TokenFile
	switch isLocal := strings.TrimRight(client.URL, "/") == string(localURL); {
	case path != "" || client.Token != "":
	case f.URL == "" && !isLocal:
		return nil, errcode.Errorf(
			errcode.Unavailable,
			"no farm is running from %s; start the farm with `printherd serve` or `printherd demo`, or pass --data "+
				"or --url",
			dir,
		)
	case !isLocal && f.DataDir == "":
		// The local token must not be sent to another farm.
		return nil, errcode.Errorf(
			errcode.Unauthorized,
			"missing token for the farm at %s; pass --token-file",
			client.URL,
		)
	case role == "":
		return nil, errcode.Errorf(
			errcode.Unauthorized,
			"standard input is not a terminal, so no token is selected by default; pass --token-file, such as %s",
			apitoken.GetTokenPath(dir, string(access.RoleAgent)),
		)
	default:
		path = apitoken.GetTokenPath(dir, string(role))
	}
	if path != "" {
		token, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("--token-file: %w", err)
		}
		client.Token = strings.TrimSpace(string(token))
	}
	return client, nil
}
