package cli

import (
	"github.com/printherd/printherd/cmd/printherd/app"
)

// webFlags configure the farm's HTTP listener.
type webFlags struct {
	Listen       string   `default:"127.0.0.1:3977" placeholder:"ADDR" help:"The address of the wall, /mcp, the API and /metrics."`
	PublicURL    string   `name:"public-url" placeholder:"URL" help:"The base of approval, notification and QR links, if users reach the farm at another address."`
	AllowedHosts []string `name:"allowed-host" placeholder:"NAME" help:"An additional host name under which the farm is reached, such as a proxy's."`
	TLSCert      string   `name:"tls-cert" type:"existingfile" and:"tls" placeholder:"FILE" help:"Serve HTTPS with this PEM certificate."`
	TLSKey       string   `name:"tls-key" type:"existingfile" and:"tls" placeholder:"FILE" help:"The certificate's PEM key."`
	toolsFlag    `embed:""`
}

func (f webFlags) buildWebOptions() app.WebOptions {
	return app.WebOptions{
		Listen: f.Listen, PublicURL: f.PublicURL, AllowedHosts: f.AllowedHosts,
		TLSCert: f.TLSCert, TLSKey: f.TLSKey, Tools: f.Tools,
	}
}
