package config

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
)

var (
	siteNamePattern = regexp.MustCompile(`^[A-Za-z0-9_-]{1,48}$`)
	busHostPattern  = regexp.MustCompile(`^[A-Za-z0-9._-]+$`)
)

// Bus configures connections to other machines. If the section is omitted, the bus opens no port.
type Bus struct {
	// Listen is the address to which workers, gauges, extensions and other services connect.
	Listen string `yaml:"listen"`
	// SiteListen is the address to which the Sites connect, as leaf nodes.
	SiteListen string   `yaml:"site_listen"`
	Sites      []string `yaml:"sites"`
	// Host is the name or address by which other machines reach the hub.
	Host string `yaml:"host"`

	// Servers are the nodes of an existing NATS cluster, to use instead of the embedded server.
	Servers      []string `yaml:"servers"`
	CAFile       string   `yaml:"ca_file"`
	ReplicaCount int      `yaml:"replicas"`

	// Site names this process's connector supervisor, if there are several and it has no site credential.
	Site string `yaml:"site"`
}

// Validate returns the first error in the section. The error message begins with the invalid key.
func (b Bus) Validate() error {
	for _, listener := range [][2]string{{"listen", b.Listen}, {"site_listen", b.SiteListen}} {
		if _, _, err := net.SplitHostPort(listener[1]); listener[1] != "" && err != nil {
			return fmt.Errorf("%s: %q is invalid; expected HOST:PORT, such as 0.0.0.0:4222", listener[0], listener[1])
		}
	}
	for i, site := range b.Sites {
		if !siteNamePattern.MatchString(site) || site == "main" || slices.Index(b.Sites, site) != i {
			return fmt.Errorf(
				"sites: %q must be up to 48 letters, digits, hyphens and underscores, listed once, and not main",
				site,
			)
		}
	}
	for i, server := range b.Servers {
		if address, err := url.Parse(
			server,
		); err != nil || address.Host == "" || address.User != nil ||
			(address.Scheme != "tls" && address.Scheme != "nats") {
			return fmt.Errorf(
				"servers: expected tls://HOST:PORT in each entry, without a user or password; entry %d is invalid",
				i+1,
			)
		}
	}
	switch isCluster := len(b.Servers) > 0; {
	case b.Site != "" && !siteNamePattern.MatchString(b.Site):
		return fmt.Errorf("site: %q must be up to 48 letters, digits, hyphens and underscores", b.Site)
	case (len(b.Sites) > 0) != (b.SiteListen != ""):
		return fmt.Errorf(
			"sites: sites and site_listen must be set together, such as [annex] and 0.0.0.0:7422; actual %q and %q",
			b.Sites,
			b.SiteListen,
		)
	case b.Host != "" && net.ParseIP(b.Host) == nil && !busHostPattern.MatchString(b.Host):
		return fmt.Errorf("host: %q must be a host name or an IP address, with no scheme or port", b.Host)
	case isCluster && b.Listen+b.SiteListen != "":
		return errors.New(
			"servers: cannot be combined with listen or site_listen, because clients connect to the cluster " +
				"directly; remove both keys",
		)
	case !isCluster && (b.CAFile != "" || b.ReplicaCount != 0):
		return errors.New(
			"servers: ca_file and replicas require a cluster; list its nodes in servers, or remove both keys",
		)
	case !slices.Contains([]int{0, 1, 3, 5}, b.ReplicaCount):
		return fmt.Errorf("replicas: expected 1, 3 or 5, actual %d", b.ReplicaCount)
	}
	return nil
}
