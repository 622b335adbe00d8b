package doctor

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/libraryapi"
	"github.com/printherd/printherd/bus/credential"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/natsserver"
	"github.com/printherd/printherd/bus/permission"
)

// CheckHubConnection connects with the credential at path. If its user may read the file store, it also measures the
// clock skew against that stream's timestamp.
func (c *Checker) CheckHubConnection(ctx context.Context, path string) {
	credential, err := credential.ReadFile(path)
	if err != nil {
		c.reportFinding(severityFailed, "link", "%v", err)
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	connect := credential.Connect
	if _, isSite := credential.Site(); isSite {
		leaf, err := natsserver.StartLeaf(credential, newDiscardLogger())
		if err != nil {
			c.reportFinding(severityFailed, "link", "%v", err)
			return
		}
		defer leaf.Close()
		connect = func(*slog.Logger) (*bus.Conn, error) { return leaf.Connect(ctx) }
	}
	conn, err := connect(newDiscardLogger())
	if err != nil {
		c.reportFinding(severityFailed, "link", "%v", err)
		return
	}
	defer conn.Close()
	servers := strings.Join(credential.Servers, ", ")
	if !slices.Contains(permission.NewBuiltinSets()[conn.User].ReadableStreams, "OBJ_"+libraryapi.FileStore) {
		c.reportFinding(severityOK, "link", "%s has joined %s", credential.User, servers)
		return
	}
	clockSkew, err := bus.RetryWhileUnavailable(ctx, func() (time.Duration, error) {
		fileStream, err := conn.JS.Stream(ctx, "OBJ_"+libraryapi.FileStore)
		if err != nil {
			return 0, errcode.Errorf(errcode.Unavailable, "open stream OBJ_%s: %v", libraryapi.FileStore, err)
		}
		return time.Since(fileStream.CachedInfo().TimeStamp), nil
	})
	switch {
	case err != nil:
		c.reportFinding(
			severityFailed,
			"link",
			"the stores at %s do not respond to %s (%v); verify the address, that the hub is running, and that it "+
				"issued this credential",
			servers,
			credential.User,
			err,
		)
	case clockSkew.Abs() > maxClockSkew:
		c.reportFinding(
			severityFailed,
			"link",
			"clock skew to the hub is %s (limit %s), so commands may expire in transit; synchronize both clocks",
			clockSkew.Abs().Round(time.Second), maxClockSkew,
		)
	default:
		c.reportFinding(severityOK, "link", "%s has joined %s, and the clocks agree", credential.User, servers)
	}
}
