package natsserver

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/credential"
)

// IssueCredential returns a credential for user on the farm that options describes. The farm need not be running.
func IssueCredential(options Options, user bus.User) (credential.Credential, error) {
	key, err := options.loadKey()
	if err != nil {
		return credential.Credential{}, err
	}
	var userNames []string
	for _, serverUser := range options.listUsers(key) {
		userNames = append(userNames, serverUser.Username)
	}
	if !slices.Contains(userNames, string(user)) {
		return credential.Credential{}, fmt.Errorf(
			"unknown bus user %q; expected one of %s. Declare a new site in bus.sites, or a new extension in "+
				"extensions",
			user,
			strings.Join(userNames, ", "),
		)
	}
	credential, err := options.newClusterCredential()
	if len(options.Bus.Servers) == 0 {
		credential, err = options.newEmbeddedCredential(key, user)
	}
	credential.User, credential.Password, credential.InboxPrefix = user, derivePassword(key, user), user.Inbox()
	return credential, err
}

func (o Options) newEmbeddedCredential(key []byte, user bus.User) (credential.Credential, error) {
	listenAddress := o.Bus.Listen
	if strings.HasPrefix(string(user), credential.SitePrefix) {
		listenAddress = o.Bus.SiteListen
	}
	host, port, err := net.SplitHostPort(listenAddress)
	if err != nil {
		return credential.Credential{}, fmt.Errorf(
			"no bus listen address is configured for user %q; set bus.listen, such as 0.0.0.0:4222, and restart "+
				"the farm",
			user,
		)
	}
	host = cmp.Or(o.Bus.Host, host)
	if host == "" || net.ParseIP(host).IsUnspecified() {
		return credential.Credential{}, fmt.Errorf(
			"bus host %q is an unspecified address; set bus.host to the host name or IP address that remote "+
				"clients connect to",
			host,
		)
	}
	ca, err := encodeAuthorityPEM(key)
	return credential.Credential{
		Servers:    []string{"tls://" + net.JoinHostPort(host, port)},
		CA:         ca,
		ServerName: certifiedName,
	}, err
}

// newClusterCredential returns the configured cluster's address and CA, without a user.
func (o Options) newClusterCredential() (credential.Credential, error) {
	cluster := credential.Credential{Servers: o.Bus.Servers, ReplicaCount: cmp.Or(o.Bus.ReplicaCount, 3)}
	if o.Bus.CAFile == "" {
		return cluster, nil
	}
	ca, err := os.ReadFile(o.Bus.CAFile)
	if err != nil {
		return cluster, fmt.Errorf("bus.ca_file: %w", err)
	}
	cluster.CA = string(ca)
	return cluster, nil
}
