package bus

import "strings"

// User is a NATS user name, which determines the permissions of a connection. Each service has its own User.
type User string

// The values of User for the built-in services and tools.
const (
	UserBroker     User = "broker"
	UserConnectors User = "connectors"
	UserFleet      User = "fleet"
	UserQueue      User = "queue"
	UserHistory    User = "history"
	UserLibrary    User = "library"
	UserSlicer     User = "slicer"
	UserWorker     User = "worker"
	UserWorkbench  User = "workbench"
	UserWatch      User = "watch"
	UserRecovery   User = "recovery"
	UserNotify     User = "notify"
	UserKnowledge  User = "knowledge"
	UserInventory  User = "inventory"
	UserMetrics    User = "metrics"
	UserWeb        User = "web"
	// UserMCP is the user of the gateway that serves /mcp. UserLocalMCP is the user of `printherd mcp` when it runs
	// under the farm's OS account.
	UserMCP      User = "mcp"
	UserLocalMCP User = "local-mcp"
	// UserGauge may only publish measurements.
	UserGauge User = "gauge"
	// UserBackup may read every store, and UserRestore may write them.
	UserBackup  User = "backup"
	UserRestore User = "restore"
)

const (
	inboxRoot       = "_INBOX."
	extensionPrefix = "ext-"
)

// ExtensionUser returns the user of the extension called name, which must be a valid subject token.
func ExtensionUser(name string) User { return User(extensionPrefix + name) }

// IsExtension reports whether the user belongs to an extension, which has the agent role.
func (u User) IsExtension() bool { return strings.HasPrefix(string(u), extensionPrefix) }

// Inbox returns the prefix of the reply subjects that only this user can subscribe to.
func (u User) Inbox() string { return inboxRoot + string(u) }

// HubDomain is the JetStream domain of the node that holds the farm's stores.
const HubDomain = "printherd"
