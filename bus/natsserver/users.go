package natsserver

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/credential"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/permission"
	"github.com/printherd/printherd/internal/storage/datadir"
)

const (
	// replyPermissionTTL limits how long a user may respond to a request. It exceeds the duration of the longest
	// upload.
	replyPermissionTTL = 24 * time.Hour
)

func getKeyFilePath(dataDir string) string { return filepath.Join(dataDir, "bus.key") }

func deriveKey(key []byte, purpose string) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(purpose))
	return mac.Sum(nil)
}

// derivePassword returns the password of user, derived from key so that one user's password reveals no other.
func derivePassword(key []byte, user bus.User) string {
	return hex.EncodeToString(deriveKey(key, string(user)))
}

// loadKey returns the data directory's bus key. The directory need not be locked.
func (o Options) loadKey() ([]byte, error) {
	if err := datadir.Prepare(o.DataDir); err != nil {
		return nil, err
	}
	return datadir.LoadOrCreateKey(getKeyFilePath(o.DataDir))
}

func (o Options) listUsers(key []byte) []*server.User {
	permissions := permission.NewBuiltinSets()
	for _, name := range o.Extensions {
		permissions[bus.ExtensionUser(name)] = permission.NewExtensionSet(bus.ExtensionUser(name))
	}
	var users []*server.User
	for _, user := range slices.Sorted(maps.Keys(permissions)) {
		publish, subscribe := permissions[user].ListSubjects(user)
		// Only a site uses the hub's domain, and each listed subject costs memory in every connection.
		publish = slices.DeleteFunc(
			publish,
			func(subject string) bool { return strings.HasPrefix(subject, "$JS."+bus.HubDomain+".") },
		)
		users = append(users, &server.User{
			Username: string(user), Password: derivePassword(key, user),
			AllowedConnectionTypes: map[string]struct{}{"STANDARD": {}, "IN_PROCESS": {}},
			Permissions: &server.Permissions{
				Publish:   &server.SubjectPermission{Allow: publish},
				Subscribe: &server.SubjectPermission{Allow: subscribe},
				Response:  &server.ResponsePermission{MaxMsgs: 1, Expires: replyPermissionTTL},
			},
		})
	}
	publish, subscribe := permissions[bus.UserConnectors].ListSubjects(bus.UserConnectors)
	// Connectors call no operation. A site with that permission could read the entire farm, including the cameras.
	publish = slices.DeleteFunc(publish, func(subject string) bool {
		return subject == string(operation.Calls.WithToken(string(bus.UserConnectors)))
	})
	// A leaf node has no response permission, so it may publish to any inbox whose random name it has received.
	publish = append(publish, bus.User("").Inbox()+">")
	for _, site := range o.Bus.Sites {
		users = append(users, &server.User{
			Username: credential.SitePrefix + site, Password: derivePassword(key, bus.User(credential.SitePrefix+site)),
			AllowedConnectionTypes: map[string]struct{}{"LEAFNODE": {}},
			Permissions: &server.Permissions{
				Publish:   &server.SubjectPermission{Allow: publish},
				Subscribe: &server.SubjectPermission{Allow: subscribe},
			},
		})
	}
	return users
}

// FormatAccount returns the users and permissions of the farm that options describes as an account, for the
// configuration of a NATS cluster.
func FormatAccount(options Options) (string, error) {
	key, err := options.loadKey()
	if err != nil {
		return "", err
	}
	encodeList := func(subjects []string) string {
		var text strings.Builder
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(subjects) // encoding a list of strings cannot fail
		return strings.TrimSpace(text.String())
	}
	var text strings.Builder
	text.WriteString("PRINTHERD: {\n  jetstream: enabled\n  users: [\n")
	for _, user := range options.listUsers(key) {
		fmt.Fprintf(
			&text,
			"    {\n      user: %q\n      password: %q\n      permissions: {\n",
			user.Username,
			user.Password,
		)
		fmt.Fprintf(
			&text,
			"        publish: %s\n        subscribe: %s\n",
			encodeList(user.Permissions.Publish.Allow),
			encodeList(user.Permissions.Subscribe.Allow),
		)
		fmt.Fprintf(&text, "        allow_responses: {max: 1, expires: %q}\n      }\n    }\n", replyPermissionTTL)
	}
	return text.String() + "  ]\n}\n", nil
}
